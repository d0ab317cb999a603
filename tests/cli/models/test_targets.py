"""The Edge TPU, ONNX Runtime and TensorRT as targets, and layers that are left in float."""

import json
import shlex

import numpy as np
import pytest
import yaml
from harness import (
    ROOT,
    made_up_data,
    octavo,
    predict,
    random_samples,
    report,
    summary,
    training_forward,
    write_job,
)
from litert import quantize, run_litert
from onnx_runtime import run_onnx
from random_graphs import random_model
from target_rules import check_edge_tpu, check_onnxruntime, check_tensorrt, tflite_operators

CASES = {
    name: case | {"layers": [*case["layers"], "flatten"]}
    for name, case in yaml.safe_load((ROOT / "tests/op_cases.yaml").read_text()).items()
    if not name.startswith("float_")
}
OFF_CHIP = {
    "softmax": "on the host",
    "three_axes": "on the host",
    "five_axes": "Reshape it to fewer",
    "picking": "Reshape it to fewer",
    **dict.fromkeys(
        [
            "gelu",
            "smooth_activations",
            "roots_and_logarithms",
            "waves",
            "difference_and_quotient",
            "products",
            "attention",
            "embedding",
        ],
        "or another target",
    ),
}
# So is a batch norm behind a layer. In other ops a value at a tie may round the other way.
EXACT_IN_ONNX = {
    "conv",
    "dense",
    "bias",
    "clamp",
    "relu",
    "relu6",
    "max_pool",
    "global_max_pool",
    "concat",
    "pad",
    "resize_nearest",
    "flatten",
    "reshape",
    "transpose",
    "dropout",
}


def job_for(folder, model, target, **keys):
    job = {
        "target": target,
        "data": made_up_data(model, 0.2),
        "model": model,
        "train": {"batch": 16, "stages": [{"mode": "qat", "steps": 3, "learning_rate": 1e-3}]},
    }
    return write_job(folder, job | keys)


def samples(shape, count=64):
    return np.random.default_rng(1).normal(0.2, 1.5, (count, *shape)).astype(np.float32)


def assert_mostly_equal(ours, theirs):
    """A value at a tie may round either way, and later layers spread that."""
    assert len(np.unique(ours)) > 10
    assert np.abs(ours - theirs).mean() <= 0.002 * np.ptp(ours)


@pytest.mark.parametrize("name", CASES)
def test_each_op_maps_to_the_edge_tpu_or_is_refused_with_a_replacement(name, tmp_path, run):
    job = job_for(tmp_path, CASES[name], "edgetpu")
    if name in OFF_CHIP:
        assert OFF_CHIP[name] in octavo("plan", job, status=2).stderr
    else:
        assert octavo("train", job).stdout.endswith(f"edgetpu_compiler -s {run}/model.tflite\n")
        check_edge_tpu(run / "model.tflite")
        inputs = random_samples(CASES[name], 0.2, 1.5)
        assert (
            predict(run, inputs, tmp_path).tobytes()
            == run_litert(run / "model.tflite", inputs).tobytes()
        )


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
# The outputs of random graph 4 hardly depend on its input, so it would test nothing.
@pytest.mark.parametrize("name", [*CASES, *range(4), *range(5, 11)])
def test_each_op_exports_as_qdq(name, target, tmp_path, run):
    model = CASES.get(name) or random_model(name)
    octavo("train", job_for(tmp_path, model, target))
    (check_onnxruntime if target == "onnxruntime" else check_tensorrt)(run / "model.onnx")
    inputs = random_samples(model, 0.2, 1.5)
    ours, layers = predict(run, inputs, tmp_path), report("inspect", run)["layers"]
    assert_mostly_equal(ours, run_onnx(run / "model.onnx", inputs, fused=False))
    ops = {
        op
        for layer in layers
        for op in layer["ops"][:1] + [op for op in layer["ops"] if op != "batch_norm"]
    }
    if target == "onnxruntime":
        theirs = run_onnx(run / "model.onnx", inputs)
        assert_mostly_equal(ours, theirs)
        assert ours.tobytes() == theirs.tobytes() or not ops <= EXACT_IN_ONNX
    if not any("dropout" in layer["ops"] for layer in layers):
        assert training_forward(run, inputs, tmp_path).tobytes() == ours.tobytes()


