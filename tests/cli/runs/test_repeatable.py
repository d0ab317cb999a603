"""The same bits for any number of ranks and threads, and across a stop."""

import numpy as np
import pytest
from harness import (
    assert_close_runs,
    metrics,
    octavo,
    predict,
    report,
    scored,
    summary,
    tensor_bytes,
    write_job,
)
from safetensors.numpy import load_file

pytestmark = pytest.mark.exactness


def assert_same_run(run, finished):
    assert tensor_bytes(run) == tensor_bytes(finished)
    assert metrics(run) == metrics(finished)
    assert (run / "model.tflite").read_bytes() == (finished / "model.tflite").read_bytes()


@pytest.mark.parametrize("ranks", [1, 2, 3, 5, 9])
def test_any_number_of_ranks(ranks, job, run, finished):
    octavo("train", job, ranks=ranks)
    assert summary(run)["ranks"] == ranks
    assert_same_run(run, finished)


@pytest.mark.parametrize("threads", [2, 16])
def test_any_number_of_threads(threads, job, run, finished):
    octavo("train", job, "--threads", threads)
    assert_same_run(run, finished)


@pytest.mark.parametrize("step", [0, 5, 14, 19])
def test_a_stop_and_a_resume_on_other_ranks(step, job, run, finished):
    octavo("train", job, "--stop-at-step", step, ranks=2, status=75)
    assert (summary(run)["status"], summary(run)["step"]) == ("stopped", step)
    octavo("train", job, ranks=3)
    assert_same_run(run, finished)


def test_sums_that_overflow_32_bits_are_still_exact(tmp_path, run):
    """One sample has a gradient that is thousands of times as large as those before it."""
    inputs = np.random.default_rng(1).normal(size=(320, 64)).astype(np.float32)
    inputs[0] *= 300
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", inputs[::-1, 0])
    files = {"inputs": str(tmp_path / "x.npy"), "labels": str(tmp_path / "y.npy")}
    layers = [{"dense": {"units": 64}}, {"dense": {"units": 1}}]
    train = {"batch": 40, "micro_batch": 8, "loss": "mse", "clip_norm": 1}
    job = write_job(
        tmp_path,
        {
            "data": {"train": {"npy": files}},
            "model": {"input": [64], "layers": layers},
            "train": train | {"stages": [{"mode": "float", "steps": 10}]},
            "checkpoint": {"every_steps": 1, "keep": 10},
        },
    )
    octavo("train", job)
    steps = [load_file(path) for path in sorted(run.glob("checkpoints/step-*"))]
    shifts = [next(a[0] for name, a in step.items() if "/shift/" in name) for step in steps]
    assert np.diff(shifts).max() > 10  # The sums have nine bits to spare.
    for ranks in (2, 3, 5):
        other = tmp_path / str(ranks)
        octavo("train", job, "-o", other, "--stop-at-step", ranks, ranks=ranks, status=75)
        octavo("train", job, "-o", other, ranks=ranks)
        assert tensor_bytes(other) == tensor_bytes(run)


def test_8_bit_gradients_repeat_and_stay_close(job, run, tmp_path):
    sets = ["train.optimizer=sgd", "train.stages=[{mode: qat, steps: 14, learning_rate: 0.01}]"]
    if "no kernels" in octavo("train", job, sets=[*sets, "train.gradient_bits=8"]).stderr:
        pytest.skip("needs AVX-512 with VNNI")
    octavo("train", job, "-o", tmp_path / "8", ranks=3, sets=[*sets, "train.gradient_bits=8"])
    octavo("train", job, "-o", tmp_path / "16", sets=[*sets, "train.gradient_bits=16"])
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "8") != tensor_bytes(tmp_path / "16")
    narrow, wide = (load_file(path / "final.safetensors") for path in (run, tmp_path / "16"))
    for name in ("conv_1.weight", "conv_2.weight", "dense_1.weight"):
        assert np.linalg.norm(narrow[name] - wide[name]) < 0.01 * np.linalg.norm(wide[name])


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_fast_exchange_is_close_to_the_exact_one(ranks, job, run, tmp_path):
    sets = ["train.optimizer=sgd", "train.precision=fp32", "train.stages.1={mode: ptq}"]
    octavo("train", job, "-o", tmp_path / "exact", sets=sets)
    octavo("train", job, ranks=ranks, sets=[*sets, "train.exchange=fast"])
    assert tensor_bytes(run) != tensor_bytes(tmp_path / "exact")
    assert_close_runs(run, tmp_path / "exact", 0.01)


def test_a_profile_accounts_for_the_time_and_changes_no_bit(job, run, finished):
    stages = report("train", job, "--profile")["profile"]
    integer_convolutions = {"conv_accumulators", "conv+requantize"}
    assert_same_run(run, finished)
    assert [bool(integer_convolutions & set(stage["ops"])) for stage in stages] == [False, True]
    for stage in stages:
        assert sum(stage["phases"].values()) == pytest.approx(stage["seconds"], rel=0.02)
        assert all(stage["phases"][name] > 0 for name in ("forward", "backward", "checkpoint"))


def test_bf16_repeats_too(job, run, tmp_path):
    sets = ["train.precision=bf16"]
    octavo("train", job, "--threads", 1, sets=sets)
    octavo("train", job, "--threads", 2, "--output", tmp_path / "other", ranks=3, sets=sets)
    assert_same_run(run, tmp_path / "other")
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.8


def test_another_seed_gives_other_weights(job, run, finished):
    octavo("train", job, sets=["seed=4"])
    assert tensor_bytes(run)["conv_1.weight"] != tensor_bytes(finished)["conv_1.weight"]


def test_scores_and_predictions_do_not_depend_on_ranks(finished, tmp_path):
    assert scored(finished, ranks=3) == summary(finished)["stages"][1]["validation"]
    inputs = np.random.default_rng(1).random((301, 12, 12, 1), np.float32)
    alone = predict(finished, inputs, tmp_path)
    assert predict(finished, inputs, tmp_path, ranks=3).tobytes() == alone.tobytes()
    assert predict(finished, inputs[:1], tmp_path, ranks=3).tobytes() == alone[:1].tobytes()
