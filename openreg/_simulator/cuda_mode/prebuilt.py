"""Tells whether a Python kernel calls a prebuilt CUDA library, before that would end the process.

It follows the names in the kernel's code, through other functions, to see what they refer to.
"""

import functools
import mmap
import sys
import types
from collections.abc import Iterator
from typing import Any

from torch._library.custom_ops import CustomOpDef

# The packages through which Python reaches NVIDIA's driver.
_GATEWAYS = {"_ctypes", "cffi", "ctypes", "cuda", "cupy", "cutlass", "pycuda"}
# These run here, whatever they do inside.
_SUPPORTED = {"numpy", "openreg", "torch", "triton", *sys.stdlib_module_names}

# The objects that wrap a prebuilt library whose functions openreg supplies.
simulated: list[object] = []


def _module_name(value: Any) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
    return str((value if named else type(value)).__module__)


@functools.cache
def _has_cuda_code(module_name: str) -> bool:
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    if not path.endswith(".so"):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        if contents.find(b"built for openreg") >= 0:  # See Note [CUDA extensions].
            return False
        return any(contents.find(each) >= 0 for each in (b"cudaLaunchKernel", b"cuLaunchKernel"))


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_supported(value: Any) -> bool:
    return _module_name(value).partition(".")[0] in _SUPPORTED


def _is_gateway(value: Any) -> bool:
    name = _module_name(value)
    return name.partition(".")[0] in _GATEWAYS or (
        not _is_supported(value) and _has_cuda_code(name)
    )


def _used_by(function: types.FunctionType) -> Iterator[Any]:
    """Of torch's wrappers, only what they wrap."""
    cells = (each for each in function.__closure__ or () if each != types.CellType())
    found = [each.cell_contents for each in cells]
    if function.__globals__.get("__name__", "").partition(".")[0] not in _SUPPORTED:
        names = _names_in(function.__code__)
        found += [function.__globals__[name] for name in names & function.__globals__.keys()]
        for owner in list(found):
            if isinstance(owner, types.ModuleType | type) and not _is_supported(owner):
                found += [vars(owner)[name] for name in names & vars(owner).keys()]
    yield from found


def _next_to(value: Any) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        yield from _used_by(value)
    elif isinstance(value, functools.partial):
        yield value.func
    elif isinstance(value, staticmethod | classmethod | types.MethodType):
        yield value.__func__
    elif isinstance(value, CustomOpDef):
        yield value._backend_fns.get("cuda")
    elif not isinstance(value, types.ModuleType | type) and not _is_supported(value):
        # An object that wraps a library. What else it holds would lead everywhere.
        yield from filter(_is_gateway, getattr(value, "__dict__", {}).values())


def _is_beside_simulated_library(value: Any) -> bool:
    """The function itself may reach the library only through a table."""
    if not isinstance(value, types.FunctionType):
        return False
    return any(each is library for library in simulated for each in value.__globals__.values())


def is_called_by(kernel: Any) -> bool:
    """A kernel whose module has a library for which openreg stands in is taken to use no other."""
    seen, pending = {}, [kernel]  # By id. It holds them, so that no id comes again.
    has_gateway = False
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if _is_beside_simulated_library(value):
            return False
        if _is_gateway(value):
            has_gateway = True
        else:
            pending += _next_to(value)
    return has_gateway
