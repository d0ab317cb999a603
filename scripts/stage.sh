#!/usr/bin/env bash
# Copies the built program into a folder, with the list of the packages that it is linked to.
#   scripts/stage.sh FOLDER
set -euo pipefail
build=$(dirname "$0")/../build

install -D -t "$1/bin" "$build/bin/octavo"
[[ ! -e $build/lib/liboctavo_cuda.so ]] || install -D -t "$1/lib" "$build/lib/liboctavo_cuda.so"
mkdir -p "$1/share"
objdump -p "$1/bin/octavo" | awk '$1 == "NEEDED" { print "*/x86_64-linux-gnu/" $2 }' |
  while read -r library; do dpkg-query -S "$library" || dpkg-query -S "$(realpath "/usr/lib/${library#*/}")"; done 2> /dev/null |
  cut -d : -f 1 | sort -u > "$1/share/octavo-packages.txt"
