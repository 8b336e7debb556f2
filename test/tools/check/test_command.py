"""The command, from its options to its reports."""

import itertools
import json
import os
import signal
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from openreg_tools import cli
from openreg_tools.check import names, registry, runner
from openreg_tools.check.script import script_for
from openreg_tools.check.target import Target

ON_OPENREG = "--device", "openreg"
FAULTY = *ON_OPENREG, "--import", "planted_faults"
FAULTS = "out_is_not_resized cumsum_is_missing sum_crashes cat_hangs"
RESIZE = "operators/out_is_resized"


def rows_of(folder):
    return {row["name"]: row for row in json.loads((folder / "r.json").read_text())["checks"]}


@pytest.fixture(scope="module")
def faulty(run, tmp_path_factory):
    """One run with a row of each kind: the process, and the folder of its reports."""
    folder = tmp_path_factory.mktemp("faulty")
    (folder / "expected.txt").write_text(f"{RESIZE}[mm]: <script>mm</script> was broken\n")
    options = "--only", RESIZE, "--timeout", "4", "--expected", "expected.txt"
    reports = "--json", "r.json", "--junit", "new/r.xml", "--html", "r.html"
    return run(folder, *FAULTY, *options, *reports, PLANTED_FAULTS=FAULTS), folder


def test_failures_are_told_apart_and_a_crash_or_a_hang_is_one_row(faulty):
    result, folder = faulty
    assert (result.returncode, result.stderr) == (1, "")
    assert {name.removeprefix(RESIZE): row["verdict"] for name, row in rows_of(folder).items()} == {
        "[abs]": "passed",
        "[add]": "wrong",
        "[mm]": "unexpected-pass",
        "[sum]": "crashed",
        "[cumsum]": "not-implemented",
        "[cat]": "timed-out",
    }
    assert "in sum_crashes" in rows_of(folder)[f"{RESIZE}[sum]"]["details"]
    assert "in cat_hangs" in rows_of(folder)[f"{RESIZE}[cat]"]["details"]
    assert json.loads((folder / "r.json").read_text())["format_version"] == 1


def test_the_summary_names_each_failure_and_its_guide(faulty):
    output = faulty[0].stdout
    assert f"CRASHED {RESIZE}[sum]\n  The process was killed by signal 11" in output
    assert "See docs/porting/structured-kernels.md." in output
    assert output.splitlines()[-1].startswith("openreg fails")
    assert "\x1b" not in output


def test_junit(faulty):
    root = ElementTree.parse(faulty[1] / "new/r.xml").getroot()
    assert [root.get(total) for total in ("tests", "failures", "errors")] == ["6", "3", "2"]
    missing = root.find(".//failure[@type='not-implemented']")
    assert r"<b>yet</b> \x1b[31m\x00]]>" in missing.get("message")
    assert "def out_is_resized" in missing.text


def test_the_page_keeps_text_as_text_and_fetches_nothing(faulty):
    tags, links, text = set(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for name, value in attributes if name in ("href", "src"))

        def handle_data(self, data):
            text.append(data)

    Reader().feed((faulty[1] / "r.html").read_text())
    assert "script" not in tags
    assert links == ["#operators"]
    assert any("<script>mm</script>" in each for each in text)
    assert any("<b>yet</b>" in each for each in text)


def test_a_script_fails_with_the_fault_and_passes_without(faulty, run, tmp_path):
    (tmp_path / "repro.py").write_text(rows_of(faulty[1])[f"{RESIZE}[add]"]["script"])
    with_fault = run(tmp_path, "repro.py", program=[sys.executable], PLANTED_FAULTS=FAULTS)
    assert "AssertionError" in with_fault.stderr
    without = run(tmp_path, "repro.py", program=[sys.executable], PLANTED_FAULTS="")
    assert without.returncode == 0, without.stderr


BROKEN_SAMPLES = """
from openreg_tools.check.databases import sources
sources.find("acos").op = lambda *args, **kwargs: 1 / 0
sources.find("acos").inplace_variant = None
"""


