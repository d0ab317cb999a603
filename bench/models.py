"""Measures what int8 costs pretrained, segmentation and embedding models, and plan's memory."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import numpy as np
from commands import OCTAVO, ROOT, metric_by_stage, octavo, outside_data, run_parts

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def written(job: object, folder: Path) -> Path:
    (folder / "job.json").write_text(json.dumps(job, default=str))
    return folder / "job.json"


def pytorch_accuracy(weights: str, photographs: Path) -> float:
    import torch
    from safetensors.torch import load_file
    from torchvision import datasets, models, transforms

    model = models.resnet18().eval()
    model.load_state_dict(load_file(weights))
    steps = [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    data = datasets.ImageFolder(photographs, transforms.Compose(steps))
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(data, batch_size=50)
        return sum(int((model(x).argmax(1) == y).sum()) for x, y in batches) / len(data)


def imagenet(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    if not (photographs := outside_data("imagenet-sample")):
        return
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    source = {"image_folder": photographs}
    job = {
        "seed": 1,
        "data": {
            "train": source | {"limit": 256},
            "validation": source,
            "resize": 256,
            "normalize": {"mean": MEAN, "std": STD},
        },
        "model": {"input": [224, 224, 3], "zoo": "resnet18", "classes": 1000, "weights": weights},
        "train": {
            "batch": 32,
            "micro_batch": 8,
            "stages": [{"mode": "float", "steps": 0}, {"mode": "ptq"}],
        },
    }
    in_float, in_int8 = metric_by_stage(octavo("train", written(job, folder), "-o", folder / "run"))
    theirs = pytorch_accuracy(weights, photographs)
    print(f"ResNet-18: PyTorch {theirs:.1%}, float {in_float:.1%}, int8 after ptq {in_int8:.1%}")


def membrane_job(slices: Path) -> dict[str, object]:
    data = {
        part: {"segmentation": {kind: slices / part / kind for kind in ("images", "masks")}}
        for part in ("train", "validation")
    }
    stages = [
        {"mode": "float", "steps": 300, "learning_rate": 2e-3, "schedule": "cosine"},
        {"mode": "qat", "steps": 60, "learning_rate": 1e-4, "schedule": "cosine"},
    ]
    return {
        "seed": 1,
        "data": data | {"augment": [{"random_crop": 128}, "flip"]},
        "model": {"input": [512, 512, 1], "zoo": {"name": "unet", "width": 0.25}},
        "train": {
            "batch": 8,
            "micro_batch": 4,
            "optimizer": "adamw",
            "stages": [stage | {"validate_every": 300} for stage in stages],
        },
    }


def membrane(folder: Path) -> None:
    if not (slices := outside_data("membrane")):
        return
    summary = octavo("train", written(membrane_job(slices), folder), "-o", folder / "run")
    in_float, in_int8 = metric_by_stage(summary, "mean_iou")
    print(f"UNet: mean IoU {in_float:.3f} in float, {in_int8:.3f} in int8")


def verified_share(embeddings: Path, labels: np.ndarray) -> float:
    """Of 20,000 pairs, half of them of one class. The threshold is the best on as many others."""
    vectors = np.load(embeddings)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    first, second = np.random.default_rng(0).integers(0, len(labels), (2, 1_000_000))
    same = labels[first] == labels[second]
    pairs = np.stack(
        [np.flatnonzero(kind & (first != second))[:20_000] for kind in (same, ~same)], 1
    ).ravel()
    cosines, truth = (vectors[first[pairs]] * vectors[second[pairs]]).sum(1), same[pairs]
    right = (cosines > np.linspace(-1, 1, 201)[:, None]) == truth
    return float(right[right[:, :20_000].mean(1).argmax(), 20_000:].mean())


def embeddings(folder: Path) -> None:
    octavo("train", ROOT / "configs/arcface.yaml", "-o", folder)
    packed = Path("/usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz").read_bytes()
    labels = np.frombuffer(gzip.decompress(packed)[8:], np.uint8)
    for stage, name in enumerate(["float", "int8"]):
        octavo("eval", folder / f"checkpoints/stage-{stage}.safetensors", "-o", folder / "e.npy")
        share = verified_share(folder / "e.npy", labels)
        print(f"MobileFaceNet, {name}: {share:.2%} of pairs verified")


def memory(folder: Path) -> None:
    job = {
        "data": {"train": {"synthetic": {"samples": 12}}},
        "model": {"input": [800, 800, 3], "classes": 10},
        "train": {"batch": 6, "stages": [{"mode": "qat", "steps": 3, "learning_rate": 1e-5}]},
    }
    for name in ["resnet18", "resnet50"]:
        arguments = [str(written(job, folder)), f"--set=model.zoo={name}", "--device=cpu"]
        planned = octavo("plan", *arguments)["memory_bytes"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            [OCTAVO, "train", *arguments, "-o", folder / name], stdout=quiet, stderr=quiet
        ) as run:
            _, status, usage = os.wait4(run.pid, 0)
        assert status == 0
        peak = usage.ru_maxrss * 1024
        print(
            f"{name}: plan {planned >> 20} MiB, peak {peak >> 20} MiB, ratio {peak / planned:.2f}"
        )


if __name__ == "__main__":
    # A child's peak memory is at least its parent's, so that comes before PyTorch is loaded.
    run_parts(__doc__, memory, imagenet, membrane, embeddings)
