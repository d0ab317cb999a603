"""Runs every check that needs a GPU, then times QAT beside PyTorch, all within eight minutes."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
OCTAVO, UNITS = str(KIT / "bin/octavo"), str(KIT / "bin/octavo_tests")
CHECKS_END, ALL_END = 240, 470  # Seconds from the start.
START = time.monotonic()


@dataclass
class Result:
    name: str
    verdict: str
    output: str = ""


class Runner:
    def __init__(self, folder: Path, simulate: bool) -> None:
        self.folder = folder
        self.env = os.environ | {
            "LD_LIBRARY_PATH": os.environ["KIT_LIBRARY_PATH"],
            "OCTAVO_BIN": str(KIT / "bin"),
            "OCTAVO_KEEP_CHECKPOINT": str(folder / "gpu-checkpoint.safetensors"),
            "PYTHONPATH": str(KIT / "python"),
        }
        if simulate:
            self.env["OCTAVO_GPU_BACKEND"] = str(KIT / "lib/liboctavo_simulator.so")

    def run(self, name: str, command: list[str], end: float, env: dict[str, str]) -> Result:
        """Runs a command until `end` at the latest, and keeps its standard error in a log."""
        with (self.folder / f"{name.replace(' ', '-')}.log").open("w") as log:
            process = subprocess.Popen(
                command,
                env=env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            try:
                output = process.communicate(timeout=max(1, START + end - time.monotonic()))[0]
                verdict = "passed" if process.returncode == 0 else "FAILED"
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, verdict = process.communicate()[0], "OUT OF TIME"
            log.write(output)
        print(f"{name}: {verdict}", flush=True)
        return Result(name, verdict, output)

    def check(self, name: str, command: list[str], **variables: str) -> Result:
        return self.run(name, command, CHECKS_END, self.env | variables)

    def sanitize(self) -> Result:
        tool = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
        if tool is None:
            return Result("compute-sanitizer", "not installed")
        cases = ["depthwise", "dense_batch_norm", "conv_grouped", "max_pool_same", "dropout", "add"]
        tests = ":".join(f"*Gpu*/{case}" for case in cases)
        return self.check(
            "compute-sanitizer", [tool, "--error-exitcode=1", UNITS, f"--gtest_filter={tests}"]
        )

    def check_all(self) -> list[Result]:
        """Side by side, since most of the time goes into cuDNN compiling its engines."""
        cores = len(os.sched_getaffinity(0))
        shards = min(10, max(1, cores - 4))
        pytest = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            str(KIT / "tests/cli/test_gpu.py"),
        ]
        with ThreadPoolExecutor(shards + 3) as pool:
            jobs = [
                pool.submit(
                    self.check,
                    "training",
                    [*pytest, "-k", "not host_only"],
                    PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
                ),
                pool.submit(
                    self.check,
                    "placement",
                    [*pytest, "-k", "host_only"],
                    PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
                ),
                pool.submit(self.sanitize),
            ]
            for shard in range(shards):
                sharding = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)}
                jobs.append(
                    pool.submit(
                        self.check, f"ops {shard}", [UNITS, "--gtest_filter=*Gpu*"], **sharding
                    )
                )
            return [job.result() for job in jobs]

    def time_octavo(self, model: str) -> float | None:
        config = "fashion-mnist" if model == "cnn" else "synthetic"
        sets = [
            "data={train: {synthetic: {samples: 4096}}}",
            "train.stages=[{mode: qat, steps: 103}]",
            "train.micro_batch=null",
        ]
        sets += [
            "placement={device: gpu, soft: false}",
            *([] if model == "cnn" else [f"model.zoo={model}"]),
        ]
        with tempfile.TemporaryDirectory() as run:
            command = [OCTAVO, "train", str(KIT / f"configs/{config}.yaml"), "--json", "-o", run]
            result = self.run(
                f"octavo {model}", command + [f"--set={s}" for s in sets], ALL_END, self.env
            )
        return (
            json.loads(result.output)["stages"][0]["samples_per_second"]
            if result.verdict == "passed"
            else None
        )

    def time_pytorch(self, model: str) -> float | None:
        speeds = []
        for mode in ("qat", "qat-folded"):
            peer = [sys.executable, str(KIT / "bench/torch_peer.py"), mode, "--model", model]
            result = self.run(
                f"pytorch {model} {mode}",
                [*peer, "--device=cuda", "--threads=4"],
                ALL_END,
                dict(os.environ),
            )
            if result.verdict == "passed":
                speeds.append(float(result.output))
        return max(speeds, default=None)

    def speed_table(self) -> list[str]:
        lines = [
            "| Model | octavo, samples/s | PyTorch's faster QAT | Ratio |",
            "|---|---|---|---|",
        ]
        for model in ("cnn", "resnet18", "mobilenet_v2"):
            ours, theirs = self.time_octavo(model), self.time_pytorch(model)
            cells = [f"{speed:,.0f}" if speed else "no result" for speed in (ours, theirs)]
            lines.append(
                f"| {model} | {' | '.join(cells)} | {f'{ours / theirs:.2f}' if ours and theirs else '-'} |"
            )
        return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, default=Path("gpu-report"), help="for the report and logs"
    )
    parser.add_argument("--simulate", action="store_true", help="try the checks on a simulated GPU")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    runner = Runner(args.output.resolve(), args.simulate)

    doctor = runner.check("doctor", [OCTAVO, "doctor", "--device", "gpu"])
    found = any(line.split()[:2] == ["GPU", "ok"] for line in doctor.output.splitlines())
    results = [doctor, *(runner.check_all() if found else [])]
    lines = ["# GPU report", "", "```text", doctor.output.rstrip(), "```", ""]
    lines += [f"- {result.name}: {result.verdict}" for result in results]
    if not found:
        lines += ["", "There is no usable GPU, so nothing else was run."]
    elif not args.simulate:
        lines += ["", *runner.speed_table()]
    lines += ["", f"This took {time.monotonic() - START:.0f} seconds.", ""]
    (args.output / "report.md").write_text("\n".join(lines))
    print("\n".join(lines))
    sys.exit(any(result.verdict.isupper() for result in results))


if __name__ == "__main__":
    main()
