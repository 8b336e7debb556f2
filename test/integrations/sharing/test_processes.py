"""Tensors in `torch.multiprocessing`. Most tests take both ends in one process, which maps the
bytes a second time just as another would."""

import gc
import os
import pickle
import threading
from multiprocessing import resource_sharer
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.testing import assert_close

from openreg._testing import hold

DEVICE = "openreg"


def send(value):
    return bytes(ForkingPickler.dumps(value))


def share(value):
    return pickle.loads(send(value))


def settle():
    """The thread that hands descriptors over closes its copy a moment after sending it."""
    os.close(resource_sharer.DupFd(0).detach())
    gc.collect()


def allocated():
    settle()
    torch.openreg.ipc_collect()
    return torch.openreg.memory_allocated()


@pytest.fixture(scope="module", autouse=True)
def stop_the_thread():
    yield
    resource_sharer.stop()


def test_both_sides_see_each_others_writes(fallback):
    x = torch.arange(6.0, device="openreg:1")
    address = x.data_ptr()
    y = share(x)
    assert (y.device, x.data_ptr()) == (x.device, address)
    y.cumsum_(0)
    x.add_(1)
    assert x.tolist() == y.tolist() == [1, 2, 4, 7, 11, 16]


def test_views_parameters_and_odd_tensors_survive():
    base = torch.arange(12.0, device=DEVICE).view(3, 4)
    values = [
        base.t()[1:],
        base[2],
        torch.nn.Parameter(base.half()),
        torch.empty(0, 2, device="openreg:1"),
        base.to_sparse(),
        torch.ones(2),
    ]
    copies = [share(value) for value in values]
    assert_close(copies, values, check_stride=True)
    assert copies[0].untyped_storage() is copies[1].untyped_storage()
    assert isinstance(copies[2], torch.nn.Parameter)
    assert copies[2].requires_grad


def test_memory_stays_while_a_message_a_receiver_or_its_receiver_holds_it():
    before = allocated()
    message = send(torch.full((128,), 7.0, device=DEVICE))
    assert allocated() == before + 512
    received = pickle.loads(message)
    assert allocated() == before + 512
    message = send(received)
    del received
    torch.openreg.empty_cache()
    assert torch.zeros(128, device=DEVICE).sum().item() == 0
    assert pickle.loads(message).tolist() == [7] * 128
    assert allocated() == before


def test_memory_that_has_come_back_is_found_before_running_out():
    size = 64 << 20
    torch.openreg.empty_cache()
    reserved, capacity = torch.openreg.memory_reserved(), torch.openreg.mem_get_info()[1]
    torch.openreg.set_per_process_memory_fraction((reserved + 1.5 * size) / capacity)
    try:
        received = share(torch.empty(size, dtype=torch.uint8, device=DEVICE))
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty_like(received)
        failures = torch.openreg.memory_stats()["num_ooms"]
        del received
        settle()
        torch.empty(size, dtype=torch.uint8, device=DEVICE)
        assert torch.openreg.memory_stats()["num_ooms"] == failures
    finally:
        torch.openreg.set_per_process_memory_fraction(1.0)


@pytest.mark.needs("kernels")
def test_sending_waits_for_the_current_stream():
    x, messages = torch.zeros(2, device=DEVICE), []
    sender = threading.Thread(target=lambda: messages.append(send(x)))
    with hold(torch.openreg.default_stream()):
        x.add_(1)
        sender.start()
        assert not messages
    sender.join()
    with torch.openreg.stream(torch.openreg.Stream()):
        assert pickle.loads(messages[0]).tolist() == [1, 1]


def test_the_owner_can_resize_and_the_receiver_cannot():
    x = torch.ones(2, device=DEVICE)
    y = share(x)
    with pytest.raises(RuntimeError, match="not resizable"):
        y.resize_(1000)
    x.resize_(1000).zero_()
    assert y.tolist() == [1, 1]


def test_spawned_processes(run_python):
    run_python(
        """
        import os
        import torch
        import torch.multiprocessing as mp

        def child(argument, inbox, outbox):
            argument.add_(1)
            received = inbox.get()
            outbox.put("holding")
            inbox.get()  # The parent has dropped it, and tried to reuse its memory.
            outbox.put(received * 2)
            inbox.get()
            os._exit(0)  # Nothing is released in good order.

        if __name__ == "__main__":
            context = mp.get_context("spawn")
            inbox, outbox = context.Queue(), context.Queue()
            argument = torch.zeros(2, device="openreg:1")
            process = context.Process(target=child, args=(argument, inbox, outbox), daemon=True)
            process.start()
            inbox.put(torch.arange(3.0, device="openreg"))
            assert outbox.get(timeout=120) == "holding"
            assert argument.tolist() == [1, 1]
            torch.openreg.empty_cache()
            others = [torch.full((3,), -1.0, device="openreg") for _ in range(4)]
            inbox.put(None)
            result = outbox.get(timeout=120)
            inbox.put(None)
            process.join()
            assert result.device.type == "openreg"
            assert (result + 1).tolist() == [1, 3, 5]

            del argument, others
            torch.openreg.ipc_collect()
            assert torch.openreg.memory_allocated(0) == torch.openreg.memory_allocated(1) == 0
        """
    )
