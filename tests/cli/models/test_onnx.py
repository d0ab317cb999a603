"""Models from the real exporters import, match ONNX Runtime, train and export exactly."""

import networks
import numpy as np
import onnx
import pytest
import torch
from harness import assert_near, octavo, predict, report, write_job
from litert import run_litert
from onnx import TensorProto, helper, numpy_helper
from onnx_runtime import run_onnx
from safetensors.numpy import load_file

pytestmark = pytest.mark.filterwarnings("ignore")
INPUTS = np.random.default_rng(0).normal(0, 1, (8, 16, 20, 3)).astype(np.float32)


def onnx_job(folder, **model):
    job = {
        "data": {"train": {"synthetic": {"samples": 32}}, "normalize": {"mean": 0.5, "std": 0.2}},
        "model": {"onnx": str(folder / "m.onnx")} | model,
        "train": {
            "batch": 16,
            "stages": [{"mode": "float", "steps": 0}, {"mode": "qat", "steps": 1}],
        },
    }
    return write_job(folder, job)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def check_import(folder, channels_first=True, finish=lambda logits: logits):
    octavo("train", onnx_job(folder))
    start, run = folder / "run/checkpoints/stage-0.safetensors", folder / "run"
    assert_near(
        finish(predict(start, INPUTS, folder)), run_onnx(folder / "m.onnx", INPUTS, channels_first)
    )
    before, after = load_file(start), load_file(run / "final.safetensors")
    assert all((after[name] != before[name]).any() for name in before if name.endswith(".weight"))
    expected = run_litert(run / "model.tflite", INPUTS)
    assert len(np.unique(expected)) > 10
    assert predict(run, INPUTS, folder).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 11), (False, 17), (True, 18), (True, 23)])
@pytest.mark.parametrize("network", networks.TORCH_NETWORKS)
def test_pytorch_exports_import(network, dynamo, opset, tmp_path):
    networks.export_torch(network, tmp_path / "m.onnx", dynamo, opset)
    check_import(tmp_path, finish=lambda y: np.log(softmax(y)) if network is networks.lenet else y)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("network", networks.KERAS_NETWORKS)
def test_keras_exports_import(network, opset, tmp_path):
    networks.export_keras(network, tmp_path / "m.onnx", opset)
    check_import(
        tmp_path, False, lambda y: softmax(y) if network is networks.keras_classifier else y
    )


def test_the_head_is_replaced_or_cut_off(tmp_path):
    networks.export_torch(networks.lenet, tmp_path / "m.onnx", False, 17)
    result = octavo("train", onnx_job(tmp_path, classes=4, freeze=["conv1"]))
    assert "The head, fc2, is for other classes" in result.stderr
    theirs = {
        t.name: numpy_helper.to_array(t) for t in onnx.load(tmp_path / "m.onnx").graph.initializer
    }
    ours = load_file(tmp_path / "run/final.safetensors")
    assert ours["fc2.weight"].shape == (4, 12)
    assert (ours["conv1.weight"] == theirs["conv1.weight"]).all()
    job = onnx_job(tmp_path, cut="conv1", layers=["global_avg_pool", {"dense": {"units": 3}}])
    assert report("plan", job)["parameters"] == 5 * 76 + 3 * 6


