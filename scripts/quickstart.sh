#!/usr/bin/env bash
# Installs what is missing, builds octavo, and trains Fashion-MNIST on two ranks.
# Arguments go to `octavo train`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

# The GPU backend is slow to compile, and of no use without a driver. The preset turns it on again
# in the next build.
if [[ -e /proc/driver/nvidia ]] || command -v nvidia-smi > /dev/null; then
  scripts/build.sh
else
  echo "There is no NVIDIA driver, so the GPU backend is left out. scripts/build.sh builds it."
  scripts/build.sh release -DOCTAVO_CUDA=OFF
fi
python3 scripts/example_data.py
mpirun -np 2 --bind-to none --oversubscribe build/bin/octavo train configs/fashion-mnist.yaml "$@"
