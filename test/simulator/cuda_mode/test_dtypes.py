import itertools

import pytest
import torch
from codegen import rules

import openreg

# Where OpInfo's answer is not a fact about CUDA's kernel for a dtype.
DEPENDS_ON_THE_GPU = {torch.bfloat16: {"addbmm", "bmm", "matmul", "__rmatmul__", "bilinear"}}
REFUSED = {op for row in rules.rows() if "refuses" in row for op in row["ops"]}
EXCLUDED = {
    "_scaled_mm": "the formats depend on the GPU, and on the pair of operands",
    "_scaled_mm_v2": "the same",
    "norm": "CUDA has the complex32 kernel; OpInfo leaves it out for its reference's sake",
}


@pytest.fixture(autouse=True, scope="module")
def cuda_mode():
    with openreg.as_cuda():
        yield


def test_an_integer_matmul_is_refused_on_the_device_only():
    x = torch.ones(2, 2, dtype=torch.long)
    assert (x @ x).sum() == 8
    with pytest.raises(NotImplementedError, match="mm_cuda\" not implemented for 'Long'"):
        x.cuda() @ x.cuda()
    with pytest.raises(NotImplementedError, match="addmm_cuda"):
        x.cuda().addmm_(x.cuda(), x.cuda())


def test_only_some_reductions_refuse_booleans():
    x, index = torch.ones(1, dtype=torch.bool).cuda(), torch.zeros(1, dtype=torch.long).cuda()
    assert x.scatter_reduce(0, index, x, "sum").item()
    with pytest.raises(NotImplementedError, match="Bool"):
        x.scatter_reduce(0, index, x, "amax")


def is_refused(op, dtype):
    """Whether any sample is. OpInfo lists a dtype only if every sample runs."""
    for sample in itertools.islice(op.sample_inputs("openreg", dtype), 12):
        try:
            op(sample.input, *sample.args, **sample.kwargs)
        except RuntimeError as error:
            if "refuses it in CUDA mode" in str(error):
                return True
    return False


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_the_table_agrees_with_opinfo():
    with openreg._simulator.cuda_mode.suspended():  # OpInfo asks the GPU for its version on import.
        from torch.testing._internal.common_methods_invocations import op_db

    wrong = []
    for op in op_db:
        name = op.name.rpartition(".")[2]
        on_cpu, on_cuda = (set(op.supported_dtypes(device)) for device in ("cpu", "cuda"))
        if name in EXCLUDED or (on_cpu <= on_cuda and name not in REFUSED):
            continue
        for dtype in on_cpu:
            allowed = dtype in on_cuda or name in DEPENDS_ON_THE_GPU.get(dtype, ())
            if is_refused(op, dtype) == allowed:
                wrong.append((op.full_name, dtype, allowed))
    assert not wrong
