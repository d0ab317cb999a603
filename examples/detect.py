"""Finds objects in a photograph with an exported detector, and prints them as JSON lines.

    pip install ai-edge-litert pillow
    python detect.py runs/NAME/model.tflite photograph.jpg

The model gives raw tensors. model.json, beside it, has all that it takes to make boxes of them.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Array = NDArray[Any]


def scaled_size(whole: Array, size: Array, steps: Any) -> Array:
    """That of the whole photograph, of which the model sees the middle."""
    if steps.get("letterbox"):
        return np.asarray(np.maximum(np.floor(whole * (size / whole).min() + 0.5), 1), int)
    return np.asarray(whole * steps["resize"] // whole.min()) if "resize" in steps else size


def read(path: Path, size: Array, steps: Any, mode: str) -> tuple[Array, Array, Array]:
    """The model's pixels, the corners of the part of the photograph in them, and its whole size."""
    image: Image.Image = Image.open(path)
    turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    whole = np.array(image.size[::-1] if turned else image.size)
    scaled = scaled_size(whole, size, steps)
    corner = np.round((scaled - size) / 2).astype(int)
    part = np.concatenate([corner, corner + size]) * np.tile(whole / scaled, 2)
    # As in training, a large JPEG is shrunk in its decoder, to no less than twice the final size.
    spare, stored = max(int((whole / scaled).min() / 2), 1), image.width
    shrunk = image.draft(None, (image.width // spare, image.height // spare))
    box = part.clip(0, np.tile(whole, 2)) * (shrunk[1][2] / stored if shrunk else 1)
    image = ImageOps.exif_transpose(image).convert(mode)
    # Across and then down, an order that Pillow does not always keep.
    (width, height), bilinear = np.minimum(scaled, size), Image.Resampling.BILINEAR
    image = image.resize((width, image.height), bilinear, (box[0], 0, box[2], image.height))
    image = image.resize((width, height), bilinear, (0, box[1], width, box[3]))
    framed = Image.new(mode, tuple(size))
    framed.paste(image, tuple(np.maximum(-corner, 0)))
    return np.array(framed), part, whole


def run(model: Path, about: Any, pixels: Array, exact: bool) -> dict[str, Array]:
    kernels = OpResolverType.BUILTIN_REF if exact else OpResolverType.AUTO
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    divisor, mean, std = (np.float32(about[key]) for key in ("divide_by", "mean", "std"))
    x = (pixels / divisor - mean) / std
    scale, zero = source["quantization"]
    if scale:
        steps, limits = np.float64(x / np.float32(scale)), np.iinfo(source["dtype"])
        x = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero, limits.min, limits.max)
    interpreter.set_tensor(source["index"], x.astype(source["dtype"]).reshape(source["shape"]))
    interpreter.invoke()
    outputs = {}
    for sink in interpreter.get_output_details():
        scale, zero = sink["quantization"]
        quantized = interpreter.get_tensor(sink["index"]).astype(np.float32)
        outputs[sink["name"]] = ((quantized - zero) * np.float32(scale or 1)).astype(float)
    return outputs


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def decode(outputs: dict[str, Array], about: Any) -> tuple[Array, Array]:
    """Each anchor's corners in the model's input, and its score for each class."""
    boxes, scores = [], []
    for level in about["levels"]:
        anchors = np.array(level["anchors"])
        offsets = outputs[level["boxes"]].reshape(*level["grid"], -1, 4) / about["offset_scales"]
        cells = np.indices(level["grid"]).transpose(1, 2, 0)
        places = (cells + level.get("centre", 0.5)) * level["stride"]
        centres = places[:, :, None, ::-1] + offsets[..., :2] * anchors
        sizes = np.exp(np.minimum(offsets[..., 2:], about["max_log_ratio"])) * anchors
        boxes.append(np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).reshape(-1, 4))
        scores.append(sigmoid(outputs[level["classes"]].reshape(len(boxes[-1]), -1)))
        if "objectness" in level:
            scores[-1] *= sigmoid(outputs[level["objectness"]].reshape(-1, 1))
    return np.concatenate(boxes), np.concatenate(scores)


def area(boxes: Array) -> Any:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def suppress(boxes: Array, scores: Array, about: Any) -> Iterator[tuple[Array, int, float]]:
    """Non-maximum suppression within each class."""
    anchors, labels = np.nonzero(scores >= about["min_score"])
    boxes, scores = boxes[anchors], scores[anchors, labels]
    left = np.argsort(-scores, kind="stable")
    for _ in range(about["max_boxes"]):
        if not len(left):
            return
        best, left = left[0], left[1:]
        yield boxes[best], int(labels[best]), float(scores[best])
        box, others = boxes[best], boxes[left]
        shared = area(
            np.hstack([np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])])
        )
        apart = shared / (area(box) + area(others) - shared) <= about["nms_iou"]
        left = left[apart | (labels[left] != labels[best])]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("photograph", type=Path)
    parser.add_argument("--min-score", type=float, help="By default 0.4, or the model's if higher")
    parser.add_argument("--exact", action="store_true", help="Slower kernels, with octavo's bytes")
    args = parser.parse_args()
    about = json.loads(args.model.with_suffix(".json").read_text())
    if "detection" not in about or about["inputs"][0]["layout"] != "NHWC":
        parser.error("Name a detector's .tflite file, with its own .json file beside it.")
    _, height, width, channels = about["inputs"][0]["shape"]
    size, mode = np.array([width, height]), ["L", "LA", "RGB", "RGBA"][channels - 1]
    pixels, part, whole = read(args.photograph, size, about["preprocessing"], mode)

    least = max(0.4, about["detection"]["min_score"]) if args.min_score is None else args.min_score
    by_reference = args.exact and about["target"] != "xnnpack"
    outputs = run(args.model, about["preprocessing"], pixels, by_reference)
    settings = about["detection"] | {"min_score": least}
    for box, label, score in suppress(*decode(outputs, settings), settings):
        corners = part[:2] + box.reshape(2, 2) * (part[2:] - part[:2]) / size
        first, last = corners.clip(0, whole)
        bbox = np.round([*first, *(last - first)], 2).tolist()
        if min(bbox[2:]) > 0:
            print(json.dumps({"class": about["classes"][label], "score": score, "bbox": bbox}))


if __name__ == "__main__":
    main()
