#!/usr/bin/env bash
# Usage: tools/clang-tidy.sh JOBS
#
# Checks every C++ source of the extension, both drivers, the driver's tests and the idle runtime.
# `make lint` runs it, after building the extension and installing Catch2.
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${1:?usage: $0 JOBS}

# Checks the files of build folder $1 that match $2. Clang cannot see GCC's omp.h.
check() {
  run-clang-tidy.py -p "$1" -j "$jobs" -quiet -hide-progress -extra-arg=-fno-openmp "$2"
}

cmake -S test/driver -B build/driver-plain -G Ninja --log-level=WARNING \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_PREFIX_PATH="$PWD/build/catch2"
cmake -S third_party/minimal_driver -B build/driver-minimal -G Ninja --log-level=WARNING \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
status=0
# Kernels are compiled once for each instruction set, but checked only for the default one.
check build/dev '^(?!.*(/build/dev/generated/|/openreg_kernels_Avx))' || status=1
check build/driver-plain '/test/driver/(?!Main)' || status=1
check build/driver-minimal '' || status=1
# The idle runtime needs NVIDIA's headers, which only a CUDA build of torch brings.
headers=$(PYTHONPATH=tools python -c \
  'from idle_cuda import build; print(*([] if build.obstacle() else build.include_options()))')
if [[ $headers ]]; then
  # shellcheck disable=SC2086  # It is a list of options.
  clang-tidy --quiet tools/idle_cuda/*.cpp -- -std=c++20 $headers || status=1
else
  echo "tools/idle_cuda is not checked: it needs a CUDA build of torch."
fi
exit $status
