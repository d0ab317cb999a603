"""What scaled sums and 8-bit gradients cost in accuracy, over three seeds.

On one rank, `exchange: fast` sends nothing and keeps all 40 fraction bits of the sums.
"""

import gzip
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from commands import ROOT, metric_by_stage, octavo, outside_data, run_parts

from models import membrane_job, written

SEEDS = (1, 2, 3)
FASHION = Path("/usr/share/datasets/fashion-mnist")
WAYS: dict[str, dict[str, object]] = {
    "Whole sums": {"train__gradient_bits": 16, "train__exchange": "fast"},
    "Scaled sums": {"train__gradient_bits": 16},
    "8-bit gradients": {"train__gradient_bits": 8},
}


def compare(name: str, job: Path, folder: Path, metric: str, has_float_stage: bool = True) -> None:
    """Two of the runs share their float stage, which has no 8-bit gradients."""
    scores = defaultdict(list)
    for seed in SEEDS:
        runs = {way: folder / f"{seed} {way}" for way in WAYS}
        if has_float_stage:
            octavo("train", job, "-o", runs["Scaled sums"], seed=seed, train__stages__1=None)
            shutil.copytree(runs["Scaled sums"], runs["8-bit gradients"])
        for way, keys in WAYS.items():
            summary = octavo("train", job, "-o", runs[way], seed=seed, **keys)
            scores[way].append(metric_by_stage(summary, metric)[-1])
    for way, values in scores.items():
        each = ", ".join(f"{value:.4f}" for value in values)
        print(f"{name}, {way}: {statistics.mean(values):.4f} ({each})", flush=True)


def main_job(folder: Path) -> None:
    compare("The main job", ROOT / "configs/fashion-mnist.yaml", folder, "accuracy")


def unet(folder: Path) -> None:
    if slices := outside_data("membrane"):
        plain = {"calibration": {"min_max": {}, "samples": 16}, "equalize": False}
        job = membrane_job(slices) | {"quantization": plain | {"bias_correction": False}}
        compare("UNet", written(job, folder), folder, "mean_iou")


def tuning(folder: Path) -> None:
    """ImageNet's MobileNetV2 learns Fashion-MNIST at 56x56, by QAT alone."""
    from huggingface_hub import hf_hub_download

    data = {}
    for part, prefix in {"train": "train", "validation": "t10k"}.items():
        packed = (FASHION / f"{prefix}-images-idx3-ubyte.gz").read_bytes()
        images = np.frombuffer(gzip.decompress(packed)[16:], np.uint8).reshape(-1, 28, 28, 1)
        labels = gzip.decompress((FASHION / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        files = {key: folder / f"{part}-{key}.npy" for key in ("inputs", "labels")}
        np.save(files["inputs"], images[:10_000].repeat(2, 1).repeat(2, 2).repeat(3, 3))
        np.save(files["labels"], np.frombuffer(labels, np.uint8)[:10_000])
        data[part] = {"npy": files}
    weights = hf_hub_download("timm/mobilenetv2_100.ra_in1k", "model.safetensors")
    stage = {"mode": "qat", "epochs": 2, "learning_rate": 1e-4, "schedule": "cosine"}
    job = {
        "data": data | {"normalize": "imagenet"},
        "model": {"input": [56, 56, 3], "zoo": "mobilenet_v2", "classes": 10, "weights": weights},
        "train": {"batch": 64, "micro_batch": 32, "optimizer": "adamw", "stages": [stage]},
    }
    compare("MobileNetV2", written(job, folder), folder, "accuracy", has_float_stage=False)


if __name__ == "__main__":
    run_parts(__doc__, main_job, unet, tuning)
