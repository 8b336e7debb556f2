"""No process outlives a dry run, and each one's memory and failure count."""

import os
import select
import signal
import subprocess
import sys

import pytest

GIB = 2**30

# The grandchild leaves the session, ignores what it can, and holds the command's output open.
STUBBORN = """
import os, signal, sys
for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(each, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        signal.pause()
    os._exit(0)
sys.stdin.readline()
"""


@pytest.mark.parametrize(
    ("number", "status"),
    [(None, 2), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_no_process_outlives_the_command(tmp_path, number, status):
    (tmp_path / "script.py").write_text(STUBBORN)
    command = [sys.executable, "-m", "openreg", "fit", "--gpu", "t4", "script.py"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as fit:
        grandchild = os.pidfd_open(int(fit.stdout.readline()))
        if number is None:
            fit.stdin.close()
        else:
            fit.send_signal(number)
        assert select.select([grandchild], [], [], 60)[0] == [grandchild]
        assert fit.wait(60) == status
    os.close(grandchild)


def test_a_parent_does_not_wait_for_a_child_that_was_stopped(fit):
    code = """
        def train(results):
            weight = torch.ones(2**28, device="cuda", requires_grad=True)
            optimizer = torch.optim.SGD([weight])
            while True:
                optimizer.step()

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            context.Process(target=train, args=(results := context.Queue(),)).start()
            results.get()
    """
    report = fit(code, "--steps", "3").report
    assert (report["steps"], report["peak_allocated"]) == (3, GIB)


@pytest.mark.parametrize("ending", ["return", "os.kill(os.getpid(), 9)"])
def test_the_peak_of_a_forked_child_counts_however_it_ends(fit, ending):
    code = f"""
        import multiprocessing, os
        def work():
            torch.empty(2**30, device="cuda")
            {ending}
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        torch.ones(1, device="cuda")
    """
    result = fit(code)
    assert result.report["peak_reserved"] == 4 * GIB
    assert ("ended early" in result.verdict) == (ending != "return")


@pytest.mark.parametrize("worker", ["threading.Thread", "multiprocessing.Process"])
@pytest.mark.parametrize(("device", "status"), [("cuda", 2), ("cpu", 0)])
def test_a_worker_that_fails_leaves_no_verdict_if_it_used_the_device(fit, worker, device, status):
    code = f"""
        import multiprocessing, threading
        def work():
            torch.ones(2, device="{device}") + torch.ones(3)
        worker = {worker}(target=work)
        worker.start()
        worker.join()
        torch.ones(1, device="cuda")
    """
    fit(code, status=status)


def test_processes_that_share_a_device_make_the_verdict_doubtful(fit):
    code = """
        import subprocess
        kept = torch.empty(2**31, device="cuda")
        subprocess.run([sys.executable, "-c", "import torch; torch.empty(2**31, device=0)"])
    """
    assert "doubtful" in fit(code, gpu="t4").verdict
