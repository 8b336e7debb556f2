#!/usr/bin/env bash
# Usage: test/driver/run.sh [CATCH2_PREFIX]
#
# Builds and runs the driver's tests three times: plain, under ThreadSanitizer
# and under AddressSanitizer. CMAKE_BUILD_PARALLEL_LEVEL limits the build's jobs.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
options=(-G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
if [[ $# -gt 0 ]]; then
  options+=("-DCMAKE_PREFIX_PATH=$(realpath -m "$1")")
fi
if command -v ccache >/dev/null; then
  options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
fi

# Older sanitizer runtimes crash at start-up on kernels that randomize addresses widely.
launcher=(setarch "$(uname -m)" --addr-no-randomize)
if ! "${launcher[@]}" true 2>/dev/null; then
  launcher=()
fi

for sanitizer in "" thread address; do
  build=$root/build/driver-${sanitizer:-plain}
  echo "== driver tests: ${sanitizer:-plain}"
  cmake -S "$root/test/driver" -B "$build" "${options[@]}" "-DOPENREG_SANITIZER=$sanitizer"
  cmake --build "$build"
  # A broken stream tends to hang rather than fail.
  timeout --verbose 120 "${launcher[@]}" "$build/driver_tests"
done
