"""Trains a small detector of YOLOv8's kind on the blood cells in PyTorch, exports it with its
decoding, and scores what `octavo quantize` makes of it, with and without labels."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from coco_scores import coco_scores, results_of_export
from commands import metric_by_stage, octavo, outside_data, run_parts
from PIL import Image
from torch import Tensor, nn

HEIGHT, WIDTH, STRIDES, BINS, CLASSES, EPOCHS = 192, 256, (8, 16), 8, 3, 25


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            block(3, 16, 2), block(16, 24, 2), block(24, 48, 2), block(48, 48)
        )
        self.coarse = nn.Sequential(block(48, 64, 2), block(64, 64), block(64, 48))
        self.neck = block(96, 48)
        self.boxes, self.classes = (
            nn.ModuleList(nn.Sequential(block(48, 32), nn.Conv2d(32, n, 1)) for _ in STRIDES)
            for n in (4 * BINS, CLASSES)
        )
        cells = [
            [x + 0.5, y + 0.5, 1.0 * s]
            for s in STRIDES
            for y in range(HEIGHT // s)
            for x in range(WIDTH // s)
        ]
        self.middles, self.strides = torch.tensor(cells).T.split(2)

    def corners_and_logits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.coarse(fine := self.fine(images))
        fine = self.neck(torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2)], 1))
        bins, logits = (
            torch.cat(
                [head(x).flatten(2) for head, x in zip(heads, (fine, coarse), strict=True)], 2
            )
            for heads in (self.boxes, self.classes)
        )
        shares = bins.unflatten(1, (4, BINS)).transpose(1, 2).softmax(1)
        sides = torch.conv2d(shares, torch.arange(1.0 * BINS).view(1, BINS, 1, 1))[:, 0]
        corners = torch.cat([self.middles - sides[:, :2], self.middles + sides[:, 2:]], 1)
        return corners * self.strides, logits

    def forward(self, images: Tensor) -> Tensor:
        corners, logits = self.corners_and_logits(images)
        first, last = corners.chunk(2, 1)
        return torch.cat([(first + last) / 2, last - first, logits.sigmoid()], 1)

    def loss(self, corners: Tensor, logits: Tensor, objects: Tensor, labels: Tensor) -> Tensor:
        """Of one image. A cell learns the nearest object within a stride whose sides it reaches."""
        centres, sizes = (objects[:, :2] + objects[:, 2:]) / 2, objects[:, 2:] - objects[:, :2]
        apart = (centres[..., None] / self.strides - self.middles).abs().amax(1)
        reaches = sizes.amax(1)[:, None] / 2 / self.strides < BINS - 2
        nearest, which = apart.masked_fill(~reaches, torch.inf).min(0)
        found, wanted = nearest < 1, torch.zeros_like(logits.T)
        wanted[found, labels[which[found]]] = 1
        ops = torchvision.ops
        of_boxes = ops.generalized_box_iou_loss(corners.T[found], objects[which[found]], "sum")
        of_classes = ops.sigmoid_focal_loss(logits.T, wanted, reduction="sum")
        return torch.as_tensor((2 * of_boxes + of_classes) / found.sum())


def samples_in(annotations: Path) -> list[tuple[Tensor, Tensor, Tensor]]:
    coco = json.loads(annotations.read_text())
    ids, samples = sorted(category["id"] for category in coco["categories"]), []
    for entry in coco["images"]:
        image = Image.open(annotations.parent / "images" / entry["file_name"])
        pixels = np.array(image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))
        own: list[Any] = [a for a in coco["annotations"] if a["image_id"] == entry["id"]]
        boxes = torch.tensor([a["bbox"] for a in own]) * WIDTH / image.width
        labels = torch.tensor([ids.index(a["category_id"]) for a in own])
        corners = torchvision.ops.box_convert(boxes, "xywh", "xyxy")
        samples.append((torch.tensor(pixels).permute(2, 0, 1) / 255, corners, labels))
    return samples


def trained_on(annotations: Path) -> Detector:
    torch.manual_seed(0)
    samples, network = samples_in(annotations), Detector()
    optimizer = torch.optim.AdamW(network.parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, EPOCHS * -(-len(samples) // 8))
    for _ in range(EPOCHS):
        for places in torch.randperm(len(samples)).split(8):
            images, objects, labels = zip(*(samples[i] for i in places), strict=True)
            corners, logits = network.corners_and_logits(torch.stack(images))
            optimizer.zero_grad()
            losses = list(map(network.loss, corners, logits, objects, labels))
            torch.autograd.backward(torch.stack(losses).mean())
            optimizer.step()
            rates.step()
    return network.eval()


def imported(folder: Path) -> None:
    if not (cells := outside_data("blood-cells")):
        return
    network, source = trained_on(cells / "train.json"), folder / "detector.onnx"
    torch.onnx.export(network, (torch.zeros(1, 3, HEIGHT, WIDTH),), source, dynamo=False)
    truth = cells / "validation.json"
    ids = sorted(category["id"] for category in json.loads(truth.read_text())["categories"])
    for name, data in (("with labels", cells), ("without labels", cells / "images")):
        model = folder / f"{name}.tflite"
        options = ["-o", model, "--run", folder / name, "--normalize", "unit"]
        summary = octavo("quantize", source, data, *options)
        results = results_of_export(model, truth)
        if data == cells:
            print(
                "map50 in float {:.4f}, in int8 {:.4f}".format(*metric_by_stage(summary, "map50"))
            )
        else:
            results = [one | {"category_id": ids[one["category_id"]]} for one in results]
        print(f"{name}: map50 {coco_scores(truth, results)[1]:.4f} in LiteRT, by pycocotools")


if __name__ == "__main__":
    run_parts(__doc__, imported)
