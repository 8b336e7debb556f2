"""Where CUDA lets the tensors of an OpInfo operator be on different devices, and why.

This is written from the caller's side, and shares nothing with the table that the backend uses.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MISMATCH = "Expected all tensors to be on the same device"

# Some composite operators compare devices before any backend is reached, in their own words.
CORE_REFUSALS = re.compile(
    "on the same device"
    "|to have the same device"
    "|must have the same device type"
    "|expected device .* but found"
    "|out tensor (to have|to be on|on) device"
    "|Expected tensor to have .* Device"
    "|does not match device type of out parameter"
)


@dataclass(frozen=True)
class Misplaced:
    """The one tensor of a call that is not with the others."""

    form: str  # "functional", "in place" or "out".
    argument: int | str  # The position or keyword of the argument that holds it.
    on_cpu: bool  # Otherwise it is on the other device.
    scalar: bool  # It has no dimensions.
    among_scalars: bool  # None of the others has.
    empty_call: bool  # Some tensor of the call has no elements.

    @property
    def written(self) -> bool:
        return self.argument == "out" or (self.form, self.argument) == ("in place", 0)

    def __str__(self) -> str:
        kind = "a scalar" if self.scalar else "a tensor"
        place = "the CPU" if self.on_cpu else "another device"
        return f"{kind} of argument {self.argument} on {place}"


def cpu_scalar(operand: Misplaced) -> bool:
    return operand.on_cpu and operand.scalar and not operand.written


def any_scalar(operand: Misplaced) -> bool:
    return operand.scalar and not operand.written


def on_cpu(operand: Misplaced) -> bool:
    return operand.on_cpu


def anywhere(operand: Misplaced) -> bool:
    return True


@dataclass(frozen=True)
class Allowance:
    reason: str
    operators: str  # OpInfo's full names, without `nn.functional.`. A final `*` matches any rest.
    when: Callable[[Misplaced], bool]
    arguments: tuple[int, ...] | None = None  # All, if `None`.
    always: bool = True  # Otherwise it depends on the other arguments, but some sample shows it.
    but: tuple[str, ...] = ()  # Names that `operators` matches and should not.

    def names(self, op: Any) -> bool:
        name = op.full_name.removeprefix("nn.functional.")
        return name not in self.but and any(
            name.startswith(each[:-1]) if each.endswith("*") else name == each
            for each in self.operators.split()
        )

    def covers(self, operand: Misplaced) -> bool:
        return (self.arguments is None or operand.argument in self.arguments) and self.when(operand)


ALLOWANCES = (
    # Kernels.
    Allowance(
        "TensorIterator passes one CPU scalar to a binary kernel by value.",
        """add sub mul div.* true_divide floor_divide fmod remainder pow float_power rsub
        atan2 copysign heaviside hypot ldexp xlogy eq ne ge gt le lt
        fmax fmin maximum minimum max.binary min.binary
        bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
        __radd__ __rsub__ __rmul__ __rdiv__ __rmod__ __rpow__ __rand__ __ror__ __rxor__
        special.xlog1py special.zeta special.chebyshev_* special.shifted_chebyshev_*
        special.hermite_* special.laguerre_* special.legendre_*""",
        cpu_scalar,
    ),
    Allowance(
        "The same, but the functional form makes its result where the first operand is.",
        "logical_and logical_or logical_xor",
        lambda operand: cpu_scalar(operand) and (operand.argument == 1 or operand.form == "out"),
    ),
    Allowance(
        "The same, but only the out= form is exempt from the generated check.",
        "clamp_min clamp_max",
        lambda operand: cpu_scalar(operand) and operand.form == "out",
    ),
    Allowance("The kernel has a form for a CPU scalar here.", "addcmul", cpu_scalar, (2,)),
    Allowance("The kernel moves CPU scalars to the device.", "where", cpu_scalar),
    Allowance(
        "It moves scalars to the device of the first operand that has one.",
        "where",
        lambda operand: any_scalar(operand) or (operand.among_scalars and not operand.on_cpu),
        always=False,
    ),
    Allowance("The value is read with item().", "masked_fill", any_scalar, (2,)),
    Allowance("The value is read with item().", "index_fill", any_scalar, (3,)),
    Allowance("CPU indices are copied over.", "__getitem__", on_cpu, (1,)),
    Allowance("Indices are copied over from any device.", "index_put", anywhere, (1,)),
    Allowance("The probabilities are copied to the result.", "bernoulli", anywhere),
    # Composites, which run the same code on every backend.
    Allowance(
        "Built on binary operators that take a CPU scalar.",
        """allclose isclose dist l1_loss margin_ranking_loss soft_margin_loss gaussian_nll_loss
        binary_cross_entropy_with_logits""",
        cpu_scalar,
        always=False,
    ),
    Allowance(
        "Built on where.",
        """hinge_embedding_loss cosine_embedding_loss masked.sum masked.prod masked.cumsum
        masked.cumprod masked.amax masked.amin masked.argmax masked.argmin masked.mean masked.median
        masked.norm masked.softmax masked.log_softmax masked.softmin masked.logsumexp""",
        any_scalar,
        always=False,
    ),
    Allowance("Built on indexing.", "_unsafe_masked_index", on_cpu, (2,)),
    Allowance("Built on index_put.", "_unsafe_masked_index_put_accumulate", anywhere, (2,)),
    Allowance(
        "Built on copy_, which takes any two devices.",
        "to as_strided_scatter diagonal_scatter select_scatter _foreach_copy",
        anywhere,
    ),
    Allowance("Built on copy_.", "slice_scatter", anywhere, (0, 1), always=False),
    Allowance("The results are copied to out.", "lu", anywhere),
    Allowance("Only the shape is read.", "expand_as reshape_as view_as resize_as_", anywhere),
    Allowance("Each tensor is viewed on its own.", "atleast_* broadcast_tensors", anywhere),
    Allowance("The start is read with item().", "narrow", anywhere),
    Allowance(
        "The ends are read with item(), and out decides the device if the types agree.",
        "linspace.tensor_overload logspace.tensor_overload",
        lambda operand: not (operand.written and operand.on_cpu),
    ),
    Allowance("Targets and lengths are copied to where they are used.", "ctc_loss", anywhere),
    Allowance("With n=0, what is prepended or appended is unused.", "diff", anywhere, always=False),
    Allowance(
        "An empty input returns early.",
        "bilinear batch_norm linalg.pinv",
        lambda operand: operand.empty_call,
        always=False,
    ),
    # Foreach operators.
    Allowance(
        "Each position in the lists is a call of its own, here with no other tensor.",
        "_foreach_*",
        anywhere,
        (0,),
        always=False,
        but=("_foreach_addcmul", "_foreach_addcdiv", "_foreach_lerp", "_foreach_mm"),
    ),
    Allowance("The binary operator takes it.", "_foreach_mul _foreach_div", cpu_scalar, (1,)),
    Allowance("Python passes it as a number.", "_foreach_add", any_scalar, (1,)),
)
