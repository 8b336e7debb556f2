"""Python functions that take the place of a library's compiled kernels.

Each becomes an operator whose only kernel is the CPU's, so that the fallback launches it. It is
then one task on the current stream, like the kernel that it stands for: the sanitizer checks it, a
graph captures it, a dry run skips it, and what it allocates is the host's.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec

import torch

Parameters = ParamSpec("Parameters")

_library = torch.library.Library("openreg", "FRAGMENT")


def host_kernel(
    *writes: str,
) -> Callable[[Callable[Parameters, None]], Callable[Parameters, None]]:
    """The function is called with device tensors, and gets CPU tensors. `writes` names outputs.

    An output that is also read comes first among the arguments.
    """

    def define(function: Callable[Parameters, None]) -> Callable[Parameters, None]:
        name = f"_{function.__name__.lstrip('_')}"
        _library.define(name + torch.library.infer_schema(function, mutates_args=writes))
        _library.impl(name, function, "CPU")
        _library.impl(name, lambda *args, **kwargs: None, "Meta")
        operator = getattr(torch.ops.openreg, name).default

        @functools.wraps(function)
        def launch(*args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
            with torch._C._AutoDispatchBelowADInplaceOrView():
                operator(*args, **kwargs)

        return launch

    return define
