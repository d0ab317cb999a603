"""`octavo quantize`: a float model and data without labels give an integer model."""

import json

import numpy as np
import pytest
import torch
from harness import (
    assert_near,
    idx_source,
    metrics,
    octavo,
    predict,
    read_idx,
    report,
    simulated,
    summary,
    tensor_bytes,
)
from litert import run_litert
from onnx_runtime import run_onnx
from PIL import Image
from safetensors.numpy import load_file
from target_rules import (
    check_edge_tpu,
    check_onnxruntime,
    check_tensorrt,
    tflite_operators,
    tflite_weights,
)
from torch import nn

PIXELS = np.random.default_rng(0).integers(0, 256, (400, 4, 4, 3), np.uint8)
PIXELS = PIXELS.repeat(3, 1).repeat(3, 2)
UNSEEN = PIXELS[300:] / np.float32(255)
PLAIN = ["calibration=min_max", "equalize=false", "bias_correction=false", "rounding=nearest"]
PLAIN = [f"quantization.{key}" for key in [*PLAIN, "activation_bits=8"]]
LIFTED = "export.max_loss=100"


def uneven_network(activation):
    """A few of its first channels are far larger than the rest, as in MobileNetV3."""
    torch.manual_seed(0)
    first, second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, 2, 1, groups=16)
    sizes = torch.tensor([400.0] * 2 + [4.0] * 14).view(-1, 1, 1, 1)
    first.weight.data *= sizes
    second.weight.data *= 8 / sizes
    rest = [nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(512, 24)]
    return nn.Sequential(first, activation(), second, activation(), *rest).eval()


def save(folder, network):
    torch.onnx.export(network, (torch.zeros(1, 3, 12, 12),), folder / "float.onnx", dynamo=False)
    np.save(folder / "x.npy", PIXELS[:300])


def quantize(folder, *flags, output="m.tflite", data="x.npy", run=report, **options):
    words = ["float.onnx", data, "-o", output, "--normalize", "unit", *flags]
    return run("quantize", *words, cwd=folder, **options)


def decibels(folder, outputs):
    exact = run_onnx(folder / "float.onnx", UNSEEN)
    return 10 * np.log10(exact.var(0).mean() / np.square(outputs - exact).mean())


def exact_decibels(folder):
    """Of LiteRT's outputs, which must be octavo's."""
    outputs = run_litert(folder / "m.tflite", UNSEEN)
    assert predict(folder / "runs/m", UNSEEN, folder).tobytes() == outputs.tobytes()
    return decibels(folder, outputs)


def kept_methods(result):
    return " ".join(one["name"] for one in result["stages"][1]["methods"] if one["kept"])


@pytest.fixture
def gated(tmp_path):
    save(tmp_path, uneven_network(nn.Hardswish))
    return tmp_path


@pytest.mark.exactness
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Hardswish, nn.SiLU])
def test_equalization_saves_uneven_channels_in_int8(activation, tmp_path):
    network = uneven_network(activation)
    save(tmp_path, network)
    quantize(tmp_path, sets=[*PLAIN, LIFTED])
    plain = exact_decibels(tmp_path)
    result = quantize(tmp_path, sets=["quantization.activation_bits=8"])
    assert "equalization" in kept_methods(result)
    assert exact_decibels(tmp_path) > max(plain + 12, 20)
    stored = load_file(tmp_path / "runs/m/final.safetensors")
    assert np.array_equal(stored["0.weight"], network[0].weight.detach())
    assert any(name.startswith("equalization/") for name in stored)
    in_float = predict(tmp_path / "runs/m/checkpoints/stage-0.safetensors", UNSEEN, tmp_path)
    assert_near(in_float, run_onnx(tmp_path / "float.onnx", UNSEEN))


@pytest.mark.parametrize("target", ["edgetpu", "onnxruntime", "tensorrt"])
def test_every_target_takes_an_equalized_model(target, tmp_path):
    save(tmp_path, uneven_network(nn.SiLU))
    model = tmp_path / ("m.tflite" if target == "edgetpu" else "m.onnx")
    assert "gate" in kept_methods(quantize(tmp_path, "--target", target, output=model))
    {"edgetpu": check_edge_tpu, "onnxruntime": check_onnxruntime, "tensorrt": check_tensorrt}[
        target
    ](model)
    outputs = (run_litert if target == "edgetpu" else run_onnx)(model, UNSEEN)
    assert decibels(tmp_path, outputs) > 17
    assert_near(predict(tmp_path / "runs/m", UNSEEN, tmp_path), outputs, 0.03)


