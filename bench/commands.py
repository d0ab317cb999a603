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


def output_and_peak(*command: object, status: int = 0) -> tuple[str, float]:
    """What it prints, and the most resident memory of any of its processes, in MiB."""
    with tempfile.TemporaryFile("w+") as errors:
        words = [str(part) for part in command]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            output = "".join(process.stdout or [])
            _, ending, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(ending) != status:
            errors.seek(0)
            sys.exit(errors.read())
    return output, usage.ru_maxrss / 1024


def output_of(*command: object) -> str:
    return output_and_peak(*command)[0]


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
