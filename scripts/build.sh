#!/usr/bin/env bash
# Installs what is missing, and builds build/bin/octavo.
#   scripts/build.sh [release|asan|tsan] [arguments for cmake]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

preset=${1:-release}
install_build_packages
cmake --preset "$preset" -DBUILD_TESTING=OFF --log-level=WARNING "${@:2}"
cmake --build --preset "$preset"
