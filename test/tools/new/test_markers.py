import pytest
from openreg_tools.new import markers

M = "SIMULATOR ONLY"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a\nb  # {M}\nc(); // {M}\nd\n", "a\nd\n"),
        (f"a\n  // {M} BEGIN\nb\n\nc\n  // {M} END\nd\n", "a\nd\n"),
        (f"a\n\n\n# {M} BEGIN\nb\n\n\n# {M} END\n\n\nc\n", "a\n\n\nc\n"),
        (f"a\n\nb  # {M}\n\n\nc\n", "a\n\n\nc\n"),
        (f"a  # {M}\n\nb\n\n# {M} BEGIN\nc\n# {M} END\n", "b\n"),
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
        (f"a  # {M} BEGIN\n# {M} END\n", 1),
    ],
)
def test_a_mistake_is_an_error_that_gives_its_line(text, line):
    with pytest.raises(markers.MarkerError, match=f"^file:{line}: "):
        markers.strip("file", text)
