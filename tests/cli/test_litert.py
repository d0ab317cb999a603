"""What is trained is what ships: LiteRT's reference kernels give octavo's bytes."""

import json

import numpy as np
import pytest
import yaml
from harness import ROOT, octavo, predict, training_forward, write_job
from litert import run_litert
from safetensors.numpy import load_file

pytestmark = pytest.mark.exactness
CASES = yaml.safe_load((ROOT / "tests/op_cases.yaml").read_text())


def train(folder, model, rate=0.02, batch=16):
    job = {
        "data": {"train": {"synthetic": {"samples": 64}}, "normalize": {"mean": 0.45, "std": 0.05}},
        "model": model,
        "train": {"batch": batch, "stages": [{"mode": "qat", "steps": 3, "learning_rate": rate}]},
    }
    octavo("train", write_job(folder, job))
    return folder / "run"


def samples(shape, count=64):
    """Wider than the training data, so that some values saturate."""
    return np.random.default_rng(1).normal(1, 5, (count, *shape)).astype(np.float32)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("float_")])
def test_every_op_gives_the_same_bytes(name, tmp_path):
    case = CASES[name]
    run = train(tmp_path, case | {"layers": [*case["layers"], "flatten"]})
    inputs = samples(case["input"])
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 20
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()
    if name != "dropout":
        assert training_forward(run, inputs, tmp_path).tobytes() == expected.tobytes()
    # The default kernels round otherwise, but must read the file the same way.
    default = run_litert(run / "model.tflite", inputs, reference=False)
    assert np.abs(default - expected).max() <= 0.02 * np.ptp(expected)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_zoo_models_give_the_same_bytes(name, tmp_path):
    run = train(tmp_path, {"input": [40, 48, 3], "zoo": name, "classes": 30}, rate=1e-5)
    inputs = samples([40, 48, 3], 4)
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 20
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()


@pytest.mark.parametrize("io", ["int8", "uint8", "float32"])
def test_each_kind_of_input_and_output_is_described_and_exact(io, finished, tmp_path):
    octavo("export", finished, "-o", tmp_path / "m.tflite", sets=[f"export={{io: {io}, batch: 4}}"])
    inputs = samples([12, 12, 1]) / 10
    expected = run_litert(tmp_path / "m.tflite", inputs)
    assert predict(finished, inputs, tmp_path).tobytes() == expected.tobytes()
    description = json.loads((tmp_path / "m.json").read_text())
    assert description["classes"] == ["0", "1", "2", "3"]
    (source,) = description["inputs"]
    assert (source["dtype"], source["shape"], source["layout"]) == (io, [4, 12, 12, 1], "NHWC")
    assert source["zero_point"] == {"int8": -128, "uint8": 0, "float32": None}[io]


def test_a_network_wrecked_by_a_huge_rate_still_exports_exactly(tmp_path):
    layers = [{"dense": {"units": 3, "batch_norm": True, "activation": "relu"}}] * 8
    run = train(tmp_path, {"input": [5], "layers": [*layers, {"dense": {"units": 4}}]}, rate=1)
    tensors = load_file(run / "final.safetensors")
    assert any(
        (a < 0).any()
        for name, a in tensors.items()
        if name.endswith("bn.weight") and "/" not in name
    )
    inputs = samples([5])
    assert (
        predict(run, inputs, tmp_path).tobytes()
        == run_litert(run / "model.tflite", inputs).tobytes()
    )
