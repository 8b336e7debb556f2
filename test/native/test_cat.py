import pytest
import torch


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.complex128], ids=str)
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_dense_inputs(dtype, dim, format, sample, same_as_cpu):
    whole = sample(dtype, 6, 6, 1, 6)
    parts = [part.contiguous(memory_format=format) for part in whole.split([1, 0, 2, 3], dim)]
    same_as_cpu(torch.cat, parts, dim)
    same_as_cpu(torch.cat, [torch.empty(0, dtype=dtype), *parts], dim)
    same_as_cpu(torch.cat, parts[:1], dim)


@pytest.mark.parametrize("shape", [(1, 400_001), (3, 170_003), (100_001, 5)], ids=str)
def test_threads_may_divide_a_run(shape, sample, same_as_cpu, threads):
    same_as_cpu(torch.cat, [sample(torch.float32, *shape), torch.randn(shape[0], 3)], 1)


def test_strides_and_promotion(same_as_cpu):
    a, b = torch.randn(4, 3).t(), torch.arange(8).view(2, 4)
    same_as_cpu(torch.cat, [a, b, a[:1].expand(2, 4)])
    same_as_cpu(lambda b, out: torch.cat([b, b], out=out), b, torch.zeros(4, 4).t())
    same_as_cpu(lambda b, out: torch.cat([b, b], out=out), b, torch.zeros(4, 4))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: torch.cat([a, a[0]]),
        lambda a: torch.cat([a, a[:1]], 1),
        lambda a: torch.cat([a[:1], a[:1]], out=a),
        lambda a: torch.cat([a, a], out=a.new_ones(4, 2).long()),
    ],
)
def test_errors(mistake):
    with pytest.raises((RuntimeError, TypeError)) as expected:
        mistake(torch.ones(2, 2))
    with pytest.raises(expected.type) as actual:
        mistake(torch.ones(2, 2, device="openreg"))
    assert str(actual.value) == str(expected.value)
