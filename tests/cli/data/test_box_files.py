"""The same boxes in YOLO's and VOC's files as in COCO's, laid out as labelling tools do."""

import json
import shutil

import pytest
import yaml
from harness import octavo, report, summary, write_job
from shapes import own_detector, shapes_job

NAMES = {2: "tile", 7: "disc"}
SPLITS = ("train", "validation")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    job = shapes_job(folder, 150) | {"model": own_detector()}
    job["train"]["stages"].pop()
    octavo("train", write_job(folder, job), sets=["train.stages.0.learning_rate=0.02"])
    return folder / "run"


def images_of(trained, split):
    coco = json.loads((trained.parent / f"{split}.json").read_text())
    for image in coco["images"]:
        objects = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
        yield trained.parent / "images" / image["file_name"], objects


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def write_yolo(trained, split, images, labels, polygons=False, newline="\n", start=""):
    for file, objects in images_of(trained, split):
        put(images / file.name, file.read_bytes())
        lines = []
        for a in objects:
            x, y, w, h = (n / side for n, side in zip(a["bbox"], (96, 64, 96, 64), strict=True))
            numbers = (
                [x, y, x + w, y, x + w / 2, y + h] if polygons else [x + w / 2, y + h / 2, w, h]
            )
            lines.append(" ".join(map(str, [int(a["category_id"] == 7), *numbers])) + newline)
        if lines:
            put(labels / f"{file.stem}.txt", start + "".join(lines + lines[:1]))


def write_voc(trained, split, images, annotations, origin=1, database="The shapes"):
    for file, objects in images_of(trained, split):
        put(images / file.name, file.read_bytes())
        text = f"<annotation><filename>old.jpg</filename><source><database>{database}</database>"
        text += "</source><size><width>96</width><height>64</height></size>"
        for a in objects:
            x, y, w, h = a["bbox"]
            text += (
                f"\n<object><name> {NAMES[a['category_id']]} </name><difficult>0</difficult>"
                "<part><name>rim</name><bndbox><xmin>5</xmin></bndbox></part>"
                f"<bndbox><xmin>{x + origin}</xmin><xmax>{x + w}.0</xmax>"
                f"<ymin>{y + origin}</ymin><ymax>{y + h}</ymax></bndbox></object>"
            )
        put(annotations / f"{file.stem}.xml", text + "</annotation>")


def ultralytics(trained, root):
    for split, name in zip(SPLITS, ("train", "val"), strict=True):
        write_yolo(trained, split, root / "images" / name, root / "labels" / name)
    put(
        root / "shapes.yaml",
        "path: ../shapes\ntrain: images/train\nval: images/val\nnames:\n  0: tile\n  1: disc\n",
    )


def roboflow(trained, root):
    for split, name in zip(SPLITS, ("train", "valid"), strict=True):
        write_yolo(trained, split, root / name / "images", root / name / "labels", polygons=True)
    put(
        root / "data.yaml",
        "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['tile', 'disc']",
    )


def cvat(trained, root):
    for split in SPLITS:
        write_yolo(trained, split, root / f"obj_{split}_data", root / f"obj_{split}_data")
    put(root / "obj.names", "tile\ndisc\n")


def labelimg_on_windows(trained, root):
    for split in SPLITS:
        write_yolo(trained, split, root / split, root / split, newline="\r\n", start="\ufeff")
        put(root / split / "classes.txt", "\ufefftile\r\ndisc\r\n")


def pascal(trained, root):
    for split, name in zip(SPLITS, ("train", "val"), strict=True):
        write_voc(trained, split, root / "JPEGImages", root / "Annotations")
        stems = "\n".join(file.stem for file, _ in images_of(trained, split))
        for file in (f"{name}.txt", f"disc_{name}.txt"):
            put(root / "ImageSets/Main" / file, stems)


def labelimg_voc(trained, root):
    for split in SPLITS:
        write_voc(trained, split, root / split, root / split, origin=0, database="Unknown")


@pytest.mark.parametrize(
    "write", [ultralytics, roboflow, cvat, labelimg_on_windows, pascal, labelimg_voc]
)
def test_init_finds_the_same_boxes(write, trained, tmp_path):
    write(trained, tmp_path / "set")
    octavo("init", "set", "-o", "job.yaml", cwd=tmp_path)
    plan = report("plan", tmp_path / "job.yaml")
    assert (plan["train_samples"], plan["validation_samples"]) == (160, 41)
    assert sorted(plan["classes"]) == ["disc", "tile"]
    data = yaml.safe_load((tmp_path / "job.yaml").read_text())["data"]
    if write is pascal:  # Some shapes begin outside the image, at a 0 that means -1.
        data["validation"]["voc"]["origin"] = 1
    sets = [f"data.validation={json.dumps(data['validation'])}"]
    ours, theirs = (
        report("eval", trained, sets=sets, cwd=tmp_path),
        summary(trained)["stages"][0]["validation"],
    )
    assert theirs["map50"] > 0.1
    assert [ours["loss"], ours["map"]] == pytest.approx([theirs["loss"], theirs["map"]], rel=2e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 48 32 10 10", "not shares of the image"),
        ("0 0,5 0,5 0,1 0,1", "'0,5' is no number"),
        ("2 0.5 0.5 0.1 0.1", "its class is 2, but must be a whole number from 0 to 1"),
        ("0 0.5 0.5 0.1 0.1 0.9", "it has 6 numbers"),
    ],
)
def test_a_bad_line_is_named(line, message, trained, tmp_path):
    cvat(trained, tmp_path)
    put(tmp_path / "obj_validation_data/validation-3.txt", "\n" + line)
    names = sorted(file.name for file in tmp_path.glob("obj_validation_data/*.png"))
    put(tmp_path / "list.txt", "\n".join(f"data/obj_validation_data/{name}" for name in names))
    sets = [f"data.validation={{yolo: {tmp_path}/list.txt}}"]
    error = octavo("eval", trained, sets=sets, status=2).stderr
    assert "validation-3.txt:2: " in error and message in error


def test_bad_xml_and_a_lost_image_are_named(trained, tmp_path):
    write_voc(trained, "validation", tmp_path, tmp_path)
    sets = [f"data.validation={{voc: {{images: {tmp_path}, annotations: {tmp_path}}}}}"]
    shutil.copy(tmp_path / "validation-3.xml", tmp_path / "lost.xml")
    assert "lost.xml has no image" in octavo("eval", trained, sets=sets, status=2).stderr
    octavo("eval", trained, sets=[*sets, "data.on_error=skip"])
    put(tmp_path / "lost.xml", "<annotation>\n<object><name>a</name></object></annotation>")
    assert "lost.xml:2: the object" in octavo("eval", trained, sets=sets, status=2).stderr
    put(tmp_path / "lost.xml", "<annotation>\n\n<object>")
    assert "lost.xml:3: it is not valid XML" in octavo("eval", trained, sets=sets, status=2).stderr