def test_a_model_that_is_close_to_float_gets_no_further_ops(tmp_path):
    torch.manual_seed(0)
    save(tmp_path, nn.Sequential(nn.Flatten(), nn.Linear(432, 16), nn.Hardswish()))
    quantize(tmp_path, sets=PLAIN)
    plain = [op[:2] for op in tflite_operators(tmp_path / "m.tflite")]
    assert kept_methods(quantize(tmp_path)) == "first ranges"
    assert [op[:2] for op in tflite_operators(tmp_path / "m.tflite")] == plain


@pytest.mark.exactness
def test_bias_correction_and_learned_rounding_each_gain(gated):
    figures = []
    for sets in (PLAIN[2:4], PLAIN[3:4], []):
        quantize(gated, sets=[*sets, "quantization.weight_bits=4", PLAIN[4], LIFTED])
        figures.append(exact_decibels(gated))
    assert figures[0] + 1 < figures[1] < figures[2] - 1


@pytest.mark.exactness
def test_16_bits_go_to_the_layers_that_need_them(gated):
    quantize(gated, sets=["quantization.equalize=false", PLAIN[4], LIFTED])
    narrow = exact_decibels(gated)
    result = quantize(gated, sets=["quantization.equalize=false"])
    assert "16 bits" in kept_methods(result)
    assert exact_decibels(gated) > narrow + 3
    assert json.loads((gated / "m.json").read_text())["inputs"][0]["dtype"] == "int8"
    layers = report("inspect", gated / "runs/m")["layers"]
    assert (layers[1]["activation_bits"], layers[-1]["activation_bits"]) == (16, 8)


@pytest.mark.exactness
def test_a_limit_on_size_is_met_by_packed_weights(gated):
    quantize(gated)
    limit = (gated / "m.tflite").stat().st_size - 4000
    quantize(gated, sets=[f"quantization.search.max_bytes={limit}", LIFTED])
    assert limit - 4000 < (gated / "m.tflite").stat().st_size <= limit
    assert exact_decibels(gated) > 15
    refusal = quantize(gated, sets=["quantization.search.max_bytes=1000"], run=octavo, status=2)
    assert "still takes" in refusal.stderr


@pytest.mark.exactness
def test_tuning_does_no_harm_and_is_the_same_on_any_ranks(gated):
    sets = ["quantization={weight_bits: 3, layers: {'4': {activation_bits: 16}}}", LIFTED]
    quantize(gated, "--tune", 30, "--run", "one", "--threads", 1, sets=sets)
    quantize(gated, "--tune", 30, sets=sets, ranks=3)
    run = gated / "runs/m"
    assert "learned rounding" in kept_methods(summary(run))
    assert tensor_bytes(run) == tensor_bytes(gated / "one")
    assert metrics(run) == metrics(gated / "one")
    calibrated, tuned = (stage["validation"]["loss"] for stage in summary(run)["stages"][1:])
    assert tuned <= calibrated and exact_decibels(gated) > 10
    # The first steps must not undo the learned rounding.
    assert metrics(run)[7]["validation"]["loss"] < 1.3 * calibrated
    assert "--overwrite" in quantize(gated, run=octavo, status=2).stderr

    again = gated / "again"
    octavo("train", run / "job.yaml", "-o", again, "--stop-at-step", 11, status=75)
    octavo("train", again, ranks=2)
    assert tensor_bytes(again) == tensor_bytes(run)


def test_every_method_runs_on_a_gpu(tmp_path):
    # The emulator is slow, so the first layer takes one pixel from each square of like ones.
    body = uneven_network(nn.Hardswish)[:4]
    body[0].stride = (3, 3)
    head = [nn.Conv2d(16, 16, 2), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8)]
    save(tmp_path, nn.Sequential(*body, *head))
    sets = ["quantization={weight_bits: 4, layers: {'4': {activation_bits: 16}}}", LIFTED]
    quantize(tmp_path, "--tune", 2, sets=sets)
    on_cpu = exact_decibels(tmp_path)
    flags = ["--tune", 2, "--overwrite", "--device", "gpu"]
    result = quantize(tmp_path, *flags, sets=sets, env=simulated())
    assert "gate" in kept_methods(result) and "learned rounding" in kept_methods(result)
    assert exact_decibels(tmp_path) == pytest.approx(on_cpu, abs=1.5)


def test_a_ruined_model_does_not_leave(gated):
    refusal = quantize(gated, sets=PLAIN, run=octavo, status=3)
    assert "export.max_loss" in refusal.stderr
    assert not list(gated.rglob("*.tflite"))
    (gated / "x.npy").unlink()
    octavo("export", "runs/m", "-o", "m.tflite", cwd=gated, status=3)
    octavo("export", "runs/m", "-o", "m.tflite", cwd=gated, sets=[LIFTED])
    assert exact_decibels(gated) < 10


