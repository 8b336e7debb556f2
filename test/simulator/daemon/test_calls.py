"""Operators in the device process, against the CPU."""

import os
import threading
import warnings

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.utils._pytree import tree_leaves

import openreg

pytestmark = pytest.mark.usefixtures("daemon", "sanitized")


def matrix(device):
    return torch.randn(4, 6).to(device)


def tuple_out(device):
    out = (torch.empty(0, device=device), torch.empty(0, dtype=torch.long, device=device))
    results = torch.sort(matrix(device), out=out)
    assert results[0] is out[0] and results[1] is out[1]
    return out


def out_that_grows(device):
    base = torch.arange(3.0, device=device)
    torch.sin(matrix(device), out=base[2:2])
    return base, base.as_strided((26,), (1,))


def several_results_in_place(device):
    mean, variance = torch.zeros(6, device=device), torch.ones(6, device=device)
    grads, found = [matrix(device), matrix(device).div_(0)], torch.zeros(1, device=device)
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found, torch.full((), 0.5).to(device))
    return F.batch_norm(matrix(device), mean, variance, training=True), mean, variance, grads, found


def views(device):
    base = matrix(device)
    base.t()[1::2].cos_()
    return base, base.unfold(1, 2, 2).sinh(), torch.view_as_complex(base.view(4, 3, 2)).conj().exp()


def factories(device):
    return (
        torch.arange(2, 9, device=device),
        torch.eye(3, device=device),
        torch.linspace(0, 1, 5, device=device),
        torch.triu_indices(3, 3, device=device),
    )


def lists(device):
    tensors = [matrix(device), matrix(device)]
    torch._foreach_sub_(tensors, 2)
    return tensors, torch._foreach_norm(tensors), tensors[0][:, torch.tensor([2, 0])]


def draws(device):
    own = torch.Generator(device).manual_seed(7)
    return (
        torch.randn(5, device=device),
        torch.rand(5, device=device),  # A native kernel goes on from the daemon's state.
        torch.randperm(9, device=device, generator=own),
        torch.randint(9, (5,), device=device, generator=own),
        F.dropout(torch.ones(20, device=device)),
    )


def data_dependent_shapes(device):
    x = matrix(device)
    return x[x > 0], x.round().unique(return_counts=True), (x < 0).nonzero(), torch.equal(x, x)


def layouts(device):
    x = matrix(device).relu()
    coo, csr = x.to_sparse(), x.to_sparse_csr()
    coo._values().sin_()
    quantized = torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)
    nested = torch.nested.nested_tensor([x[0], x[1, :2]])
    return (
        coo.add_(x.cos().to_sparse()).to_dense(),
        csr @ x.t(),
        quantized.relu().dequantize(),
        (nested * nested).to_padded_tensor(0),
    )


def gradients(device):
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3), torch.nn.GELU())
    x = torch.randn(2, 2, 6, 6).to(device, memory_format=torch.channels_last)
    loss = model.to(device)(x).square().mean()
    return loss, torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "program",
    [
        tuple_out,
        out_that_grows,
        several_results_in_place,
        views,
        factories,
        lists,
        draws,
        data_dependent_shapes,
        layouts,
        gradients,
    ],
)
def test_it_gives_the_cpus_results(program, fallback):
    def run(device):
        torch.manual_seed(0)
        return tree_leaves(program(device))

    expected = run("cpu")
    torch.testing.assert_close(
        run("openreg:1"),
        expected,
        rtol=0,
        atol=0,
        check_device=False,
        check_stride=True,
        equal_nan=True,
    )


