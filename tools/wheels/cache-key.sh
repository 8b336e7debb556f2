#!/usr/bin/env bash
# Prints a name for the wheel that these sources give with $PYTHON, its torch and this system.
set -euo pipefail

versions=$(TORCH_DEVICE_BACKEND_AUTOLOAD=0 "${PYTHON:-python}" - <<'END'
import platform, sys, sysconfig

try:
    import torch
except ModuleNotFoundError:
    sys.exit(f"{sys.executable} has no torch. Install torch before openreg.")
print(torch.__version__, sysconfig.get_config_var("SOABI"), *platform.libc_ver(), sep="-")
END
)
cd "$(dirname "$0")/../.."
sources=$({
  echo "${CMAKE_ARGS:-}"
  find CMakeLists.txt pyproject.toml setup.py csrc openreg third_party tools -type f \
    -not -name '*.pyc' -not -path '*.egg-info/*' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
} | sha256sum)
echo "openreg-$versions-${sources:0:16}"
