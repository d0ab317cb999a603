"""Several values or classes for each sample, and the sample itself as its label."""

import json

import numpy as np
import pytest
import torch
from harness import assert_near, octavo, predict, read_csv, report, tensor_bytes, write_job
from litert import run_litert
from PIL import Image
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(0, 1, (600, 4))
VALUES = np.stack([1000 + 50 * FEATURES[:, 0], 0.01 * (FEATURES[:, 1] - FEATURES[:, 2])], 1)
CLASSES = (FEATURES[:, :3] > [0, 0.5, -0.5]).astype(int)


def write_table(path, labels, names):
    np.savetxt(
        path, np.hstack([FEATURES, labels]), delimiter=",", header=f"a,b,c,d,{names}", comments=""
    )


def columns(path, names):
    return np.array([[float(row[name]) for name in names] for row in read_csv(path)])


def job_for(folder, source, model, loss, epochs=20, **data):
    stages = [
        {"mode": "float", "epochs": epochs, "learning_rate": 0.03, "schedule": "cosine"},
        {"mode": "qat", "epochs": 1},
    ]
    train = {"batch": 32, "loss": loss, "optimizer": "adamw", "stages": stages}
    return write_job(
        folder, {"data": {"train": source, "holdout": 0.2} | data, "model": model, "train": train}
    )


def test_values_of_unlike_units_are_each_learned_scored_and_predicted_in_their_own(tmp_path):
    write_table(tmp_path / "t.csv", VALUES, "heat,strain")
    assert (
        "2 values to predict"
        in octavo("init", "t.csv", "--label", "heat,strain", cwd=tmp_path).stdout
    )
    score = report("train", "job.yaml", "-o", "run", cwd=tmp_path)["stages"][-1]["validation"]
    octavo("eval", "run", "-o", "y.csv", cwd=tmp_path)
    errors = columns(tmp_path / "y.csv", ["heat", "strain"]) - columns(
        tmp_path / "y.csv", ["label_heat", "label_strain"]
    )
    rmse = np.sqrt((errors**2).mean(0))
    assert [score["rmse.heat"], score["rmse.strain"]] == pytest.approx(rmse, rel=1e-3)
    assert (rmse < 0.06 * VALUES.std(0)).all()

    description = json.loads((tmp_path / "run/model.json").read_text())
    scale, units = description["preprocessing"], description["regression"]
    normalized = ((FEATURES - scale["mean"]) / scale["std"]).astype("f4")
    exported = run_litert(tmp_path / "run/model.tflite", normalized, reference=False)
    ours = predict(tmp_path / "run", FEATURES, tmp_path, raw=False)
    np.testing.assert_allclose(ours, exported * units["std"] + units["mean"], rtol=1e-6)
    swapped = f"data.validation.csv={{path: {tmp_path}/t.csv, label: [strain, heat]}}"
    assert report("eval", tmp_path / "run", sets=[swapped])["rmse.heat"] < 3


@pytest.mark.parametrize("data", ["t.csv", "d.npz"])
def test_a_sample_may_have_any_number_of_classes(data, tmp_path):
    write_table(tmp_path / "t.csv", CLASSES, "hot,wet,loud")
    np.savez(tmp_path / "d.npz", x=FEATURES, y=CLASSES)
    octavo("init", data, *["--label", "hot,wet,loud"] * (data == "t.csv"), cwd=tmp_path)
    octavo("train", "job.yaml", "-o", "run", cwd=tmp_path)
    score = report("eval", "run", "-o", "y.csv", cwd=tmp_path)
    names = [one["name"] for one in score["per_class"]]
    assert names == (["hot", "wet", "loud"] if data == "t.csv" else ["0", "1", "2"])
    said, true = (
        columns(tmp_path / "y.csv", names) > 0.5,
        columns(tmp_path / "y.csv", [f"label_{n}" for n in names]) == 1,
    )
    assert (
        score["f1"] == pytest.approx(2 * (said & true).sum() / (said.sum() + true.sum()))
        and score["f1"] > 0.95
    )
    assert score["accuracy"] == pytest.approx((said == true).mean())


def test_the_loss_of_several_classes_has_pytorchs_gradient(tmp_path):
    np.savez(tmp_path / "d.npz", x=FEATURES[:32], y=CLASSES[:32] * 0.9)
    job = job_for(
        tmp_path,
        {"npy": {"inputs": "d.npz", "labels": "d.npz"}},
        {"input": [4], "layers": [{"dense": {"units": 3}}]},
        "binary_cross_entropy",
    )
    sets = [
        "data.holdout=null",
        "train.optimizer=sgd",
        "train.precision=fp32",
        "train.stages=[{mode: float, steps: 1, learning_rate: 0}]",
    ]
    octavo("train", job, sets=sets)
    ours = load_file(tmp_path / "run/final.safetensors")
    weight = torch.tensor(ours["dense_1.weight"], dtype=torch.float64, requires_grad=True)
    logits = torch.tensor(FEATURES[:32]) @ weight.T + torch.tensor(ours["dense_1.bias"])
    torch.nn.functional.binary_cross_entropy_with_logits(
        logits, torch.tensor(CLASSES[:32] * 0.9)
    ).backward()
    assert_near(ours["optimizer/velocity/dense_1.weight"], weight.grad.numpy())


