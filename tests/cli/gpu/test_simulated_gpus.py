"""Several GPUs, faults, and machines that are set up wrongly, all simulated."""

import socket
import subprocess

import numpy as np
import pytest
from harness import (
    BIN,
    MPIRUN,
    command,
    octavo,
    predict,
    report,
    simulated,
    small_job,
    snake_job,
    tensor_bytes,
)

SHORT = ["train.stages.0.steps=4", "train.stages.1.steps=4", "placement.device=gpu"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    octavo("train", small_job(folder), sets=SHORT, env=simulated())
    return folder / "run"


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_nccl_gives_the_bits_of_one_gpu(ranks, job, run, alone):
    log = octavo("train", job, ranks=ranks, sets=SHORT, env=simulated(gpus=ranks)).stderr
    assert "through the host" not in log
    assert tensor_bytes(run) == tensor_bytes(alone)


def test_a_gpu_without_a_micro_batch_adds_zeros(job, run, tmp_path):
    sets = [*SHORT, "train.micro_batch=16"]
    octavo("train", job, ranks=3, sets=sets, env=simulated(gpus=3))
    octavo("train", job, "-o", tmp_path / "one", sets=sets, env=simulated())
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "one")


def test_predictions_of_several_gpus_come_in_input_order(alone, tmp_path):
    inputs = np.random.default_rng(1).random((211, 12, 12, 1), np.float32)
    expected = predict(alone, inputs, tmp_path)
    assert (
        predict(alone, inputs, tmp_path, ranks=3, env=simulated(gpus=3)).tobytes()
        == expected.tobytes()
    )


def test_a_missing_wait_cannot_go_unnoticed(job, run, alone):
    result = subprocess.run(
        command("train", job, sets=SHORT), env=simulated(ignore_waits=1), capture_output=True
    )
    assert result.returncode != 0 or tensor_bytes(run) != tensor_bytes(alone)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"hang_at": 1}, "2 seconds"),
        ({"hang_at": 6}, "NCCL has waited 2 seconds"),
        ({"fail_at": 1}, "NCCL failed while connecting"),
        ({"fail_at": 6}, "NCCL failed while starting a sum"),
    ],
)
def test_a_fault_in_nccl_ends_every_rank_with_its_cause(fault, message, job):
    sets = [*SHORT, "launch.timeout_seconds=2"]
    log = octavo("train", job, ranks=3, sets=sets, env=simulated(gpus=3, **fault), status=1).stderr
    assert message in log
    assert "is broken" not in log


@pytest.mark.parametrize(
    ("wrong", "message"), [(1, "failed its check"), (2, "The portable kernel is exact")]
)
def test_a_wrong_plan_falls_back_with_a_warning(wrong, message, alone, tmp_path):
    # A card this old has no tuned kernels, and so uses the libraries for integers too.
    result = octavo("eval", alone, "--json", env=simulated(wrong_plans=wrong, capability=75))
    assert message in result.stderr
    assert result.stdout == octavo("eval", alone, "--json").stdout


def mpirun_each(job, settings, env, *flags):
    """One rank for each of `settings`, which is a variable that only that rank gets."""
    parts = [
        part
        for s in settings
        for part in (":", "-np", "1", "env", s, *command("train", job, *flags, sets=SHORT))
    ]
    return subprocess.run([*MPIRUN, *parts[1:]], env=env, capture_output=True, text=True)


def test_ranks_that_each_see_one_gpu_use_nccl(job, run, alone):
    result = mpirun_each(
        job, ["CUDA_VISIBLE_DEVICES=3", "CUDA_VISIBLE_DEVICES=1"], simulated(gpus=4)
    )
    assert "through the host" not in result.stderr
    assert tensor_bytes(run) == tensor_bytes(alone)


def test_a_missing_barrier_fails_the_check_of_a_tuned_kernel():
    text = octavo("doctor", env=simulated(skip_barrier=2), status=3).stdout
    assert "differs from its definition" in text


def test_all_ranks_fall_back_together_and_a_resume_keeps_to_that(job, run, alone, tmp_path):
    faulty = ["SIM_SKIP_BARRIER=0", "SIM_SKIP_BARRIER=2"]
    result = mpirun_each(job, faulty, simulated(gpus=2), "--stop-at-step", 6)
    assert result.stderr.count("A tuned GPU kernel failed its check on rank 1") == 1
    octavo("train", job, sets=SHORT, env=simulated())
    assert report("inspect", run)["tuned_kernels_failed"]
    assert not report("inspect", alone)["tuned_kernels_failed"]
    octavo("train", job, "-o", tmp_path / "untuned", sets=SHORT, env=simulated(skip_barrier=2))
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "untuned") != tensor_bytes(alone)


def test_the_check_of_a_weight_gradient_holds_for_many_micro_batches(job):
    layers = "[conv: {filters: 16, kernel: 1}, global_avg_pool, dense: {units: 8}]"
    sets = [
        "data={train: {synthetic: {samples: 4096}}}",
        f"model={{input: [48, 48, 1], layers: {layers}}}",
        "quantization.calibration.samples=8",
        "train={batch: 4096, micro_batch: 1, stages: [{mode: qat, steps: 1}]}",
    ]
    assert "failed its check" not in octavo("train", job, sets=sets, env=simulated()).stderr


