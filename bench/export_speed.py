"""Times the zoo's int8 exports beside the same networks from each runtime's own converter."""

import importlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from commands import ROOT, octavo, run_parts
from onnxruntime import quantization

sys.path.append(str(ROOT / "tests/cli"))
devices = importlib.import_module("devices")
CLASSIFIERS = [
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_lite0",
    "efficientnet_b0",
    "resnet18",
    "resnet50",
]
SIDES = dict.fromkeys(CLASSIFIERS, 224) | {
    "vgg16": 32,
    "mobilefacenet": 112,
    "unet": 128,
    "ssd_mobilenet_v2": 256,
}


def exports(folder: Path, target: str, sides: dict[str, int]) -> Iterator[tuple[str, Path, Any]]:
    """For each model with random weights: its run, with float.onnx in it, and some inputs."""
    for name, side in sides.items():
        run, job = folder / name, folder / "job.yaml"
        stages = [{"mode": "float", "steps": 1, "learning_rate": 1e-6}, {"mode": "ptq"}]
        loss = "detection" if name.startswith("ssd") else "cross_entropy"
        settings = {
            "target": target,
            "data": {"train": {"synthetic": {"samples": 16}}},
            "model": {"input": [side, side, 3], "zoo": name, "classes": 10},
            "train": {"batch": 16, "loss": loss, "stages": stages},
        }
        job.write_text(json.dumps(settings))
        octavo("train", job, "-o", run)
        octavo("export", run / "checkpoints/stage-0.safetensors", "-o", run / "float.onnx")
        yield name, run, np.random.default_rng(0).random((4, side, side, 3), np.float32)


def compare(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], note: str = "") -> None:
    """The two take turns, and the median of each counts."""
    seconds = np.zeros((60, 2))
    for turn, side in np.ndindex(60, 2):
        start = time.perf_counter()
        (ours, theirs)[side]()
        seconds[turn, side] = time.perf_counter() - start
    a, b = 1000 * np.median(seconds, 0)
    print(f"{name}: {a:.2f} ms against {b:.2f}, {a / b:.2f} times{note}", flush=True)


def interpreter_of(model: Path) -> Callable[[], Any]:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    return lambda: interpreter.invoke()


def litert(folder: Path) -> None:
    from tf_converter import convert

    for name, run, samples in exports(folder, "xnnpack", SIDES):
        convert(run / "float.onnx", samples, run / "peer.tflite")
        ours, theirs = run / "model.tflite", run / "peer.tflite"
        left = [len(devices.left_by_xnnpack(model)) for model in (ours, theirs)]
        note = f"; XNNPACK leaves {left[0]} operators against {left[1]}"
        compare(f"LiteRT, {name}", interpreter_of(ours), interpreter_of(theirs), note)


class Reader:
    def __init__(self, images: np.ndarray) -> None:
        self.feeds = ({"input": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def session_of(model: Path, image: np.ndarray) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, {"input": image[None]})


def onnx_runtime(folder: Path) -> None:
    logging.disable(logging.WARNING)
    for name, run, samples in exports(folder, "onnxruntime", SIDES | {"deit_tiny": 224}):
        images = np.ascontiguousarray(samples.transpose(0, 3, 1, 2))
        ours, prepared, theirs = run / "model.onnx", run / "prepared.onnx", run / "peer.onnx"
        quantization.quant_pre_process(run / "float.onnx", prepared, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared, theirs, Reader(images), per_channel=True, activation_type=unsigned
        )
        compare(f"ONNX Runtime, {name}", session_of(ours, images[0]), session_of(theirs, images[0]))


if __name__ == "__main__":
    run_parts(__doc__, litert, onnx_runtime)
