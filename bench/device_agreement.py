"""Counts the outputs that differ from `octavo predict` in the runtimes of devices."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from commands import ROOT, octavo, outside_data, run_parts
from PIL import Image
from ptq import MOBILENET_V3, RESNET, Trial, read_crops

sys.path.append(str(ROOT / "tests/cli"))
devices, harness, litert = map(importlib.import_module, ["devices", "harness", "litert"])
COUNT, COUNT_ON_ARM = 1000, 20


def compare(name: str, run: Path, inputs: np.ndarray) -> None:
    model = run / "model.tflite"
    ours = harness.predict(run, inputs, run)
    wrong = (litert.run_litert(model, inputs, reference=False) != ours).sum()
    text = f"{name}: {wrong} of {ours.size:,} outputs differ here"
    for processor in ("cortex-a72", "cortex-a76"):
        theirs = devices.run_on_arm({model: inputs[:COUNT_ON_ARM]}, processor)[model]
        text += f", {(theirs != ours[:COUNT_ON_ARM]).sum()} on a {processor}"
    print(text, flush=True)


def crops_for(run: Path, files: list[Path]) -> np.ndarray:
    """Random parts of the images, as the model's input."""
    about = json.loads((run / "model.json").read_text())
    _, height, width, channels = about["inputs"][0]["shape"]
    images = [Image.open(file).convert("RGB" if channels == 3 else "L") for file in files]
    random, crops = np.random.default_rng(0), []
    for i in range(COUNT):
        image = images[i % len(images)]
        left, top = random.integers(0, image.width // 4, 2)
        part = image.crop((left, top, image.width - top, image.height - left))
        crops.append(np.array(part.resize((width, height))).reshape(height, width, channels))
    steps = about["preprocessing"]
    return np.asarray(
        (np.stack(crops) / np.float32(255) - steps["mean"]) / steps["std"], np.float32
    )


def main_job(folder: Path) -> None:
    job, run = ROOT / "bench/jobs/fashion-mnist.yaml", folder / "run"
    octavo("train", job, "-o", run, target="xnnpack")
    compare("Fashion-MNIST", run, harness.read_samples(run / "job.yaml", COUNT) / np.float32(255))


def classifiers(folder: Path) -> None:
    photographs = outside_data("imagenet-sample") or sys.exit()
    inputs = read_crops([min(one.iterdir()) for one in sorted(photographs.glob("n*"))])
    for name in ("mobilenetv2_100.ra_in1k", MOBILENET_V3, RESNET):
        trial = Trial(name, folder)
        trial.report("xnnpack", "model.tflite", "--target=xnnpack")
        compare(name, folder / "model.tflite-run", inputs)


def short_stages(steps: int) -> list[dict[str, object]]:
    return [
        {"mode": "float", "steps": steps, "learning_rate": 2e-3},
        {"mode": "qat", "steps": steps // 5, "learning_rate": 1e-4},
    ]


def unet(folder: Path) -> None:
    slices = (outside_data("membrane") or sys.exit()) / "train"
    job = {
        "target": "xnnpack",
        "data": {"train": {"segmentation": {kind: slices / kind for kind in ("images", "masks")}}},
        "model": {"input": [128, 128, 1], "zoo": {"name": "unet", "width": 0.25}},
        "train": {"batch": 8, "optimizer": "adamw", "stages": short_stages(50)},
    }
    (folder / "job.yaml").write_text(json.dumps(job, default=str))
    octavo("train", folder / "job.yaml", "-o", folder / "run", export__max_loss=100)
    compare("UNet", folder / "run", crops_for(folder / "run", sorted(slices.glob("images/*"))))


def detector(folder: Path) -> None:
    cells, run = outside_data("blood-cells") or sys.exit(), folder / "run"
    source = {"coco": {"images": cells / "images", "annotations": cells / "train.json"}}
    keys = {"data": {"train": source}, "train__stages": short_stages(50), "export__max_loss": 100}
    octavo("train", ROOT / "bench/jobs/blood-cells.yaml", "-o", run, target="xnnpack", **keys)
    compare("SSD", run, crops_for(run, sorted(cells.glob("images/*"))))


if __name__ == "__main__":
    run_parts(__doc__, main_job, classifiers, unet, detector)
