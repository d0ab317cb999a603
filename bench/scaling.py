"""The model of docs/scaling.md, and its check on two test hosts with a slow link."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from commands import OCTAVO, ROOT, octavo, output_of, run_parts

JOB = ROOT / "bench/jobs/speed.yaml"
BYTES_OF_A_WEIGHT = {"exact": 4, "fast": 2}


def step_seconds(
    exchange: str, weights: int, ranks: int, alone: float, gigabits: float, hidden: float
) -> float:
    """A ring allreduce, of which an exact one has `hidden` seconds behind the backward pass."""
    hop_seconds = 10e-6
    sent = 2 * (ranks - 1) / ranks * weights * BYTES_OF_A_WEIGHT[exchange]
    seconds = sent * 8 / (gigabits * 1e9) + 2 * (ranks - 1) * hop_seconds
    return alone + max(0, seconds - (hidden if exchange == "exact" else 0))


def hidden_seconds(alone: float, micro_batch: int, samples_of_a_rank: int) -> float:
    """The backward pass of a rank's last micro-batch."""
    return alone * 2 / 3 * micro_batch / samples_of_a_rank


def predict(_: Path) -> None:
    batch, counts = 256, (8, 64, 512)
    print("| Model | Step alone | Link, Gbit/s | `exchange` | 8 GPUs | 64 | 512 |")
    print("|---" * 7 + "|")
    for model in ("resnet18", "mobilenet_v2"):
        plan = octavo("plan", JOB, "--assume-gpu=h100", model__zoo__name=model, train__batch=batch)
        weights, alone = plan["parameters"], plan["step_seconds"]
        hidden = hidden_seconds(alone, plan["micro_batch"], batch)
        for gigabits in (10, 100, 400):
            for exchange in BYTES_OF_A_WEIGHT:
                steps = [
                    step_seconds(exchange, weights, n, alone, gigabits, hidden) for n in counts
                ]
                shares = " | ".join(f"{alone / step:.0%}" for step in steps)
                print(
                    f"| `{model}` | {alone * 1e3:.0f} ms | {gigabits} | `{exchange}` | {shares} |"
                )


@contextmanager
def two_hosts(folder: Path) -> Iterator[list[str]]:
    """Network namespaces with a wire between them, and in `folder` a stand-in for ssh."""
    hosts = [f"octavo{os.getpid()}-{i}" for i in (1, 2)]
    try:
        for host in hosts:
            output_of("ip", "netns", "add", host)
        output_of(
            "ip", "-n", hosts[0], *f"link add wire type veth peer wire netns {hosts[1]}".split()
        )
        for i, host in enumerate(hosts, 1):
            for line in ("link set lo up", f"addr add 192.0.2.{i}/24 dev wire", "link set wire up"):
                output_of("ip", "-n", host, *line.split())
        enter = f'ip netns exec {hosts[1]} unshare --uts sh -c "hostname second; $*"'
        (folder / "enter").write_text(f"#!/bin/sh\nshift\nexec {enter}\n")
        (folder / "enter").chmod(0o755)
        yield hosts
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host])


def check(folder: Path) -> None:
    if os.geteuid() != 0:
        return print("Skipped: needs root, for network namespaces.")
    batch, micro_batch, weights = 16, 4, octavo("plan", JOB)["parameters"]
    with two_hosts(folder) as hosts:

        def measure(exchange: str, gigabits: float) -> float:
            for host in hosts:
                limit = f"root tbf rate {gigabits}gbit burst 256kb latency 50ms".split()
                output_of("tc", "-n", host, "qdisc", "replace", "dev", "wire", *limit)
            mpirun = [
                "mpirun",
                "--allow-run-as-root",
                "--bind-to",
                "none",
                "--host",
                "192.0.2.1,192.0.2.2",
            ]
            mpirun += ["--mca", "btl", "tcp,self", "--mca", "plm_rsh_agent", str(folder / "enter")]
            keys = [
                "stages.0.steps=7",
                f"batch={batch}",
                f"micro_batch={micro_batch}",
                f"exchange={exchange}",
            ]
            train = [
                OCTAVO,
                "train",
                JOB,
                "-o",
                folder / "run",
                "--overwrite",
                "--threads=1",
                "--json",
            ]
            output = output_of(
                "ip",
                "netns",
                "exec",
                hosts[0],
                *mpirun,
                *train,
                *(f"--set=train.{key}" for key in keys),
            )
            return batch / float(json.loads(output)["stages"][0]["samples_per_second"])

        print("| `exchange` | Link, Gbit/s | Predicted step, s | Measured |\n|---|---|---|---|")
        for exchange in BYTES_OF_A_WEIGHT:
            alone = measure(exchange, 100)
            hidden = hidden_seconds(alone, micro_batch, batch // 2)
            for gigabits in (2, 0.5):
                predicted = step_seconds(exchange, weights, 2, alone, gigabits, hidden)
                measured = measure(exchange, gigabits)
                print(f"| `{exchange}` | {gigabits} | {predicted:.2f} | {measured:.2f} |")


if __name__ == "__main__":
    run_parts(__doc__, predict, check)
