"""CSV and NumPy files, and the losses that come with them."""

import json
import subprocess

import numpy as np
import pytest
import torch
from harness import (
    ENV,
    command,
    metrics,
    octavo,
    outside_data,
    predict,
    read_csv,
    read_samples,
    report,
    summary,
    tensor_bytes,
    write_job,
)
from litert import run_litert
from safetensors.numpy import load_file

X = np.random.default_rng(0).normal([5, -300, 0], [1, 40, 0.01], (300, 3)).round(4)
SCORE = X[:, 0] - 5 + (X[:, 1] + 300) / 40


def write_table(path, columns):
    rows = zip(*([name, *values] for name, values in columns.items()), strict=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return str(path)


def table_job(folder, labels, units, steps=150, **train):
    path = write_table(folder / "t.csv", {"a": X[:, 0], "y": labels, "b": X[:, 1], "c": X[:, 2]})
    stages = [
        {"mode": "float", "steps": steps, "learning_rate": 0.01, "schedule": "cosine"},
        {"mode": "ptq"},
    ]
    return {
        "data": {
            "train": {"csv": {"path": path, "label": "y"}},
            "holdout": 0.2,
            "normalize": "standardize",
        },
        "model": {
            "input": [3],
            "layers": [{"dense": {"units": 16, "activation": "relu"}}, {"dense": {"units": units}}],
        },
        "train": {"batch": 32, "micro_batch": 8, "precision": "fp32", "stages": stages} | train,
    }


def test_the_tabular_job_is_accurate_and_exports_exactly(tmp_path, run):
    data = outside_data("tennessee-eastman")
    octavo("train", outside_data("../jobs/tabular.yaml"), "-o", run, ranks=2)
    in_float, in_int8 = (stage["validation"]["accuracy"] for stage in summary(run)["stages"])
    assert in_int8 >= max(0.84, in_float - 0.01)
    scale = json.loads((run / "model.json").read_text())["preprocessing"]
    rows = read_csv(data / "test.csv")
    raw = np.float64([[row[name] for name in scale["columns"]] for row in rows])
    inputs = np.float32((raw - scale["mean"]) / scale["std"])
    octavo("predict", run, data / "test.csv", "-o", tmp_path / "logits.npy")
    assert (
        np.load(tmp_path / "logits.npy").tobytes()
        == run_litert(run / "model.tflite", inputs).tobytes()
    )


def test_predict_matches_columns_by_name(tmp_path, run):
    labels = np.where(SCORE > 0, "@high", "low")
    octavo("train", write_job(tmp_path, table_job(tmp_path, labels, 2)))
    other = write_table(
        tmp_path / "new.csv", {"C": X[:, 2], "note": labels, "b": X[:, 1], "a": X[:, 0]}
    )
    for name, source in [("same", tmp_path / "t.csv"), ("other", other)]:
        octavo("predict", run, source, "-o", tmp_path / f"{name}.csv")
    rows = read_csv(tmp_path / "same.csv")
    assert rows == read_csv(tmp_path / "other.csv")
    assert np.mean([row["class"] for row in rows] == np.char.replace(labels, "@", "'@")) > 0.95
    octavo("predict", run, other, "-o", tmp_path / "logits.npy")
    assert (predict(run, X, tmp_path, raw=False) == np.load(tmp_path / "logits.npy")).all()
    lacking = write_table(tmp_path / "lacking.csv", {"a": X[:, 0], "c": X[:, 2]})
    assert (
        "no column is called 'b'"
        in octavo("predict", run, lacking, "-o", tmp_path / "p.csv", status=2).stderr
    )
    assert "the job's data" in octavo("eval", run, "-o", tmp_path / "t.csv", status=2).stderr


def test_regression_is_scored_and_predicted_in_the_labels_units(tmp_path, run):
    prices = 2e8 + 5e7 * SCORE
    job = table_job(tmp_path, prices, 1, steps=600, loss="mse")
    job["data"]["validation"] = job["data"]["train"]
    del job["data"]["holdout"]
    octavo("train", write_job(tmp_path, job))
    score = report("eval", run, "-o", tmp_path / "p.csv", ranks=2)
    values = np.array([float(row["value"]) for row in read_csv(tmp_path / "p.csv")])
    assert score["rmse"] == pytest.approx(np.sqrt(np.mean((values - prices) ** 2)), rel=1e-4)
    assert score["rmse"] < 0.1 * prices.std()
    scale = json.loads((run / "model.json").read_text())["regression"]
    assert scale == pytest.approx({"mean": prices.mean(), "std": prices.std()})


@pytest.mark.parametrize(
    ("loss", "units", "weights"),
    [
        ("mse", 1, None),
        ("binary_cross_entropy", 1, {"1": 3}),
        ("binary_cross_entropy", 3, [1, 2, 0.5]),
        ("cross_entropy", 3, "balanced"),
    ],
)
def test_a_loss_and_its_gradient_match_pytorch(loss, units, weights, tmp_path, run):
    labels = SCORE if loss == "mse" else np.digitize(SCORE, [1, 2][: max(1, units - 1)])
    job = table_job(
        tmp_path,
        labels,
        units,
        loss=loss,
        batch=300,
        micro_batch=100,
        optimizer="sgd",
        class_weights=weights,
    )
    job["data"]["validation"] = job["data"]["train"]
    del job["data"]["holdout"]
    job["model"]["layers"].pop(0)
    job["train"]["stages"] = [{"mode": "float", "steps": n, "learning_rate": 1} for n in (0, 1)]
    octavo("train", write_job(tmp_path, job))

    start = load_file(run / "checkpoints/stage-0.safetensors")
    weight = torch.tensor(start["dense_1.weight"], requires_grad=True)
    outputs = torch.tensor((X - X.mean(0)) / X.std(0)).float() @ weight.T + torch.tensor(
        start["dense_1.bias"]
    )
    target, functions = torch.tensor(labels), torch.nn.functional
    if loss == "mse":
        each = (outputs[:, 0] - (target - labels.mean()) / labels.std()) ** 2
    elif loss == "cross_entropy":
        each = functions.cross_entropy(outputs, target, reduction="none")
    else:
        hot = functions.one_hot(target)[:, -units:].float()
        each = functions.binary_cross_entropy_with_logits(outputs, hot, reduction="none").mean(1)
    assert metrics(run)[0]["validation"]["loss"] == pytest.approx(each.mean().item(), rel=1e-4)
    if weights:
        by_class = (
            100 / np.bincount(labels)
            if weights == "balanced"
            else [1, 3]
            if units == 1
            else weights
        )
        each = each * torch.tensor(by_class)[target]
    each.mean().backward()
    assert metrics(run)[1]["loss"] == pytest.approx(each.mean().item(), rel=1e-4)
    moved = start["dense_1.weight"] - load_file(run / "final.safetensors")["dense_1.weight"]
    assert moved == pytest.approx(weight.grad.numpy(), abs=1e-4)


def test_one_logit_tells_two_classes_apart(tmp_path, run):
    octavo(
        "train",
        write_job(
            tmp_path, table_job(tmp_path, SCORE > 0, 1, steps=600, loss="binary_cross_entropy")
        ),
    )
    assert summary(run)["stages"][1]["validation"]["accuracy"] > 0.95
    octavo("predict", run, tmp_path / "t.csv", "-o", tmp_path / "p.csv")
    chance = 1 / (1 + np.exp(-predict(run, X, tmp_path, raw=False)[:, 0].astype(float)))
    rows = read_csv(tmp_path / "p.csv")
    assert [row["class"] for row in rows] == [str(p > 0.5) for p in chance]
    assert [float(row["score"]) for row in rows] == pytest.approx(
        np.maximum(chance, 1 - chance), abs=1e-5
    )


def test_gaps_are_filled_with_the_training_mean_or_their_rows_skipped(tmp_path, run):
    job = table_job(tmp_path, SCORE > 0, 2, steps=20)
    write_table(
        tmp_path / "t.csv",
        {"a": ["", 2, 4, 9], "b": [1, 1, 1, 1], "c": [0, 1, "?", 1], "y": "aabb"},
    )
    del job["data"]["holdout"], job["data"]["normalize"]
    assert (
        "t.csv:2: column 1 (a) is empty"
        in octavo("plan", write_job(tmp_path, job), status=2).stderr
    )
    octavo("train", write_job(tmp_path, job), sets=["data.on_error=skip"])
    assert "t.csv:4: column 3 (c) is '?'" in (run / "train.log").read_text()
    job["data"]["train"]["csv"]["fill"] = "mean"
    assert read_samples(write_job(tmp_path, job), 4)[:, 0].tolist() == [5, 2, 4, 9]


def test_100_000_classes_work_and_messages_list_ten(tmp_path, run):
    names = [f"c{i}" for i in range(100_000)]
    job = table_job(tmp_path, SCORE, len(names), steps=1, batch=8)
    write_table(tmp_path / "t.csv", {key: range(len(names)) for key in "abc"} | {"y": names})
    del job["data"]["holdout"]
    job["train"]["stages"].pop()
    error = octavo(
        "plan", write_job(tmp_path, job), sets=["model.layers.1.dense.units=5"], status=2
    ).stderr
    assert "and 99990 more" in error
    assert len(error) < 500
    octavo("train", write_job(tmp_path, job))
    assert report("inspect", run)["classes"] == sorted(names)


def npy_job(folder, inputs, labels):
    job = table_job(folder, SCORE, 2, steps=5)
    np.save(folder / "x.npy", inputs)
    np.save(folder / "y.npy", labels)
    job["data"] = {"train": {"npy": {"inputs": "x.npy", "labels": "y.npy"}}}
    return write_job(folder, job)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "<i2", ">u2", "i4", ">i8", "u8", "f2", "f4", ">f4", "f8"]
)
def test_arrays_of_any_type_and_order_give_their_values(dtype, order, tmp_path):
    values = np.array([[0, 1, 100.5], [3.25, 6e-8, 7], [8, 9, 0], [1, 2, 127]])
    values[1, 0] *= 1 if "u" in dtype else -1
    inputs = values.astype(dtype, order)
    assert (read_samples(npy_job(tmp_path, inputs, [0, 1, 0, 1]), 4) == inputs.astype("f4")).all()


