# shellcheck shell=bash
# Shared by the other scripts, which run from the repository's root.

# Open MPI refuses root otherwise, and containers have no other user.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get > /dev/null; then
    echo "There is no apt-get here, so nothing is installed. These are needed: $*" >&2
    return
  fi
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

# What the product needs.
install_build_packages() {
  install_packages g++ cmake ninja-build ccache openmpi-bin libopenmpi-dev libdnnl-dev \
    libprotobuf-dev protobuf-compiler libyaml-cpp-dev libabsl-dev libcli11-dev nlohmann-json3-dev \
    zlib1g-dev libxxhash-dev libflatbuffers-dev flatbuffers-compiler libjpeg-dev libpng-dev \
    libexif-dev libexpat1-dev libcsv-dev libutf8proc-dev libzip-dev libonnx-dev \
    libcurl4-openssl-dev libssl-dev dataset-fashion-mnist python3
}

# Installs a requirements file into .venv.
install_python_packages() {
  echo "Installing into .venv: $(grep -v '^#' "$1" | xargs)"
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --no-compile --disable-pip-version-check -r "$1"
}
