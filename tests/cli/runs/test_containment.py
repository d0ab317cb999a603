"""A run harms no other, and neither aborts nor hangs."""

import contextlib
import json
import os
import resource
import shlex
import shutil
import signal
import struct
import subprocess
import time
import zlib

import pytest
import yaml
from harness import ENV, MPIRUN, OPEN_MPI, SANITIZED, command, octavo, report, tensor_bytes
from launching import ENDLESS, is_training, ranks, status, until
from PIL import Image
from safetensors.numpy import load_file, save_file

needs_open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")


def within(mebibytes):
    if SANITIZED:
        pytest.skip("a sanitizer needs more address space")
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)


@contextlib.contextmanager
def training(job, run, sets=(), **options):
    words = command(
        "train",
        job,
        "--threads",
        1,
        sets=[ENDLESS, "checkpoint.every_steps=null", *sets],
        **options,
    )
    with subprocess.Popen(words, env=ENV, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: (run / "train.log").exists() and is_training(run))
            yield process
        finally:
            process.terminate()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("moved", [False, True])
def test_a_run_never_writes_into_the_next_of_its_name(job, run, tmp_path, moved):
    with training(job, run) as first:
        first.send_signal(signal.SIGSTOP)
        try:
            run.rename(tmp_path / "moved")
            if not moved:
                shutil.rmtree(tmp_path / "moved")
            octavo("train", job)
            before = contents(run)
            first.send_signal(signal.SIGTERM)
        finally:
            first.send_signal(signal.SIGCONT)
        log = first.communicate()[1]
    assert contents(run) == before
    if moved:
        assert first.returncode == 75 and report("inspect", tmp_path / "moved")["step"] > 0
    else:
        assert first.returncode == 3 and "was removed" in log


def test_a_live_run_can_be_read_while_it_prunes(job, run):
    with training(job, run, ["checkpoint={every_steps: 1, keep: 1}"]):
        steps = [report("inspect", run)["step"] for _ in range(40)]
    assert steps == sorted(steps) and steps[0] < steps[-1]


def test_odd_lines_in_the_metrics_do_not_block_a_resume(job, run, finished):
    octavo("train", job, "--stop-at-step", 5, status=75)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step":1,"stage":0,"validation":3}\n[]\n')
        file.write('{"step":1,"stage":0,"loss":' + "[" * 500_000 + "]" * 500_000 + "}\n")
    octavo("train", job)
    assert tensor_bytes(run) == tensor_bytes(finished)


def test_closed_streams_put_no_text_into_the_runs_files(job, run):
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command("train", job)], env=ENV)
    assert [path.name for path, data in contents(run).items() if b" to train, " in data] == [
        "train.log"
    ]
    assert status(run)["state"] == "finished"


def test_status_names_a_full_disk(job, tmp_path):
    script = """mkdir disk && mount -t tmpfs -o size=24m none disk || exit 9
        "$@" -o disk/run 2> log &
        until [ -s disk/run/metrics.jsonl ] || ! kill -0 $!; do sleep 0.05; done
        while kill -0 $! 2> /dev/null; do cat /dev/zero >> disk/fill 2> /dev/null; done
        rm disk/fill; "$1" status disk/run"""
    words = [
        "unshare",
        "--mount",
        "bash",
        "-c",
        script,
        "bash",
        *command("train", job, sets=[ENDLESS]),
    ]
    done = subprocess.run(words, cwd=tmp_path, env=ENV, capture_output=True, text=True)
    if not (tmp_path / "log").exists():
        pytest.skip("needs the right to mount a file system")
    assert "No space left" in done.stdout


def test_the_command_to_resume_can_be_pasted(job, tmp_path):
    text = octavo("train", job, "-o", tmp_path / "it's $A", "--stop-at-step", 3, status=75).stdout
    assert "Resuming at step 3" in octavo(*shlex.split(text.split("resume: octavo ")[1])).stderr


def test_a_resume_on_another_instruction_set_says_so(job):
    older = ENV | {"ONEDNN_MAX_CPU_ISA": "SSE41"}
    octavo("train", job, "--stop-at-step", 2, env=older, status=75)
    assert (
        "has changed from"
        not in octavo("train", job, "--stop-at-step", 3, env=older, status=75).stderr
    )
    assert "The device has changed from CPU (" in octavo("train", job).stderr


