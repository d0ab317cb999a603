#!/usr/bin/env bash
# Installs what is missing, builds octavo, and trains Fashion-MNIST on two ranks.
# Arguments go to `octavo train`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

scripts/build.sh
python3 scripts/example_data.py
mpirun -np 2 --bind-to none --oversubscribe build/bin/octavo train configs/fashion-mnist.yaml "$@"
