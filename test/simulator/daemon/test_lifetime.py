"""The device process starts by itself, and dies cleanly."""

import signal

import pytest

DAEMON = {"OPENREG_EXECUTOR": " Daemon "}


def test_it_starts_at_first_use_and_a_loss_is_reported(run_python):
    run_python(
        """
        import os, signal, threading, pytest, torch
        from openreg import _C

        def children():
            with open(f"/proc/self/task/{os.getpid()}/children") as file:
                return [int(child) for child in file.read().split()]

        assert children() == []
        x = torch.zeros(3, device="openreg")
        (daemon,) = children()
        assert x.cos().tolist() == [1, 1, 1]

        with open("/proc/net/unix") as file:
            rows = [line.split() for line in file]
        listening = {f"socket:[{row[6]}]" for row in rows if row[3] == "00010000"}
        files = [os.readlink(entry) for entry in os.scandir(f"/proc/{daemon}/fd")]
        assert not listening & set(files)

        # It dies in the middle of a call: stopped first, it cannot answer.
        os.kill(daemon, signal.SIGSTOP)
        called = threading.Event()
        killer = threading.Thread(target=lambda: (called.wait(), os.kill(daemon, signal.SIGKILL)))
        killer.start()
        with pytest.raises(RuntimeError, match="device lost.*killed by signal 9"):
            called.set()
            x.sin_()
        for call in (x.sin, x.cpu, x.neg, lambda: x.new_empty(1), torch.openreg.synchronize):
            with pytest.raises(RuntimeError, match="device lost"):
                call()
        assert children() == []
        assert torch.ones(1).sin().item() > 0
        """,
        DAEMON,
    )


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_it_ends_with_its_parent(ending, run_python):
    result = run_python(
        f"""
        import os, select, signal, torch

        gone, held_by_daemon = os.pipe()
        os.set_inheritable(held_by_daemon, True)
        assert torch.zeros(1, device="openreg").cos().item() == 1
        os.close(held_by_daemon)
        assert not select.select([gone], [], [], 0)[0]
        # A forked child keeps the channel open, until the daemon has gone.
        if os.fork() == 0:
            print(bool(select.select([gone], [], [], 30)[0]), flush=True)
            os._exit(0)
        {ending}
        """,
        DAEMON,
        check=False,
    )
    assert result.returncode == (0 if ending == "pass" else -signal.SIGKILL), result.stderr
    assert result.stdout == "True\n"
