"""A test marked `ranks(2, 4)` runs on every rank of a new default group of each size.

It takes `rank` and `size`. The mark's keywords are those of `run` in ranks.py. All tests, in any
folder, share the same four processes.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path

import pytest

MOST_RANKS = 4
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


class Ranks:
    def __init__(self):
        self.process = None
        self.connections = []

    def start(self):
        self.connections, theirs = zip(*(Pipe() for _ in range(MOST_RANKS)), strict=True)
        descriptors = [each.fileno() for each in theirs]
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("ranks.py"), *map(str, descriptors)],
            env=os.environ | LOOPBACK | {"OPENREG_DEVICE_COUNT": str(MOST_RANKS)},
            pass_fds=descriptors,
            start_new_session=True,
        )
        for each in theirs:
            each.close()

    def stop(self):
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def run(self, **request):
        if self.process is None:
            self.start()
        try:
            with tempfile.TemporaryDirectory() as folder:
                self.ask(request | {"store": f"{folder}/store"})
        except BaseException:
            self.stop()  # The other ranks may be anywhere.
            raise

    def ask(self, request):
        busy = list(self.connections[: request["size"]])
        for connection in busy:
            connection.send(request)
        while busy:
            ready = wait(busy, timeout=240)
            assert ready, "The ranks hang"
            for connection in ready:
                rank = self.connections.index(connection)
                try:
                    failure = connection.recv()
                except EOFError:
                    failure = "It died."
                if failure is not None:
                    pytest.fail(f"Rank {rank} failed:\n{failure}", pytrace=False)
                busy.remove(connection)


def pytest_configure(config):
    for marker in (
        "ranks(*sizes, **options): runs on the ranks of a group",
        "around_each_rank(path, name): names a context manager that each rank runs the test in",
    ):
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc):
    if mark := metafunc.definition.get_closest_marker("ranks"):
        metafunc.parametrize("size", mark.args)


@pytest.fixture(scope="session")
def rank():
    """Stands for the rank in pytest's own process, where it is the means to reach them."""
    ranks = Ranks()
    yield ranks
    ranks.stop()


@pytest.fixture
def loopback():
    return LOOPBACK


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if (mark := pyfuncitem.get_closest_marker("ranks")) is None:
        return None
    code = pyfuncitem.function.__code__
    arguments = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}
    around = pyfuncitem.get_closest_marker("around_each_rank")
    arguments.pop("rank").run(
        size=arguments.pop("size"),
        test=(str(pyfuncitem.path), pyfuncitem.originalname),
        arguments=arguments,
        around=around and around.args,
        **mark.kwargs,
    )
    return True
