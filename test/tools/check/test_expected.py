"""The file of expected failures, and the patterns that it shares with `--only`."""

import pytest
from openreg_tools.check import expected, names
from openreg_tools.check.results import Row, Status

ADD = names.Check("operators", "opinfo", ("add", "float64"), False, "fallback")


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "expected.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return expected.read(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "operators/opinfo[add,float64]: No doubles: see #3",
        "\ufeff# Known.\r\n\r\noperators/opinfo[add,float64]: No doubles: see #3\r\n",
        "  # Known.\r  operators/opinfo[add, float64] :No doubles: see #3  \r",
        "operators/opinfo[add,float64]\tNo doubles: see #3\n",
        "operators/opinfo[add,float64]  # No doubles: see #3\n",
        "operators/opinfo[*,float64] (Not implemented): No doubles: see #3",
        "operators/opinfo: No doubles: see #3",
        "operators: No doubles: see #3",
        "*float64]: No doubles: see #3",
    ],
)
def test_ways_to_write_an_entry(read, text):
    assert expected.reason_for(Row(ADD, Status.NOT_IMPLEMENTED), read(text)) == "No doubles: see #3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nrng", r"expected.txt:2: rng has no reason"),
        ("rng:  # ", "has no reason"),
        ("stream/x: why", "Did you mean 'streams'"),
        ("rng (broken): why", "'broken' is not one of not-implemented, wrong, crashed, timed-out"),
        ("rng/x[a: why", "expected 'NAME: reason'"),
        ("rng\namp", r"(?s):1: .*:2: "),
        ("rng: café".encode("cp1252"), "not UTF-8"),
        ("rng: why".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("entry", "status", "verdict", "fails"),
    [
        ("operators: why", Status.WRONG, "expected-failure", False),
        ("operators: why", Status.PASSED, "unexpected-pass", True),
        ("operators: why", Status.SKIPPED, "skipped", False),
        ("operators (wrong): why", Status.CRASHED, "crashed", True),
        ("operators (wrong): why", Status.PASSED, "unexpected-pass", True),
        ("operators/op: why", Status.WRONG, "wrong", True),
        ("operators/opinfo[add]: why", Status.NOT_IMPLEMENTED, "not-implemented", True),
    ],
)
def test_the_gate(read, entry, status, verdict, fails):
    row = Row(ADD, status)
    row.expected = expected.reason_for(row, read(entry))
    assert (row.verdict, row.fails_the_run) == (verdict, fails)


def test_an_entry_that_names_no_check_is_stale_if_its_area_ran(read):
    entries = read("operators/opinfo: why\noperators/gone: why")
    for only in ([], ["operators"]):
        (message,) = expected.stale(entries, [ADD], only)
        assert message.endswith(":2: operators/gone names no check")
    assert expected.stale(entries, [], ["rng"]) == []
    assert expected.stale(entries, [ADD], ["operators/opinfo"]) == []
