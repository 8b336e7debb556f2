"""Has torch's builder use the toolkit of toolkit.py."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from openreg._simulator.cuda_extensions import toolkit
from openreg._simulator.cuda_mode.patches import Patches

# torch's libraries export some inline functions, in which `CUDA` has its usual value.
_OWN_FUNCTIONS_FIRST = "-Wl,-Bsymbolic-functions"


def _cuda_home() -> str | None:
    with contextlib.suppress(OSError):  # It comes again if something is built.
        return str(toolkit.current().home)
    # With no home, many a setup.py would quietly leave out its CUDA sources.
    if Path(sys.argv[0] if sys.argv else "").name == "setup.py":
        return f"(nvcc is missing. Install it with: {toolkit.INSTALL_COMMAND})"
    return None


def _change_paths(patches: Patches, module: ModuleType) -> None:
    include_paths, library_paths = module.include_paths, module.library_paths

    def is_for_cuda(device_type: str = "cpu", *args: Any, **kwargs: Any) -> bool:
        return device_type == "cuda"

    @functools.wraps(include_paths)
    def with_overlay(*args: Any, **kwargs: Any) -> list[str]:
        ours = [str(toolkit.current().overlay)] if is_for_cuda(*args, **kwargs) else []
        return [*ours, *include_paths(*args, **kwargs)]

    @functools.wraps(library_paths)
    def with_stand_ins(*args: Any, **kwargs: Any) -> list[str]:
        ours = [str(toolkit.current().make_libraries())] if is_for_cuda(*args, **kwargs) else []
        return [*ours, *library_paths(*args, **kwargs)]

    patches.set(module, "CUDA_HOME", _cuda_home())
    patches.set(
        module, "_join_cuda_home", lambda *names: str(toolkit.current().home.joinpath(*names))
    )
    patches.set(module, "include_paths", with_overlay)
    patches.set(module, "library_paths", with_stand_ins)


def _change_setup(patches: Patches, module: ModuleType) -> None:
    cuda_extension = module.CUDAExtension

    @functools.wraps(cuda_extension)
    def extension(*args: Any, **kwargs: Any) -> Any:
        """Ours go before the folders that a setup.py names, which may be torch's or NVIDIA's."""
        current, made = toolkit.current(), cuda_extension(*args, **kwargs)
        made.include_dirs = [str(current.overlay), *made.include_dirs]
        made.library_dirs = [str(current.make_libraries()), *made.library_dirs]
        made.extra_link_args = [*made.extra_link_args, _OWN_FUNCTIONS_FIRST]
        return made

    patches.set(module, "CUDAExtension", extension)


def _change_loading(patches: Patches, module: ModuleType) -> None:
    prepare_flags, get_build_directory = module._prepare_ldflags, module._get_build_directory

    def link_flags(extra_ldflags: list[str], with_cuda: bool, *args: Any, **kwargs: Any) -> Any:
        flags = prepare_flags(list(extra_ldflags), with_cuda, *args, **kwargs)
        if with_cuda:
            return [f"-L{toolkit.current().make_libraries()}", _OWN_FUNCTIONS_FIRST, *flags]
        return flags

    def build_directory(name: str, verbose: bool) -> Any:
        """Apart from real builds, also in a `TORCH_EXTENSIONS_DIR` that both use."""
        card = f"openreg_sm_{toolkit.architecture()}"
        if "TORCH_EXTENSIONS_DIR" in os.environ:
            return get_build_directory(os.path.join(card, name), verbose)
        folder = toolkit.cache_folder() / "extensions" / f"{sys.implementation.cache_tag}_{card}"
        (folder / name).mkdir(parents=True, exist_ok=True)
        return str(folder / name)

    patches.set(module, "_prepare_ldflags", link_flags)
    patches.set(module, "_get_build_directory", build_directory)


def change_builder(patches: Patches, module: ModuleType) -> None:
    """`module` is `torch.utils.cpp_extension`."""
    _change_paths(patches, module)
    _change_setup(patches, module)
    _change_loading(patches, module)
