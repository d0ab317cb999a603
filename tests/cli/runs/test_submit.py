"""The local launcher, the commands that follow a run, and faults that a job survives."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    ENV,
    OPEN_MPI,
    ROOT,
    command,
    octavo,
    own_op,
    report,
    simulated,
    snake_job,
    summary,
    tensor_bytes,
)
from launching import (
    ENDLESS,
    RANK,
    inflict_faults,
    is_training,
    processes,
    ranks,
    status,
    submitted,
    until,
)
from safetensors.numpy import load_file

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI's words or settings")


def test_a_job_runs_as_it_was_frozen_and_its_words_stay_text(job, tmp_path, finished):
    run = tmp_path / "a 'run' $(touch x) `touch y`; 100%\n-x"
    value = "$(touch z) ' \" \\"
    (tmp_path / "launch.txt").write_text(value)
    sets = [
        "launch.ranks=2",
        "launch.env.WORDS='" + value.replace("'", "''") + "'",
        """launch.setup=['test "$WORDS" = "$(cat launch.txt)"', 'echo set up']""",
    ]
    script = octavo("submit", job, "-o", run, "--dry-run", sets=sets).stdout
    assert not run.exists()
    with submitted(job, run, sets=sets, cwd=tmp_path):
        job.unlink()
        log = octavo("logs", "-f", run).stdout
        now = report("wait", run)
    assert (now["state"], now["step"], now["restarts"]) == ("finished", 28, 0)
    assert now["validation"] == summary(finished)["stages"][1]["validation"]
    assert tensor_bytes(run) == tensor_bytes(finished)
    assert log.startswith("set up\n") and "The model is" in log
    assert script.split("this:\n# ")[1].replace("\n# ", "\n") in log
    assert not {"x", "y", "z"} & {path.name for path in tmp_path.iterdir()}
    assert "finished already" in octavo("submit", run).stdout


def test_a_bad_job_is_refused_at_once(job, run):
    for key, message in [
        ("data.train.idx.labels=none", "Cannot read"),
        ("launch.hosts=['-oProxyCommand=x']", "not HOST"),
        ("launch.env={a;b: 1}", "letters"),
        ("launch={ranks: 3, hosts: ['a:2']}", "agree"),
    ]:
        assert message in octavo("submit", job, sets=[key], status=2).stderr
    assert not run.exists()


def test_cancel_checkpoints_first_and_a_new_submission_resumes(job, run):
    with submitted(job, run, sets=[ENDLESS, "launch.ranks=2", "checkpoint.every_steps=null"]):
        until(lambda: is_training(run))
        now = status(run)
        assert now["steps"] == 1000014 and now["seconds_left"] > 0 and "2 ranks" in now["devices"]
        assert "is running" in octavo("submit", job, status=2).stderr
        assert "Another run" in octavo("train", job, "--overwrite", status=2).stderr
    step = report("wait", run, status=75)["step"]
    assert (status(run)["state"], report("inspect", run)["step"]) == ("cancelled", step)
    assert not ranks(run) and not processes(run, "supervise")
    with submitted(run, run, sets=["launch.ranks=1"]):
        until(lambda: is_training(run, beyond=step))
    assert f"Resuming at step {step}," in octavo("logs", run).stdout


def test_cancel_says_when_no_checkpoint_could_be_written(job, run):
    with submitted(job, run, sets=[ENDLESS, "launch={ranks: 2, timeout_seconds: 3}"]):
        until(lambda: is_training(run))
        os.kill(ranks(run)[1], signal.SIGSTOP)
        now = report("cancel", run)
    assert now["state"] == "cancelled" and "lost the steps" in now["detail"]


def test_a_job_whose_folder_is_moved_stops_and_says_so(job, run, tmp_path):
    octavo("submit", job, sets=[ENDLESS, "checkpoint.every_steps=null"])
    until(lambda: is_training(run))
    moved = run.rename(tmp_path / "moved")
    assert "was moved" in report("wait", moved, status=75)["detail"]
    assert not ranks(run) and not run.exists() and list(moved.glob("checkpoints/*"))


def test_a_checkpoint_is_submitted_as_it_is_trained(run, finished):
    with submitted(finished / "checkpoints/step-00000020.safetensors", run):
        octavo("wait", run)
    assert "Resuming at step 20" in octavo("logs", run).stdout
    assert tensor_bytes(run) == tensor_bytes(finished)


def test_runs_of_train_are_followed_too(job, run, tmp_path):
    with subprocess.Popen(command("train", job, sets=[ENDLESS]), env=ENV) as process:
        until(lambda: (run / "train.log").exists() and is_training(run))
        assert report("cancel", run)["state"] == "cancelled"
        assert process.wait(60) == 75
    octavo("train", run, "--stop-at-step", status(run)["step"] + 5, status=75)
    shutil.copytree(ROOT / "tests/fixtures/format-1/run", tmp_path / "old")
    assert [row["state"] for row in report("status", tmp_path)["runs"]] == ["finished", "stopped"]
    assert "stage 0" in octavo("logs", run).stdout
    assert len(report("wait", tmp_path, status=75)["runs"]) == 2
    (tmp_path / "empty").mkdir()
    assert "not a run folder" in octavo("wait", tmp_path / "empty", status=2).stderr


@pytest.mark.parametrize("everything", [False, True])
def test_status_tells_the_truth_after_a_kill(everything, job, run):
    with submitted(job, run, sets=[ENDLESS]):
        until(lambda: is_training(run))
        (supervisor,) = processes(run, "supervise")
        if everything:
            os.kill(victim := ranks(run)[0], signal.SIGSTOP)
        os.kill(supervisor, signal.SIGKILL)
        if everything:
            os.kill(victim, signal.SIGKILL)
        now = report("wait", run, status=1 if everything else 75)
    assert now["state"] == ("failed" if everything else "stopped")


@pytest.mark.parametrize(
    ("sets", "exit", "message"),
    [
        (["train.stages.0.learning_rate=1e25"], 3, "diverged"),
        (["launch.setup=[rm data/train-labels]"], 2, "Cannot read"),
        (["launch.setup=[no-such-command]"], 2, "launch.setup failed at: no-such-command"),
    ],
)
def test_what_would_repeat_is_not_retried(sets, exit, message, job, run, tmp_path):
    with submitted(job, run, sets=sets, cwd=tmp_path):
        now = report("wait", run, status=exit)
    assert (now["state"], now["restarts"]) == ("failed", 0) and message in now["detail"]


@pytest.mark.parametrize(
    ("count", "rank", "fault", "words"),
    [
        pytest.param(3, 2, signal.SIGKILL, "rank 2 with PID 0 on node ", marks=needs_open_mpi),
        (3, 1, signal.SIGSTOP, "No word from rank 1 on "),
        (1, 0, signal.SIGSTOP, "No word from rank 0 on "),
    ],
)
def test_a_dead_or_hung_rank_is_named(count, rank, fault, words, job, run):
    launch = f"launch={{ranks: {count}, timeout_seconds: 3, max_restarts: 0}}"
    with submitted(job, run, sets=[ENDLESS, launch]):
        until(lambda: is_training(run))
        os.kill(ranks(run)[rank], fault)
        detail = report("wait", run, status=1)["detail"]
    assert words + socket.gethostname().split(".")[0] in detail and "no restarts left" in detail
    assert not ranks(run)


def test_random_faults_change_no_bit(job, run, tmp_path):
    sets = [
        "train.stages.0.steps=600",
        "train.stages.1.steps=600",
        "checkpoint.every_steps=20",
        "launch={ranks: 3, timeout_seconds: 3}",
    ]
    with submitted(job, run, sets=sets):
        inflict_faults(run, 3, seed=1)
        assert report("wait", run)["restarts"] == 3
    octavo("train", job, "-o", tmp_path / "calm", sets=sets)
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "calm")


def test_jobs_for_the_same_devices_run_in_order(job, tmp_path):
    def awaited(run):
        """Nothing while it is being set up, which `submit` does not wait for."""
        detail = status(run)["detail"]
        return None if detail == "It is being set up." else detail

    first, second, third, fourth = (tmp_path / name for name in "abcd")
    with submitted(job, first, sets=[ENDLESS]):
        until(lambda: is_training(first))
        with submitted(job, second, sets=[ENDLESS, "launch.setup=[sleep 1]"]):
            assert "other jobs hold" in until(lambda: awaited(second))
            with submitted(job, third), submitted(job, fourth):
                assert "behind an earlier job" in until(lambda: awaited(third))
                assert report("cancel", fourth)["state"] == "cancelled"
                octavo("cancel", first)
                until(lambda: is_training(second))
                assert (status(third)["state"], status(third)["step"]) == ("queued", 0)
                octavo("cancel", second)
                octavo("wait", third)


@pytest.mark.parametrize("device", ["cores", "gpus"])
def test_jobs_that_ask_for_less_run_side_by_side(device, job, tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    env = simulated(gpus=2) if device == "gpus" else ENV
    runs, sets = [tmp_path / "a", tmp_path / "b"], [ENDLESS, "launch={ranks: 1, threads: 1}"]
    with submitted(job, runs[0], sets=sets, env=env), submitted(job, runs[1], sets=sets, env=env):
        until(lambda: all(map(is_training, runs)))
        found = [next(iter(processes(run, "train").items())) for run in runs]
        if device == "gpus":
            assert {seen["CUDA_VISIBLE_DEVICES"] for _, seen in found} == {"0", "1"}
        else:
            assert not os.sched_getaffinity(found[0][0]) & os.sched_getaffinity(found[1][0])


def test_each_gpu_gets_a_rank(job):
    assert "mpirun -np 3 " in octavo("submit", job, "--dry-run", env=simulated(gpus=3)).stdout


def test_a_rank_whose_weights_have_changed_writes_no_checkpoint(job, run):
    sets = [ENDLESS, "launch={ranks: 2, max_restarts: 0}", "model.freeze=dense_2"]
    with submitted(
        job,
        run,
        sets=[*sets, "train.stages.0={mode: float, steps: 0}", "train.stages.1.steps=1000000"],
    ):
        until(lambda: is_training(run))
        frozen = load_file(run / "checkpoints/stage-0.safetensors")["dense_2.weight"].tobytes()
        process = Path(f"/proc/{ranks(run)[1]}")
        if not os.access(process / "mem", os.W_OK) or os.geteuid() != 0:
            pytest.skip("needs root, to change a rank's memory")
        os.kill(int(process.name), signal.SIGSTOP)  # So that its memory stays where it is.
        with open(process / "mem", "r+b", buffering=0) as memory:
            for line in (process / "maps").read_text().splitlines():
                begin, end = (int(address, 16) for address in line.split()[0].split("-"))
                if line.split()[1] == "rw-p" and end - begin < 2**30:  # Not a sanitizer's shadow.
                    content, at = os.pread(memory.fileno(), end - begin, begin), -1
                    while (at := content.find(frozen, at + 1)) >= 0:
                        os.pwrite(memory.fileno(), bytes([frozen[0] ^ 1]), begin + at)
        os.kill(int(process.name), signal.SIGCONT)
        assert "the weights are not those of rank 0" in report("wait", run, status=1)["detail"]
    assert load_file(max(run.glob("checkpoints/step-*")))["dense_2.weight"].tobytes() == frozen


def test_a_slow_rank_is_named(run, tmp_path):
    forward = f"""if (getenv("{RANK}") == std::string("1")) usleep(20'000);
        const int64_t* sizes = call->output_shape.sizes;
        std::copy_n(call->operands[0].data, sizes[0] * sizes[1] * sizes[2] * sizes[3], y);
        return nullptr;"""
    sets = [ENDLESS, "launch.ranks=2", *own_op(tmp_path, forward)]
    with submitted(snake_job(tmp_path), run, sets=sets):
        until(lambda: is_training(run))
        until(lambda: "waits for rank 1 on" in (run / "train.log").read_text())
    assert "waits for rank 0" not in (run / "train.log").read_text()


@needs_root
def test_a_small_disk_is_refused_and_one_that_fills_leaves_checkpoints_whole(job, run):
    run.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", run]).returncode != 0:
        pytest.skip("may not mount a file system")
    try:
        assert "of disk space" in octavo("submit", job, status=3).stderr
        subprocess.run(["mount", "-o", "remount,size=40m", run], check=True)
        with submitted(job, run, sets=[ENDLESS, "launch.max_restarts=0"]):
            until(lambda: is_training(run))
            while status(run)["state"] == "running":
                subprocess.run(
                    f"cat /dev/zero >> '{run}/filler'", shell=True, stderr=subprocess.DEVNULL
                )
            assert status(run)["state"] == "failed"
        for path in run.glob("checkpoints/*"):
            assert report("inspect", path)["step"] > 0
    finally:
        subprocess.run(["umount", "--lazy", run], check=True)
