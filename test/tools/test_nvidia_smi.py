"""`nvidia-smi`, under the commands and the flags that supply it."""

import json
import os
import shutil

import pytest

PROGRAM = """
import json, os, subprocess, sys, pynvml, torch

def ask(line):
    done = subprocess.run(["nvidia-smi", *line.split()], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr

held = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
handle = pynvml.nvmlDeviceGetHandleByIndex(1)
memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
answers = {line: ask(line) for line in sys.argv[1:]}
del held
torch.cuda.empty_cache()
answers["freed"] = ask("--query-gpu=memory.used --format=csv,noheader")
uuid = pynvml.nvmlDeviceGetUUID(handle)
print(json.dumps(dict(answers, total=memory.total >> 20, uuid=uuid, pid=os.getpid())))
"""
QUERY = "--query-gpu=index,gpu_name,memory.used,memory.total,fan.speed --format=csv"
BARE = "-i 1 --query-gpu memory.free,compute_cap --format csv,noheader,nounits"
PROCESSES = "--query-compute-apps=pid,used_memory --format=csv,noheader"
MISTAKES = {
    "--query-gpu=colour --format=csv": (2, 'Field "colour" is not a valid field'),
    "--query-gpu=name": (2, '"--format=" must have csv'),
    "-i 2": (6, "No devices were found"),
    "--gpu-reset": (2, "unrecognized arguments"),
}


@pytest.fixture(scope="module")
def answers(python, tmp_path_factory):
    """The program sees only the machine's second GPU, and holds 64 MiB there."""
    script = tmp_path_factory.mktemp("smi") / "program.py"
    script.write_text(PROGRAM)
    lines = "", "-L", QUERY, BARE, PROCESSES, *MISTAKES
    command = "-m", "openreg", "run", "--gpu", "t4", "--devices", "2", script, *lines
    return json.loads(python(*command, env={"CUDA_VISIBLE_DEVICES": "1"}).stdout)


def test_the_table_has_the_card_and_says_that_it_is_simulated(answers):
    status, table = answers[""]
    assert status == 0
    assert table.count("Tesla T4") == 2
    assert "simulated by openreg" in table
    assert f"64MiB / {answers['total']:>6}MiB" in table
    assert {len(line) for line in table.splitlines()[1:] if line} == {91}


def test_lists_and_queries_agree_with_pynvml(answers):
    total = answers["total"]
    assert answers["-L"][1].splitlines()[1] == f"GPU 1: Tesla T4 (UUID: {answers['uuid']})"
    assert answers[QUERY][1].splitlines() == [
        "index, name, memory.used [MiB], memory.total [MiB], fan.speed",
        f"0, Tesla T4, 0 MiB, {total} MiB, [N/A]",
        f"1, Tesla T4, 64 MiB, {total} MiB, [N/A]",
    ]
    assert answers[BARE][1] == f"{total - 64}, 7.5\n"
    assert answers[PROCESSES][1] == f"{answers['pid']}, 64 MiB\n"
    assert answers["freed"][1] == "0 MiB\n0 MiB\n"


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_fails_as_the_real_one_does(answers, line):
    status, message = MISTAKES[line]
    assert answers[line][0] == status
    assert message in answers[line][1]


def test_the_pytest_flags_supply_it(python, tmp_path):
    (tmp_path / "test_card.py").write_text(
        "import subprocess\n"
        "def test_card():\n"
        "    assert 'NVIDIA L4' in subprocess.check_output(['nvidia-smi', '-L'], text=True)\n"
    )
    assert "1 passed" in python("-m", "pytest", "--openreg-gpu=l4", cwd=tmp_path).stdout


def test_cuda_mode_alone_does_not():
    import openreg

    with openreg.as_cuda():
        assert f"smi{os.sep}bin" not in (shutil.which("nvidia-smi") or "")
