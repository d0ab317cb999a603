"""What is trained is what ships: LiteRT's reference kernels give octavo's bytes."""

import json
import os

import numpy as np
import onnx
import pytest
import yaml
from harness import (
    ROOT,
    assert_near,
    made_up_data,
    octavo,
    predict,
    random_samples,
    training_forward,
    write_job,
)
from litert import run_litert
from onnx_runtime import run_onnx
from random_graphs import random_model
from safetensors.numpy import load_file

pytestmark = pytest.mark.exactness
ZOO = [
    "deit_tiny",
    "efficientnet_b0",
    "efficientnet_lite0",
    "mobilefacenet",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "resnet18",
    "resnet50",
    "unet",
    "vgg16",
]
CASES = yaml.safe_load((ROOT / "tests/op_cases.yaml").read_text())


def train(folder, model, rate=0.02, batch=16, before=(), quantization=None):
    job = {
        "data": made_up_data(model, 0.05),
        "model": model,
        "quantization": quantization or {},
        "train": {
            "batch": batch,
            "stages": [*before, {"mode": "qat", "steps": 3, "learning_rate": rate}],
        },
    }
    octavo("train", write_job(folder, job))
    return folder / "run"


def samples(shape, count=64):
    """Wider than the training data, so that some values saturate."""
    return np.random.default_rng(1).normal(1, 5, (count, *shape)).astype(np.float32)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("float_")])
def test_every_op_gives_the_same_bytes(name, bits, tmp_path):
    case = CASES[name]
    model = case | {"layers": [*case["layers"], "flatten"]}
    run = train(tmp_path, model, quantization={"activation_bits": bits})
    inputs = random_samples(case, 1, 5)
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 20
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()
    if name != "dropout":
        assert training_forward(run, inputs, tmp_path).tobytes() == expected.tobytes()
    # The default kernels round otherwise, but must read the file the same way.
    default = run_litert(run / "model.tflite", inputs, reference=False)
    assert np.abs(default - expected).max() <= 0.02 * np.ptp(expected)


@pytest.mark.parametrize("activation", ["relu", "relu6"])
def test_a_relu_on_its_own_rescales_by_the_exact_ratio(activation, tmp_path):
    """These scales are a hair from 3 to 2, which a division in float32 would make them."""
    ranges = {"input": {"range": [0, 0.21]}, f"{activation}_1": {"range": [0, 0.14]}}
    model = {"input": [200], "layers": [activation, {"dense": {"units": 9}}]}
    run = train(tmp_path, model, quantization={"layers": ranges})
    inputs = samples([200]) / 20
    assert np.array_equal(predict(run, inputs, tmp_path), run_litert(run / "model.tflite", inputs))


@pytest.mark.parametrize("name", ZOO)
def test_zoo_models_give_the_same_bytes(name, tmp_path):
    zoo = {"name": name, "width": 0.125 if name in ("vgg16", "unet") else 1}
    run = train(tmp_path, {"input": [48, 48, 3], "zoo": zoo, "classes": 30}, rate=1e-5)
    inputs = samples([48, 48, 3], 4)
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 20
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()


@pytest.mark.parametrize("seed", range(int(os.environ.get("OCTAVO_RANDOM_GRAPHS", 30))))
def test_a_random_graph_gives_the_same_bytes_and_its_float_export_imports_again(seed, tmp_path):
    model = random_model(seed)
    run = train(tmp_path, model, rate=1e-3, before=[{"mode": "float", "steps": 2}])
    inputs = samples(model["input"], 16)
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 10
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()

    in_float, exported = run / "checkpoints/stage-0.safetensors", tmp_path / "float.onnx"
    octavo("export", in_float, "-o", exported, sets=["export.batch=dynamic"])
    onnx.checker.check_model(exported, full_check=True)
    expected = predict(in_float, inputs, tmp_path)
    assert_near(run_onnx(exported, inputs), expected)
    (tmp_path / "again").mkdir()
    again = train(
        tmp_path / "again", {"onnx": str(exported)}, before=[{"mode": "float", "steps": 0}]
    )
    assert_near(predict(again / "checkpoints/stage-0.safetensors", inputs, tmp_path), expected)


@pytest.mark.parametrize("seed", range(int(os.environ.get("OCTAVO_RANDOM_GRAPHS", 30))))
def test_a_random_graph_with_mixed_widths_and_every_method_gives_the_same_bytes(seed, tmp_path):
    model, random = random_model(seed), np.random.default_rng(seed)
    names = [settings["name"] for layer in model["layers"] for settings in layer.values()]
    quantization = {
        "layers": {name: {"activation_bits": int(random.choice([8, 16]))} for name in names},
        "weight_bits": int(random.choice([4, 8])),
        "equalize": True,
        "bias_correction": True,
        "rounding": "learned",
    }
    before = [{"mode": "float", "steps": 2}, {"mode": "ptq"}]
    run = train(tmp_path, model, rate=1e-3, before=before, quantization=quantization)
    inputs = samples(model["input"], 16)
    expected = run_litert(run / "model.tflite", inputs)
    assert len(np.unique(expected)) > 10
    assert predict(run, inputs, tmp_path).tobytes() == expected.tobytes()
    assert run_litert(run / "model.tflite", inputs, reference=False).shape == expected.shape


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
