"""The debugger finds a planted fault, and its advice fixes it."""

from html.parser import HTMLParser

import numpy as np
import pytest
from harness import octavo, report, simulated, summary, write_job
from safetensors.numpy import load_file, save_file


@pytest.fixture
def table(tmp_path):
    """A job on 52 features, the last of which is always zero."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 8, 2000)
    rows = random.normal(0, 0.6, (8, 52))[labels] + random.normal(0, 1, (2000, 52))
    rows[:, -1] = 0
    np.save(tmp_path / "x.npy", rows.astype(np.float32))
    np.save(tmp_path / "y.npy", labels)
    layers = [*[{"dense": {"units": 64, "activation": "relu"}}] * 3, {"dense": {"units": 8}}]
    job = {
        "data": {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}, "holdout": 0.25},
        "model": {"input": [52], "layers": layers},
        # Calibration's own methods would fix most of the faults.
        "quantization": {
            "calibration": "min_max",
            "equalize": False,
            "bias_correction": False,
            "rounding": "nearest",
            "activation_bits": 8,
        },
        "export": {"max_loss": 100},
        "train": {
            "batch": 64,
            "stages": [{"mode": "float", "epochs": 8, "learning_rate": 3e-3}, {"mode": "ptq"}],
        },
    }
    return write_job(tmp_path, job)


def accuracy(job, sets):
    return report("train", job, "--overwrite", sets=sets)["stages"][-1]["validation"]["accuracy"]


def assert_found_and_cured(job, sets, name, cause, healthy):
    assert accuracy(job, sets) < healthy - 0.05
    worst = report("debug", job.parent / "run", "--samples", 50)["layers"][0]
    assert (worst["name"], cause in worst["cause"]) == (name, True)
    assert accuracy(job, [*sets, *worst["advice"]]) > healthy - 0.015


def with_weights(job, change):
    """Plants a fault that leaves the float model's outputs as they are."""
    healthy = accuracy(job, [])
    tensors = load_file(job.parent / "run/final.safetensors")
    tensors = {
        name: a.copy() for name, a in tensors.items() if "/" not in name and "range" not in name
    }
    change(tensors)
    save_file(tensors, job.parent / "w.safetensors")
    return [f"model.weights={job.parent}/w.safetensors", "train.stages=[{mode: ptq}]"], healthy


def test_outlier_weights(table):
    def plant(tensors):
        tensors["dense_2.weight"][0], tensors["dense_2.bias"][0] = 0, -1
        tensors["dense_3.weight"][:, 0] = 100

    sets, healthy = with_weights(table, plant)
    assert_found_and_cured(table, sets, "dense_3", "weights", healthy)


def test_one_huge_channel(table):
    def plant(tensors):
        tensors["dense_2.bias"][0], tensors["dense_3.weight"][:, 0] = 3000, 0

    sets, healthy = with_weights(table, plant)
    assert_found_and_cured(table, sets, "dense_2", "number 0 reaches", healthy)


def test_a_range_far_too_narrow(table):
    sets = ["quantization.layers.dense_1.calibration.percentile=2"]
    assert_found_and_cured(table, sets, "dense_1", "too narrow", accuracy(table, []))


def test_an_unscaled_column(table, tmp_path):
    healthy = accuracy(table, [])
    rows = np.load(tmp_path / "x.npy")
    rows[:, 7] *= 1000
    np.save(tmp_path / "x.npy", rows)
    assert_found_and_cured(table, [], "input", "number 7 reaches", healthy)


def test_a_float_checkpoint_is_calibrated_under_any_scheme(table, run):
    octavo("train", table)
    in_float = run / "checkpoints/stage-0.safetensors"
    assert report("debug", in_float) == report("debug", run)
    sets = ["target=tensorrt", "quantization.layers.dense_2.weight_bits=2"]
    worst = report("debug", in_float, sets=sets)["layers"][0]
    assert worst["advice"] == ["quantization.layers.dense_2.weight_bits=8"]


def test_the_figures_are_those_of_the_two_models(finished):
    found = report("debug", finished, "--samples", 1000)
    assert found["integer"] == summary(finished)["stages"][1]["validation"]
    layers = {layer["name"]: layer for layer in found["layers"]}
    assert layers.keys() == {"input", "conv_1", "conv_2", "add_1", "dense_1", "dense_2"}
    # Rounding alone leaves an error that is uniform over a step, but for a ReLU's zeros.
    assert 0.15 < layers["add_1"]["error_steps"] < 12**-0.5
    assert layers["input"]["snr_alone"] == layers["input"]["snr_accumulated"]
    assert (
        layers["dense_2"]["snr_accumulated"] == found["snr_output"] < layers["dense_2"]["snr_alone"]
    )


def test_it_runs_on_a_gpu(finished):
    assert (
        report("debug", finished, "--device", "gpu", env=simulated())["integer"]
        == report("debug", finished)["integer"]
    )


def test_the_page_stands_alone_and_names_stay_text(table, run, tmp_path):
    name = "<script>&'x"
    octavo(
        "train",
        table,
        sets=[f'name="{name}"', f'model.layers.1={{dense: {{units: 9, name: "{name}"}}}}'],
    )
    octavo("debug", run, "-o", tmp_path / "report.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert not {"script", "src", "href"} & set(tags)
    assert tags.count("svg") == 3 + 5
    assert name in texts and f"Quantization of {name}" in texts
    assert ".html" in octavo("debug", run, "-o", run / "final.safetensors", status=2).stderr


def test_clipping_that_does_good_is_no_suspect(tmp_path, run):
    rows = np.random.default_rng(0).normal(0, 1, (400, 2)).astype(np.float32)
    np.save(tmp_path / "y.npy", (rows[:, 0] > 0).astype(int))
    np.save(tmp_path / "x.npy", rows)
    rows[::20, 0] *= -300
    np.save(tmp_path / "glitches.npy", rows)
    sources = {"train": "x.npy", "validation": "glitches.npy"}
    job = {
        "data": {key: {"npy": {"inputs": x, "labels": "y.npy"}} for key, x in sources.items()},
        "model": {"input": [2], "layers": [{"dense": {"units": 2}}]},
        "train": {"batch": 50, "stages": [{"mode": "float", "steps": 50, "learning_rate": 0.1}]},
    }
    octavo("train", write_job(tmp_path, job))
    layers = report("debug", run, "--samples", 400)["layers"]
    assert all(layer["clipped"] > 0.02 and not layer["advice"] for layer in layers)


def test_a_raw_column_comes_before_the_weights_that_make_up_for_it(table, tmp_path):
    def plant(tensors):
        tensors["dense_1.weight"][:, 7] /= 100
        tensors["dense_1.bias"] -= 3000 * tensors["dense_1.weight"][:, 7]

    sets, healthy = with_weights(table, plant)
    rows = np.load(tmp_path / "x.npy")
    rows[:, 7] = 100 * rows[:, 7] + 3000
    np.save(tmp_path / "x.npy", rows)
    assert_found_and_cured(table, sets, "input", "number 7 reaches", healthy)


def test_a_healthy_model_has_no_suspects(table, run):
    octavo("train", table)
    assert not any(layer["advice"] for layer in report("debug", run)["layers"])
