"""Measures windows of rows, and an autoencoder, on the Tennessee Eastman process."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from commands import metric_by_stage, octavo, outside_data, run_parts


def plant() -> Path:
    return outside_data("tennessee-eastman") or sys.exit()


def windows(folder: Path) -> None:
    """The jobs that `init` writes, scored on test.csv."""
    for rows in (1, 8, 16, 32):
        job = folder / f"{rows}.yaml"
        octavo("init", plant(), "-o", job, *["--window", rows] * (rows > 1))
        # The test file chooses nothing.
        last = {f"train__stages__{stage}__keep_best": False for stage in (0, 1)}
        in_float, in_int8 = metric_by_stage(octavo("train", job, "-o", folder / str(rows), **last))
        print(f"{rows} rows: {in_float:.1%} in float, {in_int8:.1%} in int8", flush=True)


def column(path: Path, name: str) -> np.ndarray:
    with path.open() as file:
        return np.array([row[name] for row in csv.DictReader(file)])


def autoencoder(folder: Path) -> None:
    header, *rows = (plant() / "train.csv").read_text().splitlines()
    (folder / "normal.csv").write_text(
        "\n".join([header, *(r for r in rows if r.endswith("normal"))])
    )
    layers = [
        {"dense": {"units": 32, "activation": "relu"}},
        {"dense": {"units": 16}},
        {"dense": {"units": 32, "activation": "relu"}},
        {"dense": {"units": 52}},
    ]
    job = {
        "data": {
            "train": {"csv": {"path": "normal.csv", "ignore": ["fault"]}},
            "normalize": "standardize",
        },
        "model": {"input": [52], "layers": layers},
        "train": {
            "batch": 32,
            "loss": "reconstruction",
            "optimizer": "adamw",
            "stages": [{"mode": "float", "epochs": 100}, {"mode": "qat", "epochs": 10}],
        },
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    octavo("train", folder / "job.yaml", "-o", folder / "run")
    is_fault = column(plant() / "test.csv", "fault") != "normal"
    for form, checkpoint in [("float", "run/checkpoints/stage-0.safetensors"), ("int8", "run")]:
        octavo("predict", folder / checkpoint, plant() / "test.csv", "-o", folder / "errors.csv")
        errors = column(folder / "errors.csv", "error").astype(float)
        print(f"Autoencoder, {form}: AUC {(errors[is_fault, None] > errors[~is_fault]).mean():.4f}")


if __name__ == "__main__":
    run_parts(__doc__, windows, autoencoder)
