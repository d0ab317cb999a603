#!/usr/bin/env bash
# Fuzzes readers under AddressSanitizer and UndefinedBehaviorSanitizer, after scripts/test.sh.
#   scripts/fuzz.sh [SECONDS [READER...]]
# An input that fails is left in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

seconds=${1:-300}
readers=("${@:2}")
((${#readers[@]})) || readers=(csv idx job npy onnx safetensors)

install_packages clang libclang-rt-dev libomp-dev
cmake --preset fuzz --log-level=WARNING
cmake --build build-fuzz --target fuzz_readers
.venv/bin/python tests/fuzz/seeds.py build-fuzz/corpus
grep -Eo '[a-z_0-9]+ = [0-9]' proto/job.proto | awk '{ print "\"" $1 ": \"" }' | sort -u > build-fuzz/keys.dict

for reader in "${readers[@]}"; do
  words=()
  [[ $reader != job ]] || words=(-dict=build-fuzz/keys.dict)
  OCTAVO_FUZZ=$reader build-fuzz/bin/fuzz_readers "build-fuzz/corpus/$reader" "${words[@]}" \
    -print_funcs=0 -max_total_time="$seconds" -timeout=20 -artifact_prefix="build-fuzz/$reader-" -verbosity=0 -print_final_stats=1
done
