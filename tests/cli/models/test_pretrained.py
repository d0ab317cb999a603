"""The zoo against torchvision and timm, `model.weights`, `cut` and `freeze`."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
import xxhash
import yaml
from harness import assert_near, metrics, octavo, predict, report, summary, write_job
from safetensors import safe_open
from safetensors.torch import load_file, save_file

RANDOM = np.random.default_rng(0)


def stirred(model, side=64):
    """With statistics and scales as training leaves them, not the ones and zeros of a new model."""
    torch.manual_seed(0)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.uniform_(module.weight, 0.5, 1)
            # With its branches at full strength, ResNet-50's gradients are chaotic in float32.
            module.weight.data *= 0.1 if name.endswith(".bn3") else 1
            torch.nn.init.uniform_(module.bias, -0.2, 0.2)
    with torch.no_grad():
        model(torch.randn(4, 3, side, side))
    return model.eval()


def zoo_job(folder, theirs, name, side=32, classes=7, **model):
    inputs = RANDOM.normal(0, 1, (14, side, side, 3)).astype(np.float32)
    np.save(folder / "x.npy", inputs)
    np.save(folder / "y.npy", np.arange(14) % classes)
    save_file(theirs.state_dict(), folder / "w.safetensors")
    job = {
        "data": {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}},
        "model": {"input": [side, side, 3], "zoo": name, "weights": "w.safetensors"} | model,
        "train": {
            "batch": 14,
            "micro_batch": 14,
            "precision": "fp32",
            "optimizer": "sgd",
            "stages": [{"mode": "float", "steps": 0}],
        },
    }
    return write_job(folder, job), inputs


def channels_first(inputs):
    return torch.from_numpy(inputs).permute(0, 3, 1, 2).contiguous()


def without_dropout(checkpoint):
    """Sets the rates in a checkpoint's graph to zero, since the two draw different masks."""
    tensors, metadata = load_file(checkpoint), safe_open(checkpoint, "pt").metadata()
    manifest = json.loads(metadata["octavo_manifest"])
    for node in manifest["graph"]["nodes"]:
        if node["op"] == "dropout":
            next(a for a in node["attributes"] if a["name"] == "rate")["values"] = [0]
    text = json.dumps(manifest)
    lines = [
        " ".join([name, "I64" if t.dtype == torch.int64 else "F32", *map(str, t.shape)])
        for name, t in sorted(tensors.items())
    ]
    checksum = xxhash.xxh3_64_hexdigest("\n".join([text, *lines]).encode())
    save_file(tensors, checkpoint, {"octavo_manifest": text, "octavo_checksum": checksum})


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "vgg16"]
)
def test_the_zoo_gives_torchvisions_outputs_and_gradients(name, tmp_path, run):
    theirs = stirred(getattr(torchvision.models, name)(num_classes=7))
    job, inputs = zoo_job(tmp_path, theirs, name, side=32 if name == "vgg16" else 64)
    assert report("plan", job)["trainable_parameters"] == sum(
        p.numel() for p in theirs.parameters()
    )
    octavo("train", job)
    assert_near(predict(run, inputs, tmp_path), theirs(channels_first(inputs)).detach().numpy())

    without_dropout(run / "final.safetensors")
    step = "train.stages.+={mode: float, steps: 1, learning_rate: 0}"
    octavo("train", run / "final.safetensors", "-o", tmp_path / "step", sets=[step])
    ours = load_file(tmp_path / "step/final.safetensors")
    assert {key for key in ours if "/" not in key} == set(theirs.state_dict())
    for module in theirs.double().modules():
        module.training = not isinstance(module, torch.nn.Dropout)
    loss = torch.nn.functional.cross_entropy(
        theirs(channels_first(inputs).double()), torch.arange(14) % 7
    )
    loss.backward()
    assert metrics(tmp_path / "step")[-1]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    # A few values fall on the other side of a ReLU's kink, and some biases have no gradient at all.
    typical = np.median([p.grad.norm() for p in theirs.parameters()])
    for key, parameter in theirs.named_parameters():
        error = (ours[f"optimizer/velocity/{key}"] - parameter.grad).norm()
        assert error < 0.02 * parameter.grad.norm() + 1e-3 * typical, key
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("name", "width"), [("mobilenet_v2", 0.35), ("mobilenet_v3_small", 0.75)])
def test_a_width_gives_torchvisions_channels(name, width, tmp_path):
    theirs = getattr(torchvision.models, name)(num_classes=7, width_mult=width)
    job, _ = zoo_job(tmp_path, theirs, {"name": name, "width": width})
    assert report("plan", job)["trainable_parameters"] == sum(
        p.numel() for p in theirs.parameters()
    )


@pytest.mark.parametrize(
    ("ours", "name", "side"),
    [
        ("mobilenet_v2", "mobilenetv2_100", 64),
        ("mobilenet_v3_small", "mobilenetv3_small_100", 64),
        ("vgg16", "vgg16", 224),
        ("efficientnet_b0", "efficientnet_b0", 64),
        ("efficientnet_lite0", "efficientnet_lite0", 64),
        ("deit_tiny", "deit_tiny_patch16_224", 224),
    ],
)
def test_timms_names_are_read(ours, name, side, tmp_path, run):
    theirs = stirred(timm.create_model(name, num_classes=7), side)
    job, inputs = zoo_job(tmp_path, theirs.half(), ours, side)
    octavo("train", job)
    assert_near(
        predict(run, inputs[:2], tmp_path),
        theirs.float()(channels_first(inputs[:2])).detach().numpy(),
    )
    shutil.rmtree(tmp_path)


