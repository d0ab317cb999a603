#!/usr/bin/env bash
# Runs clang-tidy on all C++ of a finished build, or on the named folders.
# Most of its time goes into library headers, so each folder is read as one translation unit.
# Names in anonymous namespaces must therefore differ within a folder.
set -euo pipefail
cd "$(dirname "$0")/.."

tidy_folder() {
  # The CUDA folders have include paths of their own, and are built only where there is nvcc.
  if [[ $1 == */cuda ]] && ! grep -q "/$1/" build/compile_commands.json; then return 0; fi
  local sources
  mapfile -t sources < <(git ls-files --cached --others --exclude-standard "$1/*.cc" | grep -v "^$1/cuda/")
  local source others=()
  for source in "${sources[@]:1}"; do others+=("--extra-arg=--include=$PWD/$source"); done
  clang-tidy -p build --quiet "${others[@]}" "${sources[0]}" 2>&1 |
    { grep -Ev '^[0-9]+ warnings? generated' || true; }
  return "${PIPESTATUS[0]}"
}
export -f tidy_folder

(($#)) || mapfile -t folders < <(git ls-files '*.cc' | grep -Eo '^[a-z]+(/cuda/)?' | sed 's|/$||' | sort -u)
printf '%s\n' "$@" "${folders[@]}" | grep . | xargs -P "$(nproc)" -I {} bash -c 'tidy_folder {}'
