import threading
from concurrent.futures import ThreadPoolExecutor

import torch

THREADS = 8


def test_the_current_device_and_stream_belong_to_a_thread():
    with torch.openreg.Stream(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.openreg.current_stream).result() == torch.openreg.default_stream(0)
        assert pool.submit(torch.openreg.current_stream, 1).result().stream_id == 0


def test_eight_threads_share_both_devices_and_several_streams(fallback):
    # Two threads use each stream.
    streams = [torch.openreg.Stream(index % 2) for index in range(THREADS // 2)] * 2
    together = threading.Barrier(THREADS)

    def descend(seed, here, there):
        start = torch.randn(16, 16, generator=torch.Generator().manual_seed(seed))
        weight = start.pin_memory().to(here, non_blocking=True).requires_grad_()
        for _ in range(30):
            loss = (weight @ weight.T).tanh().to(there).cumsum(0).mean()
            (gradient,) = torch.autograd.grad(loss, weight)
            weight = (weight - 0.1 * gradient).detach().requires_grad_()
        return weight.detach().cpu()

    def work(index):
        stream = streams[index]
        together.wait()
        with torch.openreg.stream(stream):
            return descend(index, stream.device, f"openreg:{1 - stream.device_index}")

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work, range(THREADS)))
    torch.testing.assert_close(results, [descend(index, "cpu", "cpu") for index in range(THREADS)])


def test_threads_may_race_to_the_first_use(run_python):
    run_python(f"""
        import concurrent.futures, threading, torch, openreg
        together = threading.Barrier({THREADS})

        def first_use(index):
            together.wait()
            return torch.full((4,), index, device=f"openreg:{{index % 2}}").cumsum(0)[-1].item()

        with concurrent.futures.ThreadPoolExecutor({THREADS}) as pool:
            assert list(pool.map(first_use, range({THREADS}))) == list(range(0, {4 * THREADS}, 4))
        """)
