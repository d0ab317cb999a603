#!/usr/bin/env bash
# Installs what is missing, builds octavo, and runs every test.
#   scripts/test.sh [release|asan|tsan] [arguments for ctest]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

preset=release
if [[ ${1:--} != -* ]]; then
  preset=$1
  shift
fi

install_build_packages
install_packages libgtest-dev libgmock-dev python3-venv
install_python_packages tests/requirements.txt &
python_packages=$!
cmake --preset "$preset" -DBUILD_TESTING=ON --log-level=WARNING
cmake --build --preset "$preset"
python3 scripts/example_data.py
wait "$python_packages"
ctest --preset "$preset" "$@"