def test_images_take_several_classes_from_the_columns_of_a_table(tmp_path):
    (tmp_path / "images").mkdir()
    rows = ["file,red,green,blue"]
    for i, lit in enumerate(CLASSES[:200]):
        Image.fromarray((150 * lit + RANDOM.integers(0, 100, (4, 4, 3))).astype(np.uint8)).save(
            tmp_path / f"images/{i}.png"
        )
        rows.append(",".join([f"{i}.png", *map(str, lit)]))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    model = {"input": [4, 4, 3], "layers": ["flatten", {"dense": {"units": 3}}]}
    octavo(
        "train",
        job_for(
            tmp_path,
            {"image_folder": {"path": "images", "labels": "labels.csv"}},
            model,
            "binary_cross_entropy",
            normalize="signed",
        ),
    )
    score = report("eval", tmp_path / "run")
    assert score["f1"] == 1 and [one["name"] for one in score["per_class"]] == [
        "red",
        "green",
        "blue",
    ]


def test_each_value_may_have_an_output_of_its_own(tmp_path):
    write_table(tmp_path / "t.csv", VALUES, "heat,strain")
    layers = [
        {"dense": {"name": name, "from": "input", "units": 1}} for name in ("first", "second")
    ]
    model = {"input": [4], "layers": layers, "outputs": ["first", "second"]}
    job = job_for(tmp_path, {"csv": {"path": "t.csv", "label": ["heat", "strain"]}}, model, "mse")
    assert report("train", job)["stages"][-1]["validation"]["loss"] < 0.01


def test_an_image_may_be_the_label_but_not_under_augmentation(tmp_path):
    small = RANDOM.integers(0, 256, (200, 4, 4, 1), np.uint8)
    np.savez(tmp_path / "d.npz", x=small, y=small.repeat(2, 1).repeat(2, 2))
    model = {
        "input": [4, 4, 1],
        "layers": [{"conv": {"filters": 4, "kernel": 1}}, {"pixel_shuffle": 2}],
    }
    job = job_for(
        tmp_path,
        {"npy": {"inputs": "d.npz", "labels": "d.npz"}},
        model,
        "mse",
        epochs=100,
        normalize="standardize",
    )
    octavo("train", job)
    assert (
        np.abs(
            255 * predict(tmp_path / "run", small, tmp_path, raw=False)[:, ::2, ::2] - small
        ).max()
        < 4
    )
    assert (
        "would not move"
        in octavo("train", job, "--overwrite", sets=["data.augment=[flip]"], status=2).stderr
    )


def test_an_autoencoder_gives_odd_rows_a_large_error_on_any_number_of_ranks(tmp_path):
    normal = FEATURES[:, :2] @ RANDOM.normal(0, 1, (2, 6)) * 10 + 100
    np.savetxt(tmp_path / "t.csv", normal, delimiter=",", header="a,b,c,d,e,f", comments="")
    odd = np.vstack([normal[:20], normal[:20] + [15, -15, 0, 15, 0, 0]])
    np.savetxt(tmp_path / "odd.csv", odd, delimiter=",", header="a,b,c,d,e,f", comments="")
    model = {"input": [6], "layers": [{"dense": {"units": 2}}, {"dense": {"units": 6}}]}
    job = job_for(
        tmp_path, {"csv": {"path": "t.csv"}}, model, "reconstruction", normalize="standardize"
    )
    octavo("train", job)
    octavo("predict", "run", "odd.csv", "-o", "y.csv", cwd=tmp_path)
    errors = columns(tmp_path / "y.csv", ["error"])[:, 0]
    assert 10 * errors[:20].max() < errors[20:].min()
    deviation = json.loads((tmp_path / "run/model.json").read_text())["preprocessing"]["std"]
    restored = predict(tmp_path / "run", odd, tmp_path, raw=False)
    np.testing.assert_allclose((((restored - odd) / deviation) ** 2).mean(1), errors, rtol=0.01)
    octavo("train", job, "-o", tmp_path / "three", ranks=3)
    assert tensor_bytes(tmp_path / "three") == tensor_bytes(tmp_path / "run")
    message = octavo("train", job, "--overwrite", sets=["model.layers.+=sigmoid"], status=2).stderr
    assert "cannot reach its standardized input" in message


def test_images_are_reconstructed_in_their_own_units(tmp_path):
    images = RANDOM.integers(0, 256, (200, 4, 4, 3), np.uint8)
    np.save(tmp_path / "x.npy", images)
    model = {"input": [4, 4, 3], "layers": [{"conv": {"filters": 3, "kernel": 1}}]}
    octavo(
        "train",
        job_for(
            tmp_path,
            {"npy": {"inputs": "x.npy"}},
            model,
            "reconstruction",
            150,
            normalize="signed",
            augment=["flip"],
        ),
    )
    assert np.abs(predict(tmp_path / "run", images, tmp_path, raw=False) - images).max() < 4


@pytest.mark.parametrize(
    ("loss", "units", "message"),
    [
        ("cross_entropy", 2, "has several columns"),
        ("binary_cross_entropy", 2, "t.csv:2: column 5 (heat)"),
        ("mse", 3, "End it with 'dense: {units: 2}'"),
        ("reconstruction", 3, "must reconstruct its input of [4]"),
    ],
)
def test_a_loss_or_a_model_that_does_not_suit_the_labels_is_refused(loss, units, message, tmp_path):
    write_table(tmp_path / "t.csv", VALUES, "heat,strain")
    model = {"input": [4], "layers": [{"dense": {"units": units}}]}
    job = job_for(tmp_path, {"csv": {"path": "t.csv", "label": ["heat", "strain"]}}, model, loss)
    assert message in octavo("plan", job, status=2).stderr
