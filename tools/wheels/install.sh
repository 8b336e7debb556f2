#!/usr/bin/env bash
# Usage: tools/wheels/install.sh FOLDER
#
# Installs the wheel in FOLDER for $PYTHON. If there is none, first builds it there, against the
# torch that $PYTHON has.
set -euo pipefail
folder=${1:?usage: $0 FOLDER}
python=${PYTHON:-python}
root=$(cd "$(dirname "$0")/../.." && pwd)

shopt -s nullglob
wheels=("$folder"/openreg-*.whl)
if ((${#wheels[@]} == 0)); then
  # The build's tools get an environment of their own, which also sees the packages of $PYTHON.
  builder=$(mktemp -d)
  trap 'rm -rf "$builder"' EXIT
  "$python" -m venv "$builder"
  "$builder/bin/pip" install --quiet 'setuptools>=77' 'cmake>=3.24' ninja pyyaml
  site=$("$builder/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  "$python" -c 'import sys; print(*filter(None, sys.path), sep="\n")' > "$site/host.pth"
  TORCH_DEVICE_BACKEND_AUTOLOAD=0 \
    "$builder/bin/pip" wheel --no-build-isolation --no-deps --wheel-dir "$folder" "$root"
  wheels=("$folder"/openreg-*.whl)
fi
# The first replaces a build for another torch, which has the same version.
"$python" -m pip install --quiet --force-reinstall --no-deps "${wheels[@]}"
"$python" -m pip install --quiet "${wheels[@]}"
