"""Other libraries' operators that have a CPU kernel and none for the device."""

import pytest
import torch

from openreg._testing import record_launches

BOXES = torch.tensor([[0.0, 0, 4, 4], [0.5, 0, 4, 4.5], [3, 3, 7, 6], [1, 2, 3, 7]])


@pytest.fixture(scope="module")
def ops():
    return pytest.importorskip("torchvision.ops")


def test_nms(matches_cpu, ops):
    matches_cpu(lambda boxes, scores: ops.nms(boxes, scores, 0.5), BOXES, torch.rand(4))


@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
def test_region_pooling(matches_cpu, ops, name):
    image = torch.randn(1, 8, 8, 8, requires_grad=True)
    matches_cpu(lambda x, boxes: getattr(ops, name)(x, [boxes], 2), image, BOXES)


def test_deformable_convolution(matches_cpu, ops):
    shapes = (2, 3, 5, 5), (2, 18, 3, 3), (4, 3, 3, 3), (4,)
    matches_cpu(ops.deform_conv2d, *(torch.randn(shape, requires_grad=True) for shape in shapes))


def test_mixing_is_refused(fallback, ops):
    with pytest.raises(RuntimeError, match=r"same device.* torchvision::nms, argument 'scores'"):
        ops.nms(BOXES.to("openreg"), torch.rand(4), 0.5)


@torch.library.custom_op("third_party::cube", mutates_args=(), device_types="cpu")
def cube(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() ** 3)


cube.register_autograd(
    lambda ctx, grad: 3 * grad * ctx.saved_tensors[0] ** 2,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


@torch.library.custom_op("third_party::spread", mutates_args=["targets"], device_types="cpu")
def spread(targets: list[torch.Tensor], value: torch.Tensor | None) -> None:
    for target in targets:
        target.numpy()[...] = 1 if value is None else value.numpy()


def test_a_numpy_kernel_with_a_gradient(matches_cpu):
    matches_cpu(lambda x: cube(x.t()), torch.randn(3, 4, requires_grad=True))


def test_a_kernel_that_writes_to_a_list_of_views(matches_cpu):
    def write(x, value):
        spread([x[:, 0], x[:, 2]], value)
        spread([x[1]], None)
        return x

    matches_cpu(write, torch.zeros(3, 4), torch.randn(3))


@pytest.fixture
def define():
    with torch.library._scoped_library("third_party_scoped", "FRAGMENT") as library:

        def add(schema, kernel):
            name = library.define(schema)
            library.impl(name, kernel, "CPU")
            return getattr(torch.ops.third_party_scoped, name)

        yield add


def test_a_returned_view_aliases_the_argument(matches_cpu, define):
    tail = define("tail(Tensor(a) x) -> Tensor(a)", lambda x: x[1:])
    matches_cpu(lambda x: (tail(x).zero_(), x), torch.randn(4))


def test_a_kernel_keeps_its_cached_result(fallback, define):
    cache = torch.arange(3.0)
    table = define("table(Tensor x) -> Tensor", lambda _: cache)
    x = torch.ones(1, device="openreg")
    with record_launches() as launches:
        table(x).zero_()
    assert "third_party_scoped::table" in [launch.op for launch in launches]
    assert table(x).tolist() == cache.tolist() == [0, 1, 2]


def test_a_kernels_error_reaches_the_caller(fallback, define):
    def fail(_):
        raise ValueError("not today")

    x = torch.ones(1, device="openreg")
    with pytest.raises(ValueError, match="not today"):
        define("fail(Tensor x) -> Tensor", fail)(x)
    assert (x + 1).item() == 2
