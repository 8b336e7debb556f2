"""Fork, spawn and exit."""

import pytest


def test_a_forked_child_cannot_use_or_harm_the_parents_devices(run_python):
    run_python("""
        import multiprocessing, pytest, torch, openreg

        def child():
            for use in (
                lambda: torch.ones(1, device="openreg"),
                lambda: torch.ones(1).pin_memory(),
                lambda: tensors[0] + 1,
                tensors[0].cpu,
                tensors[0].zero_,
                lambda: tensors[0][0].item(),
                stream.synchronize,
                event.query,
                torch.openreg.current_device,
                torch.openreg.synchronize,
            ):
                with pytest.raises(RuntimeError, match="'spawn' start method"):
                    use()
            torch.manual_seed(0)
            torch.openreg.empty_cache()
            tensors.clear()

        tensors = [torch.arange(3, device="openreg"), torch.arange(3).pin_memory()]
        stream = torch.openreg.Stream()
        event = stream.record_event()
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        assert [tensor.tolist() for tensor in tensors] == [[0, 1, 2]] * 2
        """)


def test_work_on_the_cpu_leaves_a_forked_child_free_to_use_a_device(run_python):
    run_python("""
        import multiprocessing, torch, openreg

        def draw():
            return torch.rand(3, device="openreg").tolist()

        weight = torch.ones(1, requires_grad=True)
        weight.sum().backward()
        torch.optim.Adam([weight]).step()
        torch.manual_seed(4)
        assert torch.accelerator.is_available() and torch.accelerator.device_count() == 2
        assert torch.openreg.memory_allocated() == 0 and not weight.is_pinned()
        torch.openreg.empty_cache()
        assert not torch.openreg.is_initialized()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(draw) == torch.rand(3).tolist()
        """)


def test_a_spawned_child_has_devices_of_its_own(run_python):
    run_python("""
        import multiprocessing, torch, openreg

        def allocated():
            tensor = torch.ones(1, device="openreg")
            return torch.openreg.memory_allocated(), tensor.item()

        if __name__ == "__main__":
            kept = torch.ones(1000, device="openreg")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(allocated) == (512, 1)
        """)


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("raise SystemExit(3)", 3)])
def test_exit_finishes_queued_work_and_keeps_the_status(run_python, ending, status):
    result = run_python(
        f"""
        import atexit
        atexit.register(lambda: print(result.tolist()))  # Runs after openreg's own hook.

        import torch
        from openreg._testing import hold
        source = torch.arange(3, device="openreg:1")
        result = torch.zeros_like(source, device="cpu").pin_memory()
        with torch.openreg.Stream(1) as side:
            never_left = hold(side)
            never_left.__enter__()
            result.copy_(source, non_blocking=True)
            event = side.record_event()
        {ending}
        """,
        check=False,
    )
    assert (result.returncode, result.stdout, result.stderr) == (status, "[0, 1, 2]\n", "")


def test_exit_waits_for_autograds_thread_to_drop_the_last_pass(run_python):
    result = run_python("""
        import atexit, threading, torch
        atexit.register(lambda: thread.join())
        atexit.register(lambda: print("settled" if finished else "still running"))
        import openreg
        # Between the other exit functions, which run last to first.
        atexit.unregister(openreg._backend._drain)
        atexit.register(openreg._backend._drain)

        entered, leave, finished = threading.Event(), threading.Event(), []
        def hook(_):
            entered.set()
            leave.wait()
            finished.append(True)
        x = torch.ones(1, device="openreg:1", requires_grad=True)
        x.register_hook(hook)
        # Exit begins while the pass is under way on the device's thread.
        thread = threading.Thread(target=(x * 2).backward, daemon=True)
        thread.start()
        entered.wait()
        atexit.register(leave.set)
    """)
    assert result.stdout == "settled\n"
