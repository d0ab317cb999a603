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
)

pytestmark = pytest.mark.exactness


def assert_same_run(run, finished):
    assert tensor_bytes(run) == tensor_bytes(finished)
    assert metrics(run) == metrics(finished)
    assert (run / "model.tflite").read_bytes() == (finished / "model.tflite").read_bytes()


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 9])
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


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_fast_exchange_is_close_to_the_exact_one(ranks, job, run, tmp_path):
    sets = ["train.optimizer=sgd", "train.precision=fp32", "train.stages.1={mode: ptq}"]
    octavo("train", job, "-o", tmp_path / "exact", sets=sets)
    octavo("train", job, ranks=ranks, sets=[*sets, "train.exchange=fast"])
    assert tensor_bytes(run) != tensor_bytes(tmp_path / "exact")
    assert_close_runs(run, tmp_path / "exact", 0.01)


def test_a_profile_accounts_for_the_time_and_changes_no_bit(job, run, finished):
    stages = report("train", job, "--profile")["profile"]
    assert_same_run(run, finished)
    assert ["conv_accumulators" in stage["ops"] for stage in stages] == [False, True]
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
