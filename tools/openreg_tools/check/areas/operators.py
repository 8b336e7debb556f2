"""Operators against the CPU: first the mistakes that backends make, then PyTorch's databases."""

import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, matches_cpu

WITH_OUT: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "abs": lambda x, out: torch.abs(x, out=out),
    "add": lambda x, out: torch.add(x, x, out=out),
    "mm": lambda x, out: torch.mm(x, x, out=out),
    "sum": lambda x, out: torch.sum(x, 0, out=out),
    "cumsum": lambda x, out: torch.cumsum(x, 0, out=out),
    "cat": lambda x, out: torch.cat([x, x], out=out),
}


@check(WITH_OUT, step="structured-kernels")
def out_is_resized(device: torch.device, name: str) -> None:
    matches_cpu(device, WITH_OUT[name], torch.randn(4, 4), torch.empty(0))


ON_A_MATRIX: dict[str, Callable[[torch.Tensor], object]] = {
    "in-place-on-a-transpose": lambda x: x.t().addcdiv_(x.t() + 1, x.t().exp()),
    "in-place-on-a-column": lambda x: x[:, 1].mul_(2),
    "list-in-place": lambda x: torch.ops.aten._foreach_add_([x[0], x[2]], 1),
    "list-of-optional-indices": lambda x: x[:, x[0] > 0],
    "device-from-an-argument": lambda x: torch.triu_indices(3, 3, device=x.device),
    "size-from-the-data": lambda x: (x > 0).nonzero(),
    "empty": lambda x: (x[:0] + 1, x[:, :0].sum(1), x[:, :0] @ x[:0]),
    "promotion": lambda x: (x.long() + 0.5, x.half() * x, (x > 0) + 1),
    "broadcast": lambda x: x[:, :1] * x[:1],
    "nan": lambda x: (x.log().max(), x.log().relu(), x.log().isfinite()),
}


@check(ON_A_MATRIX)
def a_hard_case_matches_the_cpu(device: torch.device, name: str) -> None:
    matches_cpu(device, ON_A_MATRIX[name], torch.randn(4, 4))


# The suite compares only shapes on OpInfo's samples of these, which have ties or repeat an index.
WITH_ONE_ANSWER: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
    "sort": lambda x, index: (x.sort(0), x.sort(descending=True), x.argsort()),
    "topk": lambda x, index: (x.topk(2), x.kthvalue(2)),
    "median": lambda x, index: (x.median(0), x.nanmedian(1), x.round().mode().values),
    "scatter": lambda x, index: (x[0].scatter(0, index, x[1]), x[0].put(index, x[1, :3])),
    "index_put": lambda x, index: (x.index_put((index,), x[:3]), x.index_copy(0, index, x[:3])),
    "max_unpool": lambda x, index: F.max_unpool1d(x[:1, :3], index[None], [2]),
    "qr": lambda x, index: torch.matmul(*torch.linalg.qr(x)),
    "svd": lambda x, index: ((f := torch.linalg.svd(x)).U * f.S) @ f.Vh,
    "eigh": lambda x, index: ((f := torch.linalg.eigh(x + x.T))[1] * f[0]) @ f[1].T,
    "eig": lambda x, index: ((f := torch.linalg.eig(x))[1] * f[0]) @ f[1].inverse(),
    "lstsq": lambda x, index: torch.linalg.lstsq(x[:, :3], x[:, 3:], driver="gels").solution,
}


@check(WITH_ONE_ANSWER)
def an_unambiguous_case_matches_the_cpu(device: torch.device, name: str) -> None:
    matches_cpu(device, WITH_ONE_ANSWER[name], torch.randn(5, 5), torch.tensor([4, 0, 2]))


@check()
def batch_norm_updates_its_running_statistics(device: torch.device) -> None:
    def train_then_evaluate(x: torch.Tensor, mean: torch.Tensor, var: torch.Tensor) -> Any:
        F.batch_norm(x, mean, var, training=True)
        return {"running_mean": mean, "running_var": var, "output": F.batch_norm(x, mean, var)}

    x = torch.randn(4, 3, 5) * 2 + 1
    matches_cpu(device, train_then_evaluate, x, torch.zeros(3), torch.ones(3))


@check(["plain", "causal", "masked", "grouped"], step="stubs")
def attention_matches_the_cpu(device: torch.device, kind: str) -> None:
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor) -> Any:
        return F.scaled_dot_product_attention(
            q.transpose(1, 2),
            k.transpose(1, 2),
            v.transpose(1, 2),
            mask if kind == "masked" else None,
            is_causal=kind == "causal",
            enable_gqa=kind == "grouped",
        )

    q = torch.randn(2, 7, 4, 16, requires_grad=True)
    k, v = (torch.randn(2, 7, 2 if kind == "grouped" else 4, 16, requires_grad=True) for _ in "kv")
    matches_cpu(device, attend, q, k, v, torch.randn(7, 7))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "cnn": lambda: nn.Sequential(
        nn.Conv1d(6, 4, 3, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(2)
    ),
    "lstm": lambda: nn.LSTM(8, 5, num_layers=2),
    "gru": lambda: nn.GRU(8, 5, bidirectional=True),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0),
}


@check(MODELS)
def a_model_trains_with_the_cpus_losses(device: torch.device, name: str) -> None:
    initial = MODELS[name]()

    def train(x: torch.Tensor) -> Any:
        model = copy.deepcopy(initial).to(x.device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        losses = []
        for _ in range(3):
            optimizer.zero_grad()
            loss = model(x)[0].sin().square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return {"losses": losses, "state": model.state_dict()}

    matches_cpu(device, train, torch.randn(3, 6, 8))


@check(database="operators", quick=lambda name, dtype: dtype == "float32")
def opinfo(device: torch.device, name: str, dtype: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.operator(device, name, dtype_named(dtype), samples=6 if dtype == "float32" else 3)


@check(database="foreach", quick=False)
def foreach(device: torch.device, name: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.foreach(device, name, torch.float32, samples=4)


@check(database="modules", quick=False)
def module(device: torch.device, name: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.module(device, name, torch.float32, samples=3)


@check(database="optimizers", quick=False)
def optimizer(device: torch.device, name: str, implementation: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.optimizer(device, name, implementation, torch.float32, samples=3)
