"""YOLOX and EfficientDet, with letterboxes and mosaics, against PyTorch, Pillow and LiteRT."""

import json
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from harness import (
    ROOT,
    assert_near,
    metrics,
    octavo,
    predict,
    read_samples,
    report,
    simulated,
    summary,
    tensor_bytes,
    write_job,
)
from litert import run_litert
from PIL import Image
from safetensors.numpy import load_file
from safetensors.torch import save_file
from shapes import shapes_job
from target_rules import check_edge_tpu
from torch.nn import functional as F

AUGMENT = ["flip", {"scale_jitter": [0.8, 1.2]}, "mosaic"]
HEADS = {"boxes": 4, "objectness": 1, "classes": 2}


def conv(name, source, filters, stride=1, **rest):
    settings = {"name": name, "from": source, "filters": filters, "kernel": 3, "stride": stride}
    return {"conv": settings | rest}


def without_anchors(body, levels, size):
    heads = [conv(f"{level}_{part}", level, n) for level in levels for part, n in HEADS.items()]
    outputs = [layer["conv"]["name"] for layer in heads]
    return {"input": [*size, 3], "layers": body + heads, "outputs": outputs}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On nothing but mosaics, in a letterbox."""
    folder = tmp_path_factory.mktemp("trained")
    names = ["input", "a", "b", "c", "d", "e"]
    body = [
        conv(name, source, 16 if i == 0 else 32, 1 + (i < 3), batch_norm=True, activation="relu")
        for i, (source, name) in enumerate(zip(names, names[1:], strict=False))
    ]
    job = shapes_job(folder, 400, 20) | {"model": without_anchors(body, ["e"], (64, 64))}
    job["data"] |= {"letterbox": True, "augment": [*AUGMENT[:2], {"mosaic": 1}]}
    octavo("train", write_job(folder, job), sets=["train.stages.0.learning_rate=0.01"])
    return folder / "run"


def test_boxes_that_are_learned_from_mosaics_come_back_in_the_images_pixels(trained):
    assert all(stage["validation"]["map50"] > 0.9 for stage in summary(trained)["stages"])


def test_retargeting_keeps_the_letterbox(trained, tmp_path):
    octavo("quantize", trained, trained.parent / "train.json", "-o", "m.onnx", cwd=tmp_path)
    assert json.loads((tmp_path / "m.json").read_text())["preprocessing"]["letterbox"]
    assert summary(tmp_path / "runs/m")["stages"][-1]["validation"]["map50"] > 0.9


@pytest.mark.parametrize("size", [(96, 64), (50, 111)])
def test_the_example_finds_the_boxes_that_predict_does(size, trained, tmp_path):
    image = tmp_path / "image.png"
    Image.open(trained.parent / "images/validation-1.png").resize(size).save(image)
    octavo("predict", trained, image, "-o", tmp_path / "boxes.json")
    ours = json.loads((tmp_path / "boxes.json").read_text())
    example = [sys.executable, ROOT / "examples/detect.py", trained / "model.tflite", image]
    lines = subprocess.check_output([*example, "--exact", "--min-score=0.05"]).splitlines()
    assert len(lines) == len(ours) > 0
    for box, theirs in zip(ours, map(json.loads, lines), strict=True):
        assert (box["class"], box["score"]) == (theirs["class"], pytest.approx(theirs["score"]))
        assert box["bbox"] == pytest.approx(theirs["bbox"], abs=0.011)


def test_a_letterbox_has_pillows_pixels(tmp_path):
    job = shapes_job(tmp_path)
    job["data"] |= {"letterbox": True, "augment": []}
    expected = Image.new("RGB", (64, 64))
    image = Image.open(tmp_path / "images/train-0.png")
    expected.paste(image.resize((64, 43), Image.BILINEAR), (0, 10))
    assert np.array_equal(read_samples(write_job(tmp_path, job), 1)[0], np.array(expected))


def sim_ota(boxes, scores, middles, strides, objects, labels):
    """For each cell, its object or -1, and its IoU with that."""
    centres = (objects[:, :2] + objects[:, 2:]) / 2
    near = ((centres[:, None] - middles).abs() < 1.5 * strides).all(-1)
    ious = torchvision.ops.box_iou(objects, boxes)
    pairs = torch.broadcast_tensors(scores.sqrt()[None], F.one_hot(labels, 2)[:, None].double())
    costs = F.binary_cross_entropy(*pairs, reduction="none").sum(-1) - 3 * (ious + 1e-8).log()
    costs = (costs + 1e6 * ~near).masked_fill(~near.any(0), torch.inf)
    counts = (ious * near.any(0)).topk(10).values.sum(1).int().clamp(min=1)
    cost, which = costs.masked_fill(costs.argsort().argsort() >= counts[:, None], torch.inf).min(0)
    return torch.where(cost.isfinite(), which, -1), ious.gather(0, which[None])[0]


def yolox_loss(weights, folder, coco):
    def convolved(name, x, stride=1):
        x = F.pad(x, {4: (0, 0, 0, 0), 2: (0, 1, 0, 1), 1: (1, 1, 1, 1)}[stride])
        return F.conv2d(x, weights[name + ".weight"], weights[name + ".bias"], stride)

    grid = [[x, y, s] for s in (4, 8) for y in range(32 // s) for x in range(48 // s)]
    cells, strides = torch.tensor(grid, dtype=float).split(2, 1)
    convert, total = torchvision.ops.box_convert, 0
    bce = torch.nn.BCEWithLogitsLoss(reduction="sum")
    for image in coco["images"]:
        pixels = Image.open(folder / image["file_name"]).resize((48, 32), Image.BILINEAR)
        fine = convolved("fine", torch.tensor(np.array(pixels)).permute(2, 0, 1) / 255, 4).tanh()
        levels = {"fine": fine, "coarse": convolved("coarse", fine, 2).tanh()}
        offsets, objectness, logits = (
            torch.cat(
                [convolved(f"{name}_{part}", x).flatten(1).T for name, x in levels.items()]
            ).double()
            for part in HEADS
        )
        listed = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
        if not listed:
            total += bce(objectness, torch.zeros_like(objectness))
            continue
        objects = convert(torch.tensor([a["bbox"] for a in listed], dtype=float), "xywh", "xyxy")
        objects = torchvision.ops.clip_boxes_to_image(objects, (64, 96)) / 2
        labels = torch.tensor([int(a["category_id"] == 7) for a in listed])
        boxes = torch.hstack([cells + offsets[:, :2], offsets[:, 2:].exp()]) * strides
        boxes = convert(boxes, "cxcywh", "xyxy")
        with torch.no_grad():
            scores, middles = objectness.sigmoid() * logits.sigmoid(), (cells + 0.5) * strides
            which, ious = sim_ota(boxes, scores, middles, strides, objects, labels)
        found = which >= 0
        overlaps = torchvision.ops.box_iou(boxes[found], objects[which[found]]).diag()
        loss = 5 * (1 - overlaps**2).sum() + bce(objectness[:, 0], found.double())
        loss += bce(logits[found], F.one_hot(labels[which[found]], 2) * ious[found, None])
        total += loss / found.sum()
    return total / len(coco["images"])


def test_the_assignment_the_loss_and_its_gradients_match_pytorch(tmp_path, run):
    body = [
        conv("fine", "input", 8, 4, activation="tanh"),
        conv("coarse", "fine", 8, 2, activation="tanh"),
    ]
    job = shapes_job(tmp_path) | {"model": without_anchors(body, ["fine", "coarse"], (32, 48))}
    coco = json.loads((tmp_path / "validation.json").read_text())
    job["data"] = dict.fromkeys(["train", "validation"], job["data"]["validation"])
    stages = [{"mode": "float", "steps": n, "learning_rate": 0.02} for n in (60, 1)]
    job["train"] = {"batch": 41, "precision": "fp32", "loss": "detection", "stages": stages}
    octavo("train", write_job(tmp_path, job), sets=["train.optimizer={sgd: {momentum: 0}}"])
    before, after = (load_file(run / f"checkpoints/stage-{i}.safetensors") for i in (0, 1))
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in before.items()}
    loss = yolox_loss(weights, tmp_path / "images", coco)
    loss.backward()
    assert summary(run)["stages"][0]["validation"]["loss"] == pytest.approx(loss.item(), 1e-4)
    assert metrics(run)[-1]["loss"] == pytest.approx(loss.item(), 1e-4)
    for name, w in weights.items():
        if w.grad is not None:
            assert_near((before[name] - after[name]) / 0.02, w.grad.numpy(), 0.01)


def zoo_job(folder, name):
    job = shapes_job(folder) | {
        "model": {"input": [64, 96, 3], "zoo": {"name": name, "width": 0.25}}
    }
    job["data"] |= {"letterbox": True, "augment": AUGMENT}
    job["data"]["validation"]["limit"] = 6
    job["train"] |= {"batch": 12, "micro_batch": 4}
    job["quantization"]["calibration"]["samples"] = 12
    return write_job(folder, job | {"checkpoint": {"every_steps": 1}})


@pytest.mark.parametrize(
    ("name", "target"), [("yolox_nano", "xnnpack"), ("efficientdet_lite0", "edgetpu")]
)
def test_the_bits_repeat_and_litert_gives_our_bytes(name, target, tmp_path, run):
    job, sets = zoo_job(tmp_path, name), [f"target={target}"]
    octavo("train", job, sets=sets)
    octavo("train", job, "-o", tmp_path / "ranks", sets=sets, ranks=3)
    assert tensor_bytes(tmp_path / "ranks") == tensor_bytes(run)
    octavo("train", max(run.glob("checkpoints/step-*3.safetensors")), "-o", tmp_path / "resumed")
    assert tensor_bytes(tmp_path / "resumed") == tensor_bytes(run)
    inputs = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)
    theirs = run_litert(run / "model.tflite", inputs, reference=target != "xnnpack")
    assert len(np.unique(theirs)) > 20
    assert np.array_equal(predict(run, inputs, tmp_path), theirs)
    if target == "edgetpu":
        check_edge_tpu(run / "model.tflite")


def test_only_the_assignment_and_suppression_stay_on_the_host_beside_a_gpu(tmp_path):
    body = [conv("only", "input", 8, 8, activation="silu")]
    job = write_job(
        tmp_path, shapes_job(tmp_path) | {"model": without_anchors(body, ["only"], (32, 48))}
    )
    sets = ["train.precision=fp32"]
    on_gpu = report("train", job, env=simulated(), sets=sets)["stages"]
    on_cpu = report("train", job, "-o", tmp_path / "cpu", sets=sets)["stages"]
    assert on_gpu[0]["validation"] == pytest.approx(on_cpu[0]["validation"], rel=1e-3)
    for name in ("yolox_nano", "efficientdet_lite0"):
        places = report("plan", zoo_job(tmp_path, name), env=simulated())["placement"]
        on_host = [place["layer"] for place in places if place["device"] == "cpu"]
        assert on_host == ["matching", "suppression"]


def test_efficientdets_backbone_takes_timms_weights(tmp_path, run):
    weights = timm.create_model("efficientnet_lite0").state_dict()
    save_file(weights, tmp_path / "lite0.safetensors")
    sets = [
        f"model.weights={tmp_path}/lite0.safetensors",
        "model.zoo.width=1",
        "data.normalize=imagenet",
        "train.stages=[{mode: float, steps: 1, learning_rate: 1e-12}]",
    ]
    octavo("train", zoo_job(tmp_path, "efficientdet_lite0"), sets=sets)
    ours = load_file(run / "final.safetensors")
    for name in ("conv_stem.weight", "blocks.6.0.conv_pwl.weight"):
        assert_near(ours[name], weights[name].numpy())
    assert (
        sum(name.startswith("class_net.0.conv_pw") and name.endswith("weight") for name in ours)
        == 1
    )
