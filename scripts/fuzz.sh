#!/usr/bin/env bash
# Fuzzes readers under AddressSanitizer and UndefinedBehaviorSanitizer, after scripts/test.sh.
#   scripts/fuzz.sh [SECONDS [READER...]]
# An input that fails, or that takes the process past 1 GiB, is left in build-fuzz/.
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

# The sanitizer's store of freed memory counts towards the cap.
export ASAN_OPTIONS=quarantine_size_mb=64
for reader in "${readers[@]}"; do
  words=()
  [[ $reader != job ]] || words=(-dict=build-fuzz/keys.dict)
  OCTAVO_FUZZ=$reader build-fuzz/bin/fuzz_readers "build-fuzz/corpus/$reader" "${words[@]}" \
    -max_total_time="$seconds" -timeout=20 -rss_limit_mb=1024 -malloc_limit_mb=1024 \
    -artifact_prefix="build-fuzz/$reader-" -print_funcs=0 -verbosity=0 -print_final_stats=1
done
