"""Detectors from PyTorch lose their decoding on import, and still give PyTorch's boxes."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from harness import ROOT, octavo, report, summary
from PIL import Image
from shapes import draw_shapes
from torch import nn

STRIDES, SIZE = (8, 16), (64, 96)


def cells_of(x):
    rows, columns = torch.meshgrid(
        torch.arange(x.shape[2]), torch.arange(x.shape[3]), indexing="ij"
    )
    return torch.stack([columns, rows]).float()


def yolox(parts, stride):
    boxes, objectness, classes = parts
    centres, sizes = (boxes[:, :2] + cells_of(boxes)) * stride, boxes[:, 2:].exp() * stride
    return (
        torch.cat([centres, sizes, objectness.sigmoid(), classes.sigmoid()], 1)
        .flatten(2)
        .transpose(1, 2)
    )


def undecoded_yolox(parts, stride):
    return (
        torch.cat([parts[0], parts[1].sigmoid(), parts[2].sigmoid()], 1).flatten(2).transpose(1, 2)
    )


def yolov8(parts, stride):
    boxes, classes = parts
    bins = boxes.view(1, 4, 6, -1).transpose(2, 1).softmax(1)
    sides = torch.conv2d(bins, torch.arange(6.0).view(1, 6, 1, 1)).view(1, 4, -1)
    middles = cells_of(boxes).flatten(1) + 0.5
    first, last = middles - sides[:, :2], middles + sides[:, 2:]
    boxes = torch.cat([(first + last) / 2, last - first], 1) * stride
    return torch.cat([boxes, classes.flatten(2).sigmoid()], 1).transpose(1, 2)


def yolov5(parts, stride):
    y = parts[0].view(1, 2, 7, *parts[0].shape[2:]).permute(0, 1, 3, 4, 2).sigmoid()
    anchors = torch.tensor([[1.5, 2.25], [3, 1.7]]).view(1, 2, 1, 1, 2) * stride
    y[..., :2] = (y[..., :2] * 2 - 0.5 + cells_of(parts[0]).permute(1, 2, 0)) * stride
    y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * anchors
    return y.reshape(1, -1, 7)


def distances(parts, stride):
    """One convolution without objectness, to corners as clipped shares of the input."""
    sides, middles = nn.functional.softplus(parts[0][:, :4]), cells_of(parts[0]) + 0.5
    corners = torch.cat([middles - sides[:, :2], middles + sides[:, 2:]], 1) * stride
    shares = corners / torch.tensor(SIZE[::-1] * 2).view(4, 1, 1)
    return torch.cat([shares.clamp(0, 1), parts[0][:, 4:].sigmoid()], 1).flatten(2).transpose(1, 2)


def multiplied(parts, stride):
    rows = yolox(parts, stride)
    return torch.cat([rows[..., :4], rows[..., 4:5] * rows[..., 5:]], 2)


HEADS = {
    yolox: (4, 1, 2),
    undecoded_yolox: (4, 1, 2),
    yolov8: (24, 2),
    yolov5: (14,),
    distances: (6,),
    multiplied: (4, 1, 2),
}


class Detector(nn.Module):
    def __init__(self, decode):
        super().__init__()
        self.decode = decode
        self.body = nn.ModuleList([nn.Conv2d(3, 12, 8, 8), nn.Conv2d(12, 12, 2, 2)])
        self.heads = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(12, n, 1) for n in HEADS.get(decode, (4, 1, 2)))
            for _ in STRIDES
        )

    def forward(self, x):
        rows = []
        for layer, heads, stride in zip(self.body, self.heads, STRIDES, strict=True):
            x = layer(x).relu() * 4
            rows.append(self.decode([head(x) for head in heads], stride))
        rows = torch.cat(rows, 1)
        if self.decode is multiplied:
            return rows[..., 4:], rows[..., :4]
        return rows.transpose(1, 2) if self.decode is yolov8 else rows

    def best_boxes(self, image):
        """The corners, the scores and the classes of ten."""
        decode = self.decode
        self.decode = yolox if decode in (undecoded_yolox, multiplied) else decode
        rows = self(torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255)[0].detach()
        rows = rows.T if decode is yolov8 else rows
        boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
        limits = torch.tensor(SIZE[::-1] * 2)
        boxes = rows[:, :4] * limits if decode is distances else boxes
        scores = (rows[:, -2:] * (rows[:, 4:5] if rows.shape[1] == 7 else 1)).flatten()
        boxes, labels = boxes.repeat_interleave(2, 0), torch.arange(len(scores)) % 2
        kept = torchvision.ops.batched_nms(boxes, scores, labels, 0.5)[:10]
        return boxes[kept].clamp(0 * limits, limits), scores[kept], labels[kept]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    draw_shapes(folder, "train", 40, 1)
    return folder


def exported(decode, folder, dynamo=False):
    torch.manual_seed(0)
    network = Detector(decode).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, *SIZE),), folder / "net.onnx", dynamo=dynamo)
    return network


def quantize(folder, data, name, *more):
    sets = ["export.max_loss=100"]
    options = ["-o", name, "--normalize", "unit", *more]
    return octavo("quantize", "net.onnx", data, *options, cwd=folder, sets=sets)


@pytest.mark.parametrize(("decode", "dynamo"), [(each, False) for each in HEADS] + [(yolov8, True)])
def test_it_gives_pytorchs_boxes_and_the_example_gives_ours(decode, dynamo, shapes, tmp_path):
    network, image = exported(decode, tmp_path, dynamo), shapes / "images/train-3.png"
    model = "m.onnx" if decode is yolov5 else "m.tflite"
    assert "a detector of 2 classes on 2 levels" in quantize(tmp_path, shapes, model).stderr
    run, found = tmp_path / "runs/m", tmp_path / "found.json"
    assert "map50" in summary(run)["stages"][-1]["validation"]

    octavo("predict", run / "checkpoints/stage-0.safetensors", image, "-o", found)
    ours = json.loads(found.read_text())[:10]
    boxes, scores, labels = network.best_boxes(Image.open(image))
    assert [one["class"] for one in ours] == [("tile", "disc")[label] for label in labels]
    assert [one["score"] for one in ours] == pytest.approx(scores.tolist(), abs=1e-5)
    sized = torchvision.ops.box_convert(boxes, "xyxy", "xywh")
    assert np.allclose([one["bbox"] for one in ours], sized, atol=0.02)

    octavo("predict", run, image, "-o", found)
    example = [sys.executable, ROOT / "examples/detect.py", tmp_path / model, image, "--exact"]
    lines = subprocess.check_output([*example, "--min-score=0.05"]).splitlines()
    for one, theirs in zip(json.loads(found.read_text()), map(json.loads, lines), strict=True):
        assert (one["class"], one["score"]) == (theirs["class"], pytest.approx(theirs["score"]))
        assert one["bbox"] == pytest.approx(theirs["bbox"], abs=0.011)


def test_without_labels_it_is_tuned_and_keeps_the_names_in_its_metadata(shapes, tmp_path):
    exported(yolov8, tmp_path)
    model = onnx.load(tmp_path / "net.onnx")
    onnx.helper.set_model_props(model, {"names": str({0: "disc", 1: "o'clock"})})
    onnx.save(model, tmp_path / "net.onnx")
    quantize(tmp_path, shapes / "images", "m.tflite", "--tune", 5)
    about = json.loads((tmp_path / "m.json").read_text())
    assert about["classes"] == ["disc", "o'clock"]
    assert about["detection"]["coding"]["bins"] == 6
    assert summary(tmp_path / "runs/m")["stages"][-1]["validation"]["agreement"] > 0.99
    octavo("quantize", "runs/m", shapes / "images", "-o", "again.onnx", cwd=tmp_path)
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["detection"]["coding"] == about["detection"]["coding"]


@pytest.mark.parametrize(("decode", "objectness"), [(yolov8, "without"), (yolov5, "with")])
def test_data_that_lacks_a_class_does_not_change_what_the_scores_mean(
    decode, objectness, shapes, tmp_path
):
    exported(decode, tmp_path)
    coco = json.loads((shapes / "train.json").read_text())
    coco["categories"] = coco["categories"][:1]
    coco["annotations"] = [a for a in coco["annotations"] if a["category_id"] == 7]
    (tmp_path / "discs.json").write_text(json.dumps(coco))
    (tmp_path / "images").symlink_to(shapes / "images")
    said = quantize(tmp_path, "discs.json", "m.tflite").stderr
    assert f"2 classes on 2 levels, {objectness} objectness" in said
    assert "The boxes are not used" in said


def test_a_decoding_of_an_unknown_kind_stays_in_float(shapes, tmp_path):
    network = exported(lambda parts, stride: yolox(parts, stride).flip(2), tmp_path)
    assert "leaves it in float" in quantize(tmp_path, shapes, "m.onnx").stderr
    pixels = np.float32(Image.open(shapes / "images/train-3.png")).transpose(2, 0, 1)[None] / 255
    ours = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"input": pixels})[0]
    errors = abs(ours - network(torch.tensor(pixels)).detach().numpy())
    assert errors[..., :3].max() < 0.02


@pytest.mark.parametrize("decode", [yolox, yolov8])
def test_only_yoloxs_kind_trains_on_labels(decode, shapes, tmp_path):
    exported(decode, tmp_path)
    source = {"coco": {"images": str(shapes / "images"), "annotations": str(shapes / "train.json")}}
    stages = [{"mode": "float", "steps": n, "learning_rate": 0.01} for n in (0, 40)]
    job = {
        "data": {"train": source, "validation": source, "normalize": "unit"},
        "model": {"onnx": "net.onnx"},
        "train": {"batch": 8, "loss": "detection", "stages": stages},
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    if decode is yolov8:
        assert "'distill: true'" in octavo("train", "job.yaml", cwd=tmp_path, status=2).stderr
    else:
        before, after = report("train", "job.yaml", cwd=tmp_path)["stages"]
        assert after["validation"]["loss"] < before["validation"]["loss"] / 2
