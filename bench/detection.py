"""Trains detectors of blood cells and nuclei, and loads annotations as large as COCO's own."""

import json
import random
import time
from pathlib import Path

from coco_scores import coco_scores, results_of_export
from commands import OCTAVO, ROOT, metric_by_stage, octavo, output_and_peak, outside_data, run_parts

JOBS = ROOT / "bench/jobs"


def train_on(name: str, job: str, folder: Path, **keys: object) -> None:
    if not (data := outside_data(name)):
        return
    sources = {
        f"data__{part}": {"coco": {"images": data / "images", "annotations": data / f"{part}.json"}}
        for part in ("train", "validation")
    }
    start, truth = time.perf_counter(), data / "validation.json"
    summary = octavo("train", JOBS / job, "-o", folder / "run", **sources, **keys)
    print(f"{job} took {(time.perf_counter() - start) / 60:.0f} minutes.")
    octavo("eval", folder / "run", "-o", folder / "results.json")
    results = json.loads((folder / "results.json").read_text())
    (model,) = (path for path in folder.glob("run/model.*") if path.suffix != ".json")
    exported = results_of_export(model, truth)
    for prefix, kind in {"": "bbox", "mask_": "segm"}.items():
        if prefix + "map" not in summary["stages"][0]["validation"]:
            continue
        scores = (coco_scores(truth, each, kind) for each in (results, exported))
        for metric, theirs, deployed in zip(("map", "map50"), *scores, strict=True):
            in_float, in_int8 = metric_by_stage(summary, prefix + metric)
            print(
                f"{prefix}{metric}: float {in_float:.4f}, int8 {in_int8:.4f}, by pycocotools"
                f" {theirs:.4f}, of {model.name} in its runtime {deployed:.4f}"
            )


def ssd(folder: Path) -> None:
    train_on("blood-cells", "blood-cells.yaml", folder)


def yolox(folder: Path) -> None:
    train_on("blood-cells", "blood-cells-yolox.yaml", folder)


def efficientdet(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/efficientnet_lite0.ra_in1k", "model.safetensors")
    train_on("blood-cells", "blood-cells-efficientdet.yaml", folder, model__weights=weights)


def mask_rcnn(folder: Path) -> None:
    train_on("nuclei", "nuclei.yaml", folder)


def large_file(folder: Path) -> None:
    """As in COCO, most of its bytes are outlines."""
    (folder / "image.jpg").write_text("It is not read.")
    path, draw = folder / "large.json", random.Random(0).random
    outline = json.dumps([[round(600 * draw(), 2) for _ in range(54)]])
    for images, boxes in ((11_800, 86_000), (118_000, 860_000)):
        lists = {
            "images": [{"id": i, "file_name": "image.jpg"} for i in range(images)],
            "categories": [{"id": i, "name": f"class {i}"} for i in range(3)],
        }
        with path.open("w") as file:
            file.write(json.dumps(lists)[:-1] + ', "annotations": [')
            del lists
            for i in range(boxes):
                entry = {
                    "id": i,
                    "image_id": i % images,
                    "category_id": i % 3,
                    "bbox": [1.5, 2.5, 30.5, 40.5],
                }
                file.write(f'{"," * (i > 0)}{json.dumps(entry)[:-1]}, "segmentation": {outline}}}')
            file.write("]}")
        data = json.dumps({"train": {"coco": {"images": folder, "annotations": path}}}, default=str)
        start = time.perf_counter()
        _, peak = output_and_peak(OCTAVO, "plan", JOBS / "blood-cells.yaml", f"--set=data={data}")
        seconds = time.perf_counter() - start
        size = path.stat().st_size / 1e6
        print(f"{boxes:,} boxes in {size:.0f} MB: {seconds:.1f} s, {peak:.0f} MiB")


if __name__ == "__main__":
    run_parts(__doc__, ssd, yolox, efficientdet, mask_rcnn, large_file)
