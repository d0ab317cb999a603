"""No silent death and no hang."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import time

import launching
import numpy as np
import pytest
from harness import ENV, MPIRUN, OPEN_MPI, command, metrics, octavo, report, summary
from safetensors.numpy import load_file


@contextlib.contextmanager
def training(job, run, ranks=None, sets=()):
    """A process that has written a checkpoint, and is still training."""
    arguments = command("train", job, ranks=ranks, sets=[launching.ENDLESS, *sets])
    with subprocess.Popen(arguments, env=ENV, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not list(run.glob("checkpoints/*.safetensors")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()


def test_two_runs_cannot_write_one_folder(job, run):
    with training(job, run) as first:
        assert "Another run is writing" in octavo("train", job, "--overwrite", status=2).stderr
        assert first.poll() is None


@pytest.mark.parametrize(
    ("ranks", "number"), [(None, signal.SIGTERM), (None, signal.SIGINT), (2, signal.SIGUSR1)]
)
def test_a_signal_stops_the_run_at_a_checkpoint(ranks, number, job, run):
    with training(job, run, ranks) as process:
        process.send_signal(number)
        assert process.wait(60) == 75
    assert summary(run)["status"] == "stopped"
    assert summary(run)["step"] == report("inspect", run)["step"] == len(metrics(run))


def test_a_killed_run_resumes(job, run):
    with training(job, run) as process:
        process.kill()
    assert not (run / "summary.json").exists()
    end = report("inspect", run)["step"] + 10
    octavo("train", job, "--stop-at-step", end, sets=[launching.ENDLESS], status=75)
    assert [line["step"] for line in metrics(run)] == list(range(1, end + 1))


def test_a_hung_rank_ends_the_run_at_the_deadline(job, run):
    with training(job, run, ranks=2, sets=["launch.timeout_seconds=3"]) as process:
        os.kill(launching.ranks(job)[1], signal.SIGSTOP)
        assert "has not answered for 3 seconds" in process.communicate(timeout=60)[1]
        assert process.returncode == 1


@pytest.mark.parametrize("mode", ["float", "qat"])
def test_divergence_names_the_step_and_the_layer(mode, job, run):
    sets = [
        "train.optimizer=sgd",
        "train.clip_norm=null",
        f"train.stages.1={{mode: {mode}, steps: 50, learning_rate: 1e12}}",
    ]
    log = octavo("train", job, ranks=2, sets=sets, status=3).stderr
    assert len(re.findall(r"diverged at step \d+: the gradient of layer (conv|dense)_\d", log)) == 1
    assert summary(run)["status"] == "failed"
    assert report("eval", run / "checkpoints/stage-0.safetensors")["samples"] == 101
    for path in run.glob("checkpoints/*"):
        assert all(np.isfinite(a).all() for a in load_file(path).values())


def test_a_full_disk_is_reported_and_leaves_no_broken_checkpoint(job, run):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "Cannot write" in octavo("train", job, status=1, preexec_fn=limit_files).stderr
    assert summary(run)["status"] == "failed"
    assert not list(run.glob("checkpoints/*"))


def test_a_bad_job_is_reported_once_under_mpirun(job):
    assert (
        octavo("train", job, ranks=3, sets=["sed=1"], status=2).stderr.count("Did you mean 'seed'")
        == 1
    )


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.skipif(not OPEN_MPI, reason="only Open MPI binds unasked")
def test_binding_to_one_core_is_pointed_out(job):
    bound = [*MPIRUN, "--bind-to", "core", "-np", "1", *command("train", job)]
    log = subprocess.check_output(bound, env=ENV, stderr=subprocess.STDOUT, text=True)
    assert "--bind-to none" in log


def test_the_last_good_checkpoint_outlives_divergence_and_the_cure_works(job, run, tmp_path):
    stage = "{mode: float, steps: 9, learning_rate: 1e12}"
    sets = ["checkpoint={every_steps: 1, keep: 1}", f"train.stages.1={stage}"]
    log = octavo("train", job, sets=sets, status=3).stderr
    assert report("eval", min(run.glob("checkpoints/step-*")))["accuracy"] > 0.5
    octavo(*log.split("octavo ")[-1].split())
    assert (tmp_path / "run-retry/final.safetensors").exists()


def test_a_last_step_that_diverges_is_no_success(job):
    sets = ["train.stages=[{mode: float, steps: 1, learning_rate: 1e25}]"]
    assert "diverged at step 1" in octavo("train", job, sets=sets, status=3).stderr


def test_ranks_that_see_different_samples_are_refused(finished, tmp_path):
    arguments = []
    for rank, count in enumerate([60, 40]):
        np.save(tmp_path / f"{rank}.npy", np.zeros((count, 12, 12), np.uint8))
        rank_command = command(
            "predict", finished, tmp_path / f"{rank}.npy", "-o", tmp_path / "y.npy"
        )
        arguments += [":", "-np", "1", *rank_command]
    result = subprocess.run([*MPIRUN, *arguments[1:]], env=ENV, capture_output=True, text=True)
    assert f"rank 1: {tmp_path}/1.npy is not the same" in result.stderr
    assert not (tmp_path / "y.npy").exists()
