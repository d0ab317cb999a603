"""The real backend, and the real CUDA libraries, on a machine without a GPU."""

import re
import shutil
import subprocess

import pytest
from harness import BIN, ENV, LIB, OPEN_MPI, octavo, report, summary

pytestmark = pytest.mark.skipif(
    shutil.which("nvidia-smi") is not None, reason="needs a machine without a driver"
)
needs_backend = pytest.mark.skipif(
    not (LIB / "liboctavo_cuda.so").exists(), reason="needs a build with CUDA"
)


@needs_backend
def test_with_the_libraries_but_no_driver(job):
    checks = {check["name"]: check for check in report("doctor")["checks"]}
    assert "cuDNN 9." in checks["CUDA"]["message"]
    assert (checks["CPU"]["status"], checks["MPI"]["status"], checks["GPU"]["status"]) == (
        "ok",
        "ok",
        "absent",
    )
    octavo("doctor", "--device", "gpu", status=3)
    assert "warning" not in octavo("plan", job, "--threads", 1).stderr
    assert "no NVIDIA driver" in octavo("train", job, "--device", "gpu").stderr


@needs_backend
@pytest.mark.parametrize(
    ("file", "name"), [("libcudnn.so.9", "cuDNN 9"), ("libnccl.so.2", "NCCL 2")]
)
def test_with_a_library_hidden(file, name, job, run, tmp_path):
    # An empty file stands before the real one, and any library will do as a driver.
    (tmp_path / file).touch()
    shutil.copy(LIB / "libsnake.so", tmp_path / "libcuda.so.1")
    env = ENV | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert f"{name} cannot be loaded" in octavo("doctor", env=env, status=3).stdout
    assert f"{name} cannot be loaded" in octavo("train", job, env=env).stderr
    assert summary(run)["status"] == "finished"


def test_without_the_backend(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    shutil.copy(BIN / "octavo", tmp_path / "bin")
    monkeypatch.setattr("harness.BIN", tmp_path / "bin")
    assert "There is no GPU backend" in octavo("doctor").stdout


def test_the_mpirun_of_another_library(tmp_path):
    other = "HYDRA build details:" if OPEN_MPI else "mpirun (Open MPI) 4.1.4"
    (tmp_path / "mpirun").write_text(f"#!/bin/sh\necho '{other}'\n")
    (tmp_path / "mpirun").chmod(0o755)
    assert (
        other in octavo("doctor", env=ENV | {"PATH": f"{tmp_path}:{ENV['PATH']}"}, status=3).stdout
    )
    env = ENV | {"PMI_SIZE": "2", "ASAN_OPTIONS": "detect_leaks=0"}  # MPI keeps what it allocates.
    assert "started 2 ranks, but MPI sees 1" in octavo("doctor", env=env, status=3).stderr


def test_an_allreduce_on_cpus_is_timed():
    assert "over 3 ranks by MPI" in octavo("doctor", ranks=3).stdout


@needs_backend
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["libcudnn_graph.so.9"], "cuDNN 9 cannot be loaded"),
        (["libnvrtc.so.12", "libnvrtc.so.13"], "NVRTC, with which cuDNN compiles"),
    ],
)
def test_with_a_broken_part_of_cudnn(files, message, tmp_path):
    needed = subprocess.run(
        ["ldd", LIB / "liboctavo_cuda.so"], capture_output=True, text=True
    ).stdout
    shutil.copy(re.search(r"=> (\S*libcudnn.so.9)", needed)[1], tmp_path)
    for file in files:
        (tmp_path / file).touch()
    assert message in octavo("doctor", env=ENV | {"LD_LIBRARY_PATH": str(tmp_path)}).stdout
