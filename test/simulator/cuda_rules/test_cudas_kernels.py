"""The values of the kernels that return or keep other tensors than the CPU's, and some refusals.

test/end_to_end/reference compares everything but values with torch's CUDA backend.
"""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import openreg

pytestmark = [pytest.mark.needs("cuda_mode"), pytest.mark.correct_program]


@pytest.fixture(autouse=True)
def cuda_mode():
    with openreg.as_cuda():
        yield


def batch_norm(training):
    def run(x, weight):
        mean, variance = weight.detach() / 2, weight.detach().square() + 1
        return F.batch_norm(x, mean, variance, weight, weight, training) + mean + variance

    return run


@pytest.mark.parametrize(
    "function",
    [
        lambda x, weight: F.rms_norm(x, (8,), weight, 1e-5),
        lambda x, weight: F.rms_norm(x.t(), (6,), eps=1e-5).t() * weight,
        lambda x, weight: F.logsigmoid(x * weight * 5),
        batch_norm(training=True),
        batch_norm(training=False),
    ],
    ids=["rms_norm", "rms_norm_transposed", "logsigmoid", "batch_norm", "batch_norm_evaluating"],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.double, 1e-9), (torch.half, 2e-2)], ids=str
)
def test_two_orders_of_gradient_are_the_cpus(function, dtype, tolerance):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype) for shape in ((6, 8), (8,))]

    def run(*where):
        leaves = [each.to(*where, copy=True).requires_grad_() for each in inputs]
        result = function(*leaves)
        first = torch.autograd.grad(result.sin().mean(), leaves, create_graph=True)
        second = torch.autograd.grad(first[0].sin().sum(), leaves)
        return [each.cpu().double() for each in (result, *first, *second)]

    assert_close(run("cuda"), run(torch.double), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("function", [lambda x: F.rms_norm(x, (1024,)), F.logsigmoid])
def test_a_fused_kernel_keeps_little_but_its_result(function):
    x = torch.randn(256, 1024, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    before = torch.cuda.memory_allocated()
    result = function(x)
    assert torch.cuda.memory_allocated() - before < 1.01 * result.nbytes


def test_layer_norm_takes_weights_only_of_its_inputs_dtype():
    x, weight = torch.randn(3, 4, device="cuda").bfloat16(), torch.ones(4, device="cuda")
    with pytest.raises(RuntimeError, match="expected scalar type BFloat16 but found Float"):
        F.layer_norm(x, (4,), weight)
    assert F.layer_norm(x, (4,), weight.bfloat16()).dtype == torch.bfloat16
    with torch.autocast("cuda", torch.bfloat16):
        assert F.layer_norm(x, (4,), weight).dtype == torch.float32


def test_least_squares_has_only_gels():
    a, b = torch.randn(2, 5, 3, dtype=torch.double)
    with pytest.raises(RuntimeError, match="other than `gels`"):
        torch.linalg.lstsq(a.cuda(), b.cuda(), driver="gelsd")
    actual = [each.cpu() for each in torch.linalg.lstsq(a.cuda(), b.cuda())]
    assert_close(actual, list(torch.linalg.lstsq(a, b, driver="gels")))


def test_an_integer_product_needs_whole_tiles():
    left, right = (torch.ones(rows, 8, dtype=torch.int8, device="cuda") for rows in (17, 8))
    with pytest.raises(RuntimeError, match="greater than 16"):
        torch._int_mm(left[:16], right.t())
    assert torch._int_mm(left, right.t()).eq(8).all()


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_an_embedding_of_bags_and_its_gradient(mode):
    torch.manual_seed(0)
    table, indices, offsets = (
        torch.randn(9, 4),
        torch.randint(9, (20,)),
        torch.tensor([0, 3, 3, 11]),
    )

    def run(device):
        leaf = table.to(device, copy=True).requires_grad_()
        bags = F.embedding_bag(indices.to(device), leaf, offsets.to(device), mode=mode)
        return [each.cpu() for each in (bags, *torch.autograd.grad(bags.sin().sum(), leaf))]

    assert_close(run("cuda"), run("cpu"))


def test_fold_keeps_a_storage_of_its_inputs_size():
    columns = torch.randn(2, 12, 16)
    folded = F.fold(columns.cuda(), (5, 5), 2)
    assert_close(folded.cpu(), F.fold(columns, (5, 5), 2))
    assert folded.untyped_storage().nbytes() == columns.nbytes


def test_renorm_has_two_orders_of_gradient_in_float32():
    torch.manual_seed(0)
    rows = torch.randn(5, 7)

    def run(device):
        leaf = rows.to(device, copy=True).requires_grad_()
        (first,) = torch.autograd.grad(leaf.renorm(3, 0, 2).sin().sum(), leaf, create_graph=True)
        (second,) = torch.autograd.grad(first.sin().sum(), leaf)
        return first.cpu(), second.cpu()

    assert_close(run("cuda"), run("cpu"))


def test_only_an_empty_result_may_have_any_dtype():
    masks = torch.ones(2, 1, 4, 4, dtype=torch.bool, device="cuda")
    assert F.avg_pool2d(masks[:0], 2).dtype == torch.bool
    assert torch.tril_indices(0, 3, dtype=torch.half, device="cuda").dtype == torch.half
    with pytest.raises(NotImplementedError, match="not implemented for 'Bool'"):
        F.avg_pool2d(masks, 2)
    with pytest.raises(NotImplementedError, match="not implemented for 'Half'"):
        torch.tril_indices(3, 3, dtype=torch.half, device="cuda")


def test_a_convolution_keeps_the_order_of_a_transposed_sequence():
    tokens, weight = torch.randn(2, 10, 4), torch.randn(6, 4, 3)
    result = F.conv1d(tokens.cuda().transpose(1, 2), weight.cuda())
    assert result.transpose(1, 2).is_contiguous()
    assert_close(result.cpu(), F.conv1d(tokens.transpose(1, 2), weight))


def test_antialiasing_needs_a_filter_that_fits_in_shared_memory():
    image = torch.ones(1, 1, 1024, 1024, device="cuda")
    with pytest.raises(RuntimeError, match="Please reduce the scale factor"):
        F.interpolate(image, 10, mode="bilinear", antialias=True)
    assert_close(F.interpolate(image, 11, mode="bilinear", antialias=True), image[..., :11, :11])


def test_a_batch_on_a_grids_later_axis_has_a_limit():
    images = torch.ones(65536, 1, 3, 3, device="cuda")
    with pytest.raises(torch.AcceleratorError, match="invalid configuration"):
        F.fractional_max_pool2d(images, 2, output_size=1)
    assert F.fractional_max_pool2d(images[1:], 2, output_size=1).sum().item() == 65535


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
def test_a_sparse_product_takes_no_other_reduction():
    sparse, dense = torch.eye(3).to_sparse_csr().cuda(), torch.randn(3, 3, device="cuda")
    with pytest.raises(NotImplementedError, match="from the 'CUDA' backend"):
        torch.sparse.mm(sparse, dense, "amax")
    assert_close(torch.sparse.mm(sparse, dense), dense)
