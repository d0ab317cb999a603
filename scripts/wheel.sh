#!/usr/bin/env bash
# Builds the wheel into a folder, by default build/packages. After scripts/build.sh that takes
# seconds, since ccache has every object.
set -euo pipefail
folder=$(realpath -m "${1:-$(dirname "$0")/../build/packages}")
cd "$(dirname "$0")/.."
source scripts/common.sh

install_build_packages
install_packages python3-venv
[[ -x .venv/bin/pip ]] || python3 -m venv .venv
# ccache has the objects only for the same compiler and flags.
if [[ -f build/CMakeCache.txt ]]; then
  CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt)
  CXXFLAGS=$(sed -n 's/^CMAKE_CXX_FLAGS:STRING=//p' build/CMakeCache.txt)
  export CXX CXXFLAGS
fi
.venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$folder" \
  --config-settings build-dir=build-wheel .
