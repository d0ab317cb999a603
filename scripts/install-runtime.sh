#!/usr/bin/env bash
# Installs what a built octavo needs to run, and to be started on other hosts by mpirun. This is for
# a fresh image or host, and a folder from scripts/stage.sh.
#   scripts/install-runtime.sh STAGED_FOLDER
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

mapfile -t libraries < "$1/share/octavo-packages.txt"
install_packages openmpi-bin openssh-client "${libraries[@]}"
"$1/bin/octavo" --version
