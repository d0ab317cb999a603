"""The Python package."""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import octavo
import pytest
import timm
import torch
from harness import BIN, ENV, ROOT, SMALL_JOB, assert_near, idx_source, read_idx, tensor_bytes
from hub import photographs
from litert import run_litert
from torch import nn

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (ENV | {"OCTAVO_PROGRAM": str(BIN / "octavo")}).items():
        monkeypatch.setenv(name, value)


def small_arrays(folder):
    return {
        name: read_idx(idx_source(folder / "data", name, count, seed))
        for name, count, seed in [("train", 203, 1), ("validation", 101, 2)]
    }


def test_a_dict_with_arrays_gives_the_bits_of_the_job_file(finished, tmp_path):
    data, seen = small_arrays(tmp_path), []
    run = octavo.train(SMALL_JOB | {"data": data}, ranks=2, callback=seen.append)
    assert run.path == tmp_path / "runs/job"
    assert tensor_bytes(run.path) == tensor_bytes(finished)
    assert [step.pop("steps") for step in seen] == [28] * 28 and seen == run.metrics
    assert run.model_path.name == "model.tflite" and run.report_path.exists()

    images, labels = data["validation"]
    accuracy = np.mean(np.array(run.classes, int)[run.predict(images).argmax(1)] == labels)
    earlier = octavo.Run("runs/job")
    assert (
        accuracy
        == earlier.evaluate()["accuracy"]
        == run.summary["stages"][1]["validation"]["accuracy"]
    )
    assert earlier.evaluate((images[:40], labels[:40]))["samples"] == 40
    assert "model_data" in earlier.export("model.h").read_text()


def test_paths_in_a_dict_start_from_the_working_folder(tmp_path):
    photographs(tmp_path / "-my 'pictures' é😀")
    assert "3 classes" in octavo.init("-my 'pictures' é😀", from_scratch=True)["found"]
    job = {
        "data": {"train": {"image_folder": "-my 'pictures' é😀"}},
        "model": {"input": [8, 8, 3], "layers": ["flatten", {"dense": {"units": np.int64(3)}}]},
        "train": {"batch": 4, "stages": [{"mode": "float", "steps": 2}]},
    }
    assert octavo.plan(job)["trainable_parameters"] == 8 * 8 * 3 * 3 + 3
    run = octavo.train(job, set={"train.stages.0.steps": 3, "name": "yes"})
    assert run.path.name == "yes" and run.summary["step"] == 3 and run.model_path is None


@pytest.mark.parametrize("ranks", [1, 2])
def test_exceptions_carry_the_message(ranks, job):
    with pytest.raises(octavo.BadInputError, match="Did you mean 'batch'"):
        octavo.train(job, set={"train.bacth": 8}, ranks=ranks)
    with pytest.raises(octavo.OctavoError, match="Training diverged") as caught:
        octavo.train(job, set={"train.stages.0.learning_rate": 1e30}, ranks=ranks)
    assert caught.value.status == 3


@pytest.mark.parametrize("ranks", [1, 2])
def test_ctrl_c_leaves_a_checkpoint_and_needs_no_pytorch(ranks, job, run):
    script = f"""
import sys
sys.modules["torch"] = None
import octavo
try:
    octavo.train({str(job)!r}, ranks={ranks}, set={{"train.stages.0.steps": 10**6}},
                 callback=lambda step: step["step"] == 5 and print("under way", flush=True))
except KeyboardInterrupt as stop:
    print(stop.path)
"""
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    options = {"env": env, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], **options) as python:
        assert python.stdout.readline() == "under way\n"
        os.killpg(python.pid, signal.SIGINT)
        assert python.stdout.read() == f"{run}\n"
    stopped = octavo.Run(run).summary
    assert stopped["status"] == "stopped"
    assert list(run.glob(f"checkpoints/step-*{stopped['step']}.safetensors"))


def test_a_callback_that_raises_stops_the_run_with_a_checkpoint(job, run):
    with pytest.raises(ZeroDivisionError):
        octavo.train(job, set={"train.stages.0.steps": 10**6}, callback=lambda _: 1 / 0)
    assert octavo.Run(run).summary["status"] == "stopped"


