"""Fashion-MNIST from start to end, on two ranks."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, SANITIZED, octavo, predict, summary, training_forward
from litert import run_litert
from onnx_runtime import run_onnx
from target_rules import check_onnxruntime

DATA = Path("/usr/share/datasets/fashion-mnist")
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the package dataset-fashion-mnist")


def read(name, header):
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes())[header:], np.uint8)


@pytest.mark.skipif(SANITIZED, reason="takes twelve times as long under a sanitizer")
def test_int8_keeps_the_accuracy_and_the_runtimes_give_its_bytes(run, tmp_path):
    octavo("train", ROOT / "configs/fashion-mnist.yaml", "--output", run, ranks=2)
    in_float, in_int8 = (stage["validation"]["accuracy"] for stage in summary(run)["stages"])
    assert in_int8 >= max(0.92, in_float - 0.003)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1) / np.float32(255)
    labels = read("t10k-labels-idx1-ubyte.gz", 8)
    with ThreadPoolExecutor() as pool:
        parts = pool.map(lambda part: run_litert(run / "model.tflite", part), np.split(images, 4))
        expected = np.concatenate(list(parts))
    assert predict(run, images, tmp_path).tobytes() == expected.tobytes()
    assert training_forward(run, images, tmp_path).tobytes() == expected.tobytes()
    assert (expected.argmax(1) == labels).mean() == in_int8
    default = run_litert(run / "model.tflite", images, reference=False)
    assert abs((default.argmax(1) == labels).mean() - in_int8) <= 0.001

    sets = [
        "target=onnxruntime",
        f"model.weights={run}/final.safetensors",
        "train.stages=[{mode: qat, steps: 20, learning_rate: 1e-5}]",
    ]
    octavo("train", ROOT / "configs/fashion-mnist.yaml", "--output", tmp_path / "onnx", sets=sets)
    check_onnxruntime(tmp_path / "onnx/model.onnx")
    expected = run_onnx(tmp_path / "onnx/model.onnx", images)
    assert predict(tmp_path / "onnx", images, tmp_path).tobytes() == expected.tobytes()
    assert (expected.argmax(1) == labels).mean() >= 0.92
