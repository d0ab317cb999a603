"""Fashion-MNIST, cut to a few steps, through the tuned kernels on the emulator."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, assert_close_runs, octavo, predict, simulated, tensor_bytes
from litert import run_litert

DATA = Path("/usr/share/datasets/fashion-mnist")
JOB = ROOT / "configs/fashion-mnist.yaml"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the package dataset-fashion-mnist")


@pytest.fixture(scope="module")
def shortened(tmp_path_factory):
    """Settings for four steps of QAT, from weights and ranges that the CPU has made."""
    start = tmp_path_factory.mktemp("start") / "run"
    stages = "train.stages=[{mode: float, steps: 40}, {mode: ptq}]"
    octavo("train", JOB, "-o", start, sets=["data.validation=null", stages])
    return [
        f"model.weights={start}/final.safetensors",
        "data.validation=null",
        "train={batch: 12, micro_batch: 4, optimizer: adamw, precision: bf16}",
        "train.stages=[{mode: qat, steps: 4, learning_rate: 1e-4}]",
        "checkpoint.every_steps=2",
    ]


@pytest.fixture(scope="module")
def alone(shortened, tmp_path_factory):
    run = tmp_path_factory.mktemp("alone") / "run"
    result = octavo("train", JOB, "-o", run, "--profile", sets=shortened, env=simulated())
    assert "tuned_conv_requantize" in result.stdout
    assert "cuDNN" not in result.stdout
    assert "failed its check" not in result.stderr
    return run


@pytest.mark.parametrize("ranks", [2, 3])
def test_more_gpus_give_the_same_bits(ranks, shortened, alone, run):
    octavo("train", JOB, "-o", run, ranks=ranks, sets=shortened, env=simulated(gpus=ranks))
    assert tensor_bytes(run) == tensor_bytes(alone)


def test_litert_gives_the_bytes_of_the_gpu(alone, tmp_path):
    pixels = gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    images = np.frombuffer(pixels, np.uint8).reshape(-1, 28, 28, 1)[:24] / np.float32(255)
    expected = run_litert(alone / "model.tflite", images)
    assert len(set(expected.argmax(1))) > 4
    assert predict(alone, images, tmp_path, env=simulated()).tobytes() == expected.tobytes()


def test_its_checkpoint_continues_on_the_cpu(alone, run):
    log = octavo("train", alone / "checkpoints/step-00000002.safetensors", "-o", run).stderr
    assert "on CPU" in log
    assert_close_runs(run, alone, 0.1)
