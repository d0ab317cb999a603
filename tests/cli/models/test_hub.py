"""Models by name, and the jobs that `init` starts from them."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import timm
import torch
import yaml
from harness import (
    ENV,
    assert_near,
    command,
    metrics,
    octavo,
    report,
    summary,
    tensor_bytes,
    write_job,
)
from hub import photographs, serving, timm_files
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from PIL import Image
from shapes import draw_shapes
from torch import nn

REPOSITORY, NAME = "someone/tiny.v1", "hf:someone/tiny.v1"


@pytest.fixture(scope="module")
def tiny():
    return timm_files("mobilenetv2_050")


@pytest.fixture
def hub(tmp_path, tiny):
    with serving(tmp_path / "home") as hub:
        hub.commit = hub.publish(REPOSITORY, tiny[1])
        yield hub


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return photographs(tmp_path_factory.mktemp("pictures"))


@pytest.fixture
def job(tmp_path, pictures):
    train = {"batch": 8, "stages": [{"mode": "float", "steps": 4}]}
    data = {"train": {"image_folder": str(pictures)}}
    return write_job(tmp_path, {"data": data, "model": {"weights": NAME}, "train": train})


def test_a_name_brings_the_network_and_its_preprocessing(hub, tiny, job, run, pictures, tmp_path):
    sets = ["train.loss=none", "train.stages.0.steps=0"]
    octavo("train", job, sets=sets, env=hub.env, ranks=2)
    assert hub.downloads() == 1
    recorded = yaml.safe_load((run / "job.yaml").read_text())["model"]
    assert recorded["weights"] == f"{NAME}@{hub.commit}/model.safetensors"

    octavo("predict", run, pictures, "-o", tmp_path / "outputs.npy")
    settings = json.loads(tiny[1]["config.json"])["pretrained_cfg"]
    prepare = timm.data.create_transform(**settings, interpolation="bilinear")
    inputs = torch.stack([prepare(Image.open(path)) for path in sorted(pictures.glob("*/*"))])
    assert_near(np.load(tmp_path / "outputs.npy"), tiny[0](inputs).detach().numpy(), 0.05)


def test_the_cache_is_that_of_huggingface_hub(hub, tiny, job):
    octavo("plan", job, env=hub.env)
    for name, content in tiny[1].items():
        with open(try_to_load_from_cache(REPOSITORY, name, hub.cache), "rb") as file:
            assert file.read() == content
    shutil.rmtree(hub.cache)
    for name in tiny[1]:
        hf_hub_download(REPOSITORY, name, cache_dir=hub.cache, endpoint=hub.url)
    hub.requests.clear()
    octavo("plan", job, env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert not hub.requests
    octavo("plan", job, env=hub.env)
    assert hub.downloads() == 0


def test_processes_side_by_side_download_once(hub, job):
    plans = [subprocess.Popen(command("plan", job), env=hub.env) for _ in range(3)]
    assert [plan.wait() for plan in plans] == [0, 0, 0]
    assert hub.downloads() == 1


def test_a_run_keeps_its_commit_and_resumes_without_the_hub(hub, job, run, tmp_path):
    octavo("train", job, "-o", tmp_path / "unbroken", env=hub.env)
    octavo("train", job, "--stop-at-step", 2, env=hub.env, status=75)
    newer = hub.publish(REPOSITORY, timm_files("mobilenetv2_050", seed=1)[1])
    for other in ["hf:someone/else", f"{NAME}@{newer}", f"{NAME}/other.safetensors"]:
        error = octavo("train", job, sets=[f"model.weights={other}"], status=2).stderr
        assert f"the run began from {NAME}@{hub.commit}" in error
    octavo("train", job)
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "unbroken")
    assert hub.commit in (run / "job.yaml").read_text()
    octavo("train", run / "job.yaml", "-o", tmp_path / "again", env=hub.env)
    assert tensor_bytes(tmp_path / "again") == tensor_bytes(run)
    octavo("train", job, "--overwrite", env=hub.env)
    assert newer in (run / "job.yaml").read_text()


def test_a_damaged_file_is_never_used(hub, job):
    hub.damage = lambda content: content[:-1] + bytes([content[-1] ^ 1])
    assert "another hash than the Hub states" in octavo("plan", job, env=hub.env, status=1).stderr
    assert not [path for path in hub.cache.glob("*/blobs/*") if path.stat().st_size > 1000]
    hub.damage = lambda content: content
    octavo("plan", job, env=hub.env)
    (weights,) = hub.cache.glob("*/snapshots/*/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    octavo("plan", job, env=hub.env | {"HF_HUB_OFFLINE": "1"}, status=2)
    octavo("plan", job, env=hub.env)
    assert hub.downloads() == 3


def test_without_a_network_the_error_says_which_file_to_put_where(hub, tiny, job):
    hub.shutdown()
    hub.server_close()
    lines = octavo("plan", job, env=hub.env, status=2).stderr.splitlines()
    assert "model.weights" in lines[0]
    for line in lines:
        path = hub.cache / line.split("put it at ")[1]
        assert f"{hub.url}/{REPOSITORY}/resolve/main/{path.name}" in line
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tiny[1][path.name])
    octavo("plan", job, env=hub.env)


def test_the_token_goes_to_the_hub_alone(hub, job, run):
    hub.cache.parent.mkdir()
    (hub.cache.parent / "token").write_text("hf_secret\n")
    octavo("train", job, env=hub.env)
    sent = {(path.startswith("/large/"), token) for _, path, token in hub.requests}
    assert sent == {(False, "Bearer hf_secret"), (True, None)}
    assert not [
        path for path in run.rglob("*.*") if path.is_file() and b"secret" in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:someone/missing", "set HF_TOKEN"),
        ("hf:someone/tiny.v1/other.safetensors", "has no other.safetensors"),
        ("hf:someone/odd", "the zoo does not have its architecture, convnext_atto"),
        ("hf:someone/tiny.v1/../../x", "does not name a model"),
        ("hf:someone/tiny.v1@", "does not name a model"),
        ("hf:", "does not name a model"),
    ],
)
def test_bad_names_are_explained(name, message, hub, job):
    hub.publish("someone/odd", {"config.json": b'{"architecture": "convnext_atto"}'})
    assert (
        message
        in octavo("plan", job, sets=[f"model.weights='{name}'"], env=hub.env, status=2).stderr
    )


def tint_classifier(path, classes=3, side=32):
    """For pixels of -1 to 1. It knows blue, green and red, in the order of their folders."""
    model = nn.Sequential(
        nn.Conv2d(3, 3, 1, bias=False),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(3, classes),
    )
    model[0].weight.data = 30 * torch.eye(3).flip(0)[:, :, None, None].contiguous()
    model[4].weight.data = torch.eye(classes, 3)
    model[4].bias.data = torch.zeros(classes)
    torch.onnx.export(model, (torch.zeros(1, 3, side, side),), path, dynamo=False)
    return path


def test_a_repository_with_an_onnx_file_is_quantized(hub, pictures, tmp_path):
    preprocessor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "do_center_crop": True}
    preprocessor |= {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
    files = {"onnx/model.onnx": tint_classifier(tmp_path / "m.onnx").read_bytes()}
    hub.publish(
        "someone/tints", files | {"preprocessor_config.json": json.dumps(preprocessor).encode()}
    )
    octavo("quantize", "hf:someone/tints", pictures, "-o", "out.tflite", env=hub.env, cwd=tmp_path)
    steps = json.loads((tmp_path / "out.json").read_text())["preprocessing"]
    assert steps == {"divide_by": 255, "mean": [0.5] * 3, "std": [0.5] * 3, "resize": 40}


def initialized(data, folder, *flags, env=ENV):
    found = report("init", data, "-o", folder / "job.yaml", *flags, env=env)
    return found, yaml.safe_load((folder / "job.yaml").read_text())


def test_init_trains_a_head_on_a_pretrained_backbone_first(hub, pictures, tmp_path, run):
    _, files = timm_files("efficientnet_lite0")
    hub.publish("timm/efficientnet_lite0.ra_in1k", files)
    found, job = initialized(pictures, tmp_path, env=hub.env)
    assert found["pretrained"] == job["model"]["weights"] == "hf:timm/efficientnet_lite0.ra_in1k"
    assert found["seconds"] > 0
    assert job["data"]["normalize"]["mean"] == [0.3, 0.4, 0.5]
    head, tuning, qat = job["train"]["stages"]
    assert head["learning_rate"] > tuning["learning_rate"] > qat["learning_rate"]
    sets = ["train.stages.2=null", "train.stages.1=null", "train.stages.0.steps=2"]
    octavo("train", tmp_path / "job.yaml", "-o", run, sets=sets, env=hub.env)
    changed = {
        name
        for name, value in tensor_bytes(run).items()
        if value not in files["model.safetensors"]
        and value.strip(b"\0")
        and name.endswith(("weight", "running_mean"))
        and "/" not in name
    }
    assert changed == {"classifier.weight"}

    (tmp_path / "boxes").mkdir()
    draw_shapes(tmp_path / "boxes", "train", 12, 1)
    _, job = initialized(
        tmp_path / "boxes", tmp_path / "boxes", "--model", "efficientdet_lite0", env=hub.env
    )
    assert job["model"]["weights"] == found["pretrained"]
    assert "blocks" in job["train"]["stages"][0]["freeze"]


@pytest.mark.parametrize("flags", [["--from-scratch"], []])
def test_init_starts_from_scratch_when_told_or_without_weights(flags, hub, pictures, tmp_path):
    found, job = initialized(pictures, tmp_path, *flags, env=hub.env)
    assert "layers" in job["model"] and found["pretrained"] is None
    assert (
        bool(hub.requests) == any("from scratch" in note for note in found["notes"]) == (not flags)
    )


def test_init_takes_a_name(hub, pictures, tmp_path):
    _, job = initialized(pictures, tmp_path, "--model", NAME, env=hub.env)
    assert job["model"]["zoo"] == {"name": "mobilenet_v2", "width": 0.5}
    error = octavo("init", pictures, "--model", "resnet81", cwd=hub.cache, status=2).stderr
    assert "resnet18" in error and not (hub.cache / "job.yaml").exists()


@pytest.mark.parametrize("classes", [3, 5])
def test_init_takes_an_onnx_file(classes, pictures, tmp_path, run):
    model = tint_classifier(tmp_path / "model.onnx", classes)
    _, job = initialized(pictures, tmp_path, "--model", model)
    assert job["model"] == {"onnx": "model.onnx"} | ({} if classes == 3 else {"classes": 3})
    octavo("train", tmp_path / "job.yaml", "-o", run)
    losses = [line["validation"]["loss"] for line in metrics(run) if "validation" in line]
    if classes == 3:
        assert summary(run)["stages"][0]["validation"]["accuracy"] == 1
    else:
        assert losses[-1] < 0.7 * losses[0]


def test_the_real_hub(job, tmp_path):
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    name = "model.weights=hf:timm/mobilenetv3_small_100.lamb_in1k"
    result = subprocess.run(
        command("plan", job, "--json", sets=[name]), env=env, capture_output=True
    )
    if b"cannot be downloaded" in result.stderr or b"does not give" in result.stderr:
        pytest.skip("needs the Hugging Face Hub")
    expected = timm.create_model("mobilenetv3_small_100", num_classes=3)
    assert json.loads(result.stdout)["trainable_parameters"] == sum(
        p.numel() for p in expected.parameters()
    )
