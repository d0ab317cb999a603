#!/usr/bin/env bash
# Runs the unpacked kit. Arguments go to run.py; see its --help.
set -euo pipefail
kit=$(dirname "$(realpath "$0")")
python=${PYTHON:-python3}

# cuDNN, cuBLAS, NVRTC and NCCL may be only inside PyTorch's pip packages.
nvidia=$("$python" -c '
import glob, sys
print(":".join(d for p in sys.path if p for d in glob.glob(p + "/nvidia/*/lib")))')
export KIT_LIBRARY_PATH=$kit/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}${nvidia:+:$nvidia}:/usr/local/cuda/lib64

export PATH=$kit/mpi/bin:$PATH OPAL_PREFIX=$kit/mpi OPAL_PKGDATADIR=$kit/mpi/share/openmpi
export OMPI_MCA_mca_base_component_path=$kit/mpi/components
export PMIX_MCA_mca_base_component_path=$kit/mpi/pmix
export OMPI_MCA_plm=isolated OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 PMIX_MCA_gds=hash
export OMPI_MCA_btl_vader_single_copy_mechanism=none
exec "$python" "$kit/run.py" "$@"
