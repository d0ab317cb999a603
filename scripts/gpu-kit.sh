#!/usr/bin/env bash
# Packs a finished test build into build/gpu-kit.tar.xz, for a GPU machine that has nothing but its
# driver and PyTorch. There: tar xf gpu-kit.tar.xz && gpu-kit/run.sh
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -f build/lib/liboctavo_simulator.so || ! -x .venv/bin/pip ]]; then
  echo "The kit needs a build with CUDA and its tests. Run scripts/test.sh with nvcc on PATH." >&2
  exit 1
fi
kit=build/gpu-kit
rm -rf $kit
mkdir -p $kit/{bin,lib,system,mpi/{bin,components,pmix,share/openmpi},tests/cli/gpu,bench}

cp build/bin/{octavo,octavo_tests} $kit/bin
cp build/lib/lib{octavo_cuda,octavo_simulator,snake}.so $kit/lib
strip $kit/bin/* $kit/lib/*
cp -r build/op_cases.yaml configs scripts/gpu-kit/* $kit
cp tests/cli/{conftest,harness}.py $kit/tests/cli
cp tests/cli/gpu/test_gpu.py $kit/tests/cli/gpu
cp bench/peers.py bench/torch_peer.py $kit/bench
grep -Ei '^(pytest|pyyaml|safetensors)==' tests/requirements.txt |
  xargs .venv/bin/pip install --quiet --no-compile --disable-pip-version-check --target $kit/python

# Open MPI, without the components for networks and batch systems.
system=/usr/lib/x86_64-linux-gnu
cp -L "$(command -v mpirun)" "$(command -v orted)" $kit/mpi/bin
cp -L /usr/share/openmpi/help-*.txt $kit/mpi/share/openmpi
find $system/openmpi/lib/openmpi3 -name '*.so' | grep -Ev 'ofi|psm|ucx|uct|openib|slurm|gridengine|romio|mca_(io|fs|fbtl|fcoll|sharedfp)_' |
  xargs cp -L -t $kit/mpi/components
cp -L $system/pmix2/lib/pmix/*.so $kit/mpi/pmix

# The kit downloads nothing, and libcurl would bring twenty libraries. In this one, every call fails.
curl_version=$(objdump -T build/bin/octavo | grep -o 'CURL_[A-Z0-9_]*' | sort -u)
cc -shared -fPIC -x c - -o $kit/system/libcurl.so.4 \
  -Wl,--version-script=<(echo "$curl_version { curl_*; };") << 'END'
#define FAILS(name) long curl_easy_##name(void) { return 2; }
FAILS(init) FAILS(setopt) FAILS(perform) FAILS(getinfo) FAILS(cleanup)
const char* curl_easy_strerror(void) { return "the GPU kit has no network"; }
END

# Every library that these need, but for the C and C++ runtimes and NVIDIA's.
LD_LIBRARY_PATH=$kit/system ldd $kit/bin/* $kit/lib/* $kit/mpi/{bin,components,pmix}/* | awk '$3 ~ /^\// { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cu[a-zA-Z]*|nccl|nv[a-zA-Z]*)\.so' | xargs cp -L -t $kit/system

tar -C build -cf - gpu-kit | xz -T0 --x86 --lzma2=preset=3,dict=32MiB > build/gpu-kit.tar.xz
du -h build/gpu-kit.tar.xz
