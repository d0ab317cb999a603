"""Models with several inputs and outputs, and with token ids, under their own names."""

import json

import numpy as np
import pytest
import torch
from harness import assert_near, octavo, report, tensor_bytes, write_job
from litert import run_by_name
from onnx_runtime import open_session
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)
TEXTS = {
    "input_ids": RANDOM.integers(0, 50, (60, 8)),
    "attention_mask": (np.arange(8) < RANDOM.integers(2, 9, (60, 1))).astype(np.int64),
}
SCENES = {
    "image": RANDOM.normal(0, 1, (60, 6, 8, 3)).astype("f4"),
    "speed": RANDOM.normal(5, 2, (60, 2)).astype("f4"),
}


class TextEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(8, 16)
        self.norm, self.qkv = nn.LayerNorm(16), nn.Linear(16, 48)

    def forward(self, ids, mask):
        x = self.norm(self.words(ids) + self.places(torch.arange(ids.shape[1])))
        q, k, v = self.qkv(x).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        lowered = (1 - mask[:, None, None].float()) * torch.finfo(torch.float32).min
        y = nn.functional.scaled_dot_product_attention(q, k, v, lowered)
        x = x + y.transpose(1, 2).flatten(2)
        kept = mask[..., None].expand(x.shape).float()
        return nn.functional.normalize(
            (x * kept).sum(1) / kept.sum(1).clamp(min=1e-9)
        ), x @ self.words.weight.T


class Driver(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gate, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(2, 4), nn.Linear(6, 3)

    def forward(self, image, speed):
        scene = self.conv(image).relu() * self.gate(speed).sigmoid()[..., None, None]
        return scene, self.fc(torch.cat([scene.mean((2, 3)), speed], 1))


MODELS = {
    "text": (TextEncoder, TEXTS, ["embedding", "words"]),
    "scene": (Driver, SCENES, ["map", "controls"]),
}


def channels_first(array):
    return array.transpose(0, 3, 1, 2) if array.ndim == 4 else array


def channels_last(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def export(name, folder, **options):
    """Returns the network's outputs."""
    module, arrays, names = MODELS[name]
    torch.manual_seed(0)
    network, inputs = module().eval(), [torch.tensor(channels_first(a)) for a in arrays.values()]
    example = tuple(x[:1] for x in inputs)
    torch.onnx.export(
        network, example, folder / "m.onnx", input_names=list(arrays), output_names=names, **options
    )
    np.savez(folder / "x.npz", **dict(reversed(arrays.items())))
    return {
        key: channels_last(y.detach().numpy())
        for key, y in zip(names, network(*inputs), strict=True)
    }


def predictions(folder, checkpoint):
    octavo("predict", checkpoint, "x.npz", "-o", "y.npz", cwd=folder)
    return dict(np.load(folder / "y.npz"))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_they_keep_their_names_through_quantize_predict_and_litert(name, dynamo, tmp_path):
    theirs = export(name, tmp_path, dynamo=dynamo)
    octavo("quantize", "m.onnx", "x.npz", "-o", "m.tflite", "--run=run", "--tune=2", cwd=tmp_path)
    in_float, ours = (
        predictions(tmp_path, c) for c in ["run/checkpoints/stage-0.safetensors", "run"]
    )
    exported = run_by_name(tmp_path / "m.tflite", MODELS[name][1])
    assert list(ours) == list(exported) == list(theirs)
    for key, expected in theirs.items():
        assert_near(in_float[key], expected, 1e-4)
        assert np.linalg.norm(ours[key] - expected) < 0.05 * np.linalg.norm(expected)
        assert ours[key].tobytes() == exported[key].tobytes()
    description = json.loads((tmp_path / "m.json").read_text())
    assert [port["name"] for port in description["inputs"]] == list(MODELS[name][1])


@pytest.mark.parametrize("name", MODELS)
def test_the_onnx_exports_take_what_their_source_took(name, tmp_path):
    theirs = export(name, tmp_path, dynamo=False)
    octavo("quantize", "m.onnx", "x.npz", "-o", "integer.onnx", "--run=run", cwd=tmp_path)
    octavo("export", "run/checkpoints/stage-0.safetensors", "-o", "float.onnx", cwd=tmp_path)
    for file, tolerance in [("float.onnx", 1e-4), ("integer.onnx", 0.1)]:
        session = open_session(tmp_path / file)
        outputs = session.run(
            list(theirs), {key: channels_first(a[:1]) for key, a in MODELS[name][1].items()}
        )
        for ours, expected in zip(outputs, theirs.values(), strict=True):
            assert_near(channels_last(ours), expected[:1], tolerance)


def test_open_lengths_come_from_the_data_and_ranks_give_the_same_bits(tmp_path):
    export("text", tmp_path, dynamo=False, dynamic_axes={key: [0, 1] for key in TEXTS})
    for ranks in (1, 3):
        octavo(
            "quantize",
            "m.onnx",
            "x.npz",
            "-o",
            f"{ranks}.tflite",
            "--tune=2",
            ranks=ranks,
            cwd=tmp_path,
        )
    assert tensor_bytes(tmp_path / "runs/1") == tensor_bytes(tmp_path / "runs/3")
    inputs = report("inspect", tmp_path / "runs/1")["inputs"]
    assert inputs == [{"name": key, "shape": [8]} for key in TEXTS]


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"input_ids": TEXTS["input_ids"]}, [], "no array called 'attention_mask'"),
        (
            TEXTS | {"input_ids": TEXTS["input_ids"] + 1},
            [],
            "50 in 'input_ids', which takes whole numbers from 0 to 49",
        ),
        (TEXTS | {"attention_mask": TEXTS["attention_mask"][:9]}, [], "in the shape [60, 8]"),
        (TEXTS, ["--normalize=standardize"], "takes its data as it is"),
    ],
)
def test_data_that_does_not_fit_is_refused(arrays, flags, message, tmp_path):
    export("text", tmp_path, dynamo=False)
    np.savez(tmp_path / "x.npz", **arrays)
    assert (
        message
        in octavo(
            "quantize", "m.onnx", "x.npz", "-o", "m.tflite", *flags, cwd=tmp_path, status=2
        ).stderr
    )


def test_a_jobs_own_transformer_learns_from_token_ids(tmp_path):
    ids = RANDOM.integers(0, 8, (512, 6)).astype(np.uint8)
    np.savez(tmp_path / "d.npz", x=ids, y=(ids == 3).any(1))
    layers = [
        {"embedding": {"entries": 8, "channels": 16}},
        "class_token",
        "position_embedding",
        {"attention": 2},
        "layer_norm",
    ]
    layers += [{"slice": {"axis": "width", "size": 1}}, "flatten", {"dense": {"units": 2}}]
    stages = [{"mode": "float", "epochs": 10, "learning_rate": 0.01}, {"mode": "qat", "epochs": 1}]
    job = {
        "data": {"train": {"npy": {"inputs": "d.npz", "labels": "d.npz"}}, "holdout": 0.2},
        "model": {"input": [6], "layers": layers},
        "train": {"batch": 32, "optimizer": "adamw", "stages": stages},
    }
    assert report("train", write_job(tmp_path, job))["stages"][1]["validation"]["accuracy"] > 0.98
