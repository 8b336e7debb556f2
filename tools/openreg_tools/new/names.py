"""The names that a backend may have, and how openreg's become its own."""

import ctypes
import importlib.util
import keyword
import os
import re
import sys
from collections.abc import Mapping
from unittest import mock

# torch reads a device's name as letters and underscores. A digit would end it.
_VALID = re.compile(r"(?=.{2,24}\Z)[a-z]+(_[a-z]+)*")

_CPP_KEYWORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char co_await co_return co_yield
    compl concept const const_cast consteval constexpr constinit decltype default delete do double
    dynamic_cast enum explicit export extern false float friend goto inline int linux long mutable
    namespace new noexcept not_eq nullptr operator or_eq private protected public register
    reinterpret_cast requires short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true typedef typeid typename typeof union unix unsigned using
    virtual void volatile wchar_t xor xor_eq
"""
# What torch and the build import, and the namespaces of torch's headers.
_NEIGHBOURS = """
    aten caffe cmake filelock fmt fsspec functorch gloo kineto libkineto markupsafe mpmath nccl
    networkx ninja numpy pip prim prims pytest quantized setuptools sympy torchgen triton
    typing_extensions wheel yaml
"""
_FOLDERS = "build dist include src"

_COMMENT_OR_STRING = re.compile(r'(?s:""".*?""")|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\'|(?:#|//).*')
_OURS = re.compile(
    r"(?P<article>\b[Aa]n (?=`?(?:openreg|occl|or[A-Z])))"
    r"|(?P<prefix>\bor(?=[A-Z]))|openreg|OPENREG|OpenReg|Openreg|occl|OCCL"
)


def rename(text: str, name: str) -> str:
    """For `my_chip`: `MY_CHIP_MEMORY`, `kMyChip`, `myChipMalloc`, and `my_chipccl` for `occl`."""
    camel = name.title().replace("_", "")
    words = {
        "openreg": name,
        "OPENREG": name.upper(),
        "OpenReg": camel,
        "Openreg": camel,
        "or": name[0] + camel[1:],
        "occl": f"{name}ccl",
        "OCCL": f"{camel}CCL",
    }

    def replace(match: re.Match[str]) -> str:
        if match["article"]:
            return match[0] if name[0] in "aeio" else f"{match[0][0]} "
        return words[match[0]]

    return _OURS.sub(replace, text)


def objection(name: str, files: Mapping[str, str]) -> str | None:
    """Why the backend made of `files`, which are not yet renamed, cannot have this name."""
    if not _VALID.fullmatch(name):
        return "a name is 2 to 24 lowercase letters, which single underscores may separate"
    if "openreg" in name.replace("_", ""):
        return "it contains openreg's own"
    if keyword.iskeyword(name) or name in _CPP_KEYWORDS.split():
        return "it is a keyword of Python or C++"
    if name in sys.stdlib_module_names or name in _NEIGHBOURS.split():
        return "a module or namespace that the backend needs has it"
    if reason := _torchs_objection(name):
        return reason
    if hasattr(ctypes.CDLL(None), name):
        return "the C library has it, so a C++ namespace cannot"
    if clashes := _clashes(name, files):
        return f"the backend's sources already use '{min(clashes)}' for something else"
    return None


def _torchs_objection(name: str) -> str | None:
    # A backend that autoload brought in would make its own name look taken.
    with mock.patch.dict(os.environ, TORCH_DEVICE_BACKEND_AUTOLOAD="0"):
        import torch

    try:
        torch.device(name)
    except RuntimeError:
        pass
    else:
        return "torch has a device of that name"
    if importlib.util.find_spec(f"torch.{name}"):
        return f"torch.{name} exists"
    owners = (torch, torch.Tensor, torch.nn.Module, torch.UntypedStorage, torch.TypedStorage)
    for owner in (*owners, torch.nn.utils.rnn.PackedSequence):
        # Registering a device adds `torch.NAME`, `Tensor.NAME()`, `Tensor.is_NAME` and so on.
        for attribute in (name,) if owner is torch else (name, f"is_{name}"):
            if hasattr(owner, attribute):
                return f"{owner.__name__}.{attribute} exists"
    return None


def _clashes(name: str, files: Mapping[str, str]) -> set[str]:
    """The identifiers and folders that renaming would make, and that are there already."""
    words = set(_FOLDERS.split())
    for path, text in files.items():
        words.update(path.split("/")[:-1])
        if path.endswith((".py", ".cpp", ".h")):
            words.update(re.findall(r"\w+", _COMMENT_OR_STRING.sub(" ", text)))
    return words & {rename(word, name) for word in words if _OURS.search(word)}
