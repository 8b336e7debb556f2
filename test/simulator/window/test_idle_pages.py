"""The pages of cached blocks go back to the host."""

import pytest


@pytest.mark.needs("kernels")
def test_a_growing_tensor_does_not_fill_the_host(run_python):
    run_python(
        """
        import pathlib, re, torch, openreg

        def resident():
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"RssShmem:\\s*(\\d+)", status)[1]) / 1024

        most = 0
        for device in ("openreg:0", "openreg:0", "openreg:1"):  # The second time, from the cache.
            x = torch.empty(0, dtype=torch.uint8, device=device)
            for step in range(60):
                x = torch.cat([x, x.new_full((2**20,), step)])
                most = max(most, resident())
            assert torch.equal(x.cpu(), torch.arange(60).byte().repeat_interleave(2**20))
        assert 120 < most < 200, most
        assert torch.openreg.memory_reserved(0) > 1700 * 2**20  # As on CUDA.
        assert torch.openreg.memory_stats(0)["num_device_free"] == 0
        """,
        env={"OPENREG_MEMORY": "4GiB"},
    )


@pytest.mark.needs("kernels", "graph")
def test_pages_that_pending_work_or_a_graph_will_use_are_kept(run_python):
    run_python(
        """
        import torch, openreg
        from openreg._testing import hold

        def block(value, size=12):
            return torch.full((size * 2**20,), value, dtype=torch.uint8, device="openreg")

        graph = torch.openreg.Graph()
        with torch.openreg.graph(graph):
            private = torch.empty(12 * 2**20, dtype=torch.uint8, device="openreg")
            total = private + 1
        private.fill_(5)
        del private  # Its block is free, but the graph's.

        with torch.openreg.Stream() as side:
            x = block(7)
            with hold(side):
                y = x + 1
                del x  # Its block is free, but the sum has yet to read it.
                with torch.openreg.device(1):
                    block(1)
                    for size in range(40, 60, 2):
                        block(1, size)
                    idle = torch.empty(12 * 2**20, dtype=torch.uint8, device="openreg")
                    assert idle.max().item() == 0, "no page was given back"
            assert y.min().item() == 8
        graph.replay()
        assert total.min().item() == 6
        """,
        env={"OPENREG_MEMORY": "2GiB"},
    )