@pytest.mark.parametrize("in_notebook", [False, True])
def test_progress_has_a_bar_only_for_people(in_notebook, job, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    octavo.train(job)
    assert all(text in sys.stderr.getvalue() for text in ["validation: loss", "The model is"])
    assert ("\r[" in sys.stderr.getvalue()) == in_notebook


def float_outputs(run, source, inputs):
    """Of the run's trained weights, by octavo's float kernels."""
    stages = [{"mode": "float", "steps": 0}]
    job = {
        "data": {"train": source},
        "model": {"weights": run.path / "final.safetensors"},
        "train": {"batch": 2, "loss": "none", "precision": "fp32", "stages": stages},
    }
    return octavo.train(job, output="in-float").predict(inputs, raw=True)


def test_a_timm_model_gives_an_exact_tflite_and_gets_its_weights_back(tmp_path):
    torch.manual_seed(0)
    model = timm.create_model("test_efficientnet", num_classes=10, bn_momentum=1)
    model.pretrained_cfg |= {"input_size": (3, 32, 32), "crop_pct": 0.8}
    inputs = torch.randn(16, 3, 32, 32)
    model(inputs)
    before = model.eval()(inputs).detach().numpy()
    tuning = {"train.stages.2.keep_best": False, "train.stages.2.learning_rate": 1e-3}
    plain = {
        "quantization.rounding": "nearest",
        "quantization.activation_bits": 8,
        "export.max_loss": 100,
    }
    pictures = photographs(tmp_path / "pictures")
    run = octavo.quantize(model, pictures, output="model.tflite", tune=3, set=tuning | plain)

    steps = json.loads((tmp_path / "model.json").read_text())["preprocessing"]
    assert (tuple(steps["mean"]), steps["resize"]) == (model.pretrained_cfg["mean"], 40)
    channels_last = inputs.permute(0, 2, 3, 1).numpy()
    assert np.array_equal(run_litert(run.model_path, channels_last), run.predict(inputs, raw=True))
    run.load_into(model)
    after = model(inputs).detach().numpy()
    assert np.abs(after - before).max() > 0.01 * np.abs(before).max()
    assert_near(float_outputs(run, {"image_folder": pictures}, inputs), after, 1e-4)


class Tangled(nn.Module):
    """Has weights that the importer reorders, transposes, renames or would tie."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 8, 3, 2, bias=False), nn.BatchNorm2d(8), nn.ReLU())
        self.position = nn.Parameter(torch.randn(1, 9, 8))
        block = nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True)
        self.blocks = nn.TransformerEncoder(block, 2)
        self.side, self.head = nn.Linear(72, 3), nn.Linear(8, 3)

    def forward(self, x):
        x = self.stem(x)
        tokens = self.blocks(x.flatten(2).transpose(1, 2) + self.position)
        return self.head(tokens.mean(1)) + self.side(x.flatten(1))


def test_trained_weights_go_back_under_their_own_names():
    torch.manual_seed(0)
    model, inputs, labels = Tangled(), torch.randn(32, 2, 7, 7), torch.arange(32) % 3
    first = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    stages = [{"mode": "float", "steps": 6, "learning_rate": 0.01}]
    job = {"data": {"train": (inputs, labels)}, "train": {"batch": 16, "stages": stages}}
    run = octavo.train(job, model=model)
    assert model.training and all(
        torch.equal(first[name], now) for name, now in model.state_dict().items()
    )

    fresh = Tangled()
    run.load_into(fresh)
    assert_near(
        float_outputs(run, {"npy": {"inputs": inputs}}, inputs),
        fresh.eval()(inputs).detach().numpy(),
        1e-4,
    )
    unchanged = [name for name, now in fresh.state_dict().items() if torch.equal(first[name], now)]
    assert unchanged in ([], ["stem.1.num_batches_tracked"])
    with pytest.raises(octavo.BadInputError, match="is not the network of"):
        run.load_into(nn.Linear(3, 3))
    with pytest.raises(octavo.BadInputError, match="holds a run of another module"):
        octavo.train(job, model=fresh)


def test_a_module_with_several_inputs():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.conv = nn.Embedding(20, 6), nn.Linear(4, 6)

        def forward(self, ids, readings):
            return self.table(ids).mean(1) + self.conv(readings)

    data = {"ids": RANDOM.integers(0, 20, (200, 5)), "readings": RANDOM.random((200, 4), "f4")}
    model = Pair()
    expected = model(**{name: torch.tensor(array) for name, array in data.items()}).detach().numpy()
    run = octavo.quantize(model, data, "pair.tflite")
    assert_near(run.predict(data), expected, 0.05)
    fresh = Pair()
    run.load_into(fresh)
    torch.testing.assert_close(fresh.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_module_whose_input_is_unknown_or_wrong_is_refused(tmp_path):
    model = nn.Conv2d(3, 4, 3)
    with pytest.raises(octavo.BadInputError, match="example="):
        octavo.quantize(model, tmp_path, "model.tflite")
    with pytest.raises(octavo.BadInputError, match="channels last"):
        octavo.quantize(model, np.zeros((9, 3, 8, 8), "f4"), "model.tflite")


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head, self.activation = nn.Conv1d(4, 6, 3), nn.Linear(6, 2), torch.relu

    def forward(self, x):
        return self.head(self.activation(self.conv(x)).mean(2))


def test_a_run_knows_its_module_by_what_it_computes():
    model, inputs, labels = Sequences(), torch.randn(32, 4, 4), torch.arange(32) % 2
    train = {"batch": 16, "precision": "fp32", "stages": [{"mode": "float", "steps": 4}]}
    job = {"data": {"train": [inputs, labels]}, "train": train}
    octavo.train(job, model=model, stop_at_step=2)
    model.activation = torch.tanh
    with pytest.raises(octavo.BadInputError, match="holds a run of another module"):
        octavo.train(job, model=model)
    model.activation = torch.relu
    assert octavo.train(job, model=model).summary["step"] == 4

    model.activation = torch.tanh
    run = octavo.train(job, model=model, overwrite=True)
    run = octavo.train(run, output=run, set={"data.validation": (-inputs, labels)}, overwrite=True)
    assert len(list(run.path.glob("inputs/module-*"))) == 1
    run.load_into(model)
    assert_near(run.predict(inputs), model(inputs).detach().numpy(), 1e-4)


def test_a_zoo_model_goes_into_a_module_with_its_names():
    stages = [{"mode": "float", "steps": 1}]
    inputs, labels = torch.randn(4, 3, 32, 32), torch.arange(4) % 2
    job = {
        "data": {"train": (inputs, labels)},
        "model": {"zoo": "resnet18", "classes": 2, "input": [32, 32, 3]},
        "train": {"batch": 4, "precision": "fp32", "stages": stages},
    }
    run, model = octavo.train(job), timm.create_model("resnet18", num_classes=2).eval()
    run.load_into(model)
    assert_near(run.predict(inputs, raw=True), model(inputs).detach().numpy(), 1e-4)


def test_what_a_job_cannot_hold_is_named():
    with pytest.raises(octavo.BadInputError, match="cannot hold a DataLoader"):
        octavo.plan({"data": {"train": torch.utils.data.DataLoader([1])}})
