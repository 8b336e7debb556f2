"""Hands the build to CMake. The metadata is in pyproject.toml."""

import os
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import ninja
from setuptools import Command, Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        # An editable install keeps its objects, so that the next build is incremental.
        build = ROOT / "build" / "dev" if self.inplace else Path(self.build_temp)
        package = (ROOT if self.inplace else Path(self.build_lib).resolve()) / "openreg"
        options = [f"-DPython_EXECUTABLE={sys.executable}", f"-DOPENREG_PACKAGE_DIR={package}"]
        if not self.inplace:  # Nobody reads an install's warnings, and finding them takes time.
            options += ["-DOPENREG_WARNINGS=-w"]
        # SIMULATOR ONLY BEGIN
        tools = (ROOT / "tools" if self.inplace else package.parent) / "openreg_tools"
        options += [f"-DOPENREG_TOOLS_DIR={tools}"]
        # SIMULATOR ONLY END
        # As modules, because the environment's scripts need not be on PATH.
        cmake = [sys.executable, "-m", "cmake"]
        options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={Path(ninja.BIN_DIR, 'ninja')}"]
        # CMake would remember the driver and the parts of the last build, unless told to forget.
        driver = os.environ.get("OPENREG_DRIVER")
        options += [f"-DOPENREG_DRIVER={driver}" if driver else "-UOPENREG_DRIVER"]
        options += ["-UOPENREG_WITH_*", *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
        subprocess.run([*cmake, "-S", str(ROOT), "-B", str(build), *options], check=True)
        subprocess.run([*cmake, "--build", str(build)], check=True)


COMMANDS: dict[str, type[Command]] = {"build_ext": CMakeBuild}

# LITERALINCLUDE START: pin.
# torch has no stable C++ ABI, so the module works only with the release it was built against.
TORCH_RELEASE = metadata.version("torch").partition("+")[0]
REQUIREMENTS = [f"torch=={TORCH_RELEASE}"]
# LITERALINCLUDE END: pin.

# SIMULATOR ONLY BEGIN
from setuptools.command.build_py import build_py  # noqa: E402


class BuildWithKit(build_py):
    """Adds the sources that `openreg new` starts from. An editable install reads them in place."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            sys.path.insert(0, str(ROOT / "tools"))
            from openreg_tools.new import sources

            sources.pack(Path(self.build_lib, "openreg_tools", "new"))


COMMANDS["build_py"] = BuildWithKit
# `openreg check` reads torch's operator samples, which import these.
REQUIREMENTS += ["expecttest", "numpy"]
# SIMULATOR ONLY END

setup(
    ext_modules=[Extension("openreg._C", sources=[])],
    cmdclass=COMMANDS,
    install_requires=REQUIREMENTS,
)