def save_graph(folder, nodes, shape=(1, 4), weights=(), opset=17):
    weights = [numpy_helper.from_array(np.ones((4, 4), np.float32), "w"), *weights]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xy"]
    graph = helper.make_graph(nodes, "g", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    (folder / "m.onnx").write_bytes(model.SerializeToString())


def node(op, inputs, output, **attributes):
    return helper.make_node(op, list(inputs), [output], f"my_{output}", **attributes)


def refusal(folder, **model):
    return octavo("plan", onnx_job(folder, **model), status=2).stderr


def test_all_that_is_unsupported_is_listed_at_once_and_a_cut_avoids_it(tmp_path):
    nodes = [
        node("MatMul", "xw", "a"),
        node("Loop", "a", "b"),
        node("Relu", "b", "c"),
        node("If", "c", "d"),
    ]
    nodes += [node("Loop", "d", "e"), node("Pow", "ax", "f"), node("Add", "ef", "y")]
    save_graph(tmp_path, nodes)
    message = refusal(tmp_path)
    assert "4 nodes cannot" in message and message.count("Loop") == 1
    lines = ["2 nodes, the first my_b (Loop)", "1 node, my_d (If)", "my_f (Pow): its exponent"]
    assert all(line in message for line in lines)
    assert report("plan", onnx_job(tmp_path, cut="my_a"))["parameters"] == 16


def outside(location):
    tensor = TensorProto(
        name="v", data_type=TensorProto.FLOAT, dims=[4, 4], data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value=location)
    return tensor


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({"nodes": [node("Add", "xy", "a"), node("MatMul", "aw", "y")]}, "a cycle"),
        ({"nodes": [node("MatMul", "xq", "y")]}, "nothing makes its value 'q'"),
        ({"shape": (1, 3, 2**40, 2**40)}, "past the limit"),
        ({"shape": ("n", 3, "h", "w")}, "Set model.input"),
        ({"shape": (1, 5)}, "do not fit its input"),
        ({"opset": 9}, "opset 11 or later"),
        ({"weights": [TensorProto(name="v", data_type=1, dims=[2**31, 2**31])]}, "past the limit"),
        ({"weights": [outside("../weights.bin")]}, "outside the model's folder"),
        ({"weights": [outside("link.bin")]}, "outside the model's folder"),
    ],
)
def test_a_bad_file_gets_a_clear_refusal(graph, message, tmp_path):
    (tmp_path / "weights.bin").write_bytes(bytes(64))
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to(tmp_path / "weights.bin")
    save_graph(folder, **{"nodes": [node("MatMul", "xw", "y")]} | graph)
    assert message in refusal(folder)


def test_every_truncation_is_refused(tmp_path):
    save_graph(tmp_path, [node("MatMul", "xw", "y")])
    whole = (tmp_path / "m.onnx").read_bytes()
    for size in range(0, len(whole), 7):
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        assert "cut short" in refusal(tmp_path)


def test_a_cut_ends_where_it_says_or_is_refused(tmp_path):
    nodes = [node("MatMul", "xw", "a"), node("Atan", "a", "b"), node("Relu", "b", "y")]
    save_graph(tmp_path, nodes)
    assert "my_b (Atan)" in refusal(tmp_path, cut="my_*")
    assert "matches no layer or node" in refusal(tmp_path, cut="nonsense")

    networks.export_torch(networks.lenet, tmp_path / "m.onnx", False, 17)
    job = onnx_job(tmp_path, cut="/Reshape", layers=[{"dense": {"units": 3}}])
    assert report("plan", job)["parameters"] == 5 * 76 + 3 * 241
    assert "remove model.input" in refusal(tmp_path, input=[3, 16, 20])


def test_a_convolutional_head_is_replaced(tmp_path):
    def network():
        layers = [torch.nn.Conv2d(3, 10, 1), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
        return networks.Net(lambda n, x: n.body(x), body=torch.nn.Sequential(*layers))

    networks.export_torch(network, tmp_path / "m.onnx", False, 17)
    assert report("plan", onnx_job(tmp_path, classes=3))["parameters"] == 12


def test_a_learned_scale_goes_on_learning_and_only_a_true_l2_norm_is_taken_for_one(tmp_path):
    scale = numpy_helper.from_array(np.arange(4, dtype=np.float32), "s")
    save_graph(tmp_path, [node("MatMul", "xw", "a"), node("Mul", "as", "y")], weights=[scale])
    assert report("plan", onnx_job(tmp_path))["trainable_parameters"] == 16 + 8
    nodes = [
        node("MatMul", "xw", "a"),
        node("ReduceL2", "a", "n", axes=[1]),
        node("Clip", "no", "c"),
    ]
    for floor, is_norm in [(1e-12, True), (1, False)]:
        bound = numpy_helper.from_array(np.float32(floor), "o")
        save_graph(tmp_path, [*nodes, node("Div", "ac", "y")], weights=[bound])
        assert (
            report("plan", onnx_job(tmp_path))["layers"][-1]["ops"] == ["l2_normalize"]
        ) == is_norm


def test_a_small_file_cannot_fill_the_memory(tmp_path):
    sizes = numpy_helper.from_array(np.array([2048, 2048]), "s")
    chain = [node("MatMul", [f"t{i}" if i else "x", "v"], f"t{i + 1}") for i in range(5000)]
    nodes = [node("ConstantOfShape", "s", "v"), *chain, node("Relu", ["t5000"], "y")]
    save_graph(tmp_path, nodes, shape=(1, 2048), weights=[sizes])
    assert "past the limit" in refusal(tmp_path)
