import re
import subprocess
from pathlib import Path

import pytest
from openreg_tools.new import markers

ROOT = Path(__file__).resolve().parents[3]
M = "SIMULATOR ONLY"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a\n  // {M} BEGIN\nb\n\nc\n  // {M} END\nd\n", "a\nd\n"),
        (f"a\n\n\n# {M} BEGIN\nb\n\n\n# {M} END\n\n\nc\n", "a\n\n\nc\n"),
        (f"a\n\n# {M} BEGIN\nb\n# {M} END\n\n\nc\n", "a\n\n\nc\n"),
        (f"a\n\n\n# {M} BEGIN\nb\n# {M} END\n\nc\n", "a\n\n\nc\n"),
        (f"# {M} BEGIN\na\n# {M} END\n\nb\n\n# {M} BEGIN\nc\n# {M} END\n", "b\n"),
        ("a\n  // LITERALINCLUDE START: b\nb\n# LITERALINCLUDE END: b\n", "a\nb\n"),
        (f"a\n\n<!-- {M} BEGIN -->\nb\n<!-- {M} END -->\nc\n", "a\n\nc\n"),
        ("", ""),
    ],
)
def test_marked_lines_go_and_leave_no_gap(text, expected):
    assert markers.strip("file", text) == expected


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"a\n# {M} BEGIN\nb\n", 2),
        (f"a\n# {M} END\n", 2),
        (f"# {M} BEGIN\na\n# {M} BEGIN\n# {M} END\n# {M} END\n", 3),
        (f"# {M} START\n", 1),
        (f"a\n  # {M}\nb\n", 2),
        (f"a\nb  # {M}\n", 2),
        (f"a\nb\nc(); // {M}\n", 3),
        (f"a  # {M} BEGIN\n# {M} END\n", 1),
    ],
)
def test_a_mistake_is_an_error_that_gives_its_line(text, line):
    with pytest.raises(markers.MarkerError, match=f"^file:{line}: "):
        markers.strip("file", text)


def test_at_most_ten_blocks_are_marked():
    """Each is a place where the tree mixes two products. Give the lines a file of their own."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    explain_them = [":!tools/openreg_tools/new", ":!test/tools/new", ":!docs/new-backend.md"]
    search = ["git", "grep", "--line-number", M, "--", *explain_them]
    lines = subprocess.check_output(search, cwd=ROOT, text=True).splitlines()
    blocks = [line for line in lines if not re.search(rf"{M} END", line)]
    assert len(blocks) <= 10, "\n".join(blocks)
