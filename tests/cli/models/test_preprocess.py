"""Under export.preprocess, an export takes stored samples and gives a regression's own units."""

import json

import numpy as np
import pytest
from devices import left_by_vela, run_micro
from harness import octavo, predict, write_job
from litert import run_litert
from onnx_runtime import run_onnx
from target_rules import check_edge_tpu, tflite_operators

RUNTIMES = {
    "tflite": run_litert,
    "edgetpu": run_litert,
    "xnnpack": lambda model, inputs: run_litert(model, inputs, reference=False),
    "micro": run_micro,
    "onnxruntime": run_onnx,
}
IMAGE_LAYERS = [{"conv": {"filters": 8, "kernel": 3}}, "flatten", {"dense": {"units": 9}}]


def export(folder, target, samples, labels, layers, *sets, status=0, **data):
    np.save(folder / "x.npy", samples)
    np.save(folder / "y.npy", labels)
    job = {
        "target": target,
        "data": data | {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}},
        "model": {"input": list(samples.shape[1:]), "layers": layers},
        "train": {
            "batch": 16,
            "loss": "mse" if labels.dtype.kind == "f" else "cross_entropy",
            "stages": [{"mode": "float", "steps": 3}, {"mode": "ptq"}],
        },
        "export": {"preprocess": True, "max_loss": 100},
    }
    result = octavo("train", write_job(folder, job), sets=sets, status=status)
    return folder / ("run/model.onnx" if target == "onnxruntime" else "run/model.tflite"), result


def pictures():
    random = np.random.default_rng(0)
    return random.integers(0, 256, (72, 6, 5, 3), np.uint8), np.arange(72) % 9


def readings():
    random = np.random.default_rng(0)
    samples = (random.normal(size=(64, 3)) * [0.01, 5, 300] + [0, 20, 1000]).astype(np.float32)
    return samples, np.stack([samples[:, 1] * 3 + 900, samples[:, 0]], 1)


@pytest.mark.parametrize("normalize", ["imagenet", "signed", "unit"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_a_cameras_bytes_give_the_bytes_of_predict(target, normalize, tmp_path):
    pixels, labels = pictures()
    model, result = export(tmp_path, target, pixels, labels, IMAGE_LAYERS, normalize=normalize)
    about = json.loads(model.with_suffix(".json").read_text())
    (source,) = about["inputs"]
    assert (source["dtype"], source["scale"], source["zero_point"]) == ("uint8", 1, 0)
    assert about["preprocessing"] == {"divide_by": 1, "mean": [0], "std": [1]}
    ours = predict(model.parent, pixels, tmp_path, raw=False)
    theirs = RUNTIMES[target](model, pixels if target == "onnxruntime" else pixels.astype("f4"))
    if (target, normalize) == ("edgetpu", "signed"):
        assert "halfway between two steps" in result.stdout + result.stderr
        assert np.abs(ours - theirs).max() < 0.03 * np.ptp(ours)
    else:
        assert np.array_equal(ours, theirs)
    if target == "edgetpu":
        check_edge_tpu(model)
    if target == "micro" and normalize != "signed":
        assert "GATHER" not in [name for name, *_ in tflite_operators(model)]
        assert left_by_vela(model) == []


@pytest.mark.parametrize(
    "setting", ["export.io=int8", "export.io=float32", "quantization.activation_bits=16"]
)
def test_pixels_may_have_other_types(setting, tmp_path):
    pixels, labels = pictures()
    model, _ = export(
        tmp_path, "tflite", pixels, labels, IMAGE_LAYERS, setting, normalize="imagenet"
    )
    ours = predict(model.parent, pixels, tmp_path, raw=False)
    assert np.array_equal(run_litert(model, pixels.astype("f4")), ours)


@pytest.mark.parametrize("target", ["tflite", "xnnpack", "micro", "onnxruntime"])
def test_readings_go_in_and_the_targets_own_units_come_out(target, tmp_path):
    samples, values = readings()
    layers = [{"dense": {"units": 16, "activation": "relu"}}, {"dense": {"units": 2}}]
    model, _ = export(tmp_path, target, samples, values, layers, normalize="standardize")
    ours = predict(model.parent, samples, tmp_path, raw=False)
    assert abs(ours[:, 0].mean() - 960) < 30
    np.testing.assert_allclose(RUNTIMES[target](model, samples), ours, rtol=1e-6, atol=1e-8)
    about = json.loads(model.with_suffix(".json").read_text())
    assert about["regression"] == {"mean": [0], "std": [1]}

    in_float = model.parent / "checkpoints/stage-0.safetensors"
    octavo("export", in_float, "-o", tmp_path / "float.onnx")
    ours = predict(in_float, samples, tmp_path, raw=False)
    np.testing.assert_allclose(
        run_onnx(tmp_path / "float.onnx", samples), ours, rtol=1e-4, atol=1e-6
    )


def test_the_edge_tpu_has_no_floats_for_readings(tmp_path):
    _, result = export(tmp_path, "edgetpu", *readings(), [{"dense": {"units": 2}}], status=2)
    assert "export.preprocess needs floats" in result.stderr
    assert not (tmp_path / "run/checkpoints").exists()