def test_a_job_can_do_without_tuned_kernels(job, run):
    sets = [*SHORT, "placement.tuned_kernels=false"]
    assert "failed" not in octavo("train", job, sets=sets, env=simulated(skip_barrier=2)).stderr


def test_a_checkpoint_that_falls_due_while_the_next_step_runs_is_of_one_step(job, run, tmp_path):
    stages = "train.stages=[{mode: qat, steps: 9, validate_every: 100}]"
    sets = [stages, "checkpoint={every_minutes: 1e-6, keep: 9}"]
    octavo("train", job, sets=sets, env=simulated())
    saved = sorted(run.glob("checkpoints/step-*"))
    assert 3 <= len(saved) < 8  # A step that is already under way puts a checkpoint off by one.
    octavo("train", saved[-2], "-o", tmp_path / "resumed", env=simulated())
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "resumed")


def test_a_rank_without_a_gpu_is_named(job):
    result = mpirun_each(job, ["SIM_GPUS=1", "SIM_GPUS=0"], simulated())
    assert result.returncode == 2
    assert "Rank 1 on" in result.stderr
    assert "-np 1" in result.stderr


def test_plan_shows_each_decision_and_the_memory(tmp_path):
    plan = report(
        "plan",
        snake_job(tmp_path),
        sets=["placement.pin={'conv_*': cpu, conv_2: gpu}"],
        env=simulated(gpus=2),
    )
    places = {place["layer"]: (place["device"], place["reason"]) for place in plan["placement"]}
    assert places["wave"] == ("cpu", "its op custom:snake has no GPU kernel")
    assert places["conv_1"] == ("cpu", "it is pinned by 'conv_*'")
    assert places["conv_2"][0] == "gpu"
    assert 0 < plan["memory_bytes"] < plan["memory_free_bytes"] == 8192 << 20
    assert "1 of the 2 GPUs" in plan["warnings"][0]


def test_a_pin_is_a_wish_unless_soft_is_off(tmp_path, run):
    job, pin = snake_job(tmp_path), "placement.pin.wave=gpu"
    message = "puts wave on the GPU, but its op custom:snake has no GPU kernel"
    assert message in octavo("plan", job, sets=[pin], env=simulated()).stderr
    assert (
        message
        in octavo(
            "train", job, sets=[pin, "placement.soft=false"], env=simulated(), status=2
        ).stderr
    )
    assert not run.exists()
    assert (
        "Did you mean 'wave'"
        in octavo("plan", job, sets=["placement.pin.wav=cpu"], status=2).stderr
    )


def test_a_job_that_cannot_fit_is_given_a_micro_batch_that_does(job):
    env, sets = simulated(memory=20), [*SHORT, "train.batch=512", "train.micro_batch=512"]
    fix = report("plan", job, sets=sets, env=env, status=2)["error"]["message"].split("--set ")[1]
    octavo("train", job, "--stop-at-step", 1, sets=[*sets, fix.rstrip(".")], env=env, status=75)


def test_a_card_without_bf16_uses_fp32(job):
    assert [report("plan", job, env=simulated(capability=c))["precision"] for c in (75, 80)] == [
        "fp32",
        "bf16",
    ]


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"driver": 11080}, "Install a driver of the"),
        ({"cudnn_cuda": 11080}, "cuDNN that was found is for CUDA 11"),
        ({"nccl": 21001}, "NCCL 2.10.1 is too old"),
        ({"capability": 61}, "compute capability 6.1"),
        ({"gpus": 0}, "finds no GPU"),
    ],
)
def test_doctor_and_a_run_give_the_same_cure(machine, message, job):
    env = simulated(**machine)
    assert octavo("doctor", env=env, status=3).stdout.count(message) == 1
    assert message in octavo("train", job, "--stop-at-step", 1, env=env, status=75).stderr
    assert (
        message
        in octavo(
            "train", job, sets=["placement={device: gpu, soft: false}"], env=env, status=2
        ).stderr
    )


def test_doctor_fails_where_no_plan_is_right():
    assert "had to stand in" in octavo("doctor", env=simulated(wrong_plans=2), status=3).stdout


@pytest.mark.parametrize(("gpus", "means"), [(2, "NCCL"), (1, "MPI")])
def test_doctor_times_an_allreduce(gpus, means):
    assert f"over 2 ranks by {means}" in octavo("doctor", ranks=2, env=simulated(gpus=gpus)).stdout


def test_the_program_itself_needs_no_cuda_library():
    needed = subprocess.run(
        ["ldd", BIN / "octavo"], capture_output=True, text=True, check=True
    ).stdout
    assert not [name for name in ("libcuda", "libcudnn", "libcublas", "libnccl") if name in needed]


def test_a_rank_that_runs_out_of_memory_in_a_step_says_so_at_once(job, run):
    result = mpirun_each(job, ["SIM_GPUS=2", "SIM_NO_SCRATCH=1"], simulated(gpus=2))
    assert result.returncode == 3
    assert f"rank 1 on {socket.gethostname()}: The GPU has no room" in result.stderr
    assert not list(run.glob("checkpoints/*"))