def status_kib(process, field):
    with open(f"/proc/{process}/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith(field))


def test_another_process_does_the_work(daemon):
    torch.openreg.empty_cache()  # Also takes the pages of earlier tests out of the daemon.
    fresh = torch.zeros(1 << 24, device="openreg")
    before = status_kib(daemon, "RssShmem")
    fresh.cos_()
    assert daemon != os.getpid()
    touched = status_kib(daemon, "RssShmem") - before
    assert touched > fresh.nbytes // 2048
    assert torch.equal(fresh.cpu(), torch.ones(1 << 24))


def test_a_result_ends_up_on_the_device_and_not_in_the_daemon(daemon):
    rows, columns = torch.ones(1 << 13, 1, device="openreg"), torch.zeros(1 << 14, device="openreg")
    rows[:8].sub(columns)  # Starts its threads.
    before = status_kib(daemon, "RssAnon")
    result = rows.sub(columns)
    assert status_kib(daemon, "RssAnon") - before < result.nbytes // 2048
    assert result.sum().item() == 1 << 27


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.index_select(0, x.new_full((1,), 9, dtype=torch.long)),
        lambda x: x.sub(x[:, :2]),
        torch.linalg.inv,
        lambda x: x.bitwise_and(x),
        lambda x: x.view(-1)[1:].sub_(x.view(-1)[:-1]),
        lambda x: x.cumsum(5),
    ],
)
def test_an_error_keeps_its_type_and_message(mistake):
    with pytest.raises((RuntimeError, IndexError)) as expected:
        mistake(torch.ones(3, 3))
    with pytest.raises(expected.type) as actual:
        mistake(torch.ones(3, 3, device="openreg"))
    assert (actual.type, str(actual.value)) == (expected.type, str(expected.value))
    assert torch.zeros(1, device="openreg").cos().item() == 1


def test_a_warning_arrives_once():
    x, out = torch.ones(3, device="openreg"), torch.empty(2, device="openreg")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.sin(x, out=out)
    assert ["was resized" in str(warning.message) for warning in caught] == [True]


def test_it_follows_torchs_settings():
    x = torch.arange(3, device="openreg")
    torch.set_default_dtype(torch.float64)
    try:
        assert x.sin().dtype == x.logit().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert x.sin().dtype == x.logit().dtype == torch.float32


def test_it_flushes_denormals_when_the_host_does():
    x = torch.tensor([1e-30], device="openreg")
    assert torch.set_flush_denormal(True)
    try:
        flushed = x / 1e10
    finally:
        torch.set_flush_denormal(False)
    assert flushed.item() == 0 < (x / 1e10).item()


@pytest.mark.needs("library")
def test_other_libraries_operators(daemon):
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]), torch.rand(3)
    kept = torchvision.ops.nms(boxes.to("openreg"), scores.to("openreg"), 0.5)
    assert torch.equal(kept.cpu(), torchvision.ops.nms(boxes, scores, 0.5))
    with open(f"/proc/{daemon}/maps") as file:
        assert "torchvision" in file.read()

    @openreg.library.custom_op(device_types="cpu")
    def add_pid(x: torch.Tensor) -> torch.Tensor:
        return x + os.getpid()

    assert add_pid(torch.zeros(1, dtype=torch.long, device="openreg")).item() == os.getpid()


def test_threads_share_the_channel():
    start = threading.Barrier(4)
    results = {}

    def work(index):
        x = torch.full((3,), float(index), device=f"openreg:{index % 2}")
        start.wait()
        results[index] = [x.sub(step).cumsum(0).tolist() for step in range(30)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {
        i: [[(i - step) * n for n in (1, 2, 3)] for step in range(30)] for i in range(4)
    }


def test_no_draw_is_lost_while_the_daemon_has_the_generator():
    def fall_back(generator):
        for _ in range(20):
            torch.randn(1 << 16, device="openreg", generator=generator)

    def draw_natively(generator):
        torch.rand(1, device="openreg", generator=generator)

    shared, alone = (torch.Generator("openreg").manual_seed(0) for _ in range(2))
    thread = threading.Thread(target=fall_back, args=(shared,))
    thread.start()
    while thread.is_alive():
        draw_natively(shared)
        draw_natively(alone)
    fall_back(alone)
    assert torch.equal(shared.get_state(), alone.get_state())
