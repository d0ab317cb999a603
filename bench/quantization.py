"""Measures pruning, clustering, few bits and the agreement of ONNX Runtime, on Fashion-MNIST."""

import gzip
import importlib
import sys
from pathlib import Path

import numpy as np
from commands import ROOT, metric_by_stage, octavo, run_parts

sys.path.append(str(ROOT / "tests/cli"))
litert, onnx_runtime, rules = map(
    importlib.import_module, ["litert", "onnx_runtime", "target_rules"]
)
MAIN = ROOT / "configs/fashion-mnist.yaml"
QAT = {"mode": "qat", "epochs": 1, "learning_rate": 1e-4, "schedule": "cosine"}


def predicted(run: Path, inputs: np.ndarray) -> np.ndarray:
    np.save(run / "x.npy", inputs)
    octavo("predict", run, run / "x.npy", "-o", run / "y.npy", "--raw")
    return np.asarray(np.load(run / "y.npy"))


def images() -> np.ndarray:
    packed = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz").read_bytes()
    pixels = np.frombuffer(gzip.decompress(packed)[16:], np.uint8)
    return pixels.reshape(-1, 28, 28, 1) / np.float32(255)


def pruning(folder: Path) -> None:
    summary = octavo("train", ROOT / "configs/vgg16-pqat-edgetpu.yaml", "-o", folder)
    rules.check_edge_tpu(folder / "model.tflite")
    zeros = [
        (quantized == 0).mean()
        for quantized in rules.tflite_weights(folder / "model.tflite").values()
    ]
    inputs = np.pad(images()[:2000], [(0, 0), (2, 2), (2, 2), (0, 0)]) * 3 - 0.8
    other = (predicted(folder, inputs) != litert.run_litert(folder / "model.tflite", inputs)).sum()
    dense, pruned, in_int8 = metric_by_stage(summary)
    print(f"VGG16: dense {dense:.2%}, pruned {pruned:.2%}, int8 {in_int8:.2%}")
    print(f"Each layer is at least {min(zeros):.1%} zeros; {other} outputs differ in LiteRT")


def bits(folder: Path) -> None:
    summary = octavo("train", MAIN, "-o", folder / "float", train__stages__1=None)
    print(f"Float: {metric_by_stage(summary)[0]:.2%}")
    start = folder / "float/final.safetensors"
    for count in (4, 3, 2):
        summary = octavo(
            "train",
            MAIN,
            "-o",
            folder / str(count),
            model__weights=start,
            quantization__weight_bits=count,
            export__max_loss=100,
            train__stages=[{"mode": "ptq"}, QAT],
        )
        print("{} bits: ptq {:.2%}, qat {:.2%}".format(count, *metric_by_stage(summary)))


def clustering(folder: Path) -> None:
    summary = octavo("train", MAIN, "-o", folder, train__stages__1__cluster=16)
    layers = rules.tflite_weights(folder / "model.tflite").values()
    most = max(len(set(row)) for rows in layers for row in rows)
    print("16 centroids: float {:.2%}, int8 {:.2%}".format(*metric_by_stage(summary)))
    print(f"An exported channel has at most {most} distinct weights")


def agreement(folder: Path) -> None:
    inputs = images()
    stage = QAT | {"epochs": 0.1, "learning_rate": 1e-5}
    for name, width in [("resnet18", 0.25), ("mobilenet_v2", 0.35)]:
        model = {"input": [28, 28, 1], "zoo": {"name": name, "width": width}}
        first = QAT | {"mode": "float", "learning_rate": 4e-3}
        octavo(
            "train",
            MAIN,
            "-o",
            folder / name,
            model=model,
            train__micro_batch=64,
            train__stages=[first],
        )
        for target in ("onnxruntime", "tensorrt"):
            run, start = (
                folder / f"{name}-{target}",
                {"weights": folder / name / "final.safetensors"},
            )
            summary = octavo(
                "train", MAIN, "-o", run, target=target, model=start, train__stages=[stage]
            )
            getattr(rules, f"check_{target}")(run / "model.onnx")
            ours, theirs = predicted(run, inputs), onnx_runtime.run_onnx(run / "model.onnx", inputs)
            print(
                f"{name}, {target}: accuracy {metric_by_stage(summary)[0]:.1%},",
                f"same bytes {(ours == theirs).all(1).mean():.2%},",
                f"same class {(ours.argmax(1) == theirs.argmax(1)).mean():.2%}",
            )


if __name__ == "__main__":
    run_parts(__doc__, pruning, bits, clustering, agreement)
