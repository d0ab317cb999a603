"""Times octavo's loader and torchvision's in turn, and how start-up grows with the data.

It reads $OCTAVO_TEST_DATA/imagenet-sample. Both get every core that this process may use.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torchvision import datasets, transforms

BIN = Path(__file__).resolve().parents[1] / "build/bin"
CORES = len(os.sched_getaffinity(0))
BATCH, EPOCHS, ROUNDS = 50, 5, 5


def write_job(folder: Path, data: dict[str, object], shape: list[int]) -> Path:
    model = {
        "input": shape,
        "layers": [*["global_avg_pool"] * (len(shape) > 1), {"dense": {"units": 1000}}],
    }
    train = {"batch": BATCH, "stages": [{"mode": "float", "steps": 1}]}
    (folder / "job.yaml").write_text(json.dumps({"data": data, "model": model, "train": train}))
    return folder / "job.yaml"


def time_octavo(images: Path, folder: Path) -> float:
    data = {"train": {"image_folder": str(images)}, "augment": ["random_resized_crop", "flip"]}
    job = write_job(folder, data | {"cache_mb": 0}, [224, 224, 3])
    return float(
        subprocess.check_output(
            [BIN / "read_batches", job, str(EPOCHS * 1000 // BATCH), str(CORES)]
        )
    )


def time_torchvision(images: Path, finish: list[object], workers: int) -> float:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *finish]
    dataset = datasets.ImageFolder(images, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        dataset, BATCH, shuffle=True, num_workers=workers, persistent_workers=True
    )
    for _ in loader:  # Starts the workers.
        pass
    start = time.perf_counter()
    count = sum(len(labels) for _ in range(EPOCHS) for _, labels in loader)
    return count / (time.perf_counter() - start)


def compare_speed(images: Path, folder: Path) -> None:
    to_floats = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
    timers: dict[str, Callable[[], float]] = {
        "octavo": lambda: time_octavo(images, folder),
        "torchvision, bytes": lambda: time_torchvision(images, [transforms.PILToTensor()], CORES),
        "torchvision, normalized floats": lambda: time_torchvision(images, to_floats, CORES),
    }
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    speeds = {name: [result[name] for result in rounds] for name in timers}
    print("| Loader | Images/s | Range | octavo over it |\n|---|---|---|---|")
    for name, runs in speeds.items():
        median, ours = statistics.median(runs), statistics.median(speeds["octavo"])
        spread = f"{min(runs):,.0f} to {max(runs):,.0f}"
        print(f"| {name} | {median:,.0f} | {spread} | {ours / median:.2f} |")


def many_files(folder: Path, count: int, image: Path) -> Path:
    for i in range(count):
        (folder / str(i % 1000)).mkdir(parents=True, exist_ok=True)
        (folder / str(i % 1000) / f"{i}.jpg").symlink_to(image)
    return write_job(folder, {"train": {"image_folder": str(folder)}, "holdout": 0.1}, [8, 8, 3])


def many_rows(folder: Path, count: int) -> Path:
    folder.mkdir()
    with (folder / "rows.csv").open("w") as file:
        print(*(f"x{i}" for i in range(20)), "y", sep=",", file=file)
        for row in range(count):
            print(*(row * i % 997 / 8 for i in range(20)), row % 1000, sep=",", file=file)
    table = {"csv": {"path": str(folder / "rows.csv"), "label": "y"}}
    return write_job(folder, {"train": table, "holdout": 0.1, "normalize": "standardize"}, [20])


def time_start(job: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([BIN / "octavo", "plan", job], capture_output=True, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(3))


def compare_start(images: Path, folder: Path) -> None:
    image = next(images.glob("*/*.jpg"))
    print("\n| Start-up with | Seconds | With ten times as many | Ratio |\n|---|---|---|---|")
    for name, jobs in {
        "20,000 files": [many_files(folder / f"files-{n}", n, image) for n in (20_000, 200_000)],
        "100,000 rows": [many_rows(folder / f"rows-{n}", n) for n in (100_000, 1_000_000)],
    }.items():
        small, large = map(time_start, jobs)
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f} |")


def main() -> None:
    if "OCTAVO_TEST_DATA" not in os.environ:
        print("Skipped: OCTAVO_TEST_DATA is not set.", file=sys.stderr)
        return
    images = Path(os.environ["OCTAVO_TEST_DATA"]).resolve() / "imagenet-sample"
    with tempfile.TemporaryDirectory() as folder:
        compare_speed(images, Path(folder))
        compare_start(images, Path(folder))


if __name__ == "__main__":
    main()
