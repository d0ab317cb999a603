"""Times training beside PyTorch, one process at a time. Each function gives lines of the report."""

import json
import os
import sys
from typing import Any

from kit_commands import KIT, PASSED, Commands

STEPS = {"cnn": 2000, "resnet18": 200, "mobilenet_v2": 200}
BATCHES, MICRO_BATCHES = (128, 256), (16, 32, 64, 128)


def train(
    commands: Commands, name: str, model: str, stages: str, sets: list[str], *flags: str
) -> Any:
    """octavo's report, or None."""
    result = commands.train(name, model, [f"train.stages={stages}", *sets], *flags)
    return json.loads(result.output) if result.verdict == PASSED else None


def own_speed(commands: Commands, model: str, mode: str, batch: int, micro_batch: int = 0) -> float:
    name = f"octavo {model} {mode}, batch {batch}, micro-batch {micro_batch or 'default'}"
    stages = f"[{{mode: {mode}, steps: {STEPS[model]}, learning_rate: 1e-4}}]"
    sets = [f"train.batch={batch}", f"train.micro_batch={micro_batch or 'null'}"]
    report = train(commands, name, model, stages, sets)
    return report["stages"][0]["samples_per_second"] if report else float("nan")


def peer_speeds(commands: Commands, model: str) -> dict[str, float]:
    """By mode and batch, as in "qat 128"."""
    script = [sys.executable, str(KIT / "peer_speeds.py"), model, *map(str, BATCHES)]
    env = os.environ | {"PYTHONPATH": str(KIT / "bench")}
    result = commands.run(f"pytorch {model}", script, env)
    return json.loads(result.output) if result.verdict == PASSED else {}


def table(headings: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)] + [""]


def beside_pytorch(commands: Commands) -> list[str]:
    rows = []
    for model in STEPS:
        ours = [own_speed(commands, model, "qat", batch) for batch in BATCHES]
        peers = peer_speeds(commands, model)
        for batch, own in zip(BATCHES, ours, strict=True):
            live, folded, amp = (
                peers.get(f"{mode} {batch}", float("nan")) for mode in ("qat", "qat-folded", "bf16")
            )
            speeds = [f"{speed:,.0f}" for speed in (own, live, folded, amp)]
            ratios = [f"{own / peer:.2f}" for peer in (max(live, folded), amp)]
            rows.append([model, str(batch), *speeds, *ratios])
    headings = ["Model", "Batch", "octavo QAT", "PyTorch QAT", "PyTorch QAT, folded", "PyTorch AMP"]
    headings += ["Ratio to the faster QAT", "Ratio to AMP"]
    return ["## Samples per second", "", *table(headings, rows)]


def micro_batch_sweep(commands: Commands) -> list[str]:
    rows = []
    for model in STEPS:
        speeds = [own_speed(commands, model, "qat", BATCHES[0], size) for size in MICRO_BATCHES]
        speeds.append(own_speed(commands, model, "float", BATCHES[0]))
        rows.append([model, *(f"{speed:,.0f}" for speed in speeds)])
    headings = ["Model", *(f"QAT, {size}" for size in MICRO_BATCHES), "Float, default"]
    return [f"## Samples per second by micro-batch, at {BATCHES[0]}", "", *table(headings, rows)]


def profiles(commands: Commands) -> list[str]:
    lines = ["## Time by op", "", "Each op is waited for. A library's op names its engine.", ""]
    stages = "[{mode: float, steps: 8}, {mode: qat, steps: 8}]"
    for model in STEPS:
        sets = [f"train.batch={BATCHES[0]}"]
        report = train(commands, f"profile of {model}", model, stages, sets, "--profile")
        for stage in report["profile"] if report else []:
            times = [(op, 1000 * seconds / stage["steps"]) for op, seconds in stage["ops"].items()]
            rows = [[op, f"{ms:.3f}"] for op, ms in sorted(times, key=lambda item: -item[1])[:16]]
            lines += table([f"{model}, {stage['stage']}", "ms a step"], rows)
    return lines
