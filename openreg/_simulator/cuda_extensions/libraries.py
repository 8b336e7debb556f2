"""Compiles the stand-ins that the linker finds under the names of NVIDIA's and torch's libraries.

They are one static archive, so no call can reach a real library that torch has loaded. Every call
that the sources lack gets a definition that raises `NotImplementedError` with its name. So the
rest of an extension that uses one still works.
"""

import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

import torch

from openreg._simulator.cuda_extensions import BRIDGE
from openreg._simulator.cuda_extensions.headers import SOURCES, TORCH_INCLUDE

_TORCH_LIBRARIES = ("c10_cuda", "torch_cuda")
# The headers of each, and what its calls begin with.
_NVIDIA_LIBRARIES = {
    "cudart": (("cuda_runtime_api.h", "crt/host_runtime.h"), "_*cuda[A-Z]"),
    "cuda": (("cuda.h",), "cu[A-Z]"),
    "cublas": (("cublas_api.h",), "cublas"),
    "cublasLt": (("cublasLt.h",), "cublasLt"),
    "cufft": (("cufft.h",), "cufft"),
    "curand": (("curand.h",), "curand"),
    "cusolver": (("cusolverDn.h",), "cusolver"),
    "cusparse": (("cusparse.h",), "cusparse"),
}
# What differs between torch's releases: a macro for the sources, a header, and a word in it.
_FEATURES = (
    ("TORCH_HAS_ERROR_LOG", "c10/cuda/CUDAException.h", "CUDAErrorLogCapture"),
    ("TORCH_HAS_CAPTURE_ID", "c10/cuda/impl/CUDAGuardImpl.h", "getStreamCaptureId"),
)
_TORCH_CUDA_FUNCTION = re.compile(
    r"_ZNK?(3c104cuda|2at4cuda|2at6detail\d+empty\w*_cuda)|(aoti_)?torch_"
)


def _run(folder: Path, *command: str | Path) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(
            "openreg could not build its stand-in for the CUDA runtime.\n"
            f"{shlex.join(map(str, command))}\n{result.stderr}"
        )
    return result.stdout


def _functions(folder: Path, *arguments: str | Path) -> set[str]:
    listing = _run(folder, "nm", "--defined-only", *arguments)
    return set(re.findall(r" T (\w+)$", listing, flags=re.MULTILINE))


def _real_calls(folder: Path, include: Path) -> dict[str, set[str]]:
    calls: dict[str, set[str]] = {}
    for library, (names, prefix) in _NVIDIA_LIBRARIES.items():
        paths = (include / name for name in names)
        text = "".join(each.read_text(encoding="latin-1") for each in paths if each.exists())
        declared = re.findall(rf"\w*API\s+({prefix}\w+)\s*\(", text)
        calls[library] = {*declared, *re.findall(rf"\b{prefix}\w+_v\d\b", text)}
    for library in _TORCH_LIBRARIES:
        path = Path(torch.__file__).with_name("lib") / f"lib{library}.so"
        found = _functions(folder, "--dynamic", path) if path.exists() else set()
        calls[library] = set(filter(_TORCH_CUDA_FUNCTION.match, found))
    return calls


def _refusals(names: Iterable[str]) -> str:
    """They are weak, since an extension may define such a function itself."""
    lines = (
        f'__attribute__((weak)) int {name}(void) {{ return openregRefuse("{name}"); }}\n'
        for name in sorted(names)
    )
    return "int openregRefuse(const char* name);\n" + "".join(lines)


def build(folder: Path, overlay: Path, include: Path) -> None:
    from torch.utils import cpp_extension

    compiler = [*shlex.split(cpp_extension.get_cxx_compiler()), "-c", "-fPIC", "-w"]
    options = [f"-I{each}" for each in (overlay, TORCH_INCLUDE, include, include / "cccl")]
    for macro, header, word in _FEATURES:
        options.append(f"-D{macro}={int(word in (TORCH_INCLUDE / header).read_text('utf-8'))}")
    sources = sorted(SOURCES.glob("*.cpp"))
    _run(folder, *compiler, "-std=c++20", "-fvisibility=hidden", *options, *sources)
    objects = [f"{source.stem}.o" for source in sources]

    defined, calls = _functions(folder, *objects), _real_calls(folder, include)
    for library, names in calls.items():
        source = folder / f"{library}.c"
        source.write_text(_refusals(names - defined), encoding="utf-8")
        _run(folder, *compiler, "-fvisibility=hidden", "-fexceptions", "-x", "c", source)
        objects.append(f"{library}.o")
        defined |= names
    archive = folder / "libstand_ins.a"
    archive.unlink(missing_ok=True)
    _run(folder, "ar", "rcs", archive, *objects)

    # `EXTERN` takes in the objects that also replace functions of libtorch_cpu.
    needed = "_ZN3c104cuda12device_countEv aoti_torch_create_cuda_guard"
    script = f'EXTERN({needed})\nGROUP("{archive}" "{BRIDGE}")\n'
    for library in calls:
        (folder / f"lib{library}.so").write_text(script, encoding="utf-8")
