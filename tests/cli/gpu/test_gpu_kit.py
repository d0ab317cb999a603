"""Whatever happens, the GPU kit leaves its report and one archive. It runs on the emulator here."""

import os
import subprocess
import sys
import tarfile

import pytest
from harness import BIN, ROOT, simulated

ARCHIVE = ROOT / "build/gpu-kit.tar.xz"
pytestmark = pytest.mark.skipif(BIN != ROOT / "build/bin", reason="the kit is of the release build")


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    simulated()  # Skips without CUDA.
    if not os.path.exists("/usr/lib/x86_64-linux-gnu/openmpi"):
        pytest.skip("the kit packs Debian's Open MPI")
    subprocess.run([ROOT / "scripts/gpu-kit.sh"], check=True)
    folder = tmp_path_factory.mktemp("kit")
    subprocess.run(["tar", "xf", ARCHIVE, "-C", folder], check=True)
    return folder / "gpu-kit"


def failed_report(kit, folder, *flags, **machine):
    command = [kit / "run.sh", "--simulate", "--output", folder, *flags]
    assert subprocess.run(command, env=simulated(**machine) | {"PYTHON": sys.executable}).returncode
    assert sorted(path.name for path in folder.iterdir()) == ["logs.tar.xz", "report.md"]
    with tarfile.open(folder / "logs.tar.xz") as logs:
        assert "./doctor.log" in logs.getnames()
    return (folder / "report.md").read_text()


def test_it_is_small(kit):
    assert ARCHIVE.stat().st_size < 24 << 20


def test_when_time_runs_out(kit, tmp_path):
    text = failed_report(kit, tmp_path, "--seconds", "15")
    assert "doctor: passed" in text
    assert "ops 3: OUT OF TIME" in text


def test_when_a_check_fails(kit, tmp_path):
    text = failed_report(kit, tmp_path, "--parts", "speed", wrong_plans=2)
    assert "doctor: FAILED" in text
    assert "had to stand in" in text


def test_when_there_is_no_gpu(kit, tmp_path):
    assert "There is no usable GPU" in failed_report(kit, tmp_path, gpus=0)
