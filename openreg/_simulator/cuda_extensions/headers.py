"""The few headers of torch's that an extension sees differently.

`CUDA` and `PrivateUse1` trade places in torch's enumerations. So `is_cuda()`, `kCUDA` and
`TORCH_LIBRARY_IMPL(..., CUDA, ...)` mean openreg, and inline code that maps one enumeration to
another still agrees with torch's libraries.
"""

import functools
import re
from collections.abc import Callable
from pathlib import Path

import torch

SOURCES = Path(__file__).with_name("sources")
TORCH_INCLUDE = Path(torch.__file__).with_name("include")

_OTHER_NAME = {"CUDA": "PrivateUse1", "PrivateUse1": "CUDA"}
# A CPU build of torch has the other CUDA headers, but not these generated ones.
_GENERATED = {
    "c10/cuda/impl/cuda_cmake_macros.h": "",
    "ATen/cuda/CUDAConfig.h": "".join(
        f"#define AT_{name}_ENABLED() 0\n"
        for name in ("CUDNN", "CUSPARSELT", "HIPSPARSELT", "MAGMA", "ROCM")
    ),
}


def _replace(pattern: str, replacement: str | Callable[[re.Match[str]], str], text: str) -> str:
    changed, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    if count == 0:
        raise RuntimeError(
            f"openreg cannot build CUDA extensions for torch {torch.__version__}, whose headers "
            f"have nothing like {pattern}"
        )
    return changed


def _trade_names(text: str) -> str:
    """In each enumerator, and in each entry of a macro that lists them."""
    return _replace(
        r"^(  (?:_\(|Autocast|Quantized|Sparse|SparseCsr)?)(CUDA|PrivateUse1)(?=,| = \d)",
        lambda match: match[1] + _OTHER_NAME[match[2]],
        text,
    )


def _accept_cuda_devices(text: str) -> str:
    """A device from Python or from a string has the value that is now called `PrivateUse1`."""
    true_type = "type_ == DeviceType::PrivateUse1 ? DeviceType::CUDA : type_"
    text = _replace(r"return type_;", f"return {true_type};", text)
    text = _replace(r"return type_ == (DeviceType::\w+);", r"return type() == \1;", text)
    return _replace(r"this->type_ == other\.type_", "type() == other.type()", text)


@functools.cache
def overlay() -> dict[str, str]:
    """The text of each header, by the name under which it is included."""
    changes = {
        "torch/headeronly/core/DeviceType.h": _trade_names,
        "c10/core/Backend.h": _trade_names,
        "c10/core/DispatchKey.h": _trade_names,
        "c10/core/Device.h": _accept_cuda_devices,
    }
    headers = {
        name: change((TORCH_INCLUDE / name).read_text(encoding="utf-8"))
        for name, change in changes.items()
    }
    for name in ("ATen/cuda/CUDAGeneratorImpl.h", "c10/cuda/CUDACachingAllocator.h"):
        headers[name] = (SOURCES / Path(name).name).read_text(encoding="utf-8")
    missing = {name for name in _GENERATED if not (TORCH_INCLUDE / name).exists()}
    return headers | {name: _GENERATED[name] for name in missing}
