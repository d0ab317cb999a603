"""Masks, their losses and their metric; and embeddings."""

import numpy as np
import pytest
import torch
from harness import (
    idx_source,
    metrics,
    octavo,
    predict,
    read_csv,
    read_idx,
    report,
    summary,
    tensor_bytes,
    write_job,
)
from litert import run_litert
from PIL import Image
from safetensors.numpy import load_file
from torch.nn import functional as F

RANDOM = np.random.default_rng(0)
MASKS = np.kron(RANDOM.integers(0, 3, (12, 4, 4)), np.ones((4, 4), int))
PIXELS = (MASKS * 80 + RANDOM.integers(0, 60, MASKS.shape)).astype(np.uint8)


def with_palette(mask):
    image = Image.fromarray(mask.astype(np.uint8), "P")
    image.putpalette([255, 0, 0, 0, 0, 255, 9, 9, 9])
    return image


def mask_job(
    folder,
    masks=MASKS,
    save=lambda mask: Image.fromarray(mask.astype(np.uint8)),
    logits=3,
    **source,
):
    for name in ["images", "masks"]:
        (folder / name).mkdir(exist_ok=True)
    for i, mask in enumerate(masks):
        Image.fromarray(PIXELS[i]).save(folder / f"images/{i:02}.png")
        save(mask).save(folder / f"masks/{i:02}.png")
    pairs = {"segmentation": {"images": "images", "masks": "masks"} | source}
    layers = [
        {"conv": {"filters": 8, "kernel": 1, "activation": "tanh"}},
        {"conv": {"filters": logits, "kernel": 1}},
    ]
    stages = [
        {"mode": "float", "steps": 150, "learning_rate": 0.03},
        {"mode": "qat", "steps": 3, "learning_rate": 1e-4},
    ]
    return {
        "data": {"train": pairs, "validation": pairs, "normalize": {"mean": 0.5, "std": 0.25}},
        "model": {"input": [16, 16, 1], "layers": layers},
        "train": {"batch": 12, "micro_batch": 3, "precision": "fp32", "stages": stages},
    }


def test_masks_follow_their_images_through_every_transform(tmp_path, run):
    job = mask_job(tmp_path)
    job["data"]["augment"] = ["flip", "shift", {"random_crop": {"size": 8, "padding": 3}}]
    octavo("train", write_job(tmp_path, job))
    assert metrics(run)[149]["loss"] < 0.05
    assert summary(run)["stages"][1]["validation"]["mean_iou"] > 0.98
    octavo("train", write_job(tmp_path, job), "-o", tmp_path / "ranks", ranks=3)
    assert tensor_bytes(tmp_path / "ranks") == tensor_bytes(run)
    inputs = (PIXELS[..., None] / np.float32(255) - np.float32(0.5)) / np.float32(0.25)
    assert (
        predict(run, inputs, tmp_path).tobytes()
        == run_litert(run / "model.tflite", inputs).tobytes()
    )

    (tmp_path / "new/deep").mkdir(parents=True)
    Image.fromarray(PIXELS[0]).resize((48, 32), Image.NEAREST).save(tmp_path / "new/deep/wide.png")
    octavo("predict", run, tmp_path / "new", "-o", f"{tmp_path}/out/")
    assert (
        np.array(Image.open(tmp_path / "out/deep/wide.png")) == np.kron(MASKS[0], np.ones((2, 3)))
    ).mean() > 0.9
    assert (
        "not empty"
        in octavo("predict", run, tmp_path / "new", "-o", tmp_path / "out", status=2).stderr
    )


def test_masks_train_alike_however_they_are_stored(tmp_path, run):
    def weights(masks, save):
        octavo(
            "train",
            write_job(tmp_path, mask_job(tmp_path, masks, save, logits=2)),
            "--overwrite",
            sets=["train.stages.0.steps=2"],
        )
        return tensor_bytes(run)

    binary = (MASKS > 0).astype(np.uint8)
    plain = weights(binary, Image.fromarray)
    assert weights(binary, with_palette) == plain
    assert weights(binary.astype(bool), Image.fromarray) == plain
    assert weights(binary.astype(np.uint16) * 300, Image.fromarray) == plain
    assert weights(binary * 255, lambda mask: Image.fromarray(mask).convert("RGBA")) == plain
    octavo("eval", run, "-o", tmp_path / "out")
    assert set(np.unique(Image.open(tmp_path / "out/00.png"))) <= {0, 255}


