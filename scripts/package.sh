#!/usr/bin/env bash
# Builds octavo, and packs it into build/packages: a wheel, a tarball, octavo_*.deb and, where there
# is nvcc, octavo-cuda_*.deb.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

install_packages dpkg-dev file python3-venv
scripts/build.sh
rm -rf build/packages
cpack --config build/CPackConfig.cmake
scripts/wheel.sh build/packages
