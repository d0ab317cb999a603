"""Scores detections with pycocotools."""

import contextlib
import io
import json
import sys
from pathlib import Path
from typing import Any

from commands import ROOT


def coco_scores(annotations: Path, results: list[Any], kind: str = "bbox") -> list[float]:
    """The map and the map50 of boxes, or with the kind "segm" of masks."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        scorer = COCOeval(truth, truth.loadRes(results), kind)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return list(scorer.stats[:2])


def results_of_export(model: Path, annotations: Path) -> list[Any]:
    """What examples/detect.py finds with it in the images beside the annotations."""
    sys.path.append(str(ROOT / "examples"))
    import detect

    about = json.loads(model.with_suffix(".json").read_text())
    runtime, settings = detect.Model(model, about, exact=False), about["detection"]
    ids = dict(zip(about["classes"], settings["category_ids"], strict=True))
    return [
        found | {"image_id": image["id"], "category_id": ids[found["class"]]}
        for image in json.loads(annotations.read_text())["images"]
        for found in detect.detect(
            runtime,
            about,
            annotations.parent / "images" / image["file_name"],
            settings["min_score"],
        )
    ]
