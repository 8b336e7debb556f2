import collections
import json

import pytest
import torch

import openreg
from openreg._integrations.fallback_report.operators import classify_all
from openreg._testing import record_launches

OPENREG = "-m", "openreg"


@pytest.fixture(scope="module")
def operators(python):
    return json.loads(python(*OPENREG, "ops", "--json").stdout)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("aten::empty.memory_format", "native"),
        ("aten::linear", "composite"),
        ("aten::cumsum.out", "fallback"),  # By the catch-all.
        ("aten::cumsum", "fallback"),  # By name.
        ("aten::_coalesce", "fallback"),  # Only for sparse tensors.
        ("aten::cudnn_convolution", "unsupported"),
    ],
)
def test_ops_tells_the_kinds_apart(operators, name, kind):
    assert operators[name] == kind


def test_the_table_agrees_with_the_json(operators, python):
    result = python(*OPENREG, "ops")
    assert [line.split() for line in result.stdout.splitlines()] == [
        [kind, name] for name, kind in operators.items()
    ]
    assert f"{collections.Counter(operators.values())['fallback']} fallback" in result.stderr


def test_what_falls_back_is_listed_and_counted_as_such():
    x = torch.rand(4, 4, device="openreg")
    before = collections.Counter(openreg.fallback_counts())
    with record_launches() as launches:
        torch.linalg.svd(x.cumsum(0).cumsum(1).abs())
    fell_back = collections.Counter(launch.op for launch in launches if launch.kind == "fallback")
    assert collections.Counter(openreg.fallback_counts()) - before == fell_back
    operators = classify_all()
    assert {operators[name] for name in fell_back} == {"fallback"}


def test_version(python):
    assert python(*OPENREG, "--version").stdout == f"openreg {openreg.__version__}\n"


def test_no_command_prints_the_usage(python):
    result = python(*OPENREG, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith("usage: openreg")


def test_the_help_lists_every_command_without_importing_torch(run_python):
    result = run_python("""
        import sys
        sys.modules["torch"] = None  # Importing it now fails.
        sys.argv[1:] = ["--help"]
        from openreg_tools.cli import main
        main()
        """)
    listed = {line.split()[0] for line in result.stdout.splitlines() if line.startswith("    ")}
    assert listed >= {"run", "ops", "check", "info"}
