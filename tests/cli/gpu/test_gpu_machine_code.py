"""Reads the code that nvcc has made of the tuned kernels."""

import os
import re
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

import pytest
from harness import LIB

BACKEND = LIB / "liboctavo_cuda.so"
pytestmark = [
    pytest.mark.skipif(not BACKEND.exists(), reason="needs a build with CUDA"),
    pytest.mark.parametrize("architecture", ["sm_80", "sm_90"]),
]
TUNED = (
    "ConvKernel",
    "WeightGradientKernel",
    "DepthwiseKernel",
    "DepthwiseInputGradientKernel",
    "DepthwiseWeightGradientKernel",
    "PointwiseKernel",
    "QuantizePixelsKernel",
    "UnfoldKernel",
    "MaxPoolKernel",
    "MaxPoolGradientKernel",
)


def cuobjdump(*arguments):
    (program,) = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/cuobjdump")
    env = os.environ | {"NVDISASM_PATH": str(program.parent)}
    return subprocess.check_output([program, *arguments, BACKEND], text=True, env=env)


@cache
def listing(architecture):
    """The instructions of each kernel that is not a portable one, by its demangled name."""
    names = re.findall(r"Function (\S+):", cuobjdump("-arch", architecture, "-res-usage"))
    tuned = ",".join(name for name in names if "PatternKernel" not in name)
    text = cuobjdump("-arch", architecture, "-sass", "-fun", tuned)
    text = subprocess.check_output(["c++filt"], input=text, text=True)
    return dict(part.split("\n", 1) for part in text.split("Function : ")[1:])


def code_of(architecture, kernel):
    found = {name: code for name, code in listing(architecture).items() if f"::{kernel}" in name}
    assert found, kernel
    return found


def assert_each_has(architecture, kernel, instruction):
    for name, code in code_of(architecture, kernel).items():
        assert re.search(instruction, code), f"{name} has no {instruction}"


def test_no_tuned_kernel_spills(architecture):
    for kernel in TUNED:
        for name, code in code_of(architecture, kernel).items():
            assert not re.search(r"\b(STL|LDL)\b", code), name


def test_convolutions_copy_16_bytes_and_use_tensor_cores(architecture):
    for kernel in ("ConvKernel", "WeightGradientKernel"):
        assert_each_has(architecture, kernel, r"LDGSTS\.E\S*\.128")
        assert_each_has(architecture, kernel, r"LDSM\.16")
    assert_each_has(architecture, "ConvKernel<int", r"IMMA\.16832\.U8\.S8")
    for kernel in ("ConvKernel<float", "WeightGradientKernel"):
        assert_each_has(architecture, kernel, r"HMMA\.16816\.F32\.BF16")


def test_the_other_kernels_load_eight_channels_at_a_time(architecture):
    """That is 16 bytes of a gradient, and 8 of quantized values."""
    for kernel in (
        "DepthwiseInputGradientKernel",
        "DepthwiseWeightGradientKernel",
        "MaxPoolGradientKernel",
        "PointwiseKernel",
        "QuantizePixelsKernel",
    ):
        assert_each_has(architecture, kernel, r"LDG\.E\.128")
    for kernel in ("DepthwiseKernel", "MaxPoolKernel"):
        assert_each_has(architecture, kernel, r"LDG\.E\.64")