@needs_open_mpi
def test_ranks_on_one_host_open_no_port_and_may_be_suspended_together(job, run):
    with training(job, run, ["launch.timeout_seconds=3"], ranks=2):
        pids = ranks(run).values()
        sockets = subprocess.check_output(["ss", "-tlnpH"], text=True)
        assert "mpirun" in sockets and not any(f"pid={pid}," in sockets for pid in pids)
        # The first to stop leaves the other one waiting.
        for number, pause in [(signal.SIGSTOP, 4), (signal.SIGCONT, 0)]:
            for pid in sorted(pids, reverse=number == signal.SIGCONT):
                os.kill(pid, number)
                time.sleep(0.3)
            time.sleep(pause)
        step = status(run)["step"]
        until(lambda: is_training(run, beyond=step + 200))


def test_a_rank_that_never_starts_ends_the_job(job):
    train = command("train", job, sets=["launch.timeout_seconds=5"])
    words = [*MPIRUN, "-np", "1", *train, ":", "-np", "1", "sleep", "300"]
    done = subprocess.run(words, env=ENV, capture_output=True, text=True, timeout=200)
    assert done.returncode != 0 and "Not all ranks have started" in done.stderr


def test_too_many_threads_are_an_error(job):
    log = octavo("train", job, "--threads", 1024, preexec_fn=within(1000), status=3).stderr
    assert "--threads" in log


def test_a_model_too_large_is_refused_from_its_shapes(job):
    layers = ["flatten", *[{"dense": {"units": 30000}}] * 2000, {"dense": {"units": 4}}]
    sets = [f"model.layers={json.dumps(layers)}"]
    assert (
        "weights alone" in octavo("plan", job, sets=sets, preexec_fn=within(1000), status=2).stderr
    )


def test_absurd_weights_are_refused_at_the_start(job, finished, tmp_path):
    weights = load_file(finished / "final.safetensors")
    weights["conv_1.bn.running_mean"][0] = 3e38
    save_file(weights, tmp_path / "weights.safetensors")
    log = octavo(
        "plan", job, sets=[f"model.weights={tmp_path}/weights.safetensors"], status=2
    ).stderr
    assert "conv_1.bn.running_mean" in log and "beyond 1e18" in log


@pytest.mark.parametrize("piece", [b"[", b"[0,", b"- 0\n", b"{a: 0,"])
def test_a_malformed_job_costs_little_memory(tmp_path, piece):
    (tmp_path / "job.yaml").write_bytes(piece * (4_000_000 // len(piece)))
    assert (
        "values" in octavo("plan", tmp_path / "job.yaml", preexec_fn=within(600), status=2).stderr
    )


@pytest.mark.parametrize("piece", [b"[", b"[],"])
def test_a_malformed_header_costs_little_memory(tmp_path, piece):
    header, path = b"[" + piece * 10_000_000, tmp_path / "a.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    assert "levels or values" in octavo("inspect", path, preexec_fn=within(600), status=2).stderr


def test_an_endless_row_costs_little_memory(job, tmp_path):
    (tmp_path / "a.csv").write_text("a,label\n" + "," * 30_000_000 + "\n1,2\n")
    sets = [f"data={{train: {{csv: {{path: {tmp_path}/a.csv, label: label}}}}}}"]
    assert "cells" in octavo("plan", job, sets=sets, preexec_fn=within(600), status=2).stderr


@pytest.fixture
def images(job, tmp_path):
    """The job's data, as 32 images in four class folders."""
    for i in range(32):
        (tmp_path / f"images/{i % 4}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (12, 12), i).save(tmp_path / f"images/{i % 4}/{i}.png")
    data = {
        "train": {"image_folder": "images"},
        "validation": {"image_folder": "images"},
        "on_error": "skip",
    }
    job.write_text(yaml.safe_dump(yaml.safe_load(job.read_text()) | {"data": data}))
    return tmp_path / "images"


def test_linked_folders_are_listed_once(job, run, images):
    for i in range(12):
        (images / f"0/inner{i}").mkdir()
        for k in range(12):
            (images / f"0/inner{i}/link{k}").symlink_to(f"../inner{k}")
    Image.new("L", (12, 12)).save(images / "0/inner3/one.png")
    (images / "0/a link").symlink_to("../3")
    octavo("train", job)
    assert [one["samples"] for one in report("eval", run)["per_class"]] == [9, 8, 8, 8]


def test_an_image_that_exhausts_memory_is_an_error_and_is_not_skipped(job, images):
    side = 14_000
    data = bytearray((images / "0/0.png").read_bytes())
    data[16:26] = struct.pack(">IIBB", side, side, 16, 6)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    for name in ("0/large.png", "1/large.png"):
        (images / name).write_bytes(data)
    log = octavo("train", job, "--threads", 1, preexec_fn=within(600), status=3).stderr
    assert "Out of memory" in log and "large.png" in log
