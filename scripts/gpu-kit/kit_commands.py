"""Runs the kit's commands under one deadline, and keeps a log of each."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
OCTAVO = str(KIT / "bin/octavo")
PASSED, FAILED, OUT_OF_TIME, FELL_BACK = "passed", "FAILED", "OUT OF TIME", "FELL BACK"
FALLBACK_WARNINGS = ("failed its check", "portable kernel is exact", "cannot be a CUDA graph")


@dataclass
class Result:
    name: str
    verdict: str
    output: str = ""
    seconds: float = 0

    def is_failure(self) -> bool:
        return self.verdict in (FAILED, OUT_OF_TIME, FELL_BACK)


class Commands:
    def __init__(self, logs: Path, scratch: Path, seconds: float, emulate: bool) -> None:
        self.logs, self.scratch = logs, scratch
        self.end = time.monotonic() + seconds
        self.results: list[Result] = []
        self.running: set[int] = set()
        self.env = os.environ | {
            "LD_LIBRARY_PATH": os.environ["KIT_LIBRARY_PATH"],
            "OCTAVO_BIN": str(KIT / "bin"),
            "OCTAVO_KEEP_CHECKPOINT": str(logs / "gpu-checkpoint.safetensors"),
            "OCTAVO_REQUIRE_GPU": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": str(KIT / "python"),
            "XDG_CACHE_HOME": str(scratch / "cache"),
        }
        if emulate:
            self.env["OCTAVO_GPU_BACKEND"] = str(KIT / "lib/liboctavo_simulator.so")

    def note(self, result: Result) -> Result:
        print(f"{result.name}: {result.verdict}", flush=True)
        self.results.append(result)
        return result

    def run(self, name: str, command: list[str], env: dict[str, str] | None = None) -> Result:
        """By default in the kit's own environment. A fallback counts as a failure."""
        start = time.monotonic()
        if start >= self.end:
            return self.note(Result(name, OUT_OF_TIME))
        path = self.logs / f"{name.replace(',', '').replace(' ', '-')}.log"
        with path.open("w") as log:
            process = subprocess.Popen(
                command,
                env=env or self.env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                errors="replace",
                start_new_session=True,
            )
            self.running.add(process.pid)
            try:
                output = process.communicate(timeout=self.end - start)[0]
                verdict = PASSED if process.returncode == 0 else FAILED
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, verdict = process.communicate()[0], OUT_OF_TIME
            self.running.remove(process.pid)
            log.write(output)
        said = path.read_text(errors="replace")
        if verdict == PASSED and any(warning in said for warning in FALLBACK_WARNINGS):
            verdict = FELL_BACK
        return self.note(Result(name, verdict, output, time.monotonic() - start))

    def stop(self) -> None:
        """Ends what runs, and starts nothing more."""
        self.end = 0
        for group in self.running.copy():
            os.killpg(group, signal.SIGKILL)

    def train(self, name: str, model: str, sets: list[str], *flags: str) -> Result:
        """On made-up images. The run's folder is `name` in the scratch folder."""
        config = KIT / "configs" / ("fashion-mnist.yaml" if model == "cnn" else "synthetic.yaml")
        sets = [
            "data={train: {synthetic: {samples: 1000000}}}",
            "checkpoint=null",
            "placement={device: gpu, soft: false}",
            "train.micro_batch=null",
            *([] if model == "cnn" else [f"model.zoo={model}"]),
            *sets,
        ]
        command = [OCTAVO, "train", str(config), "--json", "-o", str(self.scratch / name), *flags]
        return self.run(name, command + [f"--set={assignment}" for assignment in sets])
