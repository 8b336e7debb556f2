"""Users' kernels among compiled C++ ones. Inductor can launch them only on what it takes for a GPU.

The generated wrapper carries a kernel's source, so that it can be cached, and launches it as eager
code does.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch._inductor.utils import is_gpu
from torch._inductor.virtualized import V

Grid = tuple[int, ...]

_IMPORTS = "import triton\nimport triton.language as tl\n"


def load(
    source: str, name: str, configs: list[dict[str, Any]], tuning: dict[str, list[str]]
) -> Callable[..., None]:
    """The result takes the grid of each configuration, or one for all, and then the arguments."""
    import triton
    from torch._inductor.codecache import PyCodeCache

    kernel = getattr(PyCodeCache.load(source), name)
    if configs:
        kernel = triton.autotune([triton.Config(**each) for each in configs], key=[], **tuning)(
            kernel
        )

    def launch(grids: list[Grid], /, **arguments: Any) -> None:
        def grid(given: dict[str, Any]) -> Grid:
            pairs = zip(grids, configs, strict=False)
            return next(
                (each for each, config in pairs if config["kwargs"].items() <= given.items()),
                grids[0],
            )

        kernel[grid](**arguments)

    return launch


def _define(wrapper: Any, node: Any) -> str:
    from torch._inductor.codegen import wrapper as wrappers

    kernel, configs, _, zeroed = node.get_kernel_and_metadata()
    body = wrappers.user_defined_triton_kernel_transitive_closure_source_code(kernel)
    source = f"{_IMPORTS}\n@triton.jit(debug={kernel.debug!r})\n{body}"
    fields = ("kwargs", "num_warps", "num_stages", "num_ctas", "maxnreg")
    listed = [{field: getattr(each, field) for field in fields} for each in configs]
    # Inductor tunes on copies of what a kernel writes.
    written = [
        name
        for name, value in node.kernel_args.items()
        if any(value is each for each in node.mutable_args)
    ]
    tuning = {"restore_value": written, "reset_to_zero": list(zeroed)}
    name = f"{kernel.__name__}_{wrapper.next_kernel_suffix()}"
    while hasattr(wrapper, "parent_wrapper"):
        wrapper = wrapper.parent_wrapper
    header = wrapper.header
    header.writeline(f"import triton, {__name__} as openreg_triton")
    header.writeline(
        f"{name} = openreg_triton.load(*{(source, kernel.__name__, listed, tuning)!r})"
    )
    return name


def launching_on_the_device(codegen: Any) -> Any:
    @functools.wraps(codegen)
    def write_launch(node: Any, wrapper: Any) -> None:
        if node.get_device().type != "openreg" or is_gpu("openreg"):
            codegen(node, wrapper)
            return
        if V.graph.cpp_wrapper:
            raise NotImplementedError("openreg's C++ wrapper cannot launch a Triton kernel.")
        from torch._inductor.codegen.wrapper import pexpr
        from torch._inductor.ir import IRNode

        def show(value: Any) -> str:
            if isinstance(value, IRNode):
                return str(value.codegen_reference())
            if isinstance(value, list | tuple):
                return f"({''.join(f'{show(each)}, ' for each in value)})"
            return pexpr(value) if hasattr(value, "free_symbols") else repr(value)

        arguments = ", ".join(f"{name}={show(value)}" for name, value in node.kwargs.items())
        call = f"{_define(wrapper, node)}({show(node.grid)}, {arguments})"
        wrapper.writeline(f"with torch.openreg.device({node.get_device().index}): {call}")

    return write_launch
