"""Custom ops, and layers left in float."""

import subprocess

import numpy as np
import pytest
from harness import (
    LIB,
    ROOT,
    assert_near,
    octavo,
    own_op,
    predict,
    report,
    scored,
    snake_job,
    summary,
    tensor_bytes,
)
from litert import run_litert
from safetensors.numpy import load_file

PLUGIN = f"plugins={LIB}/libsnake.so"


@pytest.fixture
def job(tmp_path):
    return snake_job(tmp_path)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_its_parameters_learn_in_both_stages_and_across_a_resume(optimizer, job, run, tmp_path):
    sets = [f"train.optimizer={optimizer}"]
    octavo("train", job, "-o", tmp_path / "unbroken", sets=sets)
    octavo("train", job, "--stop-at-step", 17, sets=sets, status=75)
    octavo("train", run, ranks=2)
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "unbroken")
    after_float, after_qat = (
        load_file(run / f"checkpoints/stage-{n}.safetensors")["wave.frequency"] for n in (0, 1)
    )
    assert not np.array_equal(after_float, np.ones(16))
    assert not np.array_equal(after_qat, after_float)


def test_qat_is_refused_until_the_layer_is_left_in_float(job, run):
    octavo("train", job, sets=["quantization=null", "train.stages.1=null"])
    further = "train.stages.+={mode: ptq}"
    error = octavo("train", run, sets=[further], status=2).stderr
    assert "wave is the op custom:snake, which has no integer form" in error
    octavo("train", run, sets=[further, error.split("'")[-2]])


def test_a_checkpoint_names_its_plugin_but_never_loads_it(job, run, tmp_path):
    assert "will end without an export" in octavo("train", job).stderr
    assert str(LIB).encode() not in (run / "final.safetensors").read_bytes()
    assert "from the plug-in libsnake.so" in octavo("eval", run, status=2).stderr
    assert scored(run, sets=[PLUGIN]) == summary(run)["stages"][1]["validation"]
    assert report("inspect", run)["plugins"] == ["libsnake.so"]
    assert (
        "wave is the op custom:snake"
        in octavo("export", run, "-o", tmp_path / "m.tflite", status=2).stderr
    )


def test_any_layer_may_be_left_in_float_and_the_last_match_wins(job, run, tmp_path):
    sets = [
        "model.layers.4=null",
        "quantization.layers={'*': {float: true}, 'dense_?': {float: false}}",
    ]
    octavo("train", job, sets=sets)
    assert set(report("inspect", run)["ranges"]) == {
        "input.range",
        "dropout_1.range",
        "dense_1.range",
        "dense_2.range",
    }
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.8
    inputs = np.random.default_rng(0).random((8, 12, 12, 1), np.float32)
    assert_near(run_litert(run / "model.tflite", inputs), predict(run, inputs, tmp_path), 0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("plugins=null", "Name its library in 'plugins'"),
        ("plugins=/missing.so", "Check the path"),
        ("model.layers.4.custom.op=snek", "Did you mean 'snake'"),
        ("model.layers.4.custom.settings.gian=1", "Did you mean 'gain'"),
        ("model.layers.4.custom.settings.frequency=0", "must be above 0"),
        ("quantization.layers.wav.float=true", "matches no layer"),
    ],
)
def test_mistakes_are_explained(change, message, job):
    assert message in octavo("plan", job, sets=[change], status=2).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int other;", "is no plug-in"),
        ("int p[4] = {99}; int* octavo_plugin(void) { return p; }", "ABI 99"),
    ],
)
def test_a_library_that_is_not_ours_is_refused(source, message, job, tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "x.so"],
        input=source,
        text=True,
        check=True,
    )
    assert message in octavo("plan", job, sets=[f"plugins={tmp_path}/x.so"], status=2).stderr


def test_the_example_learns(run):
    octavo("train", ROOT / "examples/snake/job.yaml", "-o", run, sets=[PLUGIN])
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('return "out of luck";', "out of luck"),
        ('throw std::runtime_error("boom");', "it threw 'boom'"),
        ("return nullptr;", "unwritten"),
    ],
)
def test_a_forward_pass_that_fails_is_named(body, message, job, run, tmp_path):
    log = octavo("train", job, sets=own_op(tmp_path, body), status=3).stderr
    assert "The op own of a plug-in failed" in log
    assert message in log
    assert summary(run)["status"] == "failed"
