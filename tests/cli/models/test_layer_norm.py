"""Layer normalization from PyTorch's ONNX files, in float and in the integer exports."""

import numpy as np
import pytest
import torch
from harness import assert_near, octavo, predict, report, write_job
from litert import run_litert
from onnx_runtime import open_session
from safetensors.numpy import load_file
from test_onnx import onnx_job
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGES = np.random.default_rng(0).normal(0, 1, (8, 9, 10, 1)).astype(np.float32)


class Network(nn.Module):
    def __init__(self, norm, arrange):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm, self.arrange = nn.Conv2d(1, 16, 3, stride=3), norm, arrange
        self.dense = nn.Linear(144, 3)
        for parameter in norm.parameters():
            nn.init.uniform_(parameter, 0.5, 1.5)

    def forward(self, x):
        return self.dense(self.norm(self.arrange(self.conv(x))).flatten(1))


NETWORKS = {
    "vector": (nn.LayerNorm(144), lambda x: x.flatten(1)),
    "tokens": (nn.LayerNorm(16, eps=0.1), lambda x: x.flatten(2).transpose(1, 2)),
    "channels_last": (nn.LayerNorm(16, bias=False), lambda x: x.permute(0, 2, 3, 1)),
    "whole_image": (nn.LayerNorm([16, 3, 3]), lambda x: x),
    "no_parameters": (nn.LayerNorm([3, 3], elementwise_affine=False), lambda x: x),
}


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_it_is_imported_and_keeps_its_outputs_in_litert(name, dynamo, tmp_path):
    network, theirs_first = Network(*NETWORKS[name]).eval(), IMAGES.transpose(0, 3, 1, 2)
    example = (torch.zeros(1, 1, 9, 10),)
    torch.onnx.export(network, example, tmp_path / "m.onnx", dynamo=dynamo, opset_version=18)
    theirs = network(torch.tensor(theirs_first)).detach().numpy()
    octavo("train", onnx_job(tmp_path))
    assert_near(
        predict(tmp_path / "run/checkpoints/stage-0.safetensors", IMAGES, tmp_path), theirs, 1e-4
    )
    exported = run_litert(tmp_path / "run/model.tflite", IMAGES)
    assert predict(tmp_path / "run", IMAGES, tmp_path).tobytes() == exported.tobytes()


@pytest.mark.parametrize("target", ["tflite", "edgetpu", "onnxruntime", "tensorrt"])
def test_the_integer_model_stays_near_the_float_one(target, tmp_path):
    network = Network(*NETWORKS["tokens"]).eval()
    torch.onnx.export(network, (torch.zeros(1, 1, 9, 10),), tmp_path / "m.onnx", dynamo=False)
    theirs = network(torch.tensor(IMAGES.transpose(0, 3, 1, 2))).detach().numpy()
    np.save(tmp_path / "x.npy", np.tile(IMAGES, (4, 1, 1, 1)))
    np.save(tmp_path / "y.npy", np.tile(np.arange(8) % 3, 4))
    arrays = f"data={{train: {{npy: {{inputs: {tmp_path}/x.npy, labels: {tmp_path}/y.npy}}}}}}"
    unscaled, calibrated = "data.normalize={mean: 0, std: 1}", "train.stages=[{mode: ptq}]"
    octavo("train", onnx_job(tmp_path), sets=[arrays, unscaled, calibrated, f"target={target}"])
    ours = predict(tmp_path / "run", IMAGES, tmp_path)
    assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)
    if target == "onnxruntime":
        session = open_session(tmp_path / "run/model.onnx")
        name = session.get_inputs()[0].name
        exported = [session.run(None, {name: x.transpose(2, 0, 1)[None]})[0][0] for x in IMAGES]
        assert np.linalg.norm(exported - theirs) < 0.05 * np.linalg.norm(theirs)


def table_job(folder, units):
    layers = [{"dense": {"units": units}}, "layer_norm", {"dense": {"units": 3}}]
    job = {
        "data": {"train": {"synthetic": {"samples": 32}}},
        "model": {"input": [6], "layers": layers},
        "train": {"batch": 16, "stages": [{"mode": "qat", "steps": 0}]},
    }
    return write_job(folder, job)


def test_its_own_range_is_that_of_its_output_on_every_target(tmp_path):
    ranges = []
    for target in ["tflite", "onnxruntime"]:
        job = table_job(tmp_path, 16)
        octavo("train", job, "--overwrite", sets=[f"target={target}"])
        ranges.append(load_file(tmp_path / "run/final.safetensors")["layer_norm_1.range"])
    np.testing.assert_allclose(*ranges, rtol=1e-4)


@pytest.mark.parametrize(
    ("units", "setting", "refusal"),
    [
        (1, "target=tflite", "a single channel"),
        (1024, "quantization.activation_bits=8", None),
        (1025, "quantization.activation_bits=8", "too coarse past 1,024"),
        (1025, "target=edgetpu", "too coarse past 1,024"),
        (1025, "target=tflite", None),
        (1025, "target=onnxruntime", None),
        (1025, "quantization.layers.layer_norm_1.float=true", None),
    ],
)
def test_widths_that_would_lose_the_values_are_refused(units, setting, refusal, tmp_path):
    found = report("plan", table_job(tmp_path, units), sets=[setting], status=2 if refusal else 0)
    assert refusal is None or refusal in found["error"]["message"]
