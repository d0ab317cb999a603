"""The defaults that keep a job's accuracy, the averaged weights, and the limit on loss."""

import numpy as np
import pytest
import yaml
from harness import octavo, predict, report, summary, tensor_bytes, write_job
from litert import run_litert
from safetensors.numpy import load_file, save_file


def table_job(folder, rows, labels, outputs, **train):
    np.save(folder / "x.npy", rows.astype(np.float32))
    np.save(folder / "y.npy", labels)
    layers = [{"dense": {"units": 32, "activation": "relu"}}, {"dense": {"units": outputs}}]
    stages = [{"mode": "float", "steps": 1500, "learning_rate": 0.01, "schedule": "cosine"}]
    job = {
        "data": {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}},
        "model": {"input": [rows.shape[1]], "layers": layers},
        "train": {"batch": 64, "stages": [*stages, {"mode": "qat", "steps": 600}]} | train,
    }
    return write_job(folder, job)


def test_rare_large_values_stay_in_range_through_qat(tmp_path, run):
    rows = np.random.default_rng(0).normal(0, 1, (6000, 4))
    rows[::1000, 0] = 12
    octavo("train", table_job(tmp_path, rows, 10 * rows[:, 0], 1, loss="mse"))
    assert predict(run, rows[::1000], tmp_path, raw=False).min() > 110


def test_a_nearly_dead_layer_loads_in_the_default_interpreter(tmp_path, run):
    rows = np.random.default_rng(0).normal(0, 1, (300, 4)).astype(np.float32)
    job = table_job(tmp_path, rows, rows[:, 0] > 0, 2, stages=[{"mode": "ptq"}])
    octavo("train", job, "-o", tmp_path / "first")
    tensors = load_file(tmp_path / "first/final.safetensors")
    tensors = {name: a for name, a in tensors.items() if name.endswith(("weight", "bias"))}
    tensors["dense_1.bias"] = 1e-4 - (rows @ tensors["dense_1.weight"].T).max(0)
    save_file(tensors, tmp_path / "w.safetensors")
    octavo("train", job, sets=[f"model.weights={tmp_path}/w.safetensors", "export.max_loss=100"])
    outputs = run_litert(run / "model.tflite", rows, reference=False)
    assert np.abs(outputs - predict(run, rows, tmp_path)).max() <= 1e-3


def test_a_stage_that_destroys_the_float_model_is_caught(job, run):
    wreck = "train.stages.+={mode: float, steps: 0, prune: 0.999}"
    sets = [wreck, "train.stages.+={mode: ptq}"]
    assert "best float model" in octavo("train", job, sets=sets, status=3).stderr
    assert (run / "final.safetensors").exists() and not (run / "model.tflite").exists()
    octavo("train", job, sets=sets, status=3)
    octavo("train", job, sets=[*sets, "export.max_loss=100"])
    comparison = summary(run)["comparison"]
    lost = comparison["float"]["accuracy"] - comparison["integer"]["accuracy"]
    assert comparison["loss"] == pytest.approx(lost) and lost > 0.3
    assert (run / "model.tflite").exists()


@pytest.mark.parametrize(
    ("pretrained", "float_rate", "rates"),
    [(False, None, [1e-3, 1e-4]), (True, None, [1e-4, 1e-5]), (False, 2e-5, [2e-5, 2e-6])],
)
def test_default_rates_suit_the_stage_and_the_weights(
    pretrained, float_rate, rates, finished, job, run
):
    sets = ["train.stages=[{mode: float, steps: 1}, {mode: qat, steps: 1}]"]
    sets += [f"model.weights={finished}/final.safetensors"] * pretrained
    sets += [f"train.stages.0.learning_rate={float_rate}"] * bool(float_rate)
    octavo("train", job, sets=sets)
    stages = yaml.safe_load((run / "job.yaml").read_text())["train"]["stages"]
    assert [stage["learning_rate"] for stage in stages] == pytest.approx(rates)


def test_the_average_follows_the_weights_and_is_the_result(job, run, tmp_path):
    sets = ["train.stages=[{mode: float, steps: 12}]", "checkpoint={every_steps: 1, keep: 20}"]
    longer = [*sets, "train.stages.0.steps=13"]
    octavo("train", job, "-o", tmp_path / "plain", sets=longer)
    octavo("train", job, "-o", tmp_path / "first", sets=["train.stages=[{mode: float, steps: 0}]"])
    octavo("train", job, sets=[*sets, "train.ema=0.5"])
    files = [tmp_path / f"plain/checkpoints/step-{step:08}.safetensors" for step in range(1, 13)]
    for name in ("dense_2.weight", "conv_1.bn.running_var"):
        average = load_file(tmp_path / "first/final.safetensors")[name]
        for step, file in enumerate(files):
            decay = min(0.5, (1 + step) / (10 + step))
            average = decay * average + (1 - decay) * load_file(file)[name]
        assert load_file(run / "final.safetensors")[name] == pytest.approx(average, abs=1e-6)


@pytest.mark.exactness
def test_averages_and_clusters_are_the_same_on_any_ranks_and_across_a_resume(job, run, tmp_path):
    sets = ["train.ema=0.9", "train.stages.1.cluster=8", "train.stages.1.keep_best=true"]
    whole = report("train", job, "-o", tmp_path / "whole", "--threads", 1, sets=sets)
    octavo("train", job, "--stop-at-step", 5, sets=sets, ranks=2, status=75)
    octavo("train", job, "--stop-at-step", 19, sets=sets, ranks=3, status=75)
    octavo("train", job, sets=sets)
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "whole")
    assert report("eval", run)["loss"] == whole["stages"][1]["validation"]["loss"]