@pytest.mark.parametrize(("name", "additions"), [("resnet18", 8), ("unet", 0)])
def test_tensorrt_adds_a_skip_to_sums_that_are_not_rounded(name, additions, tmp_path, run):
    model = {"input": [32, 32, 3], "zoo": {"name": name, "width": 0.125}, "classes": 5}
    octavo("train", job_for(tmp_path, model, "tensorrt"))
    assert check_tensorrt(run / "model.onnx") == additions


@pytest.mark.parametrize(
    ("target", "io"), [("onnxruntime", "int8"), ("onnxruntime", "uint8"), ("tensorrt", "int8")]
)
def test_onnx_takes_integer_ends_and_any_batch(target, io, tmp_path, run):
    octavo(
        "train", job_for(tmp_path, CASES["dense"], target, export={"io": io, "batch": "dynamic"})
    )
    description = json.loads((run / "model.json").read_text())
    (source,), (sink,) = description["inputs"], description["outputs"]
    assert (description["target"], source["shape"], sink["dtype"]) == (target, [-1, 13], io)
    inputs = samples([13])
    quantized = quantize(
        inputs, {"dtype": np.dtype(io), "quantization": (source["scale"], source["zero_point"])}
    )
    outputs = run_onnx(run / "model.onnx", quantized).astype(np.float32)
    assert_mostly_equal(
        predict(run, inputs, tmp_path), (outputs - sink["zero_point"]) * sink["scale"]
    )


@pytest.mark.parametrize("target", ["tflite", "onnxruntime"])
@pytest.mark.parametrize("name", [*CASES, *range(6)])
def test_any_layer_can_be_left_in_float(name, target, tmp_path, run):
    model = CASES.get(name) or random_model(name)
    layers = {"*": {"float": True}} | ({} if name in CASES else {"n[036]": {"float": False}})
    if target != "tflite" and name in CASES:
        layers = {
            report("plan", job_for(tmp_path, model, target))["layers"][0]["name"]: {"float": True}
        }
    octavo("train", job_for(tmp_path, model, target, quantization={"layers": layers}))
    inputs = random_samples(model, 0.2, 1.5, 16)
    theirs = (
        run_litert(run / "model.tflite", inputs)
        if target == "tflite"
        else run_onnx(run / "model.onnx", inputs)
    )
    assert_mostly_equal(predict(run, inputs, tmp_path), theirs)


def test_a_float_layer_stands_between_integer_ones_but_not_on_the_edge_tpu(job, run):
    sets = ["quantization.layers.dense_1.float=true"]
    octavo("train", job, sets=sets)
    names = [name for name, *_ in tflite_operators(run / "model.tflite")]
    assert names.count("DEQUANTIZE") == names.count("QUANTIZE") == 1
    assert (
        "dense_1: it is left in float"
        in octavo("plan", job, sets=[*sets, "target=edgetpu"], status=2).stderr
    )


def test_the_edge_tpu_has_its_own_ends_and_a_cache(job):
    for key, message in [("io=float32", "int8 or uint8"), ("batch=2", "must be 1")]:
        assert (
            message
            in octavo("plan", job, sets=["target=edgetpu", f"export.{key}"], status=2).stderr
        )
    wide = ["target=edgetpu", "model.layers.6.dense.units=20000"]
    assert "comes from the host" in report("plan", job, sets=wide)["notes"][0]


