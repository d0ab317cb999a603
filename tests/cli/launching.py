"""Submits jobs, and follows them."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

from harness import ENV, OPEN_MPI, octavo, report

ENDLESS = "train.stages.0.steps=1000000"
RANK = "OMPI_COMM_WORLD_RANK" if OPEN_MPI else "PMI_RANK"


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The wait has timed out."
        time.sleep(0.02)
    return result


def status(run, env=ENV):
    return report("status", run, env=env)


def is_training(run, env=ENV, beyond=0):
    now = status(run, env)
    assert now["exit"] is None, now
    return now["state"] == "running" and now["step"] > beyond


@contextlib.contextmanager
def submitted(job, run, *flags, sets=(), env=ENV, **options):
    """A job that is cancelled at the end. The runs in one folder have leases of their own."""
    env = {"OCTAVO_LEASES": str(run.parent / "leases")} | env
    octavo("submit", job, "-o", run, *flags, sets=sets, env=env, **options)
    try:
        yield
    finally:
        octavo("cancel", run, env=env)


def processes(run, command):
    """Those of `octavo COMMAND` on this run folder or job: each one's id and its environment."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (folder / "cmdline").read_bytes().split(b"\0")
            if words[1:3] == [command.encode(), bytes(run)]:
                entries = (folder / "environ").read_text().split("\0")
                found[int(folder.name)] = dict(entry.partition("=")[::2] for entry in entries)
    return found


def ranks(run):
    return {int(env[RANK]): pid for pid, env in processes(run, "train").items() if RANK in env}


def inflict_faults(run, count, seed):
    """Kills or suspends a rank in each of so many attempts, and returns what it did.

    A fault comes while the ranks start, while they train, or while a checkpoint is being written.
    """
    chance, done = random.Random(seed), []
    moments = ["in a write", "in training", "at the start"]
    for attempt in range(count):
        victims = until(
            lambda n=attempt: (
                status(run)["restarts"] == n
                and "Restart" not in (status(run)["detail"] or "")
                and len(found := ranks(run)) == 3
                and found
            )
        )
        moment = moments[attempt % 3]
        if moment != "at the start":
            before = set(run.glob("checkpoints/*"))
            until(lambda old=before: set(run.glob("checkpoints/*.safetensors")) - old)
        time.sleep(chance.uniform(0, 0.3 if moment == "at the start" else 0.05))
        if moment == "in a write":
            deadline = time.monotonic() + 30
            while not list(run.glob(f"checkpoints/*.{victims[0]}.octavo-partial")):
                assert time.monotonic() < deadline
        rank, fault = chance.randrange(3), chance.choice([signal.SIGKILL, signal.SIGSTOP])
        os.kill(victims[rank], fault)
        until(lambda n=attempt: status(run)["restarts"] > n)
        done.append(f"{fault.name} to rank {rank} {moment}")
    return done
