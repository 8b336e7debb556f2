"""`torch.library.custom_op`, with defaults and with its registrations as arguments."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import torch
from torch._library.custom_ops import CustomOpDef

from openreg.library._cache_keys import note_definition
from openreg.library._fakes import make_fake
from openreg.library._flags import set_flags
from openreg.library._names import default_name

Function = Callable[..., Any]


@overload
def custom_op(fn: Function, /, **options: Any) -> CustomOpDef: ...
@overload
def custom_op(fn: str | None = None, /, **options: Any) -> Callable[[Function], CustomOpDef]: ...
def custom_op(  # type: ignore[misc]
    fn: Function | str | None = None,
    /,
    *,
    name: str | None = None,
    mutates_args: str | Iterable[str] = (),
    device_types: str | Sequence[str] | None = None,
    schema: str | None = None,
    fake: Function | Sequence[str] | None = None,
    backward: Function | None = None,
    setup_context: Function | None = None,
    compute_sensitive: bool = False,
    subgraph_boundary: bool = False,
) -> Any:
    """Makes the decorated function an operator, which the compiler treats as one opaque call.

    Args:
        name: `namespace::name`. The default is `<file stem>::<function>`. It may also be the
            first positional argument, as torch has it.
        mutates_args, device_types, schema: As for `torch.library.custom_op`.
        fake: A function that returns empty outputs, or for each output the name of the parameter
            that it resembles. By default, the N outputs resemble the first N tensor inputs.
        backward, setup_context: As for `torch.library.register_autograd`.
        compute_sensitive: The compiler saves the outputs for backward, and never recomputes them.
        subgraph_boundary: `torch.compile(backend="openreg")` cuts its graph at this operator.
    """
    if isinstance(fn, str):
        if name is not None:
            raise TypeError("The operator's name was given twice.")
        fn, name = None, fn
    if setup_context is not None and backward is None:
        raise ValueError("`setup_context` prepares for `backward`, which is missing.")
    written = mutates_args if isinstance(mutates_args, str) else tuple(mutates_args)

    def define(function: Function) -> CustomOpDef:
        if not callable(function):
            raise TypeError(f"Expected a function, but got {type(function).__name__}.")
        qualified = default_name(function) if name is None else name
        if qualified.count("::") != 1:
            raise ValueError(f"Expected a name of the form 'namespace::name', not '{qualified}'.")
        # What can fail comes before the definition, so that a mistake leaves nothing behind.
        signature = schema or torch.library.infer_schema(function, mutates_args=written)
        parsed = torch._C.parse_schema(qualified + signature)
        fake_kernel = fake if callable(fake) else make_fake(parsed, fake)
        if backward is not None and parsed.is_mutable:
            raise ValueError(f"{qualified} writes to an argument, so it cannot have a `backward`.")

        op: CustomOpDef = torch.library.custom_op(
            qualified, function, mutates_args=written, device_types=device_types, schema=schema
        )
        op.register_fake(fake_kernel)
        if backward is not None:
            op.register_autograd(backward, setup_context=setup_context)
        set_flags(op, compute_sensitive=compute_sensitive, subgraph_boundary=subgraph_boundary)
        note_definition(qualified, signature, fake, backward, setup_context, compute_sensitive)
        # torch's own object is the result, so a call costs nothing more.
        functools.update_wrapper(op, function, updated=())
        return op

    return define if fn is None else define(fn)
