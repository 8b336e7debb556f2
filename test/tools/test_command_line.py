"""`run` and `fit` take a command or a notebook where they take a script."""

import argparse
import json
import sys
from pathlib import Path

import pytest
from openreg_tools.cli import command_line, script


@pytest.fixture
def resolve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "bin").mkdir()
    parser = argparse.ArgumentParser()
    script.add_arguments(parser)
    return lambda *words: command_line.resolve(parser, parser.parse_args(words))


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def test_a_command_is_found_and_its_arguments_stay_text(resolve, tmp_path):
    tool = executable(tmp_path / "bin" / "trainer", "#!/bin/sh\n")
    (tmp_path / "trainer").mkdir()  # Its checkout, which Python could not run.
    assert resolve("trainer", "--gpu", "a b; *") == [tool, "--gpu", "a b; *"]


def test_openregs_own_environment_comes_first(resolve, tmp_path):
    executable(tmp_path / "bin" / "python3", "#!/bin/sh\n")
    assert resolve("python3") == [str(Path(sys.executable).with_name("python3"))]


def test_an_executable_file_is_a_command_unless_it_is_python(resolve, tmp_path):
    shell = executable(tmp_path / "go.sh", "#!/bin/sh\n")
    executable(tmp_path / "go", "#!/usr/bin/env python3\n")
    assert resolve("go.sh") == resolve("./go.sh") == [shell]
    assert resolve("go") == [sys.executable, "--", "go"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("nothing", None, "no script or command named 'nothing'"),
        ("a.ipynb", None, "cannot read the notebook"),
        ("a.ipynb", "print(1)", "not a Jupyter notebook"),
        (
            "a.ipynb",
            '{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}',
            "not of Python",
        ),
    ],
)
def test_what_cannot_run_is_a_usage_error(resolve, tmp_path, capsys, name, text, message):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        resolve(name)
    assert message in capsys.readouterr().err


@pytest.fixture(params=["IPython", "plain"])
def run_notebook(request, python, tmp_path):
    hidden = "sys.modules['IPython'] = None" if request.param == "plain" else "pass"
    if request.param == "IPython":
        pytest.importorskip("IPython")
    start = f"import sys; {hidden}; from openreg_tools.cli import notebook; notebook.main()"

    def run(*sources):
        cells = [{"cell_type": "code", "source": each.splitlines(True)} for each in sources]
        cells.insert(1, {"cell_type": "markdown", "source": "# Not code!"})
        (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
        (tmp_path / "neighbour.py").write_text("VALUE = 7")
        env = {"IPYTHONDIR": str(tmp_path / "ipython")}
        return python("-c", start, tmp_path / "a.ipynb", "one", env=env, check=False)

    return run


def test_cells_share_their_names_and_run_in_the_notebooks_folder(run_notebook):
    result = run_notebook(
        "%%time\nimport neighbour, pickle, sys\nclass Mine: pass",
        "if True:\n    !echo from the shell\n%time x = neighbour.VALUE",
        "print('got', x, sys.argv[1], type(pickle.loads(pickle.dumps(Mine()))) is Mine)",
    )
    assert result.returncode == 0, result.stderr
    assert "from the shell" in result.stdout
    assert "got 7 one True" in result.stdout


def test_a_failure_ends_the_notebook_and_names_its_cell(run_notebook):
    result = run_notebook("x = 0", "y = 1\ny / x", "print('went on')")
    assert result.returncode == 1
    assert '"a.ipynb[2]", line 2' in result.stderr
    assert "ZeroDivisionError" in result.stderr
    assert "went on" not in result.stdout


@pytest.mark.parametrize("run_notebook", ["plain"], indirect=True)
@pytest.mark.parametrize("line", ["%cd ..", "!echo {name}", "%%bash\nls"])
def test_other_magics_ask_for_ipython(run_notebook, line):
    result = run_notebook(line)
    assert result.returncode == 1
    assert "pip install ipython" in result.stderr
