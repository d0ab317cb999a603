#!/usr/bin/env bash
# Runs clang-tidy on all C++, or on the named folders. It leaves a compilation database with every
# file in build-tidy, which editors can use too.
# The example for a microcontroller is left out, since its library is not installed.
# Most of its time goes into library headers, so each folder is read as one translation unit.
set -euo pipefail
cd "$(dirname "$0")/.."

tidy_folder() {
  # The CUDA folders have include paths of their own, and are built only where there is nvcc.
  if [[ $1 == */cuda ]] && ! grep -q "/$1/" build-tidy/compile_commands.json; then return 0; fi
  local sources
  mapfile -t sources < <(git ls-files --cached --others --exclude-standard "$1/*.cc" | grep -v "^$1/cuda/")
  # Device code is read as the emulator compiles it, as C++.
  [[ $1 != tests/cuda ]] || mapfile -t -O "${#sources[@]}" sources < <(git ls-files '*.cu')
  local source others=()
  for source in "${sources[@]:1}"; do others+=("--extra-arg=--include=$PWD/$source"); done
  clang-tidy -p build-tidy --quiet "${others[@]}" "${sources[0]}" 2>&1 |
    { grep -Ev '^[0-9]+ warnings? generated' || true; }
  return "${PIPESTATUS[0]}"
}
export -f tidy_folder

cmake --preset release -B build-tidy -DOCTAVO_UNITY=OFF --log-level=ERROR > /dev/null
ninja --quiet -C build-tidy octavo_headers

(($#)) || mapfile -t folders < <(git ls-files '*.cc' ':!examples' | grep -Eo '^[a-z]+(/cuda/)?' | sed 's|/$||' | sort -u)
printf '%s\n' "$@" "${folders[@]}" | grep . | xargs -P "$(nproc)" -I {} bash -c 'tidy_folder {}'
