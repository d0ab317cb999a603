"""Kills or suspends random ranks of submitted jobs, and checks that no bit changes."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from commands import ROOT

sys.path.append(str(ROOT / "tests/cli"))
harness, launching = map(importlib.import_module, ["harness", "launching"])
FAULTS_IN_A_JOB = 5
SETS = [
    "train.stages.0.steps=100",
    "train.stages.1.steps=1200",
    "checkpoint.every_steps=20",
    f"launch={{ranks: 3, timeout_seconds: 3, max_restarts: {FAULTS_IN_A_JOB}}}",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = harness.small_job(folder)
        harness.octavo("train", job, sets=SETS)
        for seed in range(options.seed, options.seed + options.jobs):
            run = folder / str(seed)
            with launching.submitted(job, run, sets=SETS):
                print(*launching.inflict_faults(run, FAULTS_IN_A_JOB, seed), sep="\n")
                restarts = harness.report("wait", run)["restarts"]
            if harness.tensor_bytes(run) != harness.tensor_bytes(folder / "run"):
                sys.exit(f"The job with seed {seed} has ended with other weights.")
            print(f"Finished after {restarts} restarts, with the same bytes.", flush=True)


if __name__ == "__main__":
    main()
