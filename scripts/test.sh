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

install_packages libgtest-dev libgmock-dev python3-venv iproute2 dpkg-dev file zsh fish
install_python_packages tests/requirements.txt &
python_packages=$!
scripts/build.sh "$preset" -DBUILD_TESTING=ON
python3 scripts/example_data.py
wait "$python_packages"
if [[ $(uname -m) == x86_64 ]] && command -v apt-get > /dev/null; then scripts/arm-python.sh; fi
# One more than there are cores, since many tests wait.
ctest --preset "$preset" --parallel $(($(nproc) + 1)) "$@"
