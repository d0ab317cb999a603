"""Drawn shapes with COCO annotations, and a detector for them."""

import json

import numpy as np
from PIL import Image, ImageDraw

CATEGORIES = [{"id": 7, "name": "disc"}, {"id": 2, "name": "tile"}]


def draw_shapes(folder, name, count, seed):
    """Each image is 96 wide and 64 high. Some are empty, and some shapes pass the edge."""
    random = np.random.default_rng(seed)
    (folder / "images").mkdir(exist_ok=True)
    coco = {"info": {}, "images": [], "annotations": [], "categories": CATEGORIES}
    for i in random.permutation(count).tolist():
        image = Image.fromarray(random.integers(0, 70, (64, 96, 3), np.uint8))
        for half in np.flatnonzero(random.random(2) < 0.8):
            width, height, x, y = random.integers([20, 14, 0, -2], [42, 32, 10, 36]).tolist()
            x += 48 * int(half)
            category = CATEGORIES[random.integers(2)]
            pen, corners = ImageDraw.Draw(image), [x, y, x + width - 1, y + height - 1]
            if category["name"] == "disc":
                pen.ellipse(corners, (240, 90, 60))
            else:
                pen.rectangle(corners, (70, 140, 240))
            coco["annotations"].append(
                {
                    "id": len(coco["annotations"]) + 1,
                    "image_id": 3 * i,
                    "category_id": category["id"],
                }
                | {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
            )
        image.save(folder / f"images/{name}-{i}.png")
        coco["images"].append(
            {"id": 3 * i, "file_name": f"{name}-{i}.png", "width": 96, "height": 64}
        )
    (folder / f"{name}.json").write_text(json.dumps(coco))
    return {"coco": {"images": str(folder / "images"), "annotations": str(folder / f"{name}.json")}}


def shapes_job(folder, float_steps=2, qat_steps=2):
    return {
        "seed": 1,
        "data": {
            "train": draw_shapes(folder, "train", 160, 1),
            "validation": draw_shapes(folder, "validation", 41, 2),
            "augment": [
                {"flip": {"vertical": True}},
                {"random_resized_crop": {"scale": [0.7, 1], "ratio": [1.2, 1.8]}},
            ],
        },
        "model": {"input": [64, 64, 3], "zoo": {"name": "ssd_mobilenet_v2", "width": 0.35}},
        "quantization": {"calibration": {"samples": 64}},
        "train": {
            "batch": 16,
            "micro_batch": 8,
            "loss": "detection",
            "stages": [
                {
                    "mode": "float",
                    "steps": float_steps,
                    "learning_rate": 4e-3,
                    "schedule": "cosine",
                    "validate_every": 1000,
                },
                {"mode": "qat", "steps": qat_steps, "learning_rate": 1e-4},
            ],
        },
    }


def own_detector(classes=2):
    """Two levels of two anchors each, from a list of layers."""

    def conv(name, source, filters, stride=1, **rest):
        return {
            "conv": {
                "name": name,
                "from": source,
                "filters": filters,
                "kernel": 3,
                "stride": stride,
            }
            | rest
        }

    layers = [
        conv("fine", "input", 8, 4, activation="tanh"),
        conv("coarse", "fine", 8, 2, activation="tanh"),
    ]
    for level in ("fine", "coarse"):
        layers += [conv(f"{level}_boxes", level, 8), conv(f"{level}_classes", level, 2 * classes)]
    return {
        "input": [32, 48, 3],
        "layers": layers,
        "outputs": [layer["conv"]["name"] for layer in layers[2:]],
        "anchors": {"sizes": [10, 16], "scales": 1, "ratios": [1, 2]},
    }
