"""What the main job costs to start, to grow tenfold, and to write a checkpoint."""

import statistics
import time
from pathlib import Path

from commands import OCTAVO, ROOT, octavo, output_and_peak, run_parts

JOB = ROOT / "configs/fashion-mnist.yaml"


def first_step(folder: Path) -> None:
    """To the end of a run that stops after one step, and so with its checkpoint."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        output_and_peak(
            OCTAVO, "train", JOB, "-o", folder, "--overwrite", "--stop-at-step=1", status=75
        )
        times.append(time.perf_counter() - start)
    print(f"The first step is done within {statistics.median(times):.2f} s.")


def tenfold(folder: Path) -> None:
    def cost(samples: int, steps: int) -> tuple[float, float]:
        keys = [
            f"data={{train: {{synthetic: {{samples: {samples}}}}}}}",
            f"train.stages=[{{mode: qat, steps: {steps}, learning_rate: 1e-4}}]",
        ]
        start = time.perf_counter()
        _, peak = output_and_peak(
            OCTAVO, "train", JOB, "-o", folder, "--overwrite", *(f"--set={key}" for key in keys)
        )
        return time.perf_counter() - start, peak

    seconds, peak = cost(60_000, 50)
    for what, (more_seconds, more_peak) in {
        "samples": cost(600_000, 50),
        "steps": cost(60_000, 500),
    }.items():
        print(f"10 x {what}: {more_seconds / seconds:.1f} x time, {more_peak / peak:.2f} x memory")


def checkpoints(folder: Path) -> None:
    summary = octavo(
        "train",
        ROOT / "bench/jobs/speed.yaml",
        "-o",
        folder,
        "--profile",
        checkpoint__every_steps=4,
    )
    held = summary["profile"][0]["phases"]["checkpoint"] / 3  # At steps 4, 8 and 12.
    content = max(folder.glob("checkpoints/step-*")).read_bytes()
    start = time.perf_counter()
    copy = bytearray(content)
    copied = time.perf_counter() - start
    print(
        f"A checkpoint of {len(copy) >> 20} MiB holds training up for {held / copied:.2f} copies."
    )


if __name__ == "__main__":
    run_parts(__doc__, first_step, tenfold, checkpoints)
