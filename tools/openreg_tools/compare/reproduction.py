"""A script that shows one finding, and its inputs. It needs only torch and the backend."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from openreg_tools.check.target import Target
from openreg_tools.reference.calls import Snapshot, map_arguments
from openreg_tools.reference.tolerance import Mismatch

_SCRIPT = '''\
import os
from math import inf, nan
from pathlib import Path

os.environ.update({environment!r})
{imports}

inputs, expected = torch.load(Path(__file__).with_suffix(".pt"))


def on(device, tensor):
    """Moves it, and keeps its strides."""
    if tensor.layout != torch.strided:
        return tensor.to(device)
    whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    return whole.to(device).as_strided(tensor.shape, tensor.stride())


{moves}
arguments = {{
{arguments}}}
result = torch.ops.{op}(*[arguments[name] for name in {positional!r}]{keywords})
torch.testing.assert_close(
    {output}, expected, rtol={rtol:.3g}, atol={atol:.3g}, equal_nan=True, check_device=False
)
'''


class _Source(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def write(
    path: Path,
    target: Target,
    snapshot: Snapshot,
    output: str,
    expected: object,
    mismatch: Mismatch,
) -> None:
    """`output` is a path of `Outputs`."""
    inputs: list[Tensor] = []
    sources: dict[int, _Source] = {}
    moves = []

    def source_of(value: Any) -> Any:
        if isinstance(value, torch.device):
            return _Source(f"torch.{value!r}")
        if not isinstance(value, Tensor):
            return value
        if id(value) not in sources:
            sources[id(value)] = name = _Source(f"inputs[{len(inputs)}]")
            inputs.append(value)
            if not (original := snapshot.originals[id(value)]).is_cpu:
                moves.append(f"{name} = on({str(original.device)!r}, {name})\n")
        return sources[id(value)]

    arguments, signature = map_arguments(source_of, snapshot.arguments), snapshot.signature
    positional = [name for name in signature.positional if name in arguments]
    script = _SCRIPT.format(
        environment=target.environment,
        imports="\n".join(f"import {module}" for module in ("torch", *target.modules)),
        moves="".join(moves),
        arguments="".join(f"    {name!r}: {value!r},\n" for name, value in arguments.items()),
        op=signature.op,
        positional=positional,
        keywords="".join(
            f", {name}=arguments[{name!r}]" for name in arguments if name not in positional
        ),
        output=re.sub(r"^(?!result\b)\w+", lambda name: f"arguments[{name[0]!r}]", output),
        rtol=mismatch.rtol,
        atol=mismatch.atol,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save((inputs, expected), path.with_suffix(".pt"))
    path.write_text(script, encoding="utf-8")
