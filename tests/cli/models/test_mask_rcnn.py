"""Mask R-CNN, against pycocotools, ONNX Runtime and LiteRT."""

import importlib.util
import json

import numpy as np
import pytest
from harness import ROOT, octavo, report, simulated, summary, tensor_bytes, write_job
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapes import shapes_job

MODEL = {
    "input": [64, 96, 3],
    "zoo": {"name": "mask_rcnn", "width": 0.25},
    "regions": {"proposals": 30, "boxes": 16, "masks": 4},
}


def outline(path):
    """Gives each shape a polygon, and turns every other into run lengths, as a string or a list."""
    coco = json.loads(path.read_text())
    for i, annotation in enumerate(coco["annotations"]):
        x, y, width, height = annotation["bbox"]
        turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        disc = (np.stack([np.cos(turns), np.sin(turns)], 1) + 1) / 2
        unit = disc if annotation["category_id"] == 7 else [[0, 0], [1, 0], [1, 1], [0, 1]]
        polygons = [(np.multiply(unit, [width, height]) + [x, y]).ravel().tolist()]
        runs = masks.frPyObjects(polygons, 64, 96)[0]
        changes = np.flatnonzero(np.diff(masks.decode(runs).ravel("F"), prepend=0, append=2))
        counts = np.diff(changes, prepend=0).tolist() if i % 4 == 1 else runs["counts"].decode()
        annotation["segmentation"] = runs | {"counts": counts} if i % 2 else polygons
        annotation["iscrowd"] = int(i % 20 == 1)
    path.write_text(json.dumps(coco))


def mask_job(folder, float_steps=2, qat_steps=2):
    job = shapes_job(folder, float_steps, qat_steps) | {"model": MODEL}
    job["data"]["augment"] = [{"flip": {"vertical": True}}, {"scale_jitter": [0.9, 1.1]}]
    job["train"] |= {"batch": 6, "micro_batch": 2, "loss": {"detection": {"max_boxes": 8}}}
    for name in ("train", "validation"):
        outline(folder / f"{name}.json")
    return job


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    octavo("train", write_job(folder, mask_job(folder, 400, 10)))
    return folder / "run"


def coco_scores(run, results, kind):
    truth = COCO(run.parent / "validation.json")
    scorer = COCOeval(truth, truth.loadRes(results), kind)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[:2]


def test_it_learns_masks_and_pycocotools_gives_its_scores(trained, tmp_path):
    assert all(stage["validation"]["mask_map50"] > 0.8 for stage in summary(trained)["stages"])
    ours = report("eval", trained, "-o", tmp_path / "results.json")
    for kind, prefix in (("bbox", ""), ("segm", "mask_")):
        theirs = coco_scores(trained, str(tmp_path / "results.json"), kind)
        assert [ours[prefix + "map"], ours[prefix + "map50"]] == pytest.approx(theirs, abs=1e-9)


