"""OpInfo: a replay gives what an eager call does, unless that call waits for the device."""

import pytest
import torch
from openreg_tools.check.databases.sources import OPERATORS, cpu_dtypes, generate, pick
from torch.utils._pytree import tree_leaves, tree_map_only

from openreg import _C

# Their results hold whatever was in memory.
UNINITIALIZED = ("empty", "new_empty", "resize_")


def to_device(value):
    def move(tensor):
        return tensor.to("openreg", copy=True)

    value = tree_map_only(torch.Tensor, move, value)
    return tree_map_only(str, lambda text: "openreg" if text == "cpu" else text, value)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "op",
    [op for op in OPERATORS if not op.name.startswith(UNINITIALIZED)],
    ids=lambda op: op.full_name,
)
def test_a_replay_agrees_with_an_eager_call(op, monkeypatch):
    samples = generate(op.sample_inputs_func, op, "cpu", cpu_dtypes(op)[0], False)
    # The database seeds around each random operator, which a capture refuses.
    monkeypatch.setattr(
        "torch.testing._internal.common_methods_invocations.wrapper_set_seed",
        lambda function, *args, **kwargs: function(*args, **kwargs),
    )
    for sample in pick(samples, 4, op.full_name):
        host = ((sample.input, *sample.args), sample.kwargs)
        args, kwargs = to_device(host)
        torch.manual_seed(0)
        syncs = _C.sync_count()
        try:
            expected = op.op(*args, **kwargs)
        except (RuntimeError, TypeError):
            continue  # Some argument belongs on the CPU. The other tests know which.
        waits = _C.sync_count() > syncs

        args, kwargs = to_device(host)
        graph = torch.openreg.Graph()
        try:
            with torch.openreg.graph(graph):
                actual = op.op(*args, **kwargs)
        except RuntimeError as error:
            assert "not permitted when stream is capturing" in str(error)
            assert waits or "sparse" in str(error), error
            continue
        assert not waits
        torch.manual_seed(0)
        graph.replay()
        torch.testing.assert_close(
            [leaf for leaf in tree_leaves(actual) if torch.is_tensor(leaf)],
            [leaf for leaf in tree_leaves(expected) if torch.is_tensor(leaf)],
            rtol=0,
            atol=0,
            equal_nan=True,
            check_stride=True,
        )
