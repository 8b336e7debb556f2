"""Keeps the tables of `torch.cuda`'s names in docs/api.md true."""

import inspect
import re
from pathlib import Path

import pytest
import torch

import openreg

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
TABLES = PAGE.read_text().partition("\n## `torch.cuda`'s names\n")[2]


def read_section(text):
    """Each name in the first column, and whether it is marked as newer than torch 2.13."""
    rows = re.findall(r"^\| (`.*?) \| (\S.*) \|$", text, re.MULTILINE)
    return [found for names, _reason in rows for found in re.findall(r"`(\w+)`(†?)", names)]


SECTIONS = [read_section(text) for text in TABLES.split("\n### ")[1:]]
PRESENT, MODE_ONLY, ABSENT = (
    [name for name, _ in section if name in torch.cuda.__all__] for section in SECTIONS
)


def test_the_page_lists_each_public_name_once():
    assert sorted(PRESENT + MODE_ONLY + ABSENT) == sorted(set(torch.cuda.__all__))
    for name, is_newer in (entry for section in SECTIONS for entry in section):
        if torch.__version__ < "2.14":
            assert (name in torch.cuda.__all__) != bool(is_newer), name
        elif not is_newer:
            assert name in torch.cuda.__all__


def test_torch_openreg_has_exactly_those_listed():
    assert {name for name in torch.cuda.__all__ if hasattr(torch.openreg, name)} == set(PRESENT)


def test_they_take_cudas_arguments():
    for name in PRESENT:
        if inspect.isfunction(getattr(torch.openreg, name)) or name == "graph":
            ours, cudas = (
                list(inspect.signature(getattr(module, name)).parameters)
                for module in (torch.openreg, torch.cuda)
            )
            assert ours == cudas[: len(ours)], name


def test_cuda_mode_refuses_exactly_the_absent_functions():
    functions = {name for name in ABSENT if inspect.isfunction(getattr(torch.cuda, name))}
    with openreg.as_cuda():
        for name in functions:
            with pytest.raises(NotImplementedError, match=name):
                getattr(torch.cuda, name)()
        for name in PRESENT + MODE_ONLY:
            assert getattr(getattr(torch.cuda, name), "__name__", None) != "refuse", name
