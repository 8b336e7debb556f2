#!/usr/bin/env bash
# Usage: tools/wheels/repair.sh WHEEL FOLDER
#
# Writes WHEEL to FOLDER with a manylinux tag. torch's libraries stay out: `import torch` has loaded
# them, and a second copy would have a dispatcher of its own.
set -euo pipefail

auditwheel repair --exclude 'libc10*.so' --exclude 'libtorch*.so' \
  --wheel-dir "${2:?usage: $0 WHEEL FOLDER}" "$1"
