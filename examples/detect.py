"""Finds objects in a photograph with an exported detector, and prints them as JSON lines.

    pip install pillow ai-edge-litert    # Or onnxruntime, for a .onnx file.
    python detect.py runs/NAME/model.tflite photograph.jpg

The model gives raw tensors. model.json, beside it, has all that it takes to make boxes of them.
Masks are printed as COCO's run lengths.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Array = NDArray[Any]
# The corners in the model's input, the class, the score, and any square of logits for the mask.
Found = tuple[Array, int, float, Array | None]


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


class Model:
    """Takes and gives real values, with the channels of images last."""

    def __init__(self, path: Path, about: Any, exact: bool) -> None:
        self.ports = {port["name"]: port for port in about["inputs"] + about["outputs"]}
        self.is_onnx = path.suffix == ".onnx"
        if self.is_onnx:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            # Without this, integer sums overflow on an x86 processor that has no VNNI.
            options.add_session_config_entry("session.x64quantprecision", "1")
            self.session = onnxruntime.InferenceSession(path, options)
        else:
            from ai_edge_litert.interpreter import Interpreter, OpResolverType

            by_reference = exact and about["target"] != "xnnpack"
            kernels = OpResolverType.BUILTIN_REF if by_reference else OpResolverType.AUTO
            self.interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)

    def shape_of(self, name: str) -> list[int]:
        batch, *sample = self.ports[name]["shape"]
        return [batch, *sample[1:], sample[0]] if self.is_onnx else [batch, *sample]

    def run(self, name: str, x: Array) -> dict[str, Array]:
        """The outputs of the graph that has the input of that name."""
        port = self.ports[name]
        if port["scale"]:
            steps, limits = np.float64(x / np.float32(port["scale"])), np.iinfo(port["dtype"])
            x = np.trunc(steps + np.copysign(0.5, steps)) + port["zero_point"]
            x = x.clip(limits.min, limits.max)
        x = x.astype(port["dtype"])
        if self.is_onnx:
            names = [output.name for output in self.session.get_outputs()]
            values = self.session.run(names, {name: x.transpose(0, 3, 1, 2)})
            outputs = dict(zip(names, values, strict=True))
        else:
            runner = self.interpreter.get_signature_runner(port.get("signature"))
            tensors = runner.get_output_details()
            outputs = {tensors[key]["name"]: y for key, y in runner(**{name: x}).items()}
        return {name: self.real(self.ports[name], y) for name, y in outputs.items()}

    @staticmethod
    def real(port: Any, y: Array) -> Array:
        y = (y.astype(np.float32) - (port["zero_point"] or 0)) * np.float32(port["scale"] or 1)
        return (y.transpose(0, 2, 3, 1) if port["layout"] == "NCHW" else y).astype(float)


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def expected_bin(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(weights @ np.arange(logits.shape[-1]) / weights.sum(-1))[..., None]


FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "exp": np.exp,
    "sigmoid": sigmoid,
    "squared_sigmoid": lambda x: sigmoid(x) ** 2,
    "softplus": lambda x: np.logaddexp(x, 0),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "expected_bin": expected_bin,
}


def around(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).reshape(-1, 4)


def moved(offsets: Array, centres: Array, sizes: Array, about: Any) -> Array:
    """The corners of the boxes that lie at those offsets from their anchors."""
    offsets = offsets / about["offset_scales"]
    ratios = np.exp(np.minimum(offsets[..., 2:], about["max_log_ratio"]))
    return around(centres + offsets[..., :2] * sizes, ratios * sizes)


def boxes_of_level(raw: Array, level: Any, about: Any) -> Array:
    cells = np.indices(level["grid"]).transpose(1, 2, 0)
    centre = 0 if "coding" in about else level.get("centre", 0.5)
    places = ((cells + centre) * level["stride"])[:, :, None, ::-1]
    if "coding" not in about:
        return moved(raw.reshape(*level["grid"], -1, 4), places, np.array(level["anchors"]), about)
    coding = about["coding"]
    raw = raw.reshape(*level["grid"], -1, 4, coding["bins"])
    values = [FUNCTIONS[name](raw[..., i, :]) for i, name in enumerate(coding["functions"])]
    shifts, gains = (np.reshape(level[key], (-1, 4)) for key in ("shifts", "gains"))
    numbers = shifts + gains * np.concatenate(values, -1)
    if coding["corners"]:
        return np.asarray(numbers + np.tile(places, 2)).reshape(-1, 4)
    return around(places + numbers[..., :2], numbers[..., 2:])


def decode(outputs: dict[str, Array], about: Any) -> tuple[Array, Array]:
    """Each anchor's corners in the model's input, and its score for each class."""
    boxes, scores = [], []
    for level in about["levels"]:
        boxes.append(boxes_of_level(outputs[level["boxes"]], level, about))
        scores.append(sigmoid(outputs[level["classes"]].reshape(len(boxes[-1]), -1)))
        if "objectness" in level:
            scores[-1] *= sigmoid(outputs[level["objectness"]].reshape(-1, 1))
    return np.concatenate(boxes), np.concatenate(scores)


def area(boxes: Array) -> Any:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def suppress(boxes: Array, scores: Array, about: Any) -> Iterator[tuple[Array, int, float]]:
    """Non-maximum suppression within each class."""
    anchors, labels = np.nonzero((scores >= about["min_score"]) & (area(boxes) > 0)[:, None])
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


def shares(places: Array, pixels: int) -> Array:
    """What each place takes of each pixel of a line, by linear interpolation."""
    return np.asarray(np.maximum(1 - abs(places.clip(0, pixels - 1)[..., None] - range(pixels)), 0))


def crop(outputs: dict[str, Array], box: Array, bins: int, about: Any) -> Array:
    """RoIAlign, from the level of the pyramid that suits the size of the box."""
    level = [level for level in about["pyramid"] if area(box) >= level["least_area"]][-1]
    features = outputs[level["features"]][0]

    def along(begin: float, end: float, pixels: int) -> Array:
        count = int(np.ceil((end - begin) / bins))
        places = begin + (np.arange(bins * count) + 0.5) * (end - begin) / (bins * count)
        inside = (places >= -1) & (places <= pixels)
        return np.asarray(
            (shares(places, pixels) * inside[:, None]).reshape(bins, count, -1).mean(1)
        )

    left, top, right, bottom = box / level["stride"] - 0.5
    down, across = along(top, bottom, features.shape[0]), along(left, right, features.shape[1])
    return np.asarray(across @ np.tensordot(down, features, 1))


def join_graphs(model: Model, outputs: dict[str, Array], about: Any) -> Iterator[Found]:
    """Mask R-CNN in LiteRT has a graph for the image, one for its proposals, and one for a mask."""
    box_head, mask_head = about["box_head"], about["mask_head"]
    proposals = np.array([box for box, *_ in suppress(*decode(outputs, about), about["proposals"])])
    crops = np.zeros(model.shape_of(box_head["crops"]), np.float32)
    for i, box in enumerate(proposals):
        crops[i] = crop(outputs, box, crops.shape[1], about)
    refined = {name: y[: len(proposals)] for name, y in model.run(box_head["crops"], crops).items()}
    first, last = proposals[:, :2], proposals[:, 2:]
    boxes = moved(refined[box_head["boxes"]], (first + last) / 2, last - first, about)
    for box, label, score in suppress(boxes, sigmoid(refined[box_head["classes"]]), about):
        features = crop(outputs, box, model.shape_of(mask_head["crops"])[1], about)
        logits = model.run(mask_head["crops"], features[None].astype("f4"))[mask_head["masks"]]
        yield box, label, score, logits


def find(model: Model, outputs: dict[str, Array], about: Any) -> Iterator[Found]:
    if "pyramid" in about:
        yield from join_graphs(model, outputs, about)
    elif "detections" in about:
        for row, logits in zip(
            outputs[about["detections"]][0], outputs[about["masks"]][0], strict=True
        ):
            if row[4] >= about["min_score"]:
                yield np.hstack([row[:2], row[:2] + row[2:4]]), int(row[5]), float(row[4]), logits
    else:
        for box, label, score in suppress(*decode(outputs, about), about):
            yield box, label, score, None


def paste(logits: Array, corners: Array, whole: Array) -> dict[str, Any]:
    """The pixels at which the logits, stretched over their box, are above 0."""
    side = round(logits.size**0.5)

    def along(begin: float, end: float, pixels: int) -> Array:
        places = (np.arange(pixels) + 0.5 - begin) / (end - begin)
        return np.asarray(
            shares(places * side - 0.5, side) * ((places >= 0) & (places < 1))[:, None]
        )

    across, down = (along(corners[0, axis], corners[1, axis], whole[axis]) for axis in (0, 1))
    by_columns = (across @ logits.reshape(side, side).T @ down.T > 0).ravel()
    ends = np.append(np.flatnonzero(np.diff(by_columns, prepend=False)), by_columns.size)
    return {"size": whole[::-1].tolist(), "counts": np.diff(ends, prepend=0).tolist()}


def detect(model: Model, about: Any, photograph: Path, min_score: float) -> Iterator[Any]:
    name, steps = about["inputs"][0]["name"], about["preprocessing"]
    _, height, width, channels = model.shape_of(name)
    size, mode = np.array([width, height]), ["L", "LA", "RGB", "RGBA"][channels - 1]
    pixels, part, whole = read(photograph, size, steps, mode)
    divisor, mean, std = (np.float32(steps[key]) for key in ("divide_by", "mean", "std"))
    outputs = model.run(name, (pixels.reshape(1, height, width, channels) / divisor - mean) / std)
    settings = about["detection"] | {"min_score": min_score}
    for box, label, score, logits in find(model, outputs, settings):
        corners = part[:2] + box.reshape(2, 2) * (part[2:] - part[:2]) / size
        first, last = corners.clip(0, whole)
        bbox = np.round([*first, *(last - first)], 2).tolist()
        if min(bbox[2:]) > 0:
            mask = {} if logits is None else {"segmentation": paste(logits, corners, whole)}
            yield {"class": about["classes"][label], "score": score, "bbox": bbox} | mask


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
    if "detection" not in about:
        parser.error("Name a detector's .tflite or .onnx file, with its own .json file beside it.")
    least = max(0.4, about["detection"]["min_score"]) if args.min_score is None else args.min_score
    for found in detect(Model(args.model, about, args.exact), about, args.photograph, least):
        print(json.dumps(found))


if __name__ == "__main__":
    main()