def test_a_check_that_compared_nothing_is_skipped_and_a_run_of_such_fails(run, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN_SAMPLES)
    options = *ON_OPENREG, "--import", "broken", "--jobs", "1", "--json", "r.json"
    name = "operators/opinfo[acos,float32]"
    result = run(tmp_path, *options, "--only", name, "--junit", "r.xml")
    assert result.returncode == 1
    assert "nothing was compared" in result.stdout
    assert rows_of(tmp_path)[name]["status"] == "skipped"
    assert "The CPU refuses every call" in rows_of(tmp_path)[name]["message"]
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("failures") == "1"
    assert run(tmp_path, *options, "--only", "operators/opinfo[acos*,float32]").returncode == 0


def test_ranks_pass_fail_as_expected_and_are_replaced(run, tmp_path):
    (tmp_path / "expected.txt").write_text("distributed/reduce (crashed): planted\nrng: not run")
    options = "--quick", "--only", "distributed", "--expected", "expected.txt", "--json", "r.json"
    result = run(
        tmp_path, *FAULTY, *options, "--only", "devices", PLANTED_FAULTS="one_rank_crashes"
    )
    assert result.returncode == 0, result.stdout
    verdicts = {name: row["verdict"] for name, row in rows_of(tmp_path).items()}
    assert verdicts.pop("distributed/reduce") == "expected-failure"
    assert set(verdicts.values()) == {"passed"}


def test_a_script_starts_its_own_ranks(run, tmp_path):
    name, fault = "distributed/all_reduce[SUM,float32]", "all_reduce_does_nothing"
    run(tmp_path, *FAULTY, "--only", name, "--json", "r.json", PLANTED_FAULTS=fault)
    (tmp_path / "repro.py").write_text(rows_of(tmp_path)[name]["script"])
    result = run(tmp_path, "repro.py", program=[sys.executable], PLANTED_FAULTS=fault)
    assert "Tensor-likes are not equal" in result.stderr


def test_the_ranks_of_a_script_start_from_one_seed(run_python):
    (check,) = registry.collect(["distributed/ddp_averages_the_gradients"])
    run_python(script_for(check, Target("openreg")))


CRASH_IF_PREPARED = """
import os, sys
from openreg_tools.check import registry

def run(check, device):
    assert "openreg_tools.check.databases.sources" in sys.modules
    os.abort()

registry.run = run
"""


def test_a_new_worker_imports_the_databases_before_a_checks_time_starts(run, tmp_path):
    (tmp_path / "crash.py").write_text(CRASH_IF_PREPARED)
    options = "--only", "operators/opinfo[acos*,float32]", "--jobs", "1", "--json", "r.json"
    run(tmp_path, *ON_OPENREG, "--import", "crash", *options)
    assert [row["status"] for row in rows_of(tmp_path).values()] == ["crashed"] * 2


BARE_BACKEND = """
import sys, types, torch
assert "openreg" not in sys.modules
torch.utils.rename_privateuse1_backend("bare")
module = types.ModuleType("bare")
module.device_count, module.is_available = lambda: 1, lambda: True
torch._register_device_module("bare", module)
"""


def test_another_backend_is_tested_without_ours(run, install_backend, tmp_path):
    (tmp_path / "bare.py").write_text(BARE_BACKEND)
    (tmp_path / "openreg.py").write_text("import os; os.abort()")
    install_backend()
    options = "--only", "devices,memory,streams,distributed", "--quick", "--jobs", "1"
    result = run(
        tmp_path,
        "--device",
        "bare",
        "--import",
        "bare",
        *options,
        "--json",
        "r.json",
        _OPENREG_REQUIRED="1",
    )
    assert result.returncode == 1, result.stderr
    assert {row["status"] for row in rows_of(tmp_path).values()} == {"not-implemented", "skipped"}


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("pass", "not 'acme'. If a module registers"),
        ("import warnings; warnings.warn('undefined ' + 'symbol')", "undefined symbol"),
        ("import os; os.abort()", "signal 6"),
    ],
)
def test_a_backend_that_does_not_load_is_an_error(run, tmp_path, module, message):
    (tmp_path / "acme.py").write_text(module)
    (tmp_path / "r.json").write_text("an old report")
    result = run(
        tmp_path, "--device", "acme", "--import", "acme", "--jobs", "1", "--json", "r.json"
    )
    assert result.returncode == 2
    assert message in result.stderr
    assert (tmp_path / "r.json").read_text() == "an old report"


