"""Measures what `octavo quantize` keeps of timm's ImageNet models, beside ONNX Runtime's tool.

Both calibrate on the even class folders of the photographs, without labels. The odd ones are
scored, by LiteRT's default interpreter or by ONNX Runtime.
"""

import importlib
import logging
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from commands import ROOT, octavo, outside_data, run_parts
from onnxruntime import quantization
from PIL import Image

sys.path.append(str(ROOT / "tests/cli"))
litert, onnx_runtime = map(importlib.import_module, ["litert", "onnx_runtime"])
RESNET, B0 = "resnet18.a1_in1k", "efficientnet_b0.ra_in1k"
MOBILENET_V3 = "mobilenetv3_small_100.lamb_in1k"
MODELS = [RESNET, "mobilenetv2_100.ra_in1k", "efficientnet_lite0.ra_in1k", B0, MOBILENET_V3]
INT8_ONLY = {"quantization__activation_bits": 8, "export__max_loss": 100}


def read_crops(files: list[Path]) -> np.ndarray:
    """The middle 224x224 pixels of each, normalized."""
    pixels = np.stack([np.array(Image.open(file).convert("RGB"))[16:240, 16:240] for file in files])
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    return np.asarray((pixels / np.float32(255) - mean) / std)


class Trial:
    """One float model, and the photographs."""

    def __init__(self, name: str, folder: Path) -> None:
        photographs = outside_data("imagenet-sample") or sys.exit()
        files = [min(one.iterdir()) for one in sorted(photographs.glob("n*"))]
        self.name, self.folder, self.even = name, folder, files[0::2]
        self.inputs, self.labels = read_crops(files[1::2]), np.arange(1, len(files), 2)
        self.data, self.model = folder / "even", folder / f"{name}.onnx"
        if not self.data.exists():
            self.data.mkdir(parents=True)
            for file in self.even:
                (self.data / file.name).symlink_to(file)
        if not self.model.exists():
            network = timm.create_model(name, pretrained=True).eval()
            example = (torch.zeros(1, 3, 224, 224),)
            torch.onnx.export(
                network, example, self.model, input_names=["image"], opset_version=17, dynamo=False
            )

    def accuracy(self, model: Path) -> float:
        if model.suffix == ".onnx":
            logits = onnx_runtime.run_onnx(model, self.inputs)
        else:
            logits = litert.run_litert(model, self.inputs, reference=False)
        return float((logits.argmax(1) == self.labels).mean())

    def quantize(self, file: str, *flags: object, **keys: object) -> tuple[Path, Any]:
        model, run = self.folder / file, self.folder / f"{file}-run"
        words = [self.model, self.data, "-o", model, "--run", run, "--overwrite", *flags]
        return model, octavo("quantize", *words, "--normalize=imagenet", data__resize=256, **keys)

    def report(self, setting: str, file: str, *flags: object, **keys: object) -> None:
        start = time.perf_counter()
        model, summary = self.quantize(file, *flags, **keys)
        seconds = time.perf_counter() - start
        text = f"{self.name}, {setting}: {self.accuracy(model):.1%} in {seconds:.0f} s"
        text += f", {model.stat().st_size / 2**20:.1f} MiB"
        if model.suffix == ".tflite":
            start = time.perf_counter()
            litert.run_litert(model, self.inputs[:200], reference=False)
            text += f", {(time.perf_counter() - start) * 5:.1f} ms an image"
        methods = [one["name"] for one in summary["stages"][1].get("methods", []) if one["kept"]]
        print(f"{text}; by {', '.join(methods)}", flush=True)

    def peer(self) -> None:
        """ONNX Runtime's calibrators, of which the best on the scored photographs counts."""
        logging.disable(logging.WARNING)
        prepared, result = self.folder / "prepared.onnx", self.folder / "peer.onnx"
        quantization.quant_pre_process(self.model, prepared, skip_symbolic_shape=True)
        images = read_crops(self.even).transpose(0, 3, 1, 2)
        scores = {}
        for method in ["MinMax", "Percentile", "Entropy"]:
            # The histograms' calibrators hold every activation of every sample.
            reader = Reader(images if method == "MinMax" else images[::8])
            quantization.quantize_static(
                prepared,
                result,
                reader,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod[method],
            )
            scores[method] = self.accuracy(result)
        best = max(scores, key=lambda setting: scores[setting])
        print(f"{self.name}, ONNX Runtime: {scores[best]:.1%} by {best}", flush=True)


class Reader:
    def __init__(self, images: np.ndarray) -> None:
        self.images = iter(images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        image = next(self.images, None)
        return None if image is None else {"image": image[None]}


def defaults(folder: Path) -> None:
    for name in MODELS:
        trial = Trial(name, folder)
        print(f"{name}, float: {trial.accuracy(trial.model):.1%}")
        trial.report("defaults", "model.tflite")


def peer(folder: Path) -> None:
    for name in MODELS:
        Trial(name, folder).peer()


def int8(folder: Path) -> None:
    trial = Trial(MOBILENET_V3, folder)
    trial.report("int8", "model.tflite", **INT8_ONLY)
    trial.report("int8, tuned", "model.tflite", "--tune=300", **INT8_ONLY)


def tensorrt(folder: Path) -> None:
    Trial(B0, folder).report("tensorrt", "tensorrt.onnx", "--target=tensorrt", **INT8_ONLY)


def four_bits(folder: Path) -> None:
    Trial(RESNET, folder).report("4-bit weights", "model.tflite", quantization__weight_bits=4)


def debug(folder: Path) -> None:
    plain = {"calibration": "min_max", "equalize": False, "bias_correction": False}
    plain |= {"rounding": "nearest", "activation_bits": 8}
    Trial(B0, folder).quantize("model.tflite", quantization=plain, export__max_loss=100)
    start = time.perf_counter()
    advice = octavo("debug", folder / "model.tflite-run")["advice"]
    print(f"{B0}, debug: {time.perf_counter() - start:.0f} s, advising {advice}")


if __name__ == "__main__":
    run_parts(__doc__, defaults, peer, int8, tensorrt, four_bits, debug)
