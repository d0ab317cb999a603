"""What each command prints and writes."""

import os
import pty
import subprocess

import numpy as np
import pytest
import yaml
from harness import (
    command,
    metrics,
    octavo,
    outside_data,
    predict,
    read_idx,
    report,
    scored,
    summary,
    tensor_bytes,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_plan_reports_without_writing(job, run):
    plan = report("plan", job, "--ranks", 9)
    assert plan["trainable_parameters"] == 9 * 16 + 9 * 256 + 64 + 577 * 256 + 257 * 4
    assert plan["parameters"] == plan["trainable_parameters"] + 64
    assert plan["memory_bytes"] > 8 * plan["parameters"]
    assert "1 of 9 ranks idle" in plan["warnings"][-1]
    assert not run.exists()


def test_the_default_micro_batch_ignores_the_cluster(job):
    flags = [("--ranks", 1), ("--ranks", 7), ("--threads", 16)]
    assert (
        len(
            {report("plan", job, *f, sets=["train.micro_batch=null"])["micro_batch"] for f in flags}
        )
        == 1
    )


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["model.layers.7.dense.units=5"], "End it with 'dense: {units: 4}'"),
        (["model.classes=3"], "the training data has 4 classes"),
        (["model.input=[12, 12, 5]"], "but model.input is [12, 12, 5]"),
        (
            ["model.layers.6.dense.batch_norm=true", "train.micro_batch=2"],
            "from 2 values per channel",
        ),
        (
            [
                "train.batch=1000000",
                "train.micro_batch=1000000",
                "model.layers.0.conv.filters=512",
                "model.layers.1.conv.filters=512",
            ],
            "The job needs",
        ),
    ],
)
def test_plan_refuses_what_cannot_run(sets, message, job):
    error = report("plan", job, sets=sets, status=2)["error"]
    assert message in error["message"]
    assert error["exit"] == 2


def test_batch_norm_sees_several_samples_by_default(job):
    layers = (
        "[{conv: {filters: 8, kernel: 3, batch_norm: true}}, global_avg_pool, {dense: {units: 4}}]"
    )
    sets = ["train.micro_batch=null", "data={train: {synthetic: {samples: 64}}}"]
    sets.append(f"model={{input: [48, 48, 3], layers: {layers}}}")
    assert report("plan", job, sets=sets)["micro_batch"] == 8


def test_a_bad_command_line_exits_2():
    assert "Did you mean 'train'" in report("trian", status=2)["error"]["message"]
    assert "--threads" in octavo("train", "x", "--threads", 0, status=2).stderr
    assert "--stop-at-step" in octavo("train", "--help").stdout


def test_validation_scores_each_sample_once(finished, tmp_path):
    images, labels = read_idx(
        yaml.safe_load((finished / "job.yaml").read_text())["data"]["validation"]
    )
    score = scored(finished, "-o", tmp_path / "logits.npy", ranks=2)
    logits = np.load(tmp_path / "logits.npy").astype(np.float64)
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(101), labels]
    accuracy = (logits.argmax(1) == labels).mean()
    assert score == {
        "samples": 101,
        "loss": pytest.approx(losses.mean(), abs=1e-6),
        "accuracy": accuracy,
    }
    assert accuracy > 0.8
    for same in [images, images[..., 0], images / np.float32(255), np.asfortranarray(images)]:
        assert (predict(finished, same, tmp_path) == logits).all()
    assert (predict(finished, images[3], tmp_path) == logits[3:4]).all()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.full((2, 12, 12, 1), -0.5), "add --raw"),
        (np.zeros((2, 1, 12, 12), np.float32), "channels along the last"),
        (np.zeros((0, 12, 12, 1), np.float32), "no samples"),
        (
            np.pad(np.full((1, 12, 12), np.nan, np.float32), ((500, 0), (0, 0), (0, 0))),
            "sample 500",
        ),
    ],
)
def test_predict_refuses_bad_input_and_writes_nothing(inputs, message, finished, tmp_path):
    np.save(tmp_path / "x.npy", inputs)
    assert (
        message
        in octavo(
            "predict", finished, tmp_path / "x.npy", "-o", tmp_path / "y.npy", status=2
        ).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_export_refuses_a_float_model_and_spares_foreign_files(finished, tmp_path):
    model = tmp_path / "m.tflite"
    assert (
        "mode: ptq"
        in octavo(
            "export", finished / "checkpoints/stage-0.safetensors", "-o", model, status=2
        ).stderr
    )
    (tmp_path / "m.json").write_text("{}")
    assert "octavo did not write it" in octavo("export", finished, "-o", model, status=2).stderr
    assert not model.exists()


def test_preprocessing_comes_from_the_checkpoint(finished):
    assert (
        "come from the checkpoint"
        in octavo("eval", finished, sets=["data.normalize.mean=1"], status=2).stderr
    )


def test_inspect_shows_the_trained_ranges(finished):
    found = report("inspect", finished)
    assert (found["step"], found["quantized"]) == (28, True)
    assert set(found["checksums"]) == set(tensor_bytes(finished))
    assert found["ranges"]["conv_2.range"][0] < 0 == found["ranges"]["add_1.range"][0]
    assert (
        found["ranges"]
        != report("inspect", finished / "checkpoints/step-00000016.safetensors")["ranges"]
    )


def test_the_stored_job_runs_as_it_is(finished, run):
    result = octavo("train", finished / "job.yaml", "--output", run)
    assert tensor_bytes(run) == tensor_bytes(finished)
    assert "\r" not in result.stderr
    for stage in summary(run)["stages"]:
        assert f"accuracy {stage['validation']['accuracy']:.2%}" in result.stdout


def test_epochs_round_up_and_each_is_scored(job, run):
    octavo("train", job, sets=["train.stages=[{mode: float, epochs: 2.5}]"])
    assert [line["step"] for line in metrics(run) if "validation" in line] == [7, 13, 16]


def test_tensorboard_reads_each_step_once_after_a_resume(job, run):
    octavo("train", job, "--stop-at-step", 6, status=75)
    (run / "checkpoints/step-00000006.safetensors").unlink()
    octavo("train", job)
    events = EventAccumulator(str(run)).Reload()
    losses = [(event.step, event.value) for event in events.Scalars("train/loss")]
    assert losses == [(line["step"], np.float32(line["loss"])) for line in metrics(run)]
    assert events.Scalars("validation/accuracy")[-1].step == 28


def test_a_terminal_gets_a_progress_bar(job):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        command("train", job, sets=["train.stages.0.steps=1000000"]), stderr=theirs
    ) as process:
        os.close(theirs)
        shown = b""
        while b" left" not in shown:
            shown += os.read(ours, 1000)
        process.kill()
    os.close(ours)
    assert b"\r\x1b[K[" in shown
    assert b"samples/s" in shown


@pytest.mark.parametrize(
    ("name", "parameters"), [("fashion-mnist", 468_010), ("speed", 11_689_512)]
)
def test_the_reference_jobs_beside_the_test_data_plan(name, parameters):
    job = outside_data(f"../jobs/{name}.yaml")
    assert report("plan", job)["trainable_parameters"] == parameters
