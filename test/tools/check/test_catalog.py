"""What must hold for every check."""

import ast
import builtins
import re
import symtable
from pathlib import Path

import pytest
from openreg_tools.check import names, registry
from openreg_tools.check.script import script_for
from openreg_tools.check.target import Target

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def checks():
    return registry.collect()


@pytest.fixture(scope="module")
def scripts(checks):
    """One for each function, by the name of its check."""
    chosen = {(check.area, check.function): check for check in checks}.values()
    return {check.name: script_for(check, Target("acme", ("acme",))) for check in chosen}


def test_names_are_unique_and_can_be_listed_as_expected_failures(checks):
    assert len({check.name for check in checks}) == len(checks)
    assert [c.name for c in checks if not re.fullmatch(r"[\w-]+/\w+(\[[\w.,-]+\])?", c.name)] == []


def test_quick_has_every_area(checks):
    assert {check.area for check in checks if check.quick} == set(names.AREAS)


def test_each_points_to_a_page_of_the_guide(checks):
    assert [page for page in {check.guide for check in checks} if not (ROOT / page).exists()] == []


def global_uses(scope):
    yield from (each.get_name() for each in scope.get_symbols() if each.is_global())
    for child in scope.get_children():
        yield from global_uses(child)


def test_each_script_is_short_and_defines_what_it_uses(scripts):
    for name, script in scripts.items():
        module = symtable.symtable(script, name, "exec")
        defined = {each.get_name() for each in module.get_symbols() if each.is_local()}
        assert set(global_uses(module)) - defined - set(dir(builtins)) == set(), name
        assert len(script.splitlines()) <= 70, name


def names_from_openreg(script):
    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("openreg"))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("openreg"):
            yield from (f"{node.module}.{each.name}" for each in node.names)
    yield from (f"openreg_tools.check.{name}" for name in re.findall(r"sweeps\.\w+", script))


def test_scripts_use_exactly_the_documented_names(scripts):
    documented = {"openreg_tools.check.sweeps"}
    page = (ROOT / "docs" / "check.md").read_text()
    for module, table in re.findall(r"^\| In `([\w.]+)` .*\n((?:\|.*\n)+)", page, re.MULTILINE):
        documented |= {f"{module}.{name}" for name in re.findall(r"(?m)^\| `(\w+)", table)}
    assert {name for each in scripts.values() for name in names_from_openreg(each)} == documented
