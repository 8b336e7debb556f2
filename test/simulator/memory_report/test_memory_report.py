"""`openreg run --memory-report`."""

import base64
import functools
import json
import pickle
import re

import pytest

from openreg._simulator import memory_report


@pytest.fixture
def run_with_report(python, tmp_path):
    def run(page, code):
        (tmp_path / "script.py").write_text(code)
        command = ("-m", "openreg", "run", "--memory-report", page, "script.py")
        return python(*command, cwd=tmp_path, check=False)

    return run


def pickle_in(page):
    (file,) = json.loads(re.search(r"local_files = (.*)", page.read_text())[1])
    return base64.b64decode(file["base64"])


def test_the_report_has_the_plot_and_the_true_peak_even_of_a_failed_program(
    run_with_report, tmp_path
):
    result = run_with_report(
        "out.html",
        "import os, torch\n"
        "os.chdir('/')\n"
        "torch.empty(3 << 20, device='openreg:1')\n"
        "torch.openreg.reset_peak_memory_stats(1)\n"
        "raise SystemExit(3)\n",
    )
    assert result.returncode == 3
    assert f"openreg:1 peak allocated: 12.0 MiB ({12 << 20} bytes)" in result.stderr
    snapshot = pickle.loads(pickle_in(tmp_path / "out.html"))
    (entry,) = (entry for entry in snapshot["device_traces"][1] if entry["action"] == "alloc")
    assert (entry["size"], entry["frames"][0]["line"]) == (12 << 20, 3)


def test_a_report_that_cannot_be_written_is_refused_before_the_program_runs(run_with_report):
    result = run_with_report("missing/out.html", "print('ran')")
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot write the memory report" in result.stderr


def test_the_page_has_a_protocol_that_the_viewer_reads(monkeypatch, tmp_path):
    monkeypatch.setattr(pickle, "dumps", functools.partial(pickle.dumps, protocol=5))  # Python 3.14
    page = tmp_path / "out.html"
    memory_report.write_memory_plot(page)
    assert pickle_in(page).startswith(pickle.PROTO + bytes([4]))
    assert "$" not in page.read_text(), "torch's template has a field that was not filled in"
