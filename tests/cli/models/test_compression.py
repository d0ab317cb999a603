"""Pruning, low-bit weights, calibration, learned ranges and distillation."""

import shutil

import numpy as np
import pytest
import torch
from harness import (
    idx_source,
    metrics,
    octavo,
    predict,
    read_idx,
    report,
    summary,
    tensor_bytes,
    write_job,
)
from litert import run_litert
from safetensors.torch import load_file, save_file
from target_rules import tflite_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional as F

INPUTS = np.random.default_rng(0).random((32, 12, 12, 1), np.float32)


def zeros(tensors):
    return {
        name.removesuffix(".weight"): tensor == 0
        for name, tensor in tensors.items()
        if tensor.ndim > 1 and "/" not in name
    }


def test_pruning_is_gradual_takes_the_smallest_and_holds_to_the_export(job, run, tmp_path):
    stages = [
        "{mode: float, steps: 4}",
        "{mode: float, steps: 0, prune: {sparsity: 0.3, layers: conv_2}}",
        "{mode: float, steps: 20, prune: 0.6, freeze: conv_1, keep_best: true, validate_every: 1}",
        "{mode: qat, steps: 6, learning_rate: 0.01}",
    ]
    sets = [f"train.stages=[{', '.join(stages)}]", "export.max_loss=100"]
    octavo("train", job, "--stop-at-step", 6, sets=sets, status=75)
    early = zeros(load_file(run / "checkpoints/step-00000006.safetensors"))
    assert early["dense_1"].float().mean() == pytest.approx(0.6 * (1 - 0.8**3), abs=1e-4)
    octavo("train", job, sets=sets)
    dense, once, pruned, tuned = (
        load_file(run / f"checkpoints/stage-{i}.safetensors") for i in range(4)
    )
    sizes, gone = dense["conv_2.weight"].abs(), zeros(once)["conv_2"]
    assert sizes[gone].max() <= sizes[~gone].min()
    assert not zeros(once)["dense_1"].any() and not zeros(tuned)["conv_1"].any()
    exported = tflite_weights(run / "model.tflite")
    for layer in ["conv_2", "dense_1", "dense_2"]:
        assert 0.6 <= zeros(pruned)[layer].float().mean() < 0.602
        assert (
            zeros(tuned)[layer].equal(zeros(pruned)[layer])
            and zeros(tuned)[layer][early[layer]].all()
        )
        assert (exported[layer] == 0).mean() >= 0.6
    assert (
        predict(run, INPUTS, tmp_path).tobytes()
        == run_litert(run / "model.tflite", INPUTS).tobytes()
    )


def test_imported_zeros_are_kept_on_request(finished, job, run, tmp_path):
    given = {
        name: tensor * (tensor > 0) if tensor.ndim > 1 else tensor
        for name, tensor in load_file(finished / "final.safetensors").items()
        if "/" not in name and "range" not in name
    }
    save_file(given, tmp_path / "w.safetensors")
    sets = [f"model.weights={tmp_path}/w.safetensors", "data.normalize=unit"]
    assert "keep_zeros" in " ".join(report("plan", job, sets=sets)["warnings"])
    octavo("train", job, sets=[*sets, "train.stages.0.prune.keep_zeros=true"])
    kept = zeros(load_file(run / "final.safetensors"))
    assert all(kept[layer].equal(mask) for layer, mask in zeros(given).items())


@pytest.mark.parametrize("bits", [2, 3, 4, 7])
def test_low_bit_weights_use_their_codes_and_export_exactly(bits, job, run, tmp_path):
    octavo(
        "train",
        job,
        sets=[f"quantization={{weight_bits: {bits}, layers: {{conv_1: {{weight_bits: 8}}}}}}"],
    )
    most = {
        layer: np.abs(quantized).max()
        for layer, quantized in tflite_weights(run / "model.tflite").items()
    }
    assert most == dict.fromkeys(["conv_2", "dense_1", "dense_2"], 2 ** (bits - 1) - 1) | {
        "conv_1": 127
    }
    assert (
        predict(run, INPUTS, tmp_path).tobytes()
        == run_litert(run / "model.tflite", INPUTS).tobytes()
    )


@pytest.mark.parametrize("clustered_stage", [0, 1])
def test_clusters_and_their_zeros_last_to_the_export(clustered_stage, finished, job, run, tmp_path):
    cluster = f"train.stages.{clustered_stage}.cluster={{centroids: 6, layers: [conv_2, dense_*]}}"
    trained = f"model.weights={finished}/final.safetensors"
    octavo("train", job, sets=[trained, "train.stages.0.prune=0.3", cluster])
    exported = tflite_weights(run / "model.tflite")
    distinct = {layer: max(len(set(row)) for row in rows) for layer, rows in exported.items()}
    assert distinct.pop("conv_1") > 6 and set(distinct.values()) <= {5, 6}
    assert all((rows == 0).mean() >= 0.3 for rows in exported.values())
    before, after = (load_file(run / f"checkpoints/stage-{i}.safetensors") for i in range(2))
    assert not before["dense_2.weight"].equal(after["dense_2.weight"])
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.7
    assert np.array_equal(predict(run, INPUTS, tmp_path), run_litert(run / "model.tflite", INPUTS))


