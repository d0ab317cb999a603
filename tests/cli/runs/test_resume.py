"""Checkpoints, and the rules for continuing from them."""

import json
import shutil

import pytest
from harness import idx_source, metrics, octavo, report, scored, summary, tensor_bytes
from safetensors import safe_open


def steps_kept(run):
    return [int(path.stem[5:]) for path in sorted(run.glob("checkpoints/step-*"))]


def damage(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


def test_the_newest_steps_and_every_stage_are_kept(finished):
    assert steps_kept(finished) == [16, 20, 24]
    assert len(list(finished.glob("checkpoints/stage-[01].safetensors"))) == 2
    with safe_open(finished / "final.safetensors", "np") as file:
        manifest = json.loads(file.metadata()["octavo_manifest"])
        assert set(manifest["checksums"]) == set(file.keys())
        assert file.get_tensor("conv_1.weight").shape == (16, 1, 3, 3)


def test_a_damaged_checkpoint_is_named_and_skipped(job, run, finished):
    octavo("train", job, "--stop-at-step", 22, status=75)
    damage(run / "checkpoints/step-00000022.safetensors")
    (run / "checkpoints/step-00000020.safetensors").write_bytes(b"")
    log = octavo("train", job).stderr
    assert "step-00000022.safetensors is damaged" in log
    assert "step-00000020.safetensors is damaged" in log
    assert "Resuming at step 16" in log
    assert tensor_bytes(run) == tensor_bytes(finished)
    assert metrics(run) == metrics(finished)


def test_no_intact_checkpoint_is_an_error_not_a_fresh_start(job, run):
    octavo("train", job, "--stop-at-step", 2, status=75)
    damage(run / "checkpoints/step-00000002.safetensors")
    assert "Every checkpoint" in octavo("train", job, status=2).stderr
    assert steps_kept(run) == [2]


def test_a_change_to_what_the_job_is_names_the_keys(job, run):
    octavo("train", job, "--stop-at-step", 5, status=75)
    error = octavo(
        "train", job, sets=["seed=9", "train.stages.0.learning_rate=0.5"], status=2
    ).stderr
    assert "seed (was 3, is 9)" in error
    assert "train.stages.0.learning_rate (was 0.001, is 0.5)" in error
    assert summary(run)["status"] == "stopped"


def test_where_it_runs_and_later_stages_may_change(job, run):
    octavo("train", job, "--stop-at-step", 5, status=75)
    sets = [
        "checkpoint.keep=1",
        "launch.timeout_seconds=50",
        "train.stages.1={mode: ptq}",
        "train.micro_batch=8",
    ]
    assert "the bits will differ" in octavo("train", job, sets=sets).stderr
    assert [stage["mode"] for stage in summary(run)["stages"]] == ["float", "ptq"]


def test_new_data_may_begin_a_stage_but_not_enter_one(job, run, tmp_path):
    octavo("train", job, "--stop-at-step", 13, status=75)
    idx_source(tmp_path / "data", "train", 203, seed=5)
    assert "changed in the middle of a stage" in octavo("train", job, status=2).stderr
    idx_source(tmp_path / "data", "train", 203, seed=1)
    octavo("train", job, "--stop-at-step", 14, status=75)
    idx_source(tmp_path / "data", "train", 99, seed=5)
    assert "begins on the new data" in octavo("train", job).stderr


def test_a_finished_run_stays_as_it_is_and_needs_no_data(job, run, tmp_path):
    octavo("train", job)
    before = tensor_bytes(run), metrics(run), summary(run)
    shutil.rmtree(tmp_path / "data")
    octavo("train", job)
    assert (tensor_bytes(run), metrics(run), summary(run)) == before


def test_a_moved_run_folder_stands_for_the_job(job, run, tmp_path, finished):
    octavo("train", job, "--stop-at-step", 9, status=75)
    octavo("train", run.rename(tmp_path / "moved"))
    assert tensor_bytes(tmp_path / "moved") == tensor_bytes(finished)


def test_the_final_checkpoint_alone_is_enough(job, run, tmp_path):
    further = "train.stages.+={mode: qat, steps: 3}"
    octavo("train", job, "--output", tmp_path / "unbroken", sets=[further])
    octavo("train", job)
    score, model = summary(run)["stages"][1]["validation"], (run / "model.tflite").read_bytes()
    alone = shutil.copy(run / "final.safetensors", tmp_path / "alone.safetensors")
    shutil.rmtree(run)
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    train, validation = (
        f"data.{part}.idx={{images: {moved}/{part}-images, labels: {moved}/{part}-labels}}"
        for part in ("train", "validation")
    )

    octavo("export", alone, "-o", tmp_path / "alone.tflite")
    assert (tmp_path / "alone.tflite").read_bytes() == model
    assert "data.validation.idx.images" in octavo("eval", alone, status=2).stderr
    assert scored(alone, sets=[validation]) == score
    job.write_text(job.read_text().replace("/data/", "/moved/"))
    assert scored(alone, "--job", job) == score
    octavo("train", alone, "--output", run, ranks=2, sets=[train, validation, further])
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "unbroken")


