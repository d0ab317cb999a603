"""The targets xnnpack and micro give octavo's bytes in the runtimes of devices."""

import numpy as np
import pytest
import yaml
from devices import left_by_vela, left_by_xnnpack, micro_arena, run_micro, run_on_arm
from harness import (
    ROOT,
    made_up_data,
    octavo,
    predict,
    random_samples,
    report,
    training_forward,
    write_job,
)
from litert import run_litert
from random_graphs import random_model
from target_rules import tflite_operators

CASES = {
    name: case | {"layers": [*case["layers"], "flatten"]}
    for name, case in yaml.safe_load((ROOT / "tests/op_cases.yaml").read_text()).items()
    if not name.startswith("float_")
}
# The ops whose 16-bit forms differ among the runtimes, or that TFLite Micro has only in int8.
WIDE = ["attention", "embedding", "leaky_relu", "other_norms", "softmax", "waves"]


def job_for(folder, target, model, **quantization):
    folder.mkdir(exist_ok=True)
    stages = [{"mode": "qat", "steps": 2, "learning_rate": 1e-4}]
    job = {
        "target": target,
        "data": made_up_data(model, 0.05),
        "model": model,
        "quantization": quantization,
        "train": {"batch": 16, "stages": stages},
    }
    return write_job(folder, job)


def trained(folder, target, model, **quantization):
    """The export, some inputs, and what `predict` gives for them."""
    octavo("train", job_for(folder, target, model, **quantization))
    inputs = random_samples({"layers": [""]} | model, 1, 5)
    return folder / "run/model.tflite", inputs, predict(folder / "run", inputs, folder)


def assert_exact_in_xnnpack(exports):
    on_arm = run_on_arm({model: inputs for model, inputs, _ in exports})
    for model, inputs, ours in exports:
        assert len(np.unique(ours)) > 10, model
        assert np.array_equal(run_litert(model, inputs, reference=False), ours), model
        assert np.array_equal(on_arm[model], ours), model


def test_every_op_gives_the_same_bytes_in_xnnpack_on_both_processors(tmp_path):
    exports = [trained(tmp_path / name, "xnnpack", model) for name, model in CASES.items()]
    exports += [
        trained(tmp_path / f"wide_{name}", "xnnpack", CASES[name], activation_bits=16)
        for name in WIDE
    ]
    assert_exact_in_xnnpack(exports)


def test_random_graphs_give_the_same_bytes_in_xnnpack_on_both_processors(tmp_path):
    seeds = [*range(18), 59, 130]  # The last two have means on ties.
    assert_exact_in_xnnpack(
        [trained(tmp_path / str(seed), "xnnpack", random_model(seed)) for seed in seeds]
    )


def test_products_and_means_that_lie_on_ties_round_alike_on_both_processors(tmp_path):
    """The scales are powers of two, so x86-64 would round every other tie down, and Arm up."""
    layers = [
        {"mul": {"from": ["input", "input"]}},
        {"mean": {"axes": ["width"]}},
        "flatten",
        {"dense": {"units": 9}},
    ]
    ranges = {"input": [-16, 15.875], "mul_1": [0, 127.5], "mean_1": [0, 127.5]}
    settings = {name: {"range": interval} for name, interval in ranges.items()}
    export = trained(tmp_path, "xnnpack", {"input": [9, 2, 7], "layers": layers}, layers=settings)
    assert [name for name, *_ in tflite_operators(export[0])][:2] == ["MUL", "QUANTIZE"]
    assert_exact_in_xnnpack([export])
    model, inputs, ours = export
    assert np.array_equal(training_forward(model.parent, inputs, tmp_path), ours)


@pytest.mark.parametrize(
    "name", ["prelu", "hard_swish", "relu6_alone", "products", "squeeze_and_excite"]
)
def test_xnnpack_takes_every_operator(name, tmp_path):
    model, _, _ = trained(tmp_path, "xnnpack", CASES[name])
    assert left_by_xnnpack(model) == []


