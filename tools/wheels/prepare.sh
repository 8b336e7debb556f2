#!/usr/bin/env bash
# Before a release's build: installs $TORCH and the build's tools, and puts torch's release into
# the wheel's version, as in 0.1.0+torch2.16.0. setuptools reads that from $DIST_EXTRA_CONFIG.
set -euo pipefail

python -m pip install --quiet ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "${TORCH:?}"
python -m pip install --quiet 'setuptools>=77' 'cmake>=3.24' ninja numpy pyyaml
release=$(python -c 'from importlib.metadata import version; print(version("torch").split("+")[0])')
printf '[egg_info]\ntag_build = +torch%s\n' "$release" > "${DIST_EXTRA_CONFIG:?}"
