"""COCO files as people have them."""

import json

import pytest
import yaml
from harness import octavo, report, tensor_bytes, write_job
from shapes import own_detector, shapes_job


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, shapes_job(tmp_path) | {"model": own_detector()})


def edit(job, change):
    path = job.parent / "train.json"
    coco = json.loads(path.read_text())
    change(coco)
    path.write_text(json.dumps(coco))


def test_long_lists_are_skipped_or_refused(job):
    edit(job, lambda coco: coco["annotations"][0].update(points=[{}] * 1_000_000))
    octavo("plan", job)
    edit(job, lambda coco: coco["annotations"][0].update(bbox=[{}] * 1_000_000))
    assert "entry 1 of 'annotations' has over" in octavo("plan", job, status=2).stderr


def test_other_spellings_train_alike(job, run, tmp_path):
    octavo("train", job, "-o", tmp_path / "plain")
    coco = json.loads((tmp_path / "train.json").read_text())
    for annotation in coco["annotations"]:
        annotation["image_id"] = str(annotation["image_id"])
        annotation["category_id"] = float(annotation["category_id"])
        annotation["bbox"] = list(map(str, annotation["bbox"]))
        annotation["segmentation"] = {"counts": [[1, 2], [3]], "size": [64, 96]}
        del annotation["iscrowd"], annotation["id"]
    for image in coco["images"]:
        image["file_name"] = ".\\" + image["file_name"]
        del image["width"], image["height"]
    coco["annotations"].append({"image_id": 0, "category_id": 2, "bbox": [5, 5, 0, 9]})
    coco["images"].reverse()
    coco["licenses"] = [{"id": 1, "images": [1]}]
    text = json.dumps(coco, sort_keys=True, indent=1).replace("\n", "\r\n")
    (tmp_path / "train.json").write_text(text, "utf-8-sig")
    assert "1 annotation of no area" in octavo("train", job).stderr
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "plain")


def annotation(**fields):
    return lambda coco: coco["annotations"][4].update(fields)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            annotation(category_id=3),
            "annotation 5: its category_id is 3, which 'categories' does not",
        ),
        (annotation(image_id="x"), "annotation 5: its image_id is \"x\", which 'images' does not"),
        (annotation(bbox=[1, 2, 3]), "annotation 5: its bbox is [1,2,3]"),
        (annotation(bbox=[1, 2, None, 4]), "annotation 5: its bbox"),
        (annotation(bbox=[1, 2, float("nan"), 4]), "not JSON"),
        (annotation(category_id=None), "annotation 5: it has no 'category_id'"),
        (lambda coco: coco["images"][0].update(file_name="gone.png"), "annotation 1: the image"),
        (lambda coco: coco["images"].append(coco["images"][0]), "has that id too"),
        (lambda coco: coco.update(annotations=[]), "has no box"),
        (lambda coco: coco.update(annotations=[1]), "not a list of objects"),
        (lambda coco: coco.clear(), "no list of 'images'"),
        (
            lambda coco: [a.update(bbox=[0.1, 0.1, 0.5, 0.5]) for a in coco["annotations"]],
            "shares of the image",
        ),
    ],
)
def test_a_fault_is_named_before_the_first_step(change, message, job):
    edit(job, change)
    error = octavo("plan", job, status=2).stderr
    assert message in error
    assert "train.json" in error


@pytest.mark.parametrize(
    "text", ["", "[]", '{"images": [{"id": ' + "[" * 10**6, '{"images": ['], ids=len
)
def test_other_files_are_refused(text, job, tmp_path):
    (tmp_path / "train.json").write_text(text)
    assert "train.json: it " in octavo("plan", job, status=2).stderr


def test_missing_and_resized_images_can_be_skipped(job):
    edit(job, lambda coco: [image.update(width=640) for image in coco["images"][:40]])
    assert "annotations are for 640 and 64" in octavo("train", job, status=2).stderr
    edit(job, lambda coco: coco["images"][50].update(file_name="gone.png"))
    assert report("train", job, "--overwrite", sets=["data.on_error=skip"])["skipped"] > 0


def test_a_count_of_classes_drops_a_category_without_boxes(job, run):
    edit(job, lambda coco: coco["categories"].append({"id": 0, "name": "shapes"}))
    octavo("train", job, sets=["model.classes=2"])
    about = json.loads((run / "model.json").read_text())
    assert (about["classes"], about["detection"]["category_ids"]) == (["tile", "disc"], [2, 7])


@pytest.mark.parametrize("layout", ["beside", "coco", "roboflow"])
def test_init_writes_a_job_that_trains(layout, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    shapes_job(data)
    (data / "train_config.json").write_text("{}")
    for ours, theirs in {"train": "train", "validation": "val"}.items():
        if layout == "beside":
            continue
        folder = data / (theirs + "2017" if layout == "coco" else theirs)
        folder.mkdir()
        for image in data.glob(f"images/{ours}-*"):
            image.rename(folder / image.name)
        file = (
            data / f"annotations/instances_{theirs}2017.json"
            if layout == "coco"
            else folder / "_annotations.coco.json"
        )
        file.parent.mkdir(exist_ok=True)
        (data / f"{ours}.json").rename(file)
    octavo("init", data, "-o", tmp_path / "job.yaml")
    assert yaml.safe_load((tmp_path / "job.yaml").read_text())["train"]["loss"] == "detection"
    sets = ["train.stages.0.steps=1", "train.stages.1.steps=1"]
    stages = report("train", tmp_path / "job.yaml", "-o", tmp_path / "run", sets=sets)["stages"]
    assert stages[1]["validation"]["samples"] == 41


def test_corners_in_place_of_sizes_are_refused(job):
    def to_corners(coco):
        for a in coco["annotations"]:
            x, y, width, height = a["bbox"]
            a["bbox"] = [x, y, x + width, y + height]

    assert "right, bottom" not in octavo("plan", job).stderr
    edit(job, to_corners)
    assert "[left, top, right, bottom]" in octavo("plan", job, status=2).stderr


@pytest.mark.parametrize(
    ("damaged", "alone"), [("train", False), ("validation", False), ("train", True)]
)
def test_init_names_a_damaged_file(damaged, alone, tmp_path):
    shapes_job(tmp_path)
    path = tmp_path / f"{damaged}.json"
    path.write_text(path.read_text()[:500])
    if alone:
        (tmp_path / "validation.json").unlink()
    assert (
        f"{damaged}.json: it is not JSON"
        in octavo("init", tmp_path, "-o", tmp_path / "job.yaml", status=2).stderr
    )


def test_init_names_the_files_that_it_cannot_choose_from(tmp_path):
    shapes_job(tmp_path)
    (tmp_path / "train.json").rename(tmp_path / "day1.json")
    (tmp_path / "validation.json").rename(tmp_path / "day2.json")
    assert "day1.json or " in octavo("init", tmp_path, "-o", tmp_path / "job.yaml", status=2).stderr


def test_an_upload_servers_paths_lead_to_the_files_of_those_names(job):
    def as_uploaded(coco):
        for image in coco["images"]:
            image["file_name"] = "..\\media\\upload\\4\\" + image["file_name"]

    samples = report("plan", job)["train_samples"]
    edit(job, as_uploaded)
    plan = report("plan", job)
    assert plan["train_samples"] == samples
    assert any("by another path" in warning for warning in plan["warnings"])
