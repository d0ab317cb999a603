"""Time series: arrays of sequences, and windows over a table's rows."""

import json

import numpy as np
import pytest
import yaml
from harness import octavo, predict, read_csv, read_samples, report, tensor_bytes, write_job
from litert import run_litert


def waves(count, steps, seed=0):
    """Only the frequency tells the class. The channels have very different units."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    phase = np.arange(steps) * (0.4 + 0.8 * labels[:, None]) + random.uniform(0, 7, (count, 1))
    signal = np.stack([np.sin(phase), np.cos(phase)], -1) + random.normal(0, 0.1, (count, steps, 2))
    return signal * [0.01, 50] + [3, 1000], labels


def write_recordings(path, count=12, steps=60):
    signal, labels = waves(count, steps)
    rows = [
        f"{i},{a},{b},{['slow', 'fast'][labels[i]]}" for i in range(count) for a, b in signal[i]
    ]
    path.write_text("\n".join(["subject,a,b,label", *rows]))
    return signal


def window_job(folder, window, **data):
    source = {"csv": {"path": "t.csv", "label": "label", "window": window}}
    job = {
        "data": {"train": source} | data,
        "model": {
            "input": [window["rows"], 2],
            "layers": [{"conv1d": {"filters": 4, "kernel": 3}}, "flatten", {"dense": {"units": 2}}],
        },
        "train": {"batch": 16, "stages": [{"mode": "float", "steps": 4}]},
    }
    return write_job(folder, job)


def test_init_writes_a_network_for_sequences_with_a_mean_for_each_channel(tmp_path):
    signal, labels = waves(300, 24)
    np.savez(tmp_path / "d.npz", x=signal, y=labels)
    assert "24 steps in time with 2 features" in octavo("init", "d.npz", cwd=tmp_path).stdout
    assert "conv1d" in (tmp_path / "job.yaml").read_text()
    stages = report("train", "job.yaml", "-o", "run", cwd=tmp_path)["stages"]
    assert stages[-1]["validation"]["accuracy"] == 1
    scale = json.loads((tmp_path / "run/model.json").read_text())["preprocessing"]
    np.testing.assert_allclose(scale["mean"], signal.mean((0, 1)), rtol=1e-3)
    normalized = ((signal - scale["mean"]) / scale["std"]).astype(np.float32)
    exported = run_litert(tmp_path / "run/model.tflite", normalized, reference=False)
    assert predict(tmp_path / "run", signal, tmp_path, raw=False).tobytes() == exported.tobytes()


def test_init_cuts_a_table_into_windows_that_predict_names_by_their_last_row(tmp_path):
    write_recordings(tmp_path / "t.csv")
    octavo("init", "t.csv", "--window", 12, cwd=tmp_path)
    window = yaml.safe_load((tmp_path / "job.yaml").read_text())["data"]["train"]["csv"]["window"]
    assert (window["rows"], window["within"]) == (12, "subject")
    assert (
        report("train", "job.yaml", "-o", "run", cwd=tmp_path)["stages"][-1]["validation"][
            "accuracy"
        ]
        > 0.98
    )
    signal, _ = waves(2, 15, seed=1)
    (tmp_path / "new.csv").write_text("b,a\n" + "".join(f"{b},{a}\n" for a, b in signal[1]))
    octavo("predict", "run", "new.csv", "-o", "y.csv", cwd=tmp_path)
    assert [(row["name"], row["class"]) for row in read_csv(tmp_path / "y.csv")] == [
        (str(i), "fast") for i in range(11, 15)
    ]
    octavo(
        "quantize", "run/checkpoints/stage-0.safetensors", "t.csv", "-o", "m.tflite", cwd=tmp_path
    )


def test_windows_are_numpys_and_cross_no_recording(tmp_path):
    signal = write_recordings(tmp_path / "t.csv", count=4, steps=21)
    job = window_job(tmp_path, {"rows": 8, "step": 3, "within": "subject"})
    expected = np.array(
        [one[first : first + 8] for one in signal for first in range(0, 14, 3)], np.float32
    )
    assert np.array_equal(read_samples(job, 20), expected)
    assert report("plan", job)["train_samples"] == 20


def test_a_broken_or_empty_row_is_in_no_window(tmp_path):
    rows = [f"{i},{i % 7},{i % 2}" for i in range(30)]
    rows[10], rows[20] = "10,oops,0", ",,"
    (tmp_path / "t.csv").write_text("\n".join(["a,b,label", *rows]))
    assert "t.csv:12" in octavo("plan", window_job(tmp_path, {"rows": 4}), status=2).stderr
    job = window_job(tmp_path, {"rows": 4}, on_error="skip")
    assert read_samples(job, 19)[:, 0, 0].tolist() == [*range(7), *range(11, 17), *range(21, 27)]
    message = octavo("plan", window_job(tmp_path, {"rows": 11}, on_error="skip"), status=2).stderr
    assert "at most 10 rows that follow one another" in message


def test_no_row_is_on_both_sides_of_a_holdout_on_any_number_of_ranks(tmp_path):
    rows = [f"{i},{i % 7},{i // 100}" for i in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,label", *rows]))
    job = window_job(tmp_path, {"rows": 10}, holdout=0.2)
    trained = read_samples(job, report("plan", job)["train_samples"])[..., 0]
    octavo("train", job)
    octavo("eval", tmp_path / "run", "-o", tmp_path / "y.csv")
    scored = {int(row["name"]) - back for row in read_csv(tmp_path / "y.csv") for back in range(10)}
    assert len(scored) > 40 and len(trained) > 120 and not scored & set(trained.ravel())
    octavo("train", job, "-o", tmp_path / "three", ranks=3)
    assert tensor_bytes(tmp_path / "three") == tensor_bytes(tmp_path / "run")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.train.csv.window=null", "set csv.window to 8"),
        ("model.input=[3, 8]", "Set that to [8, 3]"),
    ],
)
def test_an_input_that_is_not_the_window_is_refused(setting, message, tmp_path):
    write_recordings(tmp_path / "t.csv")
    sets = ["model.input=[8, 3]", setting]
    assert message in octavo("plan", window_job(tmp_path, {"rows": 8}), sets=sets, status=2).stderr


def test_a_class_too_short_for_both_sides_is_trained_on_and_not_scored(tmp_path):
    rows = [f"{i},{i % 7},{'short' if 50 <= i < 62 else 'long'}" for i in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,label", *rows]))
    assert (
        "cannot score short"
        in octavo("plan", window_job(tmp_path, {"rows": 16}, holdout=0.2)).stderr
    )
