#!/usr/bin/env bash
# Usage: test/driver/run.sh [CATCH2_PREFIX]
#
# Builds and runs both halves of the driver's tests on the simulated driver three times: plain,
# under ThreadSanitizer and under AddressSanitizer. Then runs the portable half on the minimal
# driver. CMAKE_BUILD_PARALLEL_LEVEL limits the build's jobs.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
# Each program is one file to the compiler, since reading Catch2 is most of its work.
options=(-G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)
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

# Small devices, because sanitizers keep most of the address space for themselves.
export OPENREG_DEVICE_COUNT=2 OPENREG_MEMORY=16MiB

# Usage: check NAME SOURCE_FOLDER CMAKE_OPTION PROGRAM...
check() {
  local build=$root/build/driver-tests/$1 program
  echo "== driver tests: $1"
  cmake -S "$root/$2" -B "$build" "${options[@]}" "$3"
  cmake --build "$build"
  for program in "${@:4}"; do
    # A broken stream tends to hang rather than fail.
    timeout --verbose 120 "${launcher[@]}" "$build/$program"
  done
}

for sanitizer in "" thread address; do
  check "${sanitizer:-plain}" test/driver "-DOPENREG_SANITIZER=$sanitizer" \
    portable/portable_tests simulated_tests
done
check minimal test/driver/portable -DOPENREG_DRIVER=minimal_driver portable_tests
