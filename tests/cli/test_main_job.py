"""Fashion-MNIST from start to end, on two ranks."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, octavo, predict, summary, training_forward
from litert import run_litert

DATA = Path("/usr/share/datasets/fashion-mnist")
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the package dataset-fashion-mnist")


def read(name, header):
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes())[header:], np.uint8)


def test_int8_keeps_the_accuracy_and_litert_gives_its_bytes(run, tmp_path):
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
