"""What `init` and `train` give with no edit, on 300 of ImageNet's photographs in six classes."""

import os
import shutil
import time
from pathlib import Path

from commands import metric_by_stage, octavo, outside_data, run_parts

# Spans of ImageNet's class numbers.
GROUPS = {
    "dogs": [(151, 268)],
    "birds": [(7, 24), (80, 100), (127, 146)],
    "reptiles": [(33, 68)],
    "insects": [(300, 326), (70, 79)],
    "food": [(924, 965)],
    "vehicles": [
        (number, number)
        for number in (
            *(403, 404, 407, 408, 436, 444, 466, 468, 472, 484, 510, 511, 547, 554, 555, 561, 565),
            *(569, 573, 575, 586, 595, 603, 609, 625, 627, 628, 654, 656, 661, 665, 670, 671, 675),
            *(705, 717, 724, 734, 751, 757, 779, 803, 814, 817, 820, 829, 833, 847, 864, 866, 867),
            *(870, 874, 880, 895, 914),
        )
    ],
}
MOST_OF_A_GROUP = 65


def sort_into(folder: Path, sample: Path) -> Path:
    photographs = sorted(sample.glob("*/*.jpg"))
    for name, spans in GROUPS.items():
        (folder / name).mkdir(parents=True)
        numbers = [number for first, last in spans for number in range(first, last + 1)]
        for number in numbers[:MOST_OF_A_GROUP]:
            shutil.copy(photographs[number], folder / name)
    return folder


def six_classes(folder: Path) -> None:
    if not (sample := outside_data("imagenet-sample")):
        return
    os.chdir(folder)
    found = octavo("init", sort_into(Path("photographs"), sample))
    start = time.monotonic()
    summary = octavo("train", "job.yaml")
    seconds = time.monotonic() - start
    scores = ", ".join(f"{score:.1%}" for score in metric_by_stage(summary))
    print(f"{found['found']}: {scores} by stage")
    print(f"{seconds:.0f} s, of which init had foreseen {found['seconds']:.0f}")


if __name__ == "__main__":
    run_parts(__doc__, six_classes)
