"""Detectors against pycocotools, torchvision, LiteRT and ONNX Runtime."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from harness import (
    ROOT,
    assert_near,
    metrics,
    octavo,
    predict,
    report,
    simulated,
    summary,
    tensor_bytes,
    write_job,
)
from litert import run_litert
from onnx_runtime import run_onnx
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.numpy import load_file
from safetensors.torch import save_file
from shapes import own_detector, shapes_job
from target_rules import check_edge_tpu, check_onnxruntime, check_tensorrt
from torch.nn import functional as F

INPUTS = np.random.default_rng(0).random((3, 64, 64, 3), np.float32)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    octavo("train", write_job(folder, shapes_job(folder, 400, 30)))
    return folder / "run"


def test_shapes_are_found_through_flips_and_crops(trained):
    in_float, in_int8 = (stage["validation"] for stage in summary(trained)["stages"])
    assert in_float["map50"] > 0.9
    assert in_int8["map50"] > 0.9
    assert in_int8["map"] > 0.5


def spoil(coco):
    """Crowds, twins, wrong classes, shifted boxes and boxes of no area."""
    random = np.random.default_rng(3)
    for a in list(coco["annotations"]):
        a["bbox"] = (a["bbox"] + random.normal(0, 2, 4)).tolist()
        match random.integers(8):
            case 0:
                a.update(iscrowd=1, bbox=[0, 0, 70, 64])
            case 1:
                coco["annotations"].append(a | {"id": a["id"] + 1000})
            case 2:
                a["category_id"] = 9 - a["category_id"]
    coco["annotations"][0].update(bbox=[4, 4, 0, 0], iscrowd=0)


def respell(coco):
    spoil(coco)
    for entry, key in [(i, "id") for i in coco["images"]] + [
        (a, "image_id") for a in coco["annotations"]
    ]:
        entry[key] = f"image {entry[key]}"
    for entry, key in [(c, "id") for c in coco["categories"]] + [
        (a, "category_id") for a in coco["annotations"]
    ]:
        entry[key] = 20 - entry[key]


@pytest.mark.parametrize("change", [spoil, respell])
def test_pycocotools_reports_our_scores(change, trained, tmp_path):
    coco = json.loads((trained.parent / "validation.json").read_text())
    change(coco)
    truth, results = tmp_path / "truth.json", tmp_path / "results.json"
    truth.write_text(json.dumps(coco))
    sets = [
        f"data.validation.coco.annotations={truth}",
        "train.loss={detection: {min_score: 0.001, max_boxes: 300}}",
    ]
    ours = report("eval", trained, "-o", results, sets=sets)
    assert report("eval", trained, "-o", tmp_path / "ranks.json", sets=sets, ranks=3) == ours
    assert (tmp_path / "ranks.json").read_bytes() == results.read_bytes()
    reference = COCOeval(COCO(truth), COCO(truth).loadRes(str(results)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    assert 0.1 < ours["map"] < ours["map50"] < 0.9
    assert [ours["map"], ours["map50"]] == pytest.approx(reference.stats[:2], abs=1e-9)
    by_class = reference.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    name_of = {category["id"]: category["name"] for category in coco["categories"]}
    theirs = {
        name_of[i]: ap for i, ap in zip(reference.params.catIds, by_class, strict=True) if ap >= 0
    }
    assert {one["name"]: one["ap"] for one in ours["per_class"] if one["samples"]} == pytest.approx(
        theirs
    )


@pytest.mark.exactness
def test_litert_gives_our_bytes_on_every_output(tmp_path, run):
    octavo("train", write_job(tmp_path, shapes_job(tmp_path)))
    assert len(json.loads((run / "model.json").read_text())["outputs"]) == 8
    assert (
        predict(run, INPUTS, tmp_path).tobytes()
        == run_litert(run / "model.tflite", INPUTS).tobytes()
    )


@pytest.mark.parametrize("name", ["validation-1.png", "validation-2.png", "large.jpg"])
def test_the_example_finds_the_boxes_that_predict_does(name, trained, tmp_path):
    image = trained.parent / "images" / name
    if name == "large.jpg":
        image = tmp_path / name
        Image.open(trained.parent / "images/validation-1.png").resize((901, 603)).save(image)
    octavo("predict", trained, image, "-o", tmp_path / "boxes.json")
    ours = json.loads((tmp_path / "boxes.json").read_text())
    example = [sys.executable, ROOT / "examples/detect.py", trained / "model.tflite", image]
    lines = subprocess.check_output([*example, "--exact", "--min-score=0.05"]).splitlines()
    assert len(lines) == len(ours) > 0
    for box, theirs in zip(ours, map(json.loads, lines), strict=True):
        assert (box["image_id"], box["class"]) == (name, theirs["class"])
        assert box["score"] == pytest.approx(theirs["score"])
        assert box["bbox"] == pytest.approx(theirs["bbox"], abs=0.011)


def test_pictures_have_their_boxes_drawn(trained, tmp_path):
    octavo("eval", trained, "-o", tmp_path / "boxes.json")
    octavo("eval", trained, "-o", f"{tmp_path}/pictures/")
    assert len(list((tmp_path / "pictures").iterdir())) == 41
    best = max(json.loads((tmp_path / "boxes.json").read_text()), key=lambda box: box["score"])
    before, after = (
        np.array(Image.open(folder / best["file_name"]))
        for folder in (trained.parent / "images", tmp_path / "pictures")
    )
    left, top, width, height = map(round, best["bbox"])
    changed = (before != after).any(-1)
    assert changed[top : top + height, left].all()
    assert not changed[top + height // 2, left + width // 2]
    assert "COCO results" in octavo("eval", trained, "-o", tmp_path / "a.csv", status=2).stderr


@pytest.mark.parametrize("target", ["edgetpu", "onnxruntime", "tensorrt"])
def test_every_target_takes_it(target, trained, tmp_path, run):
    job = shapes_job(tmp_path) | {"target": target}
    job["model"]["weights"] = str(trained / "checkpoints/stage-0.safetensors")
    job["train"]["stages"] = [{"mode": "qat", "steps": 2, "learning_rate": 1e-5, "distill": True}]
    assert report("train", write_job(tmp_path, job))["stages"][0]["validation"]["map50"] > 0.85
    ours = predict(run, INPUTS, tmp_path)
    if target == "edgetpu":
        check_edge_tpu(run / "model.tflite")
        assert ours.tobytes() == run_litert(run / "model.tflite", INPUTS).tobytes()
    else:
        (check_tensorrt if target == "tensorrt" else check_onnxruntime)(run / "model.onnx")
        assert (
            np.abs(ours - run_onnx(run / "model.onnx", INPUTS)).mean() < 0.01 * np.abs(ours).max()
        )


def test_a_float_detector_exports_and_debugs(trained, tmp_path):
    checkpoint = trained / "checkpoints/stage-0.safetensors"
    octavo("export", checkpoint, "-o", tmp_path / "float.onnx")
    assert_near(predict(checkpoint, INPUTS, tmp_path), run_onnx(tmp_path / "float.onnx", INPUTS))
    assert "head.0.classes" in octavo("debug", checkpoint, "--samples", 2).stdout


@pytest.mark.exactness
def test_two_ranks_give_the_bits_of_one(tmp_path, run):
    job = write_job(tmp_path, shapes_job(tmp_path, 4, 4))
    octavo("train", job)
    octavo("train", job, "-o", tmp_path / "ranks", ranks=2)
    assert tensor_bytes(tmp_path / "ranks") == tensor_bytes(run)
    assert metrics(tmp_path / "ranks") == metrics(run)


def test_matching_and_suppression_stay_on_the_host_beside_a_gpu(tmp_path, run):
    job = write_job(tmp_path, shapes_job(tmp_path) | {"model": own_detector()})
    places = report("plan", job, env=simulated())["placement"]
    assert [place["layer"] for place in places if place["device"] == "cpu"] == [
        "matching",
        "suppression",
    ]
    sets = ["train.precision=fp32"]
    on_gpu = report("train", job, env=simulated(), sets=sets)["stages"]
    octavo("train", job, "-o", tmp_path / "ranks", ranks=2, env=simulated(gpus=2), sets=sets)
    assert tensor_bytes(tmp_path / "ranks") == tensor_bytes(run)
    on_cpu = report("train", job, "-o", tmp_path / "cpu", sets=sets)["stages"]
    assert on_gpu[0]["validation"] == pytest.approx(on_cpu[0]["validation"], abs=1e-3)


def pytorch_loss(weights, folder, coco):
    def conv(name, x, stride=1):
        x = F.pad(x, {4: (0, 0, 0, 0), 2: (0, 1, 0, 1), 1: (1, 1, 1, 1)}[stride])
        return F.conv2d(x, weights[name + ".weight"], weights[name + ".bias"], stride)

    centres = [
        [(x + 0.5) * stride, (y + 0.5) * stride, size * ratio**0.5, size / ratio**0.5]
        for stride, size in [(4, 10), (8, 16)]
        for y in range(32 // stride)
        for x in range(48 // stride)
        for ratio in (1, 2)
    ]
    anchors, total = torch.tensor(centres, dtype=float), 0
    convert = torchvision.ops.box_convert
    for image in coco["images"]:
        pixels = Image.open(folder / image["file_name"]).resize((48, 32), Image.BILINEAR)
        fine = conv("fine", torch.tensor(np.array(pixels)).permute(2, 0, 1) / 255, 4).tanh()
        levels = {"fine": fine, "coarse": conv("coarse", fine, 2).tanh()}
        offsets, logits = (
            torch.cat(
                [
                    conv(f"{name}_{part}", x).permute(1, 2, 0).reshape(-1, n)
                    for name, x in levels.items()
                ]
            )
            for part, n in [("boxes", 4), ("classes", 2)]
        )
        objects = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
        if not objects:
            total += torchvision.ops.sigmoid_focal_loss(logits, 0 * logits.detach()).sum()
            continue
        boxes = convert(torch.tensor([a["bbox"] for a in objects], dtype=float), "xywh", "xyxy")
        boxes = torchvision.ops.clip_boxes_to_image(boxes, (64, 96)) / 2
        ious = torchvision.ops.box_iou(boxes, convert(anchors, "cxcywh", "xyxy"))
        apart = (convert(boxes, "xyxy", "cxcywh")[:, None] - anchors)[..., :2].abs().sum(-1)
        for i, nearness in enumerate(ious - 1e-10 * apart):
            ious[i, (nearness - 9 * (ious > 1).any(0)).argmax()] += 1
        best, which = ious.max(0)
        found = best >= 0.5
        truth = F.one_hot(torch.tensor([int(a["category_id"] == 7) for a in objects]), 2)[which]
        focal = torchvision.ops.sigmoid_focal_loss(logits, (truth * found[:, None]).float())
        boxes = convert(boxes, "xyxy", "cxcywh")[which]
        wanted = torch.hstack(
            [10 * (boxes - anchors)[:, :2] / anchors[:, 2:], 5 * (boxes / anchors)[:, 2:].log()]
        )
        errors = F.smooth_l1_loss(offsets[found], wanted[found].float(), reduction="sum")
        total += (focal[found | (best < 0.4)].sum() + 2 * errors) / found.sum()
    return total / len(coco["images"])


def test_the_loss_and_its_gradients_match_pytorch(tmp_path, run):
    job = shapes_job(tmp_path) | {"model": own_detector()}
    coco = json.loads((tmp_path / "validation.json").read_text())
    random = np.random.default_rng(0)
    for a in coco["annotations"]:  # Whole numbers make ties between anchors.
        a["bbox"] = (a["bbox"] + random.random(4)).tolist()
    (tmp_path / "validation.json").write_text(json.dumps(coco))
    job["data"] = dict.fromkeys(["train", "validation"], job["data"]["validation"])
    job["train"] = {
        "batch": 41,
        "precision": "fp32",
        "optimizer": "sgd",
        "loss": {"detection": {"box_weight": 2}},
    }
    job["train"]["stages"] = [{"mode": "float", "steps": n, "learning_rate": 1} for n in (0, 1)]
    octavo("train", write_job(tmp_path, job))
    before, after = (load_file(run / f"checkpoints/stage-{i}.safetensors") for i in (0, 1))
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in before.items()}
    loss = pytorch_loss(weights, tmp_path / "images", coco)
    loss.backward()
    assert summary(run)["stages"][0]["validation"]["loss"] == pytest.approx(loss.item(), 1e-4)
    assert metrics(run)[-1]["loss"] == pytest.approx(loss.item(), 1e-4)
    for name, w in weights.items():
        assert_near(before[name] - after[name], w.grad.numpy())


def test_small_neighbours_each_get_an_anchor(tmp_path):
    job = shapes_job(tmp_path) | {"model": own_detector()}
    job["model"]["anchors"]["sizes"] = [20, 30]
    job["data"].pop("augment")
    job["train"]["stages"] = [{"mode": "float", "steps": 0}]
    coco, losses = json.loads((tmp_path / "validation.json").read_text()), set()
    first = {"image_id": 0, "category_id": 2, "bbox": [41, 33, 4, 4]}
    for others in [[], [first | {"category_id": 7}], [first | {"bbox": [49, 33, 4, 4]}]]:
        (tmp_path / "validation.json").write_text(
            json.dumps(coco | {"annotations": [first, *others]})
        )
        losses.add(
            report("train", write_job(tmp_path, job), "--overwrite")["stages"][0]["validation"][
                "loss"
            ]
        )
    assert len(losses) == 3


def test_strides_are_those_of_the_layers_at_any_size(tmp_path, run):
    job = write_job(tmp_path, shapes_job(tmp_path, 0, 0))
    octavo(
        "train",
        job,
        sets=[
            "model.input=[112, 150, 3]",
            "data={train: {synthetic: {samples: 16}}}",
            "model.classes=1",
        ],
    )
    levels = json.loads((run / "model.json").read_text())["detection"]["levels"]
    assert [level["stride"] for level in levels] == [[8, 8], [16, 16], [32, 32], [64, 64]]


def test_a_stride_need_not_be_a_power_of_two_or_divide_the_input(tmp_path, run):
    job = shapes_job(tmp_path, 0, 0) | {"model": own_detector() | {"input": [72, 50, 3]}}
    job["model"]["layers"][0]["conv"]["stride"] = 12
    octavo("train", write_job(tmp_path, job))
    levels = json.loads((run / "model.json").read_text())["detection"]["levels"]
    assert [level["stride"] for level in levels] == [[12, 12], [24, 24]]


def test_crops_that_shift_the_grid_are_refused(tmp_path):
    job = write_job(tmp_path, shapes_job(tmp_path) | {"model": own_detector()})
    octavo("plan", job, sets=["data.augment={random_crop: 24}"])
    assert (
        "pads otherwise"
        in octavo("plan", job, sets=["data.augment={random_crop: 25}"], status=2).stderr
    )


def test_a_class_that_the_annotations_lack_does_not_take_anothers_id(trained, tmp_path):
    coco = json.loads((trained.parent / "validation.json").read_text())
    coco["annotations"] = [
        a | {"category_id": 2} for a in coco["annotations"] if a["category_id"] == 7
    ]
    coco["categories"] = [{"id": 2, "name": "disc"}, {"id": 3, "name": "unused"}]
    (tmp_path / "truth.json").write_text(json.dumps(coco))
    sets = [f"data.validation.coco.annotations={tmp_path}/truth.json"]
    octavo("eval", trained, "-o", tmp_path / "results.json", sets=sets)
    results = json.loads((tmp_path / "results.json").read_text())
    assert {(box["category_id"], box["class"]) for box in results} == {(2, "disc")}


def test_results_replace_only_results_and_a_description_is_not_lost(trained, tmp_path):
    octavo("export", trained, "-o", tmp_path / "m.tflite")
    assert (
        "other than results" in octavo("eval", trained, "-o", tmp_path / "m.json", status=2).stderr
    )
    in_float = trained / "checkpoints/stage-0.safetensors"
    description = (tmp_path / "m.json").read_text()
    assert "another name" in octavo("export", in_float, "-o", tmp_path / "m.onnx", status=2).stderr
    assert (tmp_path / "m.json").read_text() == description


def test_the_backbone_takes_mobilenet_v2_weights(tmp_path, run):
    theirs = torchvision.models.mobilenet_v2(width_mult=0.35).state_dict()
    save_file(theirs, tmp_path / "backbone.safetensors")
    job = shapes_job(tmp_path)
    job["model"] |= {"weights": "backbone.safetensors", "freeze": "features"}
    job["data"]["normalize"] = "imagenet"
    octavo("train", write_job(tmp_path, job))
    ours = load_file(run / "final.safetensors")
    assert (ours["features.17.conv.2.weight"] == theirs["features.17.conv.2.weight"].numpy()).all()


@pytest.mark.parametrize("keeps_zoo", [True, False])
def test_other_classes_get_new_heads(keeps_zoo, trained, tmp_path, run):
    job = shapes_job(tmp_path, 0, 0)
    job["data"] = {"train": {"synthetic": {"samples": 16}}}
    job["model"] = (job["model"] if keeps_zoo else {}) | {
        "weights": str(trained / "final.safetensors"),
        "classes": 1,
    }
    assert (
        "head.3.classes, is for other classes" in octavo("train", write_job(tmp_path, job)).stderr
    )
    ours, theirs = (load_file(folder / "final.safetensors") for folder in (run, trained))
    assert (ours["head.0.boxes.weight"] == theirs["head.0.boxes.weight"]).all()
    assert ours["head.0.classes.bias"] == pytest.approx([np.log(1 / 99)] * 6, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.loss=cross_entropy", "Set it to detection"),
        ("model.zoo=resnet18", "is no detector"),
        ("model.anchors.sizes=[16, 32]", "the model has 4 levels"),
        ("model.anchors.sizes=[0.1, 0.2, 0.4, 0.8]", "in pixels"),
        ("train.class_weights=balanced", "takes none"),
        ("model.outputs=[head.0.boxes, head.1.classes]", "as large as the other of its pair"),
        ("model.outputs=[head.0.box]", "Did you mean 'head.0.boxes'"),
    ],
)
def test_what_does_not_fit_is_refused(change, message, tmp_path):
    assert (
        message
        in octavo("plan", write_job(tmp_path, shapes_job(tmp_path)), sets=[change], status=2).stderr
    )
