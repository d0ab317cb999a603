"""Times octavo and PyTorch in turn on the Fashion-MNIST CNN, and prints a table of ratios.

Both get every core that this process may use; choose them with taskset.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict

from commands import OCTAVO, ROOT, output_of

STAGES = (
    "[{mode: float, steps: 150, learning_rate: 2e-3}, {mode: qat, steps: 150, learning_rate: 1e-4}]"
)


def time_octavo(ranks: int, cores: int) -> dict[str, float]:
    launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", str(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        train = [OCTAVO, "train", ROOT / "configs/fashion-mnist.yaml"]
        flags = ["--json", "--device", "cpu", "--output", folder, "--threads", str(cores // ranks)]
        sets = ["--set", f"train.stages={STAGES}", "--set", "data.validation=null"]
        summary = json.loads(output_of(*(launcher if ranks > 1 else []), *train, *flags, *sets))
    how = f", {ranks} ranks" if ranks > 1 else ""
    return {f"octavo {s['mode']}{how}": s["samples_per_second"] for s in summary["stages"]}


def time_pytorch(mode: str, cores: int) -> dict[str, float]:
    peer = [sys.executable, str(ROOT / "bench/torch_peer.py"), mode, "--threads", str(cores)]
    return {f"PyTorch {mode}": float(output_of(*peer))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    cores = len(os.sched_getaffinity(0))
    speeds: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        results = [time_octavo(ranks, cores) for ranks in (1, 2) if ranks <= cores]
        results += [time_pytorch(mode, cores) for mode in ("qat", "qat-folded", "float")]
        for result in results:
            for name, speed in result.items():
                speeds[name].append(speed)

    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    baseline = max(medians["PyTorch qat"], medians["PyTorch qat-folded"])
    print(f"{cores} cores, {rounds} rounds\n")
    print("| Training | Samples/s | Range | Over PyTorch's faster QAT |\n|---|---|---|---|")
    for name, runs in speeds.items():
        spread = f"{min(runs):,.0f} to {max(runs):,.0f}"
        print(f"| {name} | {medians[name]:,.0f} | {spread} | {medians[name] / baseline:.2f} |")


if __name__ == "__main__":
    main()
