"""Programs that wait for each other, for another stream or for ever, and ending them."""

import concurrent.futures
import contextlib

import pytest
import torch
import triton
import triton.language as tl

import openreg

both_ways = pytest.mark.parametrize("context", [contextlib.nullcontext, openreg.sanitize])


def zeros(count=1):
    return torch.zeros(count, dtype=torch.int32, device="openreg")


@triton.jit
def wait_or_signal(flag, spins, out, signaller):
    if tl.program_id(0) == signaller:
        tl.atomic_xchg(flag, 7)
    else:
        while tl.atomic_add(flag, 0) == 0:
            tl.atomic_add(spins, 1)
        tl.store(out, tl.atomic_add(flag, 0))


@both_ways
def test_a_program_that_writes_as_it_waits_makes_way(context):
    with context():
        wait_or_signal[(2,)](zeros(), spins := zeros(), out := zeros(), 1)
        assert (out.item(), spins.item() > 0) == (7, True)


@both_ways
@pytest.mark.filterwarnings("ignore:.*does not check what it does after")
def test_a_kernel_may_wait_for_another_stream(context):
    flag, spins, out = zeros(3).split(1)
    streams = [torch.openreg.Stream() for _ in range(2)]
    torch.openreg.synchronize()
    with context():
        with torch.openreg.stream(streams[0]):
            wait_or_signal[(1,)](flag, spins, out, -1)
        assert not streams[0].query()
        with torch.openreg.stream(streams[1]):
            wait_or_signal[(1,)](flag, spins, out, 0)
        torch.openreg.synchronize()
        assert out.item() == 7


def test_a_barrier_takes_each_program_only_a_few_turns():
    @triton.jit
    def barrier(arrived, polls, n):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < n:
            tl.atomic_add(polls, 1)

    with openreg.sanitize():
        barrier[(1000,)](zeros(), polls := zeros(), 1000)
        assert polls.item() < 100 * 1000


@pytest.mark.parametrize(
    ("number", "error"), [("SIGINT", "KeyboardInterrupt"), ("SIGALRM", "TimeoutError")]
)
def test_a_signal_ends_a_launch_in_forward_and_in_backward(run_python, number, error):
    run_python(f"""
        import ctypes, os, signal, threading, pytest, torch, triton, triton.language as tl, openreg

        @triton.jit
        def endless(x, started):
            while tl.load(x, volatile=False) >= 0:
                tl.store(started, tl.load(started) | 1)

        def on_signal(*arguments):
            raise {error}

        def launch(*arguments):
            started = torch.zeros(1, dtype=torch.int32).pin_memory()

            def interrupt():
                while ctypes.c_int.from_address(started.data_ptr()).value == 0:
                    pass
                os.kill(os.getpid(), signal.{number})

            threading.Thread(target=interrupt).start()
            endless[(2,)](x.detach(), started)

        signal.signal(signal.{number}, on_signal)
        x = torch.ones(1, device="openreg", requires_grad=True)
        x.register_hook(launch)
        for start in (launch, x.sum().backward):
            with pytest.raises({error}):
                try:
                    start()
                finally:
                    x.sum()  # The signal's handler runs by now.
            assert x.item() == 1
    """)


def test_threads_may_tune_one_kernel():
    """The second thread comes while the first is trying a configuration."""

    def meanwhile(arguments, reset_only=False):
        if not started:
            started.append(pool.submit(launch, 2))
            concurrent.futures.wait(started, timeout=0.5)

    @triton.autotune([triton.Config({"N": n}) for n in (1, 2)], key=["n"], pre_hook=meanwhile)
    @triton.jit
    def fill(x, n, N: tl.constexpr):
        tl.store(x, n)

    def launch(n):
        with contextlib.suppress(TypeError):  # Triton's own race, over the tuner's `nargs`.
            fill[(1,)](zeros(), n)

    started = []
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        launch(3)
        assert started[0].exception() is None