def test_labels_that_are_not_the_models_do_not_lift_the_limit(gated):
    np.savez(gated / "x.npz", x=PIXELS[:300], y=np.arange(300) % 24)
    assert "agreement" in quantize(gated, data="x.npz", sets=PLAIN, run=octavo, status=3).stderr


def table_model(folder, sizes):
    """Its outputs have about these sizes, and the table has an id but no label."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, len(sizes)))
    network[2].weight.data *= torch.tensor(sizes)[:, None]
    torch.onnx.export(network, (torch.zeros(1, 4),), folder / "float.onnx", dynamo=False)
    rows = np.random.default_rng(0).normal(0, 1, (500, 4))
    lines = [f"{number}," + ",".join(map(str, row)) for number, row in enumerate(rows)]
    (folder / "t.csv").write_text("\n".join(["id,a,b,c,d", *lines]))
    return "quantize", "float.onnx", "t.csv", "-o", "m.tflite"


def test_a_table_needs_no_label(tmp_path):
    octavo(*table_model(tmp_path, [1, 1, 1]), cwd=tmp_path)
    about = json.loads((tmp_path / "m.json").read_text())
    assert about["preprocessing"]["columns"] == list("abcd")


def test_a_small_output_that_is_lost_beside_a_large_one_counts(tmp_path):
    words = table_model(tmp_path, [1000, 1, 1])
    assert "export.max_loss" in octavo(*words, cwd=tmp_path, status=3).stderr
    octavo(*words, cwd=tmp_path, sets=report("debug", tmp_path / "runs/m")["advice"])


def test_a_clustered_checkpoint_stays_clustered(job, run, tmp_path):
    octavo("train", job, sets=["train.stages.1.cluster=4"])
    np.save(tmp_path / "x.npy", read_idx(idx_source(tmp_path, "more", 100, seed=5))[0])
    sets = ["quantization={equalize: true, rounding: learned}"]
    octavo("quantize", run, "x.npy", "-o", "m.tflite", "--tune", 3, cwd=tmp_path, sets=sets)
    layers = tflite_weights(tmp_path / "m.tflite").values()
    assert max(len(set(row)) for rows in layers for row in rows) == 4


def test_the_debugger_offers_calibration_first_and_its_advice_holds(gated):
    quantize(gated, sets=[*PLAIN, LIFTED])
    found = report("debug", gated / "runs/m")
    assert "quantization.equalize=true" in found["remedies"][0]["advice"]
    assert found["layers"][0]["layer"] in ("0", "1")
    quantize(gated, sets=[*PLAIN, *found["advice"]])
    assert exact_decibels(gated) > 20


def test_it_takes_images_at_any_depth_and_arrays(gated):
    for number, pixels in enumerate(PIXELS[:300]):
        folder = gated / "images" / ("a/deeper" if number < 100 else "b")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
    np.savez(gated / "x.npz", PIXELS[:300])
    for data in ("images", "x.npz", "x.npy"):
        held_out = quantize(gated, data=data)["comparison"]["integer"]["samples"]
        assert held_out == pytest.approx(60, abs=15)
        assert exact_decibels(gated) > 20


def test_a_checkpoint_is_compared_by_its_own_metric(finished, tmp_path):
    images, labels = read_idx(idx_source(tmp_path, "more", 300, seed=5))
    np.savez(tmp_path / "x.npz", x=images, y=labels)
    in_float = finished / "checkpoints/stage-0.safetensors"
    comparison = report("quantize", in_float, "x.npz", "-o", "m.onnx", cwd=tmp_path)["comparison"]
    assert comparison["integer"]["accuracy"] > comparison["float"]["accuracy"] - 0.05 > 0.6
    check_onnxruntime(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x.npy", "-o", "m.tflite"], "--normalize is missing"),
        (["absent", "-o", "m.tflite"], "does not exist"),
        (["x.npy", "-o", "float.onnx", "--normalize=unit"], "float.onnx"),
        (["x.npy", "-o", "m.onnx", "--target=edgetpu", "--normalize=unit"], "is a .tflite file"),
        (["x.npy", "-o", "no/m.tflite", "--normalize=unit"], "does not exist"),
    ],
)
def test_bad_requests_are_refused_before_any_work(words, message, gated):
    model = (gated / "float.onnx").read_bytes()
    assert message in octavo("quantize", "float.onnx", *words, cwd=gated, status=2).stderr
    assert not (gated / "runs").exists() and (gated / "float.onnx").read_bytes() == model
