"""Runs octavo for the benchmarks."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
OCTAVO = ROOT / "build/bin/octavo"


def output_of(*command: object) -> str:
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def octavo(*args: object, **keys: object) -> Any:
    """A command's JSON report. Each of `keys` is a key of the job, with __ for its dots."""
    sets = [
        f"--set={key.replace('__', '.')}={json.dumps(value, default=str)}"
        for key, value in keys.items()
    ]
    return json.loads(output_of(OCTAVO, *args, *sets, "--json"))


def metric_by_stage(summary: Any, metric: str = "accuracy") -> list[float]:
    return [stage["validation"][metric] for stage in summary["stages"]]


def outside_data(name: str) -> Path | None:
    path = Path(os.environ.get("OCTAVO_TEST_DATA", "/nonexistent"), name).resolve()
    if path.exists():
        return path
    print(f"Skipped: needs {name} in OCTAVO_TEST_DATA.")
    return None


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Runs each part, or the one that --only names, in a folder of its own."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=[part.__name__ for part in parts])
    only = parser.parse_args().only
    for part in parts:
        if only in (None, part.__name__):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