def test_calibration_finds_percentiles_and_the_least_squared_error(tmp_path, run):
    values = np.random.default_rng(0).laplace(0.5, 1, (256, 4000)).astype(np.float32)
    np.save(tmp_path / "x.npy", values)
    np.save(tmp_path / "y.npy", np.arange(256) % 2)
    job = {
        "data": {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}},
        "model": {"input": [4000], "layers": [{"dense": {"units": 2}}]},
        "train": {"batch": 64, "stages": [{"mode": "qat", "steps": 4}]},
    }

    def calibrated(how, *more):
        sets = [f"quantization.layers.input.calibration={how}", *more]
        octavo("train", write_job(tmp_path, job), "--overwrite", sets=sets)
        return report("inspect", run)["ranges"]["input.range"]

    def error(low, high):
        step = (high - low) / 255
        return np.square(np.round(values.clip(low, high) / step) * step - values).mean()

    whole = calibrated("min_max", "quantization.ranges=fixed")
    assert whole == [values.min(), values.max()]
    assert calibrated("{percentile: 99}") == pytest.approx(np.percentile(values, [1, 99]), abs=0.02)
    best = min(
        error(whole[0] * a, whole[1] * b)
        for a in np.arange(0.5, 1, 0.1)
        for b in np.arange(0.5, 1, 0.1)
    )
    assert error(*calibrated("mse")) < 1.02 * best < error(*whole)


@pytest.mark.parametrize("ranges", ["moving", "learned"])
def test_ranges_freeze_after_a_step(ranges, job, run):
    sets = [
        f"quantization.ranges={ranges}",
        "train.stages.1.freeze_ranges_after=6",
        "checkpoint.keep=9",
    ]
    octavo("train", job, sets=sets)
    seen = [
        load_file(run / f"checkpoints/step-{step:08}.safetensors")["conv_2.range"]
        for step in (16, 20, 24)
    ]
    assert not seen[0].equal(seen[1]) and seen[1].equal(seen[2])


def one_step(folder, stage, **keys):
    """A two-layer model's start, its data, and the gradients of one step on all of that."""
    source = idx_source(folder, "train", 32, seed=1)
    layers = ["flatten", {"dense": {"units": 20, "activation": "relu"}}, {"dense": {"units": 4}}]
    job = {
        "data": {"train": source, "normalize": {"mean": 0.4, "std": 0.3}},
        "model": {"input": [12, 12, 1], "layers": layers},
        "train": {
            "batch": 32,
            "micro_batch": 8,
            "precision": "fp32",
            "optimizer": "sgd",
            "stages": [{"mode": "ptq"}, {"steps": 1} | stage],
        },
    }
    octavo("train", write_job(folder, job | keys))
    start = {
        k: v.requires_grad_()
        for k, v in load_file(folder / "run/checkpoints/stage-0.safetensors").items()
    }
    prefix = "optimizer/velocity/"
    gradients = {
        k.removeprefix(prefix): v
        for k, v in load_file(folder / "run/final.safetensors").items()
        if k.startswith(prefix)
    }
    images, labels = read_idx(source)
    return (
        start,
        (torch.tensor(images).flatten(1) / 255 - 0.4) / 0.3,
        torch.tensor(labels).long(),
        gradients,
    )


@pytest.mark.parametrize("target", ["tflite", "onnxruntime"])
@pytest.mark.parametrize("ranges", ["fixed", "learned"])
def test_straight_through_and_lsq_gradients_match_pytorch(ranges, target, tmp_path):
    settings = {"ranges": ranges, "calibration": {"percentile": 95}, "activation_bits": 8}
    settings |= {"equalize": False, "bias_correction": False, "rounding": "nearest"}
    start, x, labels, ours = one_step(
        tmp_path, {"mode": "qat"}, quantization=settings, target=target
    )
    wanted = {name: tensor for name, tensor in start.items() if "range" not in name}

    def rounded(x, name):
        low, high = start[name].detach()
        scale = ((high - low) / 255).reshape(1).requires_grad_()
        if ranges == "learned":
            wanted[f"scale/{name}"] = scale
        zero, factor = (-low / scale).round().detach(), (x.shape[1] * 255) ** -0.5
        return torch._fake_quantize_learnable_per_tensor_affine(
            x, scale, zero, 0, 255, factor
        ), scale.detach()

    x, scale = rounded(x, "input.range")
    for layer, activation in [("dense_1", F.relu), ("dense_2", lambda y: y)]:
        weight, bias = start[f"{layer}.weight"], start[f"{layer}.bias"]
        scales, none = (
            weight.detach().abs().amax(1) / 127,
            torch.zeros(len(bias), dtype=torch.int32),
        )
        weight = torch.fake_quantize_per_channel_affine(weight, scales, none, 0, -127, 127)
        bias = torch.fake_quantize_per_channel_affine(
            bias, scales * scale, none, 0, -(2**30), 2**30
        )
        x, scale = rounded(activation(F.linear(x, weight, bias)), f"{layer}.range")
    F.cross_entropy(x, labels).backward()
    assert ours.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert (ours[name] - tensor.grad).norm() < 0.01 * tensor.grad.norm(), name