def test_another_head_starts_afresh_and_any_other_mismatch_is_listed(tmp_path):
    theirs = torchvision.models.resnet18(num_classes=1000)
    job, _ = zoo_job(tmp_path, torch.nn.DataParallel(theirs), "resnet18")
    assert "The head, fc, is for other classes" in report("plan", job)["warnings"][0]
    assert (
        "no stage that trains"
        in octavo("plan", job, sets=["train.stages=[{mode: ptq}]"], status=2).stderr
    )
    message = octavo("plan", job, sets=["model.zoo.width=0.5"], status=2).stderr
    assert "conv1.weight ([64, 3, 7, 7], not [32, 3, 7, 7])" in message
    assert (
        "It lacks layer1.0.conv3.weight"
        in octavo("plan", job, sets=["model.zoo=resnet50"], status=2).stderr
    )
    job, _ = zoo_job(tmp_path, torchvision.models.resnet34(), "resnet18")
    assert "The model has no layer1.2.bn1.bias" in octavo("plan", job, status=2).stderr


def test_own_layers_train_on_a_frozen_base_which_then_thaws(tmp_path, run):
    theirs = stirred(torchvision.models.resnet18())
    layers = [
        {"max_pool": {"size": 2, "from": "layer1"}},
        {"concat": {"from": ["max_pool_1", "layer2"]}},
        "global_avg_pool",
        {"dense": {"units": 7}},
    ]
    job, _ = zoo_job(
        tmp_path, theirs, "resnet18", cut="layer2", layers=layers, freeze=["conv1", "bn1"]
    )
    stages = (
        "train.stages=[{mode: float, steps: 2, freeze: layer*},"
        " {mode: qat, steps: 2, freeze: layer1}]"
    )
    octavo("train", job, sets=[stages])
    start = theirs.state_dict()

    def changed(file):
        tensors = load_file(run / file)
        assert not any(name.startswith("optimizer/velocity/layer1") for name in tensors)
        return {
            name.split(".")[0]
            for name in tensors
            if name in start and (tensors[name] != start[name]).any()
        }

    assert changed("checkpoints/stage-0.safetensors") == set()
    assert changed("final.safetensors") == {"layer2"}
    assert (
        "nothing to train"
        in octavo("plan", job, sets=[stages, "model.freeze='*'"], status=2).stderr
    )
    assert "matches no layer" in octavo("plan", job, sets=["model.freeze=layer3"], status=2).stderr


def test_a_checkpoint_brings_its_graph_and_starts_qat(finished, tmp_path, run):
    job = yaml.safe_load((finished / "job.yaml").read_text())
    job["train"]["stages"] = [{"mode": "float", "steps": 0}, {"mode": "qat", "steps": 0}]
    earlier = [stage["validation"] for stage in summary(finished)["stages"]]
    job["model"] = {"weights": str(finished / "checkpoints/stage-0.safetensors")}
    assert "Calibrating" in octavo("train", write_job(tmp_path, job)).stderr
    assert summary(run)["stages"][0]["validation"] == earlier[0]
    job["model"] = {"weights": str(finished / "final.safetensors")}
    assert "Calibrating" not in octavo("train", write_job(tmp_path, job), "--overwrite").stderr
    assert summary(run)["stages"][1]["validation"] == earlier[1]

    octavo("train", write_job(tmp_path, job), "--overwrite", sets=["model.classes=[w, x, y, z]"])
    before, after = (load_file(folder / "final.safetensors") for folder in (finished, run))
    assert {name for name in after if (after[name] != before[name]).any()} == {
        "dense_2.weight",
        "dense_2.bias",
        "dense_2.range",
    }


def test_a_cut_hides_no_mismatch_and_costs_the_base_no_weights(tmp_path, run):
    theirs = torchvision.models.resnet34()
    layers = ["global_avg_pool", {"dense": {"units": 7}}]
    job, _ = zoo_job(tmp_path, theirs, "resnet18", cut="layer1", layers=layers)
    assert "has no layer1.2.bn1.bias" in octavo("plan", job, status=2).stderr
    theirs = torchvision.models.resnet18()
    layers = ["global_avg_pool", "batch_norm"]
    job, _ = zoo_job(tmp_path, theirs, "resnet18", cut="maxpool", layers=layers)
    octavo("train", job, sets=["model.classes=64"])
    assert load_file(run / "final.safetensors")["conv1.weight"].equal(theirs.conv1.weight)


def test_added_layers_of_a_checkpoint_fit_or_are_refused(tmp_path, run):
    layers = ["global_avg_pool", {"dense": {"units": 9}}, {"dense": {"units": 7}}]
    job, _ = zoo_job(
        tmp_path, torchvision.models.resnet18(), "resnet18", cut="maxpool", layers=layers
    )
    only_ranges = "quantization={equalize: false, bias_correction: false, rounding: nearest}"
    plain = [only_ranges, "quantization.calibration=min_max", "quantization.activation_bits=8"]
    octavo("train", job, sets=["train.stages=[{mode: ptq}]", *plain])
    again = [f"model.weights={run}/final.safetensors"]
    wider = [*again, "model.layers.1.dense.units=10"]
    assert (
        "dense_1.weight ([9, 64], not [10, 64])" in octavo("plan", job, sets=wider, status=2).stderr
    )
    more = [*again, "model.layers.2.dense.units=8", "model.classes=8"]
    assert "The head, dense_2," in octavo("train", job, "-o", tmp_path / "more", sets=more).stderr
    ranges = {
        name
        for name in load_file(tmp_path / "more/final.safetensors")
        if "dense" in name and "range" in name
    }
    assert ranges == {"dense_1.range"}
