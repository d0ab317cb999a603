"""Against a real Slurm of one node, which the tests start on the loopback address."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ENV, ROOT, octavo, report, summary, tensor_bytes
from launching import ENDLESS, is_training, status, submitted, until
from servers import free_port, serving

SLURM = "launch.launcher=slurm"


def slurm(env, *command):
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def env():
    if os.geteuid() != 0 or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("needs root, and the packages munge, slurmctld, slurmd and slurm-client")
    with tempfile.TemporaryDirectory() as name:
        folder, host = Path(name), socket.gethostname().split(".")[0]
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            AuthInfo=socket={folder}/munge,cred_expire=5
            SlurmUser=root
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
            SlurmdParameters=config_overrides
            ReturnToService=2
            NodeName={host} NodeAddr=127.0.0.1 CPUs=2
            PartitionName=main Nodes={host} Default=YES
        """)
        env = ENV | {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        with serving(["munged", "-F", "--force", f"--socket={folder}/munge", *files], env):
            until((folder / "munge").exists)
            with serving(["slurmctld", "-D"], env), serving(["slurmd", "-D"], env):
                until(lambda: slurm(env, "sinfo", "-h", "-o", "%T") == "idle")
                yield env


def test_the_example_gives_a_script(run):
    script = octavo("submit", ROOT / "deploy/slurm.yaml", "-o", run, "--dry-run").stdout
    options = {
        "--ntasks=8",
        "--ntasks-per-node=4",
        "--gpus-per-node=4",
        "--time=4:00:00",
        "--requeue",
        "--signal=B:USR1@120",
    }
    assert options < {line.removeprefix("#SBATCH ") for line in script.splitlines()}
    assert (
        "--ntasks-per-node=4"
        in octavo(
            "submit", ROOT / "deploy/slurm.yaml", "-o", run, "--dry-run", sets=["launch.ranks=null"]
        ).stdout
    )
    assert script.index("module load") < script.index("mpirun -np 8")


@pytest.mark.parametrize(
    ("options", "ranks", "each"),
    [
        ("{gres: 'tmp:9,gpu:a100:4'}", 8, 4),
        ("{gpus-per-node: 4}", 2, 2),
        ("{nodes: 2, gpus-per-node: 4}", 6, 3),
        ("{nodes: 2, gpus: 8}", "null", 4),
        ("{gpus-per-node: 4, ntasks-per-node: 1}", 2, 1),
    ],
)
def test_tasks_are_spread_as_the_gpus_are(job, options, ranks, each):
    sets = [SLURM, f"launch.slurm={options}", f"launch.ranks={ranks}"]
    assert f"--ntasks-per-node={each}\n" in octavo("submit", job, "--dry-run", sets=sets).stdout


def test_a_job_finishes_and_its_words_stay_text(env, job, tmp_path, finished):
    run, comment = tmp_path / "a 'run' \"%j\" $(touch x) #1", 'a "b" \\ $(c) #d'
    sets = [SLURM, "launch.ranks=2", f"launch.slurm.comment='{comment}'"]
    with submitted(job, run, sets=sets, env=env, cwd=tmp_path):
        assert slurm(env, "squeue", "-h", "-o", "%k") == comment
        assert "The model is" in octavo("logs", "-f", run, env=env).stdout
        octavo("wait", run, env=env)
    assert summary(run)["ranks"] == 2 and tensor_bytes(run) == tensor_bytes(finished)
    assert not (tmp_path / "x").exists()


def test_a_job_that_waits_says_why_and_can_be_cancelled(env, job, run):
    with submitted(job, run, sets=[SLURM, "launch.slurm.hold=true"], env=env):
        now = status(run, env)
        assert now["state"] == "queued" and "JobHeld" in now["detail"]
        assert "is queued" in octavo("train", job, env=env, status=2).stderr
        shutil.copytree(run, run.with_name("copy"))
        assert report("cancel", run.with_name("copy"), env=env)["state"] == "failed"
        assert status(run, env)["state"] == "queued"
    assert status(run, env)["state"] == "cancelled"
    assert (
        "partition"
        in octavo(
            "submit", job, sets=[SLURM, "launch.slurm.partition=none"], env=env, status=1
        ).stderr
    )


def test_a_waiting_job_leaves_the_next_run_of_its_name_alone(env, job, run):
    octavo("submit", job, sets=[SLURM, "launch.slurm.hold=true"], env=env)
    number = slurm(env, "squeue", "-h", "-o", "%i")
    shutil.rmtree(run)
    octavo("train", job, "--stop-at-step", 1, status=75)
    slurm(env, "scontrol", "release", number)
    until(lambda: not slurm(env, "squeue", "-h"))
    assert summary(run)["step"] == 1
    assert "leaves it alone" in (run / "launch.log").read_text()


def test_the_time_limit_requeues_a_job_that_resumes_until_it_is_cancelled(env, job, run):
    sets = [
        SLURM,
        ENDLESS,
        "launch.slurm.time=2",
        "launch.threads=1",
        "checkpoint.every_steps=null",
    ]
    with submitted(job, run, sets=sets, env=env):
        until(lambda: is_training(run, env))
        until(lambda: status(run, env)["state"] == "queued")
        step, number = report("inspect", run)["step"], slurm(env, "squeue", "-h", "-o", "%i")
        slurm(env, "scontrol", "update", f"JobId={number}", "TimeLimit=60")
        until(lambda: is_training(run, env, beyond=step))
        assert f"Resuming at step {step}," in octavo("logs", run, env=env).stdout
    now = status(run, env)
    assert (now["state"], now["restarts"], now["step"]) == (
        "cancelled",
        0,
        report("inspect", run)["step"],
    )
    assert not slurm(env, "squeue", "-h")


def test_a_job_that_slurm_refuses_costs_the_folder_nothing(env, job, run):
    octavo("train", job)
    octavo(
        "submit", job, "--overwrite", sets=[SLURM, "launch.slurm.partition=none"], env=env, status=1
    )
    assert status(run, env)["state"] == "finished" and (run / "model.tflite").exists()
