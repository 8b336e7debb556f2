"""Where CUDA lets each argument of each operator be. See Note [Device rules].

`python -m codegen.device_rules OUT` writes the table that csrc/aten/rules/DeviceCheck.cpp includes.
"""

import functools
import sys
from pathlib import Path

from torchgen.model import DeviceCheckType, NativeFunction

from codegen import torch_schemas

# What the definitions do not tell, by operator (all its overloads and variants) and argument.
# The rules are the enumerators of `DeviceRule`.
EXCEPTIONS: dict[str, dict[str, str]] = {
    # Pointwise, but only the weight, and the second factor, can be passed to the kernel by value.
    "lerp": {"self": "Same", "end": "Same", "weight": "CpuScalar"},
    "addcmul": {"tensor2": "CpuScalar"},
    # Binary TensorIterator operators that lack the pointwise tag.
    "floor_divide": {"self": "CpuScalar", "other": "CpuScalar"},
    "rsub": {"self": "CpuScalar", "other": "CpuScalar"},
    # A composite of binary operators, which runs on the CPU as a whole.
    "ldexp": {"self": "CpuScalar", "other": "CpuScalar"},
    # The kernel applies the weight with mul_.
    "binary_cross_entropy": {"weight": "CpuScalar"},
    # The kernel moves scalars to the device of the first operand that has one.
    "where": {"condition": "MovedScalar", "self": "MovedScalar", "other": "MovedScalar"},
    # The kernel reads the value with item(), but refuses to fill a CPU tensor.
    "masked_fill": {"self": "Same", "mask": "Same", "value": "MovedScalar"},
    # The kernels read the value with item().
    "fill": {"value": "AnyScalar"},
    "index_fill": {"value": "AnyScalar"},
    # The kernels move indices, and a single value, to the indexed tensor. Only reading checks
    # first that the indices are on its device or on the CPU.
    "index": {"indices": "Cpu"},
    "_index_put_impl": {"indices": "Anywhere", "values": "AnyScalar"},
    # The kernel moves the probabilities to the result.
    "bernoulli": {"self": "Anywhere", "p": "Anywhere"},
    # A learning rate on the CPU is read with item().
    "_fused_adagrad": {"lr": "Cpu"},
    "_fused_adam": {"lr": "Cpu"},
    "_fused_adamw": {"lr": "Cpu"},
    "_fused_sgd": {"lr": "Cpu"},
    # Copies.
    "copy": {"src": "Anywhere"},
    "copy_sparse_to_sparse": {"src": "Anywhere"},
    # The device argument decides, and the quantization parameters are moved there.
    "_empty_per_channel_affine_quantized": {"scales": "Anywhere", "zero_points": "Anywhere"},
    # Only the shapes are read.
    "is_same_size": {"other": "Anywhere"},
    # The shapes of a nested tensor live on the CPU.
    "_nested_from_padded": {"cpu_nested_shape_example": "Cpu"},
}


def _inputs(f: NativeFunction) -> list[str]:
    return [a.name for a in f.func.arguments.flat_non_out if a.type.is_tensor_like()]


@functools.cache
def _pointwise() -> frozenset[str]:
    """By root name, because some in-place variants lack the tag."""
    functions = torch_schemas.load().native_functions
    return frozenset(f.root_name for f in functions if "pointwise" in f.tags)


def _takes_cpu_scalars(f: NativeFunction) -> bool:
    """Whether the check is left to TensorIterator, whose binary operators allow a CPU scalar."""
    return (
        f.device_check == DeviceCheckType.NoCheck
        and f.root_name in _pointwise()
        and len(_inputs(f)) == 2
    )


def rule_for(f: NativeFunction, argument_name: str) -> str:
    """The `DeviceRule` enumerator for a tensor argument."""
    argument = next(a for a in f.func.arguments.flat_all if a.name == argument_name)
    if argument.is_write:
        return "Same"
    derived = "CpuScalar" if _takes_cpu_scalars(f) else "Same"
    return EXCEPTIONS.get(f.root_name, {}).get(argument_name, derived)


def rules() -> dict[tuple[str, str], str]:
    """Every rule other than `Same`, by operator and argument."""
    return {
        (f"aten::{f.func.name}", name): rule
        for f in torch_schemas.load().native_functions
        for name in _inputs(f)
        if (rule := rule_for(f, name)) != "Same"
    }


def main() -> None:
    rows = (f'{{"{op}", "{name}", DeviceRule::{rule}}},\n' for (op, name), rule in rules().items())
    Path(sys.argv[1]).write_text("".join(rows))


if __name__ == "__main__":
    main()