def test_nothing_stale_outlives_a_start(job, run):
    octavo("train", job)
    octavo(
        "train",
        job,
        "--stop-at-step",
        29,
        sets=["train.stages.+={mode: float, steps: 5}"],
        status=75,
    )
    assert not [*run.glob("model.*"), *run.rglob("final.safetensors")]
    assert report("inspect", run)["step"] == 29


def test_overwrite_waits_for_the_checks_and_spares_other_files(job, run):
    octavo("train", job)
    (run / "notes.txt").write_text("mine")
    (run / "checkpoints/step-best.safetensors").write_text("mine")
    octavo("train", job, "--overwrite", sets=["data.train.idx.images=/missing"], status=2)
    assert summary(run)["status"] == "finished"
    source = run / "checkpoints/stage-0.safetensors"
    octavo("train", source, "--output", run, "--overwrite", "--stop-at-step", 15, status=75)
    assert sorted(path.stem for path in (run / "checkpoints").iterdir()) == [
        "stage-0",
        "step-00000015",
        "step-best",
    ]
    assert (run / "notes.txt").exists()


@pytest.mark.parametrize("name", ["job.yaml", "model.tflite", "summary.json"])
def test_a_folder_that_is_not_a_run_keeps_its_files(name, job, run):
    run.mkdir()
    (run / name).write_text("mine")
    assert "not a run folder" in octavo("train", job, "--overwrite", status=2).stderr
    assert [path.read_text() for path in run.iterdir()] == ["mine"]


def test_keep_best_and_patience_hold_across_a_resume(job, run, tmp_path):
    # The rate is so high that the scores go up and down.
    stage = "mode: float, steps: 200, learning_rate: 0.3, validate_every: 1"
    sets = [f"train.stages=[{{{stage}, keep_best: true, patience: 4}}]"]
    octavo("train", job, sets=sets)
    scores = [line["validation"] for line in metrics(run)]
    best = max(scores, key=lambda score: (score["accuracy"], -score["loss"]))
    assert len(scores) == scores.index(best) + 5
    assert summary(run)["stages"][0]["validation"] == best == scored(run)

    other = ["--output", tmp_path / "other"]
    octavo("train", job, *other, "--stop-at-step", len(scores) - 2, sets=sets, status=75)
    octavo("train", job, *other, ranks=2, sets=sets)
    assert tensor_bytes(tmp_path / "other") == tensor_bytes(run)


def test_a_checkpoint_does_not_continue_into_another_run(job, run, tmp_path, finished):
    idx_source(tmp_path / "data", "train", 203, seed=5)
    octavo("train", job)
    before = tensor_bytes(run)
    for source in ["final.safetensors", "checkpoints/stage-0.safetensors"]:
        sets = ["train.stages.+={mode: ptq}"]
        assert (
            "holds another run"
            in octavo("train", finished / source, "-o", run, sets=sets, status=2).stderr
        )
    assert tensor_bytes(run) == before


def test_a_checkpoint_as_the_job_resumes_its_own_continuation(run, finished):
    arguments = ["train", finished / "checkpoints/stage-0.safetensors", "-o", run]
    octavo(*arguments, "--stop-at-step", 18, status=75)
    assert "Resuming at step 18" in octavo(*arguments).stderr
    assert tensor_bytes(run) == tensor_bytes(finished)


def test_new_data_under_a_finished_run_is_refused(job, tmp_path):
    octavo("train", job)
    idx_source(tmp_path / "data", "validation", 101, seed=5)
    for command in ["train", "submit"]:
        assert "data.validation has changed since" in octavo(command, job, status=2).stderr


def test_keep_best_needs_one_validation_set_but_only_while_it_runs(job, run, tmp_path):
    sets = ["train.stages=[{mode: float, steps: 9, keep_best: true}]"]
    octavo("train", job, "--stop-at-step", 8, sets=sets, status=75)
    idx_source(tmp_path / "data", "validation", 101, seed=5)
    assert "compares its scores" in octavo("train", run, status=2).stderr
    idx_source(tmp_path / "data", "validation", 101, seed=2)
    octavo("train", run)
    octavo("train", run, sets=["data.validation=null", "train.stages.+={mode: ptq}"])


def test_a_refused_start_does_not_make_a_folder_a_run(job, run):
    run.mkdir()
    octavo("train", job, sets=["data.train.idx.images=/missing"], status=2)
    assert not list(run.iterdir())


def test_a_model_without_checkpoints_is_not_trained_over(job, run):
    octavo("train", job)
    for path in run.rglob("*.safetensors"):
        path.unlink()
    assert "--overwrite" in octavo("train", job, status=2).stderr
    assert (run / "model.tflite").exists()
