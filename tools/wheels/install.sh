#!/usr/bin/env bash
# Usage: tools/wheels/install.sh FOLDER
#
# Installs the wheel in FOLDER for $PYTHON. If there is none, first builds it there, against the
# torch that $PYTHON has.
set -euo pipefail
folder=${1:?usage: $0 FOLDER}
python=${PYTHON:-python}
root=$(cd "$(dirname "$0")/../.." && pwd)

# pip and the build's tools get an environment of their own, since $PYTHON may have no pip.
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
"$python" -m venv "$tools"

shopt -s nullglob
wheels=("$folder"/openreg-*.whl)
if ((${#wheels[@]} == 0)); then
  "$tools/bin/pip" install --quiet 'setuptools>=77' 'cmake>=3.24' ninja pyyaml
  # The build also has to see the packages of $PYTHON.
  site=$("$tools/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  "$python" -c 'import sys; print(*filter(None, sys.path), sep="\n")' > "$site/host.pth"
  TORCH_DEVICE_BACKEND_AUTOLOAD=0 \
    "$tools/bin/pip" wheel --no-build-isolation --no-deps --wheel-dir "$folder" "$root"
  wheels=("$folder"/openreg-*.whl)
fi
target=$("$python" -c 'import sys; print(sys.executable)')
# The first replaces a build for another torch, which has the same version.
"$tools/bin/pip" --python "$target" install --quiet --force-reinstall --no-deps "${wheels[@]}"
"$tools/bin/pip" --python "$target" install --quiet "${wheels[@]}"