@pytest.mark.parametrize("loss", ["cross_entropy", "dice"])
def test_losses_gradients_and_the_metric_match_pytorch(loss, tmp_path, run):
    masks = np.where(RANDOM.random(MASKS.shape) < 0.2, 255, MASKS)
    job = mask_job(tmp_path, masks, ignore=255)
    job["model"]["layers"].pop(0)
    stages = [{"mode": "float", "steps": steps, "learning_rate": 1} for steps in (0, 1)]
    job["train"] |= {"loss": loss, "optimizer": "sgd", "stages": stages}
    octavo("train", write_job(tmp_path, job))
    start = {
        k: torch.tensor(v, requires_grad=True)
        for k, v in load_file(run / "checkpoints/stage-0.safetensors").items()
    }
    logits = F.conv2d(
        (torch.tensor(PIXELS)[:, None] / 255 - 0.5) * 4,
        start["conv_1.weight"],
        start["conv_1.bias"],
    )
    labels = torch.tensor(masks)
    valid = labels != 255
    if loss == "dice":
        truth, chance = (
            torch.stack([labels == c for c in range(3)], 1),
            logits.softmax(1) * valid[:, None],
        )
        value = (
            1 - ((2 * (chance * truth).sum((2, 3)) + 1) / ((chance + truth).sum((2, 3)) + 1)).mean()
        )
    else:
        value = (
            F.cross_entropy(logits, labels, ignore_index=255, reduction="none").sum((1, 2))
            / valid.sum((1, 2))
        ).mean()
    value.backward()
    best = logits.argmax(1)
    iou = np.mean(
        [
            ((best == c) & (labels == c)).sum() / (((best == c) | (labels == c)) & valid).sum()
            for c in range(3)
        ]
    )
    assert metrics(run)[0]["validation"] == pytest.approx(
        {"samples": 12, "loss": value.item(), "mean_iou": iou}, rel=1e-4
    )
    assert metrics(run)[1]["loss"] == pytest.approx(value.item(), rel=1e-4)
    moved = (
        start["conv_1.weight"].detach().numpy()
        - load_file(run / "final.safetensors")["conv_1.weight"]
    )
    assert moved == pytest.approx(start["conv_1.weight"].grad.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no mask for 03.png"),
        (lambda path: Image.new("L", (8, 16)).save(path), "8x16 pixels, and its image 16x16"),
        (lambda path: Image.new("RGB", (16, 16), "red").save(path), "it has colours"),
        (lambda path: Image.new("L", (16, 16)).save(path, "jpeg"), "Save masks as PNG"),
    ],
)
def test_a_bad_mask_is_found_before_the_first_step_or_skipped(spoil, message, tmp_path):
    job = write_job(tmp_path, mask_job(tmp_path))
    spoil(tmp_path / "masks/03.png")
    assert message in octavo("plan", job, status=2).stderr
    stages = report("train", job, sets=["data.on_error=skip", "train.stages.0.steps=2"])["stages"]
    assert stages[0]["validation"]["skipped"] == 1


def test_arcface_matches_pytorch_and_exports_embeddings_alone(tmp_path, run):
    source = idx_source(tmp_path, "train", 24, seed=1)
    job = {
        "data": {"train": source, "validation": source},
        "model": {
            "input": [12, 12, 1],
            "layers": ["flatten", {"dense": {"units": 5, "bias": False}}],
        },
        "train": {
            "batch": 24,
            "precision": "fp32",
            "loss": {"arcface": {"margin": 0.4, "scale": 10}},
            "optimizer": "sgd",
            "stages": [{"mode": "float", "steps": steps, "learning_rate": 0.01} for steps in (0, 1)]
            + [{"mode": "qat", "steps": 2}],
        },
    }
    octavo("train", write_job(tmp_path, job))
    start = {
        k: torch.tensor(v, requires_grad=True)
        for k, v in load_file(run / "checkpoints/stage-0.safetensors").items()
    }
    images, labels = read_idx(source)
    labels = torch.tensor(labels).long()
    cosines = (
        F.normalize(torch.tensor(images).flatten(1) / 255 @ start["dense_1.weight"].T)
        @ F.normalize(start["arcface.centres"]).T
    )
    assert cosines.min() > -np.cos(0.4)
    loss = F.cross_entropy(10 * (cosines.acos() + 0.4 * F.one_hot(labels)).cos(), labels)
    loss.backward()
    assert metrics(run)[0]["validation"]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    for name, after in load_file(run / "checkpoints/stage-1.safetensors").items():
        if name in start:
            assert (start[name].detach().numpy() - after) / 0.01 == pytest.approx(
                start[name].grad.numpy(), abs=2e-3
            )
    embeddings = run_litert(run / "model.tflite", images / np.float32(255))
    assert embeddings.shape == (24, 5)
    assert predict(run, images, tmp_path).tobytes() == embeddings.tobytes()
    score = report("eval", run, "-o", tmp_path / "p.csv")
    assert (
        np.mean([int(row["class"]) for row in read_csv(tmp_path / "p.csv")] == labels.numpy())
        == score["accuracy"]
    )
