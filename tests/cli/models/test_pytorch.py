"""Float training and the zoo agree with PyTorch."""

import pytest
import torch
import torchvision
from harness import idx_source, metrics, octavo, read_idx, write_job
from safetensors.torch import load_file
from torch import nn


def model_tensors(path):
    return {k: v for k, v in load_file(path).items() if "/" not in k and not k.endswith(".range")}


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_qat_from_scratch_has_a_gradient_in_every_layer(name, tmp_path, run):
    job = {
        "data": {"train": {"synthetic": {"samples": 64}}},
        "model": {"input": [64, 64, 3], "zoo": name, "classes": 100},
        "train": {"batch": 8, "optimizer": "sgd", "stages": [{"mode": "qat", "steps": 1}]},
    }
    octavo("train", write_job(tmp_path, job))
    tensors = load_file(run / "final.safetensors")
    for parameter, _ in getattr(torchvision.models, name)().named_parameters():
        assert tensors[f"optimizer/velocity/{parameter}"].abs().max() > 1e-6, parameter


class Twin(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_1 = nn.Conv2d(1, 6, 3, stride=2, padding=1, bias=False)
        self.conv_1.bn = nn.BatchNorm2d(6)
        self.dense_1 = nn.Linear(54, 4)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.conv_1.bn(self.conv_1(x)).relu(), 2)
        return self.dense_1(x.permute(0, 2, 3, 1).flatten(1))


@pytest.mark.parametrize(
    ("name", "theirs", "settings"),
    [
        ("sgd", torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
        ("sgd", torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
        ("adam", torch.optim.Adam, {"weight_decay": 0.1}),
        ("adamw", torch.optim.AdamW, {"weight_decay": 0.5}),
    ],
)
def test_training_follows_pytorch_step_by_step(name, theirs, settings, tmp_path, run):
    # One batch holds all the data, so its order does not matter.
    source = idx_source(tmp_path, "train", 24, seed=1)
    conv = {
        "filters": 6,
        "kernel": 3,
        "stride": 2,
        "padding": 1,
        "batch_norm": True,
        "activation": "relu",
    }
    job = {
        "data": {"train": source, "normalize": {"mean": 0.4, "std": 0.25}},
        "model": {
            "input": [12, 12, 1],
            "layers": [
                {"conv": conv},
                {"max_pool": {"size": 2}},
                "flatten",
                {"dense": {"units": 4}},
            ],
        },
        "train": {
            "batch": 24,
            "micro_batch": 24,
            "precision": "fp32",
            "clip_norm": 0.7,
            "loss": {"cross_entropy": {"label_smoothing": 0.1}},
            "optimizer": {name: settings},
            "stages": [
                {"mode": "float", "steps": 0},
                {"mode": "float", "steps": 8, "learning_rate": 0.02, "schedule": "cosine"},
            ],
        },
    }
    octavo("train", write_job(tmp_path, job))

    twin = Twin()
    twin.load_state_dict(model_tensors(run / "checkpoints/stage-0.safetensors"))
    twin.conv_1.bn.momentum = None  # octavo's first ten updates are a plain average.
    optimizer = theirs(twin.parameters(), lr=0.02, **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8)
    images, labels = read_idx(source)
    x = (torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.4) / 0.25
    for line in metrics(run)[1:]:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(
            twin(x), torch.tensor(labels).long(), label_smoothing=0.1
        )
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-4)
        loss.backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.7)
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(
        model_tensors(run / "final.safetensors"), dict(twin.state_dict()), rtol=1e-3, atol=1e-5
    )
