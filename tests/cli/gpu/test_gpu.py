"""Training on one GPU: a real one where there is one, and the simulated one otherwise."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from harness import (
    GPU_ENV,
    LIB,
    MPIRUN,
    assert_close_runs,
    command,
    octavo,
    predict,
    report,
    scored,
    simulated,
    small_job,
    snake_job,
    summary,
    tensor_bytes,
)

ON_GPU = ["placement={device: gpu, soft: false}"]
# Few steps in fp32, so that another order of sums stays a small difference.
BRIEF = ["train.precision=fp32", "train.stages=[{mode: float, steps: 4}]"]


@pytest.fixture(scope="module")
def gpu(finished):
    real = report("plan", finished / "job.yaml", env=GPU_ENV)["device"] == "gpu"
    assert real or "OCTAVO_REQUIRE_GPU" not in os.environ
    return GPU_ENV if real else simulated()


@pytest.fixture(scope="module")
def trained(gpu, tmp_path_factory):
    """The small job, pinned hard to the GPU. Do not change it."""
    folder = tmp_path_factory.mktemp("gpu")
    log = octavo(
        "train", small_job(folder), sets=[*ON_GPU, "placement.pin={'*': gpu}"], env=gpu
    ).stderr
    assert "portable kernel" not in log
    assert "failed its check" not in log
    assert "cannot be a CUDA graph" not in log
    if keep := os.environ.get("OCTAVO_KEEP_CHECKPOINT"):
        shutil.copy(folder / "run/checkpoints/step-00000020.safetensors", keep)
    return folder / "run"


def test_doctor_passes_every_self_test(gpu):
    checks = {check["name"]: check["status"] for check in report("doctor", env=gpu)["checks"]}
    assert [checks[name] for name in ("GPU", "cuDNN", "cuBLASLt", "NCCL")] == ["ok"] * 4
    assert "failed" not in checks.values()


def test_it_learns_and_the_cpu_gives_the_same_integer_outputs(gpu, trained, tmp_path):
    score = summary(trained)["stages"][1]["validation"]
    assert score["accuracy"] > 0.8
    assert scored(trained) == score
    inputs = np.random.default_rng(1).random((50, 12, 12, 1), np.float32)
    on_gpu = predict(trained, inputs, tmp_path, sets=ON_GPU, env=gpu)
    assert on_gpu.tobytes() == predict(trained, inputs, tmp_path).tobytes()


def test_a_stopped_run_resumes_to_the_same_bits(gpu, trained, job, run):
    octavo("train", job, "--stop-at-step", 17, sets=ON_GPU, env=gpu, status=75)
    octavo("train", job, sets=ON_GPU, env=gpu)
    assert tensor_bytes(run) == tensor_bytes(trained)


def test_two_ranks_that_share_the_card_give_the_same_bits(gpu, trained, job, run):
    first = gpu.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    log = octavo(
        "train", job, ranks=2, sets=ON_GPU, env=gpu | {"CUDA_VISIBLE_DEVICES": first}
    ).stderr
    assert "2 ranks share 1 GPU" in log
    assert tensor_bytes(run) == tensor_bytes(trained)


def over_nccl(gpu, job, sets):
    """Two ranks on one card, which NCCL takes for two hosts. NVIDIA does not support that."""
    card = gpu.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    script = f'export NCCL_HOSTID=$$; echo $$ >> "{job.parent}/ranks"; exec "$@"'
    return subprocess.Popen(
        [*MPIRUN, "-np", "2", "sh", "-c", script, "sh", *command("train", job, sets=sets)],
        env=gpu | {"CUDA_VISIBLE_DEVICES": card, "NCCL_SOCKET_IFNAME": "lo"},
        stderr=subprocess.PIPE,
        text=True,
    )


def test_two_ranks_over_nccl_give_the_same_bits(gpu, trained, job, run):
    process = over_nccl(gpu, job, ON_GPU)
    log = process.communicate()[1]
    assert process.returncode == 0, log
    assert "through the host" not in log
    assert tensor_bytes(run) == tensor_bytes(trained)


def test_two_ranks_over_nccl_end_when_one_hangs(gpu, job, run):
    endless = "train.stages=[{mode: qat, steps: 1000000, validate_every: 1000000}]"
    process = over_nccl(
        gpu, job, [*ON_GPU, endless, "checkpoint=null", "launch.timeout_seconds=15"]
    )
    steps = run / "metrics.jsonl"
    while process.poll() is None and not (steps.exists() and steps.read_text().count("\n") > 5):
        time.sleep(0.1)
    os.kill(int((job.parent / "ranks").read_text().split()[-1]), signal.SIGSTOP)
    log = process.communicate(timeout=120)[1]
    assert process.returncode == 1, log
    assert "15 seconds" in log


def test_its_checkpoint_is_resumed_and_exported_on_the_cpu(trained, run, tmp_path):
    octavo("export", trained, "-o", tmp_path / "m.tflite")
    assert (tmp_path / "m.tflite").read_bytes() == (trained / "model.tflite").read_bytes()
    log = octavo("train", trained / "checkpoints/step-00000024.safetensors", "-o", run).stderr
    assert "on CPU" in log
    # Adam's moments would be far off, and its corrections too, had they started afresh.
    assert_close_runs(run, trained, 0.1)
    assert (
        tensor_bytes(run)["optimizer/corrections"] == tensor_bytes(trained)["optimizer/corrections"]
    )


@pytest.mark.parametrize(
    "pins", ["{}", "{input: cpu, conv_1: cpu, 'd*': cpu, dense_2: gpu}", "{'*': cpu}"]
)
def test_a_host_only_op_and_pins_match_the_all_cpu_run(pins, gpu, run, tmp_path):
    job = snake_job(tmp_path)
    octavo("train", job, "-o", tmp_path / "cpu", sets=BRIEF)
    octavo("train", job, sets=[*BRIEF, *ON_GPU, f"placement.pin={pins}"], env=gpu)
    assert_close_runs(run, tmp_path / "cpu", 1e-3)


def test_a_host_only_op_trains_inside_an_integer_model(gpu, run, tmp_path):
    octavo("train", snake_job(tmp_path), sets=ON_GPU, env=gpu)
    score = summary(run)["stages"][1]["validation"]
    assert score["accuracy"] > 0.8
    assert scored(run, sets=[f"plugins={LIB}/libsnake.so"]) == score
