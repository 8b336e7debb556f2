"""Collecting findings for the end, and ignoring some."""

import pytest
import torch

import openreg

PROGRAM = """
import torch

def test_sloppy():
    for _ in range(3):
        torch.empty(2, device="openreg").sin()
    x = torch.ones(2, device="openreg")
    with torch.openreg.stream(torch.openreg.Stream()):
        x.cos()
    print("reached the end")

if __name__ == "__main__":
    test_sloppy()
"""


def read_unwritten():
    return torch.empty(2, device="openreg").sin()


def test_each_distinct_finding_is_collected_and_the_work_still_runs():
    with (
        pytest.raises(openreg.HazardError, match="2 distinct findings"),
        openreg.sanitize(collect=True) as summary,
    ):
        for _ in range(3):
            read_unwritten().sum()  # What was computed counts as written.
        x = torch.ones(2, device="openreg")
        with torch.openreg.stream(torch.openreg.Stream()):
            total = x.sum().item()
    assert [each.kind for each in summary.findings] == ["uninitialized-read", "stream-race"]
    assert total == 2


@pytest.mark.parametrize(
    "rule",
    [
        "uninitialized-read",
        " Uninitialized_Read : sin ;\r\n",
        "stream-race,*:aten::sin",
        "*:test_getting_past.py",
        "*:./simulator/sanitizer/",
        "*:test_get*.py",
        f"*:{__file__}",
    ],
)
def test_a_rule_names_a_kind_and_an_operator_a_file_or_a_folder(rule):
    with openreg.sanitize(ignore=rule) as summary:
        read_unwritten()
        read_unwritten()
    assert list(summary.ignored.values()) == [2]


@pytest.mark.parametrize("rule", ["stream-race", "*:cos", "*:past.py", "*:sanit"])
def test_other_findings_are_still_raised(rule):
    with pytest.raises(openreg.HazardError), openreg.sanitize(ignore=rule):
        read_unwritten()


@pytest.mark.parametrize("rule", ["race", "my_file.py", "stream-race:"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(ValueError, match="Cannot ignore"), openreg.sanitize(ignore=rule):
        pass


@pytest.mark.needs("cuda_mode", "fallback_report", "memory_report")
@pytest.mark.parametrize("command", ["openreg run --", "pytest -s -n1 --openreg-"])
def test_the_command_and_pytest_take_both(python, tmp_path, command):
    (tmp_path / "test_sloppy.py").write_text(PROGRAM)
    *start, prefix = command.split()

    def run(*options):
        flags = (f"{prefix}sanitize-{each}" for each in options)
        done = python("-m", *start, *flags, "test_sloppy.py", cwd=tmp_path, check=False)
        return done.returncode, done.stdout + done.stderr

    status, text = run("collect")
    assert (status, "2 distinct findings" in text) == (1, True), text
    status, text = run("ignore=stream-race", "ignore=*:sin")
    assert (status, "ignored 3 by the rule *:sin" in text) == (0, True), text
    status, text = run("ignore=races")
    assert (status > 1, "Cannot ignore 'races'" in text) == (True, True), text


def test_tracing_on_unwritten_examples_is_no_finding():
    from torch._inductor import pattern_matcher
    from torch.fx.experimental.proxy_tensor import make_fx

    example = torch.empty(4, 4, device="openreg", requires_grad=True)
    with openreg.sanitize():
        traced = make_fx(lambda x: x.sin())(torch.empty_like(example))
        pattern_matcher.register_replacement(
            lambda x: x.pow(2).sum(-1),
            lambda x: (x * x).sum(-1),
            [torch.empty_like(example).requires_grad_()],
            pattern_matcher.joint_fwd_bwd,
            pattern_matcher.PatternMatcherPass(),
        )
        with pytest.raises(openreg.HazardError):
            traced(torch.empty_like(example))