@pytest.mark.parametrize(
    ("file", "sets"),
    [("m.onnx", []), ("m.onnx", ["target=tensorrt"]), ("m.tflite", ["target=edgetpu"])],
)
def test_another_target_is_refused_with_the_command_that_retargets_it(
    file, sets, finished, tmp_path, run
):
    message = octavo("export", finished, "-o", tmp_path / file, sets=sets, status=2).stderr
    assert not (tmp_path / file).exists()
    octavo(*shlex.split(message.splitlines()[-1])[1:], "--run", run, cwd=tmp_path)
    target = json.loads((run / "model.json").read_text())["target"]
    assert target == (sets[0].removeprefix("target=") if sets else "onnxruntime")
    validation = yaml.safe_load((finished / "job.yaml").read_text())["data"]["validation"]
    after = report("eval", run, sets=[f"data.validation={json.dumps(validation)}"])["accuracy"]
    assert after > summary(finished)["stages"][-1]["validation"]["accuracy"] - 0.05


def test_a_run_for_another_target_leaves_no_stale_model(job, run):
    octavo("train", job, sets=["target=onnxruntime"])
    octavo("train", job, "--overwrite")
    assert [path.name for path in run.glob("model.*") if path.suffix != ".json"] == ["model.tflite"]


def test_onnx_runtime_leaves_a_float_layer_in_float_whatever_other_keys_follow(job, run):
    layers = "quantization.layers={conv_2: {float: true}, conv*: {weight_bits: 6}}"
    octavo(
        "train",
        job,
        sets=[
            "target=onnxruntime",
            layers,
            "model.layers.1.conv.batch_norm=false",
            "model.layers.1.conv.bias=false",
        ],
    )
    check_onnxruntime(run / "model.onnx", float_convs=1)


def test_a_float_stage_goes_on_for_any_target(finished, run):
    octavo(
        "train", finished / "checkpoints/stage-0.safetensors", "-o", run, sets=["target=tensorrt"]
    )
    assert check_tensorrt(run / "model.onnx") == 1


def test_what_the_edge_tpu_lacks_is_rewritten_and_the_plan_says_so(tmp_path, run):
    layers = [
        {"conv": {"filters": 160, "kernel": 1, "activation": "leaky_relu"}},
        {
            "conv": {
                "filters": 10,
                "kernel": 3,
                "groups": 5,
                "dilation": [2, 4],
                "activation": "relu",
            }
        },
        {"max_pool": {"name": "after_relu", "size": 3, "stride": 2, "padding": 1}},
        {"conv": {"filters": 10, "kernel": 1}},
        {"concat": {"from": ["after_relu", "conv_3"]}},
        {"max_pool": {"size": [3, 1], "stride": 2, "padding": "same"}},
        {"pad": {"pixels": 1, "mode": "reflect"}},
        {"mean": ["width"]},
        "flatten",
    ]
    job = job_for(tmp_path, {"input": [8, 8, 3], "layers": layers}, "edgetpu")
    rewritten = [
        note.split(": ")[1] for note in report("plan", job)["notes"] if note.startswith("For the")
    ]
    assert sorted(rewritten) == ["conv_1.", "conv_2.", "max_pool_2.", "mean_1.", "pad_1."]
    octavo("train", job)
    check_edge_tpu(run / "model.tflite")
    inputs = samples([8, 8, 3])
    assert (
        predict(run, inputs, tmp_path).tobytes()
        == run_litert(run / "model.tflite", inputs).tobytes()
    )


def test_retargeting_keeps_the_best_float_score_and_the_keys_of_export(job, run, tmp_path):
    """The second stage wrecks the weights, which are then as bad in float."""
    sets = ["train.stages.0.steps=100", "train.stages.1.learning_rate=0.03", "export.io=uint8"]
    octavo("train", job, sets=sets, status=3)
    data = yaml.safe_load(job.read_text())["data"]["train"]["idx"]["images"]
    again = ["quantize", run / "final.safetensors", data, "--target", "micro", "-o", "m.tflite"]
    octavo(*again, cwd=tmp_path, status=3)
    octavo(*again, cwd=tmp_path, sets=["export.max_loss=100"])
    assert json.loads((tmp_path / "m.json").read_text())["inputs"][0]["dtype"] == "uint8"
