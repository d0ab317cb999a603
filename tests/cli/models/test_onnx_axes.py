"""ONNX models that leave out an axis of size 1, average axis by axis, or pad SAME_LOWER."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from harness import assert_near, octavo, predict
from litert import run_litert
from onnx import TensorProto, helper, numpy_helper
from test_onnx import onnx_job
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
GREY = np.random.default_rng(0).normal(0, 1, (4, 9, 10, 1)).astype(np.float32)


class Network(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.dense, self.function = nn.Conv2d(1, 6, 3), nn.Linear(6, 3), function
        self.single, self.mask = nn.Linear(6, 1), nn.Conv2d(1, 1, 3, padding=1)

    def pooled(self, x):
        return nn.functional.adaptive_avg_pool2d(self.conv(x.unsqueeze(1)).relu(), 1)

    def forward(self, x):
        return self.function(self, x)


FUNCTIONS = {
    "scaled_input": lambda n, x: n.dense(n.pooled(x / 2 - 0.5).flatten(1)),
    "squeezed_batch": lambda n, x: n.dense(n.pooled(x).squeeze().relu()),
    "squeezed_twice": lambda n, x: n.dense(n.pooled(x).squeeze(-1).squeeze(-1)),
    "squeezed_output": lambda n, x: n.single(n.pooled(x).flatten(1)).squeeze(1) * 2,
    "indexed_output": lambda n, x: n.single(n.pooled(x).flatten(1))[:, 0],
    "mean_by_axis": lambda n, x: n.dense(n.conv(x.unsqueeze(1)).relu().mean(3).mean(2)),
    "mean_from_front": lambda n, x: n.dense(n.conv(x.unsqueeze(1)).relu().mean(2).mean(-1)),
    "squeezed_mask": lambda n, x: n.mask(x.unsqueeze(1)).squeeze(1),
}


def check(folder, inputs_of):
    octavo("train", onnx_job(folder))
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    theirs = np.array([session.run(None, {"x": inputs_of(image)})[0].ravel() for image in GREY])
    ours = predict(folder / "run/checkpoints/stage-0.safetensors", GREY, folder)
    assert_near(ours.reshape(len(GREY), -1), theirs, 1e-4)
    exported = run_litert(folder / "run/model.tflite", GREY)
    assert predict(folder / "run", GREY, folder).tobytes() == exported.tobytes()


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_axes_of_size_one_may_be_missing(name, dynamo, tmp_path):
    network, example = Network(FUNCTIONS[name]).eval(), (torch.zeros(1, 9, 10),)
    torch.onnx.export(network, example, tmp_path / "m.onnx", dynamo=dynamo, input_names=["x"])
    check(tmp_path, lambda image: image[None, :, :, 0])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_same_lower_pads_before(op, tmp_path):
    random = np.random.default_rng(0)
    shapes = {"w": (1, 1, 3, 3), "last": (3, 1, 2, 2)}
    weights = [
        numpy_helper.from_array(random.normal(size=s).astype("f4"), n) for n, s in shapes.items()
    ]
    window = {"auto_pad": "SAME_LOWER", "kernel_shape": [3, 3], "strides": [2, 2]}
    window |= {"count_include_pad": 1} if op == "AveragePool" else {}
    nodes = [
        helper.make_node(op, ["x", "w"][: 1 + op.startswith("Conv")], ["a"], **window),
        helper.make_node("Conv", ["a", "last"], ["b"]),
        helper.make_node("GlobalAveragePool", ["b"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("x", [1, 1, 9, 10]), ("y", None)]
    )
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8),
        tmp_path / "m.onnx",
    )
    check(tmp_path, lambda image: image.transpose(2, 0, 1)[None])