@pytest.mark.parametrize("target", ["tflite", "micro"])
def test_a_leaky_relu_rescales_by_the_exact_ratio(target, tmp_path):
    """These scales are a hair from 3 to 2, which a division in float32 would make them."""
    ranges = {"input": {"range": [0, 0.21]}, "leaky_relu_1": {"range": [0, 0.14]}}
    model, inputs, _ = trained(
        tmp_path,
        target,
        {"input": [200], "layers": ["leaky_relu", {"dense": {"units": 9}}]},
        layers=ranges,
    )
    theirs = (run_micro if target == "micro" else run_litert)(model, inputs / 20)
    assert np.array_equal(predict(model.parent, inputs / 20, tmp_path), theirs)


@pytest.mark.parametrize(
    ("name", "quantization"),
    [(name, {}) for name in CASES]
    + [(name, {"activation_bits": 16}) for name in WIDE]
    + [(name, {"weight_bits": 4}) for name in ("wide_residual", "wide_depthwise")],
)
def test_every_op_gives_the_same_bytes_in_tflite_micro(name, quantization, tmp_path, capfd):
    model, inputs, ours = trained(tmp_path, "micro", CASES[name], **quantization)
    assert len(np.unique(ours)) > 10
    assert np.array_equal(run_micro(model, inputs), ours)
    plan = report("plan", tmp_path / "small.yaml")
    assert plan["arena_bytes"] == pytest.approx(micro_arena(model, capfd), rel=0.1)
    assert plan["flash_bytes"] == pytest.approx(model.stat().st_size, rel=0.05)
    assert np.array_equal(run_micro(model, inputs[:1], plan["arena_to_reserve"]), ours[:1])


@pytest.mark.parametrize("function", ["sigmoid", "tanh"])
def test_the_tables_of_tflite_micro_hold_for_many_scales(function, tmp_path):
    reaches = np.geomspace(0.3, 40, 60)
    layers = [
        layer
        for i in range(len(reaches))
        for layer in (
            {"batch_norm": {"name": f"x{i}", "from": ["input"]}},
            {function: {"name": f"y{i}"}},
            {"dense": {"units": 4, "name": f"z{i}"}},
        )
    ]
    layers += [
        {"concat": {"from": [f"z{i}" for i in range(j, j + 6)], "name": f"c{j}"}}
        for j in range(0, 60, 6)
    ]
    layers.append({"concat": {"from": [f"c{j}" for j in range(0, 60, 6)]}})
    ranges = {f"x{i}": {"range": [-float(r), float(r)]} for i, r in enumerate(reaches)}
    model, inputs, ours = trained(
        tmp_path, "micro", {"input": [64], "layers": layers}, layers=ranges
    )
    assert np.array_equal(run_micro(model, inputs), ours)


def test_a_long_concatenation_runs_in_tflite_micro(tmp_path):
    layers = [{"dense": {"units": 3, "name": f"d{i}", "from": ["input"]}} for i in range(23)]
    layers.append({"concat": {"from": [f"d{i}" for i in range(23)]}})
    model, inputs, ours = trained(tmp_path, "micro", {"input": [8], "layers": layers})
    assert np.array_equal(run_micro(model, inputs), ours)


@pytest.mark.parametrize(
    "name", ["gelu", "resize_bilinear_corners", "resize_nearest", "broadcasts", "picking"]
)
def test_what_an_ethos_u_lacks_is_replaced(name, tmp_path):
    model, _, _ = trained(tmp_path, "micro", CASES[name])
    assert left_by_vela(model) == []
    notes = " ".join(report("plan", tmp_path / "small.yaml")["notes"])
    assert "For a microcontroller" in notes and "to the CPU" not in notes
    assert ("approximated" in notes) == (name == "gelu")


def test_plan_names_the_layers_that_an_ethos_u_leaves(tmp_path):
    model, _, _ = trained(tmp_path, "micro", CASES["l2_normalize"])
    assert left_by_vela(model) == ["L2_NORMALIZATION"]
    assert "to the CPU: l2_normalize_1." in octavo("plan", tmp_path / "small.yaml").stdout
