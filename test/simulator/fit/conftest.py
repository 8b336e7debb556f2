import json
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

START = "import sys, torch\nfrom torch import nn\nfrom torch.nn import functional as F\n"
HOSTS = Path(__file__).with_name("hosts.py")


@pytest.fixture(scope="session")
def fit_in(python):
    """Runs `openreg fit` on code, which starts at line 4 of `folder / "script.py"`."""

    def run(folder, code, *options, gpu="a100", arguments=(), env=None, host="this"):
        (folder / "script.py").write_text(START + textwrap.dedent(code).lstrip("\n"))
        path = folder / "report.json"
        command = ["fit", "--gpu", gpu, "--json", path, *options, "script.py", *arguments]
        done = python(HOSTS, host, *command, cwd=folder, env=env, check=False, timeout=600)
        assert path.exists(), done.stderr
        report = json.loads(path.read_text())
        path.unlink()
        lines = done.stdout.splitlines()
        verdict = next(line for line in lines if line.startswith(("Verdict:", "No verdict:")))
        return SimpleNamespace(
            status=done.returncode,
            out=done.stdout,
            errors=done.stderr,
            report=report,
            verdict=verdict,
        )

    return run


@pytest.fixture
def fit(fit_in, tmp_path):
    """The same in `tmp_path`. The test fails unless the command ends with `status`."""

    def run(code, *options, status=0, **settings):
        result = fit_in(tmp_path, code, *options, **settings)
        assert result.status == status, result.out + result.errors
        return result

    return run
