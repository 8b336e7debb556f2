"""Each user's example runs, and shows what its docstring promises."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
README = (ROOT / "README.md").read_text()


def shown_in_the_readme(program):
    """The arguments that the README gives the program, and the lines of output that it shows."""
    command, output = re.search(rf"(?ms)^\$ {program} (.*?)\n(.*?)```", README).groups()
    return shlex.split(command), output.splitlines()


def test_an_author_sees_two_bugs_that_the_cpu_hides(python):
    example = EXAMPLES / "find_a_bug.py"
    mask, copy = python(example).stdout.strip().split("\n\n")
    assert mask.startswith("causal_attention passes on the CPU.")
    assert "argument 'mask' is on cpu" in mask
    assert copy.startswith("total_for_the_log passes on the CPU.")
    assert "host-race" in copy
    line = int(re.search(r"now: .*find_a_bug\.py:(\d+)", copy)[1])
    assert "# The bug" in example.read_text().splitlines()[line - 1]


def test_a_maintainer_sees_that_checkpointing_restores_the_generator(python):
    assert python(EXAMPLES / "check_integration.py").stdout.splitlines() == [
        "On openreg:1, with preserve_rng_state=True, the gradients agree: True",
        "On openreg:1, with preserve_rng_state=False, the gradients agree: False",
    ]


def test_a_vendor_sees_what_to_port_and_is_left_no_files(python, tmp_path):
    output = python(EXAMPLES / "start_a_port.py", cwd=tmp_path).stdout
    size, driver, copy = output.split("\n\n")
    assert re.fullmatch(r"The backend 'acme' has \d+ lines in \d+ files\.", size)
    assert "third_party/minimal_driver/Memory.cpp" in driver
    assert "acmeMemcpyAsync" in driver
    assert "csrc/native/minimal/Copy.cpp" in copy
    assert list(tmp_path.iterdir()) == []


def test_the_readmes_cuda_tests_give_the_finding_that_it_shows(python):
    source = (EXAMPLES / "test_prefetch.py").read_text()
    assert re.search(r"```python\n(.*?)```", README, re.DOTALL)[1] in source
    arguments, shown = shown_in_the_readme("pytest")
    result = python("-m", "pytest", "-p", "no:cacheprovider", *arguments, cwd=ROOT, check=False)
    assert "1 failed, 1 passed" in result.stdout
    lines = result.stdout.replace(str(ROOT), "...").splitlines()
    assert [line for line in lines if line.startswith("E ")] == shown


def test_the_readmes_llama_gets_the_verdict_that_it_shows(python):
    arguments, shown = shown_in_the_readme("openreg")
    output = python("-m", "openreg", *arguments, cwd=ROOT).stdout
    assert "\n".join(shown) in output


def test_the_readmes_program_fails_as_it_says(run_python):
    blocks = r"```python\n([^`]*)```\s*```text\n([^`]*)```"
    code, shown = re.search(blocks, README).groups()
    result = run_python(code, check=False)
    assert result.stderr.splitlines()[-1].split() == shown.split()


def test_the_example_of_the_device_profile_runs(run_python):
    page = (ROOT / "docs" / "levels.md").read_text()
    run_python(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