def test_labels_of_any_kind_train_alike(tmp_path):
    labels, runs = (SCORE > 0).astype(int), []
    for kind in [
        labels,
        labels[:, None] * 1.0,
        np.eye(2)[labels],
        np.array(["a", "é"])[labels],
        labels.astype("S1"),
    ]:
        octavo("train", npy_job(tmp_path, X / 300, kind), "--overwrite")
        runs.append(tensor_bytes(tmp_path / "run"))
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (X, SCORE, "set train.loss to mse"),
        (X, np.zeros(299), "one label for each of 300"),
        (X, np.ones((300, 2)), "one 1 among zeros"),
        (X.astype(object), SCORE > 0, "astype"),
        (X[:, :2], SCORE > 0, "the model takes samples of [3]"),
        (np.where(np.arange(300)[:, None] == 17, np.nan, X), SCORE > 0, "sample 17"),
    ],
)
def test_bad_arrays_are_refused_before_the_first_step(inputs, labels, message, tmp_path):
    assert message in octavo("plan", npy_job(tmp_path, inputs, labels), status=2).stderr


def test_numeric_labels_do_not_stand_for_classes_that_the_data_named(tmp_path):
    job = table_job(tmp_path, np.where(SCORE > 0, "cat", "dog"), 2)
    other = write_table(tmp_path / "v.csv", {key: [0, 1] for key in "abcy"})
    sets = [f"data.validation.csv={{path: {other}, label: y}}"]
    assert "lacks: 0 and 1" in octavo("plan", write_job(tmp_path, job), sets=sets, status=2).stderr


def test_an_array_that_shrinks_during_a_run_ends_it_with_a_message(tmp_path):
    job = npy_job(tmp_path, X / 300, SCORE > 0)
    arguments = command("train", job, sets=["train.stages.0.steps=100000000"])
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=ENV) as process:
        while "stage 0" not in process.stderr.readline():
            assert process.poll() is None
        (tmp_path / "x.npy").write_bytes(b"")
        assert "has shrunk" in process.stderr.read()
    assert process.returncode == 1
