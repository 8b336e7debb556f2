import json
import os
import signal
import sys

import pytest
from openreg_tools import cli

PROGRAM = """
import json, os, signal, subprocess, sys

child = '''
import torch
print(torch.ones(1).cuda().device, torch.cuda.device_count(), torch.cuda.mem_get_info()[1])
'''
print(json.dumps(sys.argv[1:]), flush=True)
subprocess.run([sys.executable, "-c", child], check=True)
os.kill(os.getpid(), signal.SIGTERM)
"""


def test_children_inherit_the_settings_and_a_signal_is_passed_on(python, install_backend, tmp_path):
    install_backend()
    (tmp_path / "program.py").write_text(PROGRAM)
    arguments = ["--devices", "a b", "$HOME; *", "--", "-m", ""]
    options = ["--as-cuda", "--devices", "3", "--memory", "64MiB"]
    command = ["-m", "openreg", "run", *options, "program.py", *arguments]
    result = python(*command, cwd=tmp_path, env={"OPENREG_AUTOLOAD": "0"}, check=False)
    assert result.stdout.splitlines() == [json.dumps(arguments), f"cuda:0 3 {64 << 20}"]
    assert result.returncode == -signal.SIGTERM, result.stderr


@pytest.mark.parametrize(("env", "seen"), [({}, "0"), ({"USE_HUB_KERNELS": "YES"}, "YES")])
def test_hub_kernels_are_off_unless_the_user_says(python, tmp_path, monkeypatch, env, seen):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    (tmp_path / "program.py").write_text("import os; print(os.environ['USE_HUB_KERNELS'])")
    assert python("-m", "openreg", "run", "program.py", cwd=tmp_path, env=env).stdout == f"{seen}\n"


def test_a_bad_setting_is_a_usage_error(python):
    result = python("-m", "openreg", "run", "--memory", "lots", "program.py", check=False)
    assert result.returncode == 2
    assert "'lots' is not valid" in result.stderr


@pytest.fixture
def parse(monkeypatch):
    """Runs the command up to the `exec`, and returns Python's arguments and the environment."""

    def parse(*arguments):
        calls = []
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["openreg", "run", *arguments])
            patch.setattr(signal, "signal", lambda *args: None)
            patch.setattr(os, "environ", {})
            patch.setattr(os, "execv", lambda _, argv: calls.append((argv[1:], os.environ)))
            cli.main()
        return calls[0]

    return parse


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["a.py", "--sanitize", "-h"], ["--", "a.py", "--sanitize", "-h"]),
        (["--", "-odd.py", "x"], ["--", "-odd.py", "x"]),
        (["-m", "pytest", "-m", "slow", "--as-cuda"], ["-m", "pytest", "-m", "slow", "--as-cuda"]),
        (["-m", "tool", "a", "--", "-b"], ["-m", "tool", "a", "--", "-b"]),
    ],
)
def test_what_follows_the_program_is_the_programs(parse, arguments, expected):
    python_arguments, environment = parse(*arguments)
    assert python_arguments == expected
    assert not [name for name in environment if "SANITIZE" in name or "CUDA" in name]


def test_sanitize(parse):
    assert parse("--sanitize", "a.py")[1]["OPENREG_SANITIZE"] == "1"


@pytest.mark.parametrize("arguments", [[], ["-m"], ["--as-cuda", "--"]])
def test_a_program_is_required(parse, arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(*arguments)
    assert "give a script" in capsys.readouterr().err


def test_a_script_is_not_taken_for_the_memory_report(parse, tmp_path, capsys):
    script = tmp_path / "train.py"
    script.write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        parse("--memory-report", str(script), "config.yaml")
    assert "expected the file to write" in capsys.readouterr().err
    assert script.read_text() == "mine"
