"""Times octavo and its peers in turn, and prints medians, spread and ratios.

All get every core that this process may use; choose them with taskset.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from commands import OCTAVO, ROOT, output_and_peak

CORES = len(os.sched_getaffinity(0))
# Each model's job, and its steps.
JOBS = {
    "mlp": ("tabular.yaml", 3000),
    "cnn": ("fashion-mnist.yaml", 100),
    "resnet18": ("speed.yaml", 9),
    "mobilenet_v2": ("speed.yaml", 13),
    "deit_tiny": ("speed.yaml", 5),
}
# Each with its script, and the package that it needs.
QAT_PEERS = {
    "PyTorch QAT": (["torch_peer.py", "qat"], "torch"),
    "PyTorch QAT, folded": (["torch_peer.py", "qat-folded"], "torch"),
    "torchao QAT": (["torch_peer.py", "torchao"], "torchao"),
    "TensorFlow QAT": (["tf_peer.py"], "tensorflow_model_optimization"),
}
PEERS = QAT_PEERS | {"PyTorch float, bf16": (["torch_peer.py", "bf16"], "torch")}
WITHOUT_TRANSFORMERS = ("PyTorch QAT, folded", "TensorFlow QAT")
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"} | {
    "MKL_ENABLE_INSTRUCTIONS": "AVX2"
}
# As in the peers, and in a baseline that has nothing else.
PLAIN_INT8 = [
    "quantization={calibration: {min_max: {}, samples: 32}, equalize: false, "
    "bias_correction: false, rounding: nearest, activation_bits: 8}",
    "export.max_loss=100",
]

Trial = tuple[float, float]  # Samples per second, and peak memory in MiB.


def time_octavo(jobs: Path, model: str, mode: str, ranks: int, program: Path = OCTAVO) -> Trial:
    job, steps = JOBS[model]
    sets = [f"train.stages=[{{mode: {mode}, steps: {steps}, learning_rate: 1e-3}}]"]
    sets += ["data.validation=null"] + [f"model.zoo.name={model}"] * (job == "speed.yaml")
    if program == OCTAVO:
        sets += PLAIN_INT8
    launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", ranks] * (ranks > 1)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--json", "--device", "cpu", "--output", folder, "--threads", CORES // ranks]
        flags += [f"--set={key}" for key in sets]
        output, peak = output_and_peak(*launcher, program, "train", jobs / job, *flags)
    return json.loads(output)["stages"][0]["samples_per_second"], peak


def time_peer(model: str, script: str, *mode: str) -> Trial:
    peer = [sys.executable, ROOT / "bench" / script, *mode]
    output, peak = output_and_peak(*peer, "--model", model, "--threads", CORES)
    return float(output), peak


def median_speed(trials: list[Trial]) -> float:
    return statistics.median(speed for speed, _ in trials)


def fastest_peer(trials: dict[str, list[Trial]]) -> float:
    return max(median_speed(trials[name]) for name in trials if name in QAT_PEERS)


def measure(
    jobs: Path, model: str, rounds: int, peers: list[str], baseline: Path | None
) -> dict[str, list[Trial]]:
    runners = {
        "octavo QAT": partial(time_octavo, jobs, model, "qat", 1),
        "octavo QAT, 2 ranks": partial(time_octavo, jobs, model, "qat", 2),
        "octavo float": partial(time_octavo, jobs, model, "float", 1),
    }
    if baseline and model != "deit_tiny":
        runners["Baseline QAT"] = partial(time_octavo, jobs, model, "qat", 1, baseline)
    for name in peers:
        if model != "deit_tiny" or name not in WITHOUT_TRANSFORMERS:
            runners[name] = partial(time_peer, model, *PEERS[name][0])
    if CORES < 2:
        del runners["octavo QAT, 2 ranks"]
    trials: dict[str, list[Trial]] = defaultdict(list)
    for done in range(rounds):
        for name, run in runners.items():
            # A peer that is well behind the fastest is not timed again.
            if (
                done
                and name in QAT_PEERS
                and median_speed(trials[name]) < 0.8 * fastest_peer(trials)
            ):
                continue
            trials[name].append(run())
    return trials


def table(model: str, trials: dict[str, list[Trial]]) -> str:
    ratios = {name: median_speed(runs) / fastest_peer(trials) for name, runs in trials.items()}
    lines = [f"| `{model}` | Samples/s | Range | Peak MiB | Over the fastest peer's QAT | |"]
    lines.append("|---" * 6 + "|")
    for name, runs in trials.items():
        speeds, peaks = zip(*runs, strict=True)
        digits = 1 if max(speeds) < 100 else 0
        middle, low, high = (f"{f(speeds):,.{digits}f}" for f in (statistics.median, min, max))
        spread = f"{low} to {high}" if len(runs) > 1 else "One run"
        bar = "█" * round(20 * ratios[name] / max(ratios.values()))
        lines.append(
            f"| {name} | {middle} | {spread} | {max(peaks):,.0f} | {ratios[name]:.2f} | {bar} |"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--jobs", type=Path, default=ROOT / "bench/jobs")
    parser.add_argument("--avx2", action="store_true", help="Hold octavo and PyTorch's QAT to AVX2")
    parser.add_argument("--baseline", type=Path, help="Another build of octavo, to time in turn")
    args = parser.parse_args()
    peers = [name for name, (_, package) in PEERS.items() if importlib.util.find_spec(package)]
    if missing := sorted(PEERS.keys() - peers):
        print(f"Left out: {', '.join(missing)}. See bench/requirements.txt.")
    if args.avx2:
        os.environ.update(AVX2)
        peers = [name for name in peers if name.startswith("PyTorch QAT")]
    print(f"{CORES} cores, {args.rounds} rounds")
    for model in args.models:
        trials = measure(args.jobs, model, args.rounds, peers, args.baseline)
        print("\n" + table(model, trials), flush=True)


if __name__ == "__main__":
    main()
