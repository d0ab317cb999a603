"""The wheel, installed in an environment of its own and used away from the checkout."""

import os
import re
import subprocess
import sys

import pytest
from harness import BIN, ENV, LIB, OPEN_MPI, ROOT, SANITIZED, small_job, tensor_bytes

# All that a bare system has.
RUNTIMES = r"ld-linux|lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+)\.so"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    if SANITIZED or not OPEN_MPI or "CONDA_PREFIX" in ENV or BIN != ROOT / "build/bin":
        pytest.skip("needs the usual build, whose objects the wheel's build finds in ccache")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([ROOT / "scripts/wheel.sh", folder], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install"]
    subprocess.run([*pip, "--quiet", "--no-compile", *folder.glob("*.whl")], check=True)
    return folder / "venv"


def bare(*command, **options):
    env = {"PATH": os.defpath, "HOME": "/nonexistent", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.check_output(command, env=env, text=True, **options)


def test_it_holds_its_libraries(venv):
    (program,) = venv.glob("lib/*/site-packages/octavo/bin/octavo")
    loaded = re.findall(r"=> (\S+)", bare("ldd", program))
    assert [
        path for path in loaded if not re.search(RUNTIMES, path) and str(venv) not in path
    ] == []
    assert (program.parents[1] / "share/licenses/libdnnl2").exists()
    assert (program.parents[1] / "py.typed").exists()
    assert (program.parents[1] / "lib/liboctavo_cuda.so").exists() == (
        LIB / "liboctavo_cuda.so"
    ).exists()
    assert re.search("Open MPI v5.*and an mpirun of that kind", bare(venv / "bin/octavo", "doctor"))


def test_two_ranks_train_and_stop_through_its_mpi(venv, finished, tmp_path, run):
    job = small_job(tmp_path)
    script = f"""
import octavo
try:
    octavo.train({str(job)!r}, output="endless", set={{"train.stages.0.steps": 10**6}}, ranks=2,
                 callback=lambda step: 1 / 0)
except ZeroDivisionError:
    print(octavo.Run("endless").summary["status"])
"""
    assert bare(venv / "bin/python", "-c", script, cwd=tmp_path) == "stopped\n"
    mpirun = [venv / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    bare(*mpirun, venv / "bin/octavo", "train", job, cwd=tmp_path)
    assert tensor_bytes(run) == tensor_bytes(finished)