WEDGED_BY_A_CRASH = """
import os, pathlib, torch
assert not pathlib.Path("wedged").exists(), "reset the device"
torch.Event = lambda *args, **kwargs: (pathlib.Path("wedged").touch(), os.abort())
"""


def test_results_are_kept_if_the_backend_stops_loading(run, tmp_path):
    (tmp_path / "wedge.py").write_text(WEDGED_BY_A_CRASH)
    options = "--only", "devices,streams/an_event*", "--jobs", "1", "--json", "r.json"
    assert run(tmp_path, *ON_OPENREG, "--import", "wedge", *options).returncode == 1
    rows = list(rows_of(tmp_path).values())
    statuses = [status for status, _ in itertools.groupby(row["status"] for row in rows)]
    assert statuses == ["passed", "crashed", "not-run"]
    assert "reset the device" in rows[-1]["details"]


def test_an_interrupt_ends_the_workers(launch, tmp_path):
    os.mkfifo(tmp_path / "started")
    (tmp_path / "stuck.py").write_text(
        "import os, signal\n"
        "with open('started', 'w') as file: file.write(str(os.getpid()))\n"
        "signal.pause()"
    )
    with launch(tmp_path, "--device", "acme", "--import", "stuck", "--jobs", "1") as process:
        worker = (tmp_path / "started").read_text()
        process.terminate()
        assert process.communicate()[1] == ""
    assert process.returncode == 128 + signal.SIGTERM
    assert not os.path.exists(f"/proc/{worker}")


@pytest.fixture
def main(monkeypatch, tmp_path):
    """Runs the command in this process, and returns its exit status."""

    def main(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["openreg", "check", *arguments])
        monkeypatch.setattr(signal, "signal", lambda *args: None)
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code

    return main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "acme:0"], "not a type of device"),
        (["--import", "os; print(1)"], "not the name of a module"),
        (["--only", "stream"], "Did you mean 'streams'?"),
        (["--timeout", "0"], "whole number"),
        (["--expected", "missing.txt"], "cannot read missing.txt"),
        (["--html", "."], "cannot write ."),
        (["--json", "a", "--junit", "./a"], "different files"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(main, capsys, arguments, message):
    assert main(*ON_OPENREG, *arguments) == 2
    output = capsys.readouterr()
    assert (output.out, message in output.err) == ("", True)


def test_an_area_that_keeps_crashing_is_given_up(main, monkeypatch, tmp_path):
    (tmp_path / "fatal.py").write_text("import os, torch; torch.Event = lambda *a, **k: os.abort()")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(runner, "_MOST_DEATHS_IN_A_ROW", 1)
    options = "--import", "fatal", "--only", "streams/an_event*", "--jobs", "1", "--json", "r.json"
    assert main(*ON_OPENREG, *options) == 1
    assert [row["status"] for row in rows_of(tmp_path).values()] == ["crashed", *["not-run"] * 3]


@pytest.mark.full
def test_openreg_passes_in_full(run, tmp_path):
    result = run(tmp_path, *ON_OPENREG, "--json", "r.json")
    assert result.returncode == 0, result.stdout
    rows = rows_of(tmp_path)
    # The CPU refuses these gradients, which depend on the phase of the singular vectors.
    for name in ("svd_lowrank", "pca_lowrank"):
        assert rows.pop(f"autograd/opinfo[{name},complex64]")["status"] == "skipped"
    verdicts = {(row["area"], row["status"]) for row in rows.values()}
    assert verdicts == {(area, "passed") for area in names.AREAS}


def test_random_numbers_need_not_be_the_cpus(run, tmp_path):
    (tmp_path / "other_numbers.py").write_text(
        "import torch\n"
        "seed_all = torch.openreg.manual_seed_all\n"
        "torch.openreg.manual_seed_all = lambda seed: seed_all(seed + 1000)"
    )
    options = "--import", "other_numbers", "--quick", "--only", "rng,operators,autograd"
    result = run(tmp_path, *ON_OPENREG, *options)
    assert result.returncode == 0, result.stdout