def found_by_example(model, image):
    spec = importlib.util.spec_from_file_location("detect", ROOT / "examples/detect.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    about = json.loads(model.with_suffix(".json").read_text())
    return list(example.detect(example.Model(model, about, True), about, image, 0.3))


@pytest.mark.parametrize("target", ["tflite", "xnnpack", "onnxruntime", "float"])
def test_the_example_finds_the_masks_that_predict_does(target, trained, tmp_path):
    run, model = trained, tmp_path / ("m.tflite" if target in ("tflite", "xnnpack") else "m.onnx")
    if target == "float":
        run = trained / "checkpoints/stage-0.safetensors"
    elif target != "tflite":
        data, run = trained.parent / "train.json", tmp_path / "runs/m"
        sets = ["quantization.calibration.samples=32"]
        octavo("quantize", trained, data, "--target", target, "-o", model, cwd=tmp_path, sets=sets)
    octavo("export", run, "-o", model)
    image = tmp_path / "image.png"
    Image.open(trained.parent / "images/validation-1.png").resize((130, 100)).save(image)
    sets = ["train.loss.detection.min_score=0.3"]
    octavo("predict", run, image, "-o", tmp_path / "found.json", sets=sets)
    ours = json.loads((tmp_path / "found.json").read_text())
    assert ours
    for one, theirs in zip(ours, found_by_example(model, image), strict=True):
        assert one["class"] == theirs["class"]
        assert one["score"] == pytest.approx(theirs["score"], abs=0.02)
        assert one["bbox"] == pytest.approx(theirs["bbox"], abs=0.5)
        runs = masks.frPyObjects(theirs["segmentation"], 100, 130)
        assert masks.iou([one["segmentation"]], [runs], [0]) > 0.97


def test_pictures_come_with_the_numbers_of_their_objects(trained, tmp_path):
    image = trained.parent / "images/validation-1.png"
    for output in ("found.json", "drawn"):
        octavo("predict", trained, image, "-o", tmp_path / output)
    best = masks.decode(json.loads((tmp_path / "found.json").read_text())[0]["segmentation"]) == 1
    assert np.array_equal(
        np.array(Image.open(tmp_path / "drawn/validation-1.masks.png")) == 1, best
    )
    drawn = np.array(Image.open(tmp_path / "drawn/validation-1.png"))
    assert (drawn != np.array(Image.open(image))).any(-1)[best].all()


def test_every_method_of_calibration_keeps_the_masks(trained, tmp_path):
    asked = "{equalize: true, bias_correction: true, rounding: learned, calibration: {samples: 16}}"
    start, data = trained / "checkpoints/stage-0.safetensors", trained.parent / "train.json"
    sets = [f"quantization={asked}"]
    octavo("quantize", start, data, "-o", "m.tflite", "--tune", 2, cwd=tmp_path, sets=sets)
    scores = [stage["validation"]["mask_map"] for stage in summary(tmp_path / "runs/m")["stages"]]
    assert min(scores) > scores[0] - 0.04


def test_the_bits_repeat_on_three_ranks_and_across_a_resume(tmp_path, run):
    job = mask_job(tmp_path) | {"checkpoint": {"every_steps": 1}}
    job["data"]["validation"]["limit"] = 6
    sets = ["quantization.calibration.samples=12"]
    octavo("train", write_job(tmp_path, job), sets=sets)
    octavo("train", write_job(tmp_path, job), "-o", tmp_path / "ranks", sets=sets, ranks=3)
    assert tensor_bytes(tmp_path / "ranks") == tensor_bytes(run)
    octavo("train", max(run.glob("checkpoints/step-*3.safetensors")), "-o", tmp_path / "resumed")
    assert tensor_bytes(tmp_path / "resumed") == tensor_bytes(run)


def test_only_the_choice_of_regions_stays_on_the_host_beside_a_gpu(trained, tmp_path):
    job = mask_job(tmp_path)
    job["model"] = MODEL | {"weights": str(trained / "final.safetensors")}
    job["data"]["validation"]["limit"] = 2
    stages = [{"mode": mode, "steps": 1, "learning_rate": 1e-4} for mode in ("qat", "float")]
    job["train"] |= {"batch": 2, "precision": "fp32", "stages": stages}
    path = write_job(tmp_path, job)
    places = report("plan", path, env=simulated())["placement"]
    on_host = {place["layer"] for place in places if place["device"] == "cpu"}
    assert on_host == {"proposals", "matching", "detections"}
    on_gpu = report("train", path, env=simulated())["stages"]
    on_cpu = report("train", path, "-o", tmp_path / "cpu")["stages"]
    assert on_gpu[-1]["validation"] == pytest.approx(on_cpu[-1]["validation"], rel=0.02)


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], "no polygons or run lengths"),
        ([[1, 2, 3]], "[x, y, x, y, ...]"),
        ([[0, 0, 1e8, 0, 5, 5]], "past the limit"),
        ({"size": [96, 64], "counts": [6144]}, "its image has [height, width] of [64, 96]"),
        ({"size": [64, 96], "counts": "abc"}, "no run lengths that add up"),
    ],
)
def test_a_mask_that_cannot_be_read_is_named(segmentation, message, tmp_path):
    job = write_job(tmp_path, mask_job(tmp_path))
    coco = json.loads((tmp_path / "train.json").read_text())
    coco["annotations"][4]["segmentation"] = segmentation
    (tmp_path / "train.json").write_text(json.dumps(coco))
    error = octavo("plan", job, status=2).stderr
    assert "annotation 5" in error
    assert message in error
    octavo("plan", job, sets=["data.on_error=skip"], status=2 if segmentation else 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("target=edgetpu", "a detector of one stage"),
        ("export.batch=2", "must be 1"),
        ("data.augment=[mosaic]", "masks do not follow"),
        ("model.anchors.sizes=[8, 16]", "each of 4 levels"),
    ],
)
def test_what_it_cannot_do_is_refused_before_training(change, message, tmp_path):
    job = write_job(tmp_path, mask_job(tmp_path))
    assert message in octavo("plan", job, sets=[change], status=2).stderr
