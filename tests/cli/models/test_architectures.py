"""Transformers, YOLO's blocks and time series import, learn, and export without a float op."""

import architectures
import networks
import numpy as np
import pytest
import torch
from harness import assert_near, octavo, predict, report
from litert import run_by_name
from safetensors.numpy import load_file
from test_onnx import INPUTS, onnx_job
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
EXPORTERS = {"older": {"dynamo": False, "opset_version": 17}, "newer": {"dynamo": True}}


def exported(architecture, folder, **options):
    torch.manual_seed(0)
    network, shape = architecture()
    for module in network.modules():
        if "Norm" in type(module).__name__:
            nn.init.uniform_(module.weight, 0.5, 1.5)
    torch.onnx.export(network.eval(), (torch.randn(1, *shape),), folder / "m.onnx", **options)
    return network, shape


def check(folder, inputs, expected):
    np.save(folder / "x.npy", inputs)
    octavo(
        "quantize",
        "m.onnx",
        "x.npy",
        "-o",
        "m.tflite",
        "--run=run",
        "--tune=1",
        sets=["export.max_loss=100"],
        cwd=folder,
    )
    assert_near(
        predict(folder / "run/checkpoints/stage-0.safetensors", inputs, folder), expected, 1e-4
    )
    ours = predict(folder / "run", inputs, folder)
    (exported,) = run_by_name(folder / "m.tflite", {"input": inputs}).values()
    assert ours.tobytes() == exported.tobytes()
    assert np.linalg.norm(ours - expected) < 0.1 * np.linalg.norm(expected)


def check_torch(architecture, folder, **options):
    network, shape = exported(architecture, folder, **options)
    x = torch.randn(40, *shape)
    y = network(x).detach()
    if shape != architectures.TOKENS:
        x, y = x.movedim(1, -1), y.movedim(1, -1)
    check(folder, x.numpy(), y.numpy())


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("architecture", architectures.ARCHITECTURES)
def test_pytorchs_blocks_keep_their_outputs(architecture, exporter, tmp_path):
    check_torch(architecture, tmp_path, **EXPORTERS[exporter])


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        (architectures.decoder, {"dynamo": True, "opset_version": 23}),
        (architectures.upscaling, {"dynamo": True, "opset_version": 23}),
        (architectures.encoder, {"dynamo": False, "opset_version": 14}),
        (
            architectures.shifted_windows,
            {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": [0]}},
        ),
    ],
)
def test_so_they_do_at_other_opsets_and_for_any_batch(architecture, options, tmp_path):
    check_torch(architecture, tmp_path, **options)


def ops_by_layer(folder):
    return {layer["name"]: layer["ops"] for layer in report("plan", onnx_job(folder))["layers"]}


def test_a_keras_transformer_keeps_its_outputs_and_its_functions(tmp_path):
    theirs = networks.export_keras(architectures.keras_transformer, tmp_path / "m.onnx", 17)
    ops = {op for ops in ops_by_layer(tmp_path).values() for op in ops}
    assert ops >= {"layer_norm", "gelu", "hard_swish", "matmul", "softmax"}
    assert not ops & {"erf", "pow", "mul"}
    inputs = np.concatenate([INPUTS, INPUTS[:, ::-1], -INPUTS])
    check(tmp_path, inputs, theirs(inputs).numpy())


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_what_is_spelled_out_becomes_one_op(exporter, tmp_path):
    exported(architectures.spelled_out, tmp_path, **EXPORTERS[exporter])
    ops = [
        op for ops in ops_by_layer(tmp_path).values() for op in ops if op not in ("conv", "bias")
    ]
    assert ops == ["layer_norm", "gelu", "gelu_tanh", "hard_swish", "hard_swish"]


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_layers_have_the_names_of_their_modules(exporter, tmp_path):
    exported(architectures.encoder, tmp_path, **EXPORTERS[exporter])
    layers = ops_by_layer(tmp_path)
    assert layers["layer.norm2"] == ["layer_norm"]
    assert all(layers[name][-2:] == ["dense", "bias"] for name in ["first", "layer.linear1", "fc"])
    assert layers["layer.self_attn.Softmax"] == ["softmax"]
    assert "affine" not in {op for ops in layers.values() for op in ops}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_tied_weights_stay_tied_and_learn_from_both_uses(exporter, tmp_path):
    def run(n, x):
        code = n.twice(n.twice(n.encode(x).tanh()).tanh())
        return nn.functional.linear(code, n.encode.weight.T)

    def autoencoder():
        return networks.Net(run, encode=nn.Linear(8, 5), twice=nn.Linear(5, 5)), (8,)

    network, _ = exported(autoencoder, tmp_path, **EXPORTERS[exporter])
    x = torch.randn(16, 8)
    np.save(tmp_path / "x.npy", x.numpy())
    sets = [
        f"data={{train: {{npy: {{inputs: {tmp_path}/x.npy}}}}}}",
        "train.loss=reconstruction",
        "train.optimizer=sgd",
    ]
    sets += ["train.precision=fp32", "train.stages=[{mode: float, steps: 1, learning_rate: 0}]"]
    octavo("train", onnx_job(tmp_path), sets=sets)
    (nn.functional.mse_loss(network(x), x) / x.var(0, correction=0).mean()).backward()
    ours = load_file(tmp_path / "run/final.safetensors")
    assert {name for name in ours if "/" not in name} == set(network.state_dict())
    for name, parameter in network.named_parameters():
        assert_near(ours[f"optimizer/velocity/{name}"], parameter.grad.numpy())
    (tmp_path / "run").rename(tmp_path / "earlier")
    check(tmp_path, x.numpy(), network(x).detach().numpy())
