#!/usr/bin/env bash
# Makes build-arm/python: Debian's Python for 64-bit Arm with LiteRT, which runs under qemu-user.
# The tests and bench/devices.py use it to run exports as a Raspberry Pi would.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

root=$PWD/build-arm
install_packages qemu-user
[[ -x $root/python ]] && exit

# The packages are only unpacked, and the machine's own lists of packages stay as they are.
mkdir -p "$root"/apt/{lists,archives}/partial
touch "$root/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
  -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends python3 libstdc++6
for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
rm -r "$root/apt"

version=$(readlink "$root/usr/bin/python3")
grep -E '^(ai-edge-litert|numpy)==' tests/requirements.txt |
  xargs .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: \
    --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
    --python-version "${version#python}" --target "$root/usr/lib/python3/dist-packages"

# XNNPACK chooses its kernels by what these files say, and fails on those of another architecture.
mkdir -p "$root"/{proc,sys/devices/system/cpu}
printf 'processor : 0\nCPU implementer : 0x41\nCPU architecture : 8\nCPU variant : 0x0\n' \
  > "$root/proc/cpuinfo"
printf 'CPU part : 0xd08\nCPU revision : 3\n' >> "$root/proc/cpuinfo"
echo 0 | tee "$root"/sys/devices/system/cpu/{possible,present} > /dev/null

cat > "$root/python" << 'END'
#!/bin/sh
# QEMU_CPU names the processor. That of a Raspberry Pi 4 is cortex-a72, and of a Pi 5 cortex-a76.
root=$(dirname "$(readlink -f "$0")")
exec qemu-aarch64 -L "$root" "$root/usr/bin/python3" "$@"
END
chmod +x "$root/python"
