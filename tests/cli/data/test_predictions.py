"""Predictions take the user's data and give the user's units. No output replaces an input."""

import json

import numpy as np
import pytest
from harness import assert_near, octavo, predict, read_csv, write_job
from test_tables import SCORE, X, table_job, write_table

PRICES = 2e5 + 5e4 * SCORE


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    octavo("train", write_job(folder, table_job(folder, PRICES, 1, steps=600, loss="mse")))
    return folder / "run"


def test_float32_is_preprocessed_and_raw_is_the_models_own(prices, tmp_path):
    values = predict(prices, np.float32(X), tmp_path, raw=False)
    assert np.sqrt(np.mean((values[:, 0] - PRICES) ** 2)) < 0.1 * PRICES.std()
    about = json.loads((prices / "model.json").read_text())
    normalized = np.float32(
        (np.float32(X) - np.array(about["preprocessing"]["mean"])) / about["preprocessing"]["std"]
    )
    raw = predict(prices, normalized, tmp_path)
    assert_near(raw * about["regression"]["std"] + about["regression"]["mean"], values, 1e-6)
    again = octavo("predict", prices, tmp_path / "inputs.npy", "-o", tmp_path / "y.npy", status=2)
    assert "add --raw" in again.stderr


def test_pixels_of_any_type_are_taken_where_their_scale_is_clear(finished, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 12, 12, 1))
    expected = predict(finished, np.uint8(pixels), tmp_path, raw=False)
    for same in [pixels, np.float32(pixels), np.float32(pixels) / 255]:
        assert (predict(finished, same, tmp_path, raw=False) == expected).all()
    np.savez_compressed(tmp_path / "x.npz", x=np.uint8(pixels), y=np.arange(5))
    octavo("predict", finished, tmp_path / "x.npz", "-o", tmp_path / "y.npy")
    assert (np.load(tmp_path / "y.npy") == expected).all()


def test_bytes_are_refused_by_a_model_of_floats_from_0_to_1(job, run, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 12, 12, 1)).astype("u1")
    np.savez(tmp_path / "d.npz", x=pixels / 255, y=np.arange(32) % 4)
    source = f"{{npy: {{inputs: {tmp_path}/d.npz, labels: {tmp_path}/d.npz}}}}"
    octavo("train", job, sets=[f"data={{train: {source}, normalize: standardize}}"])
    for other in [pixels, np.float32(pixels)]:
        np.save(tmp_path / "x.npy", other)
        result = octavo("predict", run, tmp_path / "x.npy", "-o", tmp_path / "y.npy", status=2)
        assert "on another scale" in result.stderr


def test_an_empty_row_keeps_its_place(prices, tmp_path):
    (tmp_path / "q.csv").write_text("a,b,c\n4,-300,0\n,,\n6,-300,0\n,,\n")
    octavo("predict", prices, tmp_path / "q.csv", "-o", tmp_path / "p.csv", ranks=2)
    rows = read_csv(tmp_path / "p.csv")
    assert [(row["name"], row["value"] != "") for row in rows] == [
        ("0", True),
        ("1", False),
        ("2", True),
        ("3", False),
    ]
    assert float(rows[0]["value"]) < 2e5 < float(rows[2]["value"])


def test_a_blank_line_of_a_single_column_is_a_row(tmp_path, run):
    job = table_job(tmp_path, X[:, 0] > 5, 2)
    job["data"]["train"]["csv"]["features"], job["model"]["input"] = ["a"], [1]
    octavo("train", write_job(tmp_path, job))
    (tmp_path / "q.csv").write_bytes(b'a\r\n3\r\n\r\n""\r\n7\r\n')
    octavo("predict", run, tmp_path / "q.csv", "-o", tmp_path / "p.csv")
    assert [row["class"] for row in read_csv(tmp_path / "p.csv")] == ["False", "", "", "True"]


def test_eval_writes_over_no_file_of_the_runs_own_job(prices, tmp_path):
    other = write_table(tmp_path / "o.csv", {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": PRICES})
    sets = [f"data.train.csv.path={other}"]
    assert (
        "would be replaced"
        in octavo("eval", prices, "-o", prices.parent / "t.csv", sets=sets, status=2).stderr
    )


def test_an_export_replaces_no_source_and_no_other_description(finished, job, run, tmp_path):
    in_float = finished / "checkpoints/stage-0.safetensors"
    octavo("export", in_float, "-o", tmp_path / "m.onnx")
    before = [(tmp_path / name).read_bytes() for name in ["m.onnx", "m.json"]]
    assert "describes" in octavo("export", finished, "-o", tmp_path / "m.tflite", status=2).stderr
    sets = [
        f"model={{onnx: {tmp_path}/m.onnx}}",
        "data.normalize=unit",
        "target=onnxruntime",
        "train.stages=[{mode: ptq}]",
    ]
    octavo("train", job, sets=sets)
    assert "would be replaced" in octavo("export", run, "-o", tmp_path / "m.onnx", status=2).stderr
    assert [(tmp_path / name).read_bytes() for name in ["m.onnx", "m.json"]] == before


def test_an_unfinished_run_is_exported_only_by_the_name_of_a_checkpoint(job, run, tmp_path):
    octavo("train", job, "--stop-at-step", 18, status=75)
    message = octavo("export", run, "-o", tmp_path / "m.tflite", status=2).stderr
    assert not (tmp_path / "m.tflite").exists()
    octavo("export", message.split()[-1], "-o", tmp_path / "m.tflite")
    assert "at step 18" in octavo("eval", run).stderr
