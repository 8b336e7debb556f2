"""What must hold for every check."""

import builtins
import re
import symtable
from pathlib import Path

import pytest
from openreg_tools.check import names, registry
from openreg_tools.check.script import script_for
from openreg_tools.check.target import Target


@pytest.fixture(scope="module")
def checks():
    return registry.collect()


def test_names_are_unique_and_can_be_listed_as_expected_failures(checks):
    assert len({check.name for check in checks}) == len(checks)
    assert [c.name for c in checks if not re.fullmatch(r"[\w-]+/\w+(\[[\w.,-]+\])?", c.name)] == []


def test_quick_has_every_area(checks):
    assert {check.area for check in checks if check.quick} == set(names.AREAS)


def test_each_points_to_a_page_of_the_guide(checks):
    root = Path(__file__).parents[3]
    assert [page for page in {check.guide for check in checks} if not (root / page).exists()] == []


def global_uses(scope):
    yield from (each.get_name() for each in scope.get_symbols() if each.is_global())
    for child in scope.get_children():
        yield from global_uses(child)


def test_each_script_is_short_and_defines_what_it_uses(checks):
    for check in {(check.area, check.function): check for check in checks}.values():
        script = script_for(check, Target("acme", ("acme",)))
        module = symtable.symtable(script, check.name, "exec")
        defined = {each.get_name() for each in module.get_symbols() if each.is_local()}
        assert set(global_uses(module)) - defined - set(dir(builtins)) == set(), check.name
        assert len(script.splitlines()) <= 70, check.name