def test_distillation_matches_pytorch(tmp_path):
    (tmp_path / "other").mkdir()
    teacher = one_step(tmp_path / "other", {"mode": "float"}, seed=9)[0]
    distill = {
        "teacher": str(tmp_path / "other/run/checkpoints/stage-0.safetensors"),
        "weight": 0.7,
        "temperature": 3,
    }
    start, x, labels, ours = one_step(tmp_path, {"mode": "float", "distill": distill})
    logits, taught = (
        F.linear(
            F.linear(x, t["dense_1.weight"], t["dense_1.bias"]).relu(),
            t["dense_2.weight"],
            t["dense_2.bias"],
        )
        for t in (start, teacher)
    )
    soft = F.kl_div(
        (logits / 3).log_softmax(1), (taught.detach() / 3).softmax(1), reduction="batchmean"
    )
    loss = 0.3 * F.cross_entropy(logits, labels) + 0.7 * 9 * soft
    loss.backward()
    assert metrics(tmp_path / "run")[-1]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    for name, gradient in ours.items():
        torch.testing.assert_close(gradient, start[name].grad, rtol=1e-3, atol=1e-6)


def test_a_teacher_must_suit_the_job(finished, job):
    sets = [f"train.stages.1.distill={finished}"]
    assert (
        "its classes"
        in octavo("plan", job, sets=[*sets, "model.classes=[a, b, c, d]"], status=2).stderr
    )
    assert "'mean'" in octavo("plan", job, sets=[*sets, "data.normalize.mean=0.5"], status=2).stderr
    assert (
        "no stage before"
        in octavo("plan", job, sets=["train.stages.0.distill=true"], status=2).stderr
    )


@pytest.mark.exactness
@pytest.mark.parametrize(("target", "from_file"), [("tflite", False), ("tensorrt", True)])
def test_all_of_them_give_the_same_bits_on_any_ranks_and_across_a_resume(
    target, from_file, finished, job, run, tmp_path
):
    teacher = shutil.copy(finished / "final.safetensors", tmp_path / "teacher.safetensors")
    sets = [
        f"target={target}",
        "quantization={ranges: learned, weight_bits: 4, calibration: mse}",
        "train.stages.0.prune=0.3",
        "train.stages.1.prune=0.5",
        "train.stages.1.freeze_ranges_after=10",
        f"train.stages.1.distill={teacher if from_file else 'true'}",
    ]
    whole = tmp_path / "whole"
    octavo("train", job, "-o", whole, "--threads", 1, sets=sets)
    octavo("train", job, "--stop-at-step", 3, sets=sets, ranks=2, status=75)
    octavo("train", job, "--stop-at-step", 17, sets=sets, ranks=3, status=75)
    teacher.unlink()
    octavo("train", job, sets=sets, ranks=4)
    assert tensor_bytes(run) == tensor_bytes(whole)
    assert metrics(run) == metrics(whole)
    assert not any(name.startswith("teacher/") for name in tensor_bytes(run))
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.7


def test_tensorboard_gets_speed_and_ranges_across_a_resume(job, run):
    octavo("train", job, "--stop-at-step", 24, status=75)
    octavo("train", job)
    events = EventAccumulator(str(run)).Reload()
    assert [event.step for event in events.Scalars("train/samples_per_second")] == list(
        range(1, 29)
    )
    highs = events.Scalars("ranges/conv_1.range/high")
    assert [event.step for event in highs] == [21, 27, 28]
    assert highs[-1].value == report("inspect", run)["ranges"]["conv_1.range"][1]


def test_frozen_layers_keep_their_zeros_for_when_they_thaw(job, run, tmp_path):
    octavo("train", job, "-o", tmp_path / "first", sets=["train.stages.0.prune=0.5"])
    first = "train.stages.0={mode: float, steps: 2, freeze: conv_2, prune: {keep_zeros: true}}"
    octavo("train", job, sets=[f"model.weights={tmp_path}/first/final.safetensors", first])
    assert zeros(load_file(run / "final.safetensors"))["conv_2"].float().mean() == 0.5


def test_another_calibration_replaces_a_checkpoints_ranges(finished, job, run):
    sets = [f"model.weights={finished}/final.safetensors", "train.stages=[{mode: qat, steps: 0}]"]
    octavo("train", job, sets=[*sets, "quantization.layers.conv_1.calibration.percentile=90"])
    before, after = (report("inspect", folder)["ranges"] for folder in (finished, run))
    assert [name for name in after if after[name] != before[name]] == ["conv_1.range"]
