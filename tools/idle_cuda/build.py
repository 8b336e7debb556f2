"""Builds the idle runtime for the installed torch, from the headers that pip installs with it.

The sources here define the calls whose answers matter. Every other call that torch or Triton makes
to NVIDIA's libraries gets a generated definition, which succeeds, and asks for no workspace.
"""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import re
import subprocess
from pathlib import Path

_SOURCES = Path(__file__).parent
_BUILDS = _SOURCES.parents[1] / "build" / "idle_cuda"

_TORCH_LIBRARIES = ("torch_cuda", "c10_cuda", "torch_python", "torch_cuda_linalg", "caffe2_nvrtc")
_NVIDIA_CALL = re.compile(r"__cuda|cu[a-z]*[A-Z]|nvrtc")
# The real ones need no driver.
_KEPT_CALL = re.compile(r"GetError(Name|String)|GetVersion|GetProperty|CudartVersion")
_LIBRARY_CALL = re.compile(r"cu(blas|dnn|solver|sparse|fft)")
_SIZE_RESULT = re.compile(r"\s*(?:(size_t)\s*\*\s*\w+|(int)\s*\*\s*(?:[lL]work|info))\s*")


def _package(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        return None
    return Path(next(iter(spec.submodule_search_locations)))


def _site() -> Path:
    torch = _package("torch")
    assert torch is not None
    return torch.parent


def _cuda_major() -> str | None:
    found = sorted(_site().glob("nvidia/cu*/lib/libnvrtc.so.[0-9]*"))
    return found[0].suffix[1:] if found else None


def obstacle() -> str | None:
    """Why the runtime cannot be built here, if it cannot."""
    if not (_site() / "torch/lib/libtorch_cuda.so").exists():
        return "this is a CPU build of torch, which has no CUDA backend"
    if _cuda_major() != "13" or _package("triton") is None:
        return "it needs the CUDA 13 libraries and the Triton that pip installs with torch"
    return None


def libraries(folder: Path) -> list[Path]:
    """What to preload. torch opens the last two by name."""
    return [folder / name for name in ("libidle.so", "libcuda.so.1", "libnvrtc.so.13")]


def ensure_built() -> Path:
    """Returns the build's folder."""
    digest = hashlib.sha256(f"{_site()} {importlib.metadata.version('torch')}".encode())
    for source in sorted([*_SOURCES.glob("*.cpp"), *_SOURCES.glob("*.h"), Path(__file__)]):
        digest.update(source.read_bytes())
    folder = _BUILDS / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            _build(folder)
            (folder / "done").touch()
    return folder


def include_options() -> list[str]:
    # The runtime's headers need `crt/`, which among these packages only Triton has.
    folders = [*_site().glob("nvidia/*/include"), _triton() / "include"]
    return [f"-isystem{folder}" for folder in folders]


def _triton() -> Path:
    return Path(str(_package("triton")), "backends", "nvidia")


def _run(folder: Path, *command: str | Path) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def _symbols(folder: Path, *arguments: str | Path) -> set[str]:
    lines = _run(folder, "nm", "--format=just-symbols", *arguments).split()
    return {line.partition("@")[0] for line in lines}


def _build(folder: Path) -> None:
    sources = sorted(_SOURCES.glob("*.cpp"))
    _run(folder, "c++", "-std=c++20", "-O1", "-fPIC", "-c", *include_options(), *sources)
    objects = [f"{source.stem}.o" for source in sources]
    missing = _wanted_calls(folder) - _symbols(folder, "--defined-only", *objects)
    (folder / "rest.c").write_text(_default_definitions(missing), encoding="utf-8")
    _run(folder, "cc", "-fPIC", "-c", "rest.c")
    runtime, *stand_ins = libraries(folder)
    _run(folder, "c++", "-shared", "-o", runtime, *objects, "rest.o")
    for library in stand_ins:
        (folder / "versions").write_text(f"{library.name} {{ }};", encoding="utf-8")
        linking = (
            f"-Wl,-soname,{library.name},--version-script=versions,--no-as-needed,-rpath,$ORIGIN"
        )
        _run(folder, "cc", "-shared", "-o", library, "-xc", "/dev/null", linking, "-L.", "-lidle")


def _wanted_calls(folder: Path) -> set[str]:
    paths = [_site() / f"torch/lib/lib{name}.so" for name in _TORCH_LIBRARIES]
    names = _symbols(folder, "--dynamic", "--undefined-only", *paths)
    for name in re.findall(r"\bcu[A-Z]\w+", (_triton() / "driver.c").read_text(encoding="utf-8")):
        names |= {name, f"{name}_v2"}
    return {name for name in names if _NVIDIA_CALL.match(name) and not _KEPT_CALL.search(name)}


def _default_definitions(names: set[str]) -> str:
    parameters_of: dict[str, str] = {}
    for pattern in ("cublas_api.h", "cusolverDn.h", "cusparse.h", "cudnn*.h"):
        for header in _site().glob(f"nvidia/*/include/{pattern}"):
            text = header.read_text(encoding="latin-1")
            parameters_of.update(re.findall(r"\b(cu\w+)\s*\(([^;()]*)\)\s*;", text))

    lines = ["void idleNoteLibraryCall(void);"]
    for name in sorted(names):
        parameters = parameters_of.get(name, "").split(",")
        body = ["idleNoteLibraryCall();"] if _LIBRARY_CALL.match(name) else []
        for position, parameter in enumerate(parameters):
            if size := _SIZE_RESULT.fullmatch(parameter):
                kind = "long" if size[1] else "int"
                body.append(f"if (p{position}) *({kind}*)p{position} = 0;")
        signature = ", ".join(f"void* p{position}" for position in range(len(parameters)))
        lines.append(f"int {name}({signature}) {{ {' '.join(body)} return 0; }}")
    return "\n".join(lines)
