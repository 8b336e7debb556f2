#!/usr/bin/env bash
# Usage: tools/install-catch2.sh PREFIX
#
# Makes Catch2 (version 2 or 3) available to the driver's tests, without root.
# Does nothing if CMake already finds it, on the system or in PREFIX.
set -euo pipefail

if [[ $# -ne 1 ]]; then
  echo "usage: $0 PREFIX" >&2
  exit 2
fi
prefix=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

has_catch2() {
  local root
  for root in "$prefix" /usr /usr/local ${CONDA_PREFIX:+"$CONDA_PREFIX"}; do
    if compgen -G "$root/lib*/cmake/Catch2/Catch2Config.cmake" >/dev/null ||
      compgen -G "$root/lib/*/cmake/Catch2/Catch2Config.cmake" >/dev/null ||
      compgen -G "$root/share/cmake/Catch2/Catch2Config.cmake" >/dev/null; then
      return 0
    fi
  done
  return 1
}

# Unpacks the Debian package $1, whose CMake files work from any prefix.
from_apt() {
  command -v apt-get >/dev/null &&
    (cd "$scratch" && apt-get download "$1" && dpkg -x "$1"_*.deb "$1") &&
    mkdir -p "$prefix" &&
    cp -R "$scratch/$1/usr/." "$prefix" &&
    has_catch2
}

# Installs with the conda client $1. Version 2 is header-only, so it suits any compiler.
from_conda_forge() {
  command -v "$1" >/dev/null &&
    "$1" create --yes --prefix "$scratch/$1" --override-channels --channel conda-forge \
      --no-deps 'catch2=2' &&
    mkdir -p "$prefix" &&
    cp -R "$scratch/$1/." "$prefix" &&
    has_catch2
}

if has_catch2; then
  exit 0
fi
# Newer Debian releases keep the library in libcatch2-dev, older ones in catch2.
if { from_apt libcatch2-dev || from_apt catch2 ||
  from_conda_forge micromamba || from_conda_forge conda; } >"$scratch/log" 2>&1; then
  echo "Installed Catch2 into $prefix"
  exit 0
fi
cat "$scratch/log" >&2
echo "Could not install Catch2 with apt-get, micromamba or conda. Install version 2 or 3 with" \
  "your package manager, or build it from source with CMAKE_INSTALL_PREFIX=$prefix." >&2
exit 1
