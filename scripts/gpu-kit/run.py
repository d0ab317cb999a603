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
CHECKS_END, OCTAVO_END, ALL_END = 210, 350, 470  # Seconds from the start.
MODELS = ("cnn", "resnet18", "mobilenet_v2")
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
            "OCTAVO_REQUIRE_GPU": "1",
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
            return Result("compute-sanitizer", "not installed, so not run")
        cases = ["depthwise", "dense_batch_norm", "conv_grouped", "max_pool_same", "dropout", "add"]
        tests = ":".join(f"*Gpu*/{case}" for case in cases)
        return self.check(
            "compute-sanitizer", [tool, "--error-exitcode=1", UNITS, f"--gtest_filter={tests}"]
        )

    def check_all(self, full_size: bool) -> list[Result]:
        """Side by side, since most of the time goes into cuDNN compiling its engines."""
        cores = len(os.sched_getaffinity(0))
        shards = min(10, max(1, cores - 8))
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
            repeats = self.repeat_at_full_size() if full_size else []
            return [job.result() for job in jobs] + repeats

    def train(self, model: str, steps: int, run: Path, end: float) -> Result:
        config = KIT / "configs" / ("fashion-mnist.yaml" if model == "cnn" else "synthetic.yaml")
        sets = [
            "data={train: {synthetic: {samples: 4096}}}",
            f"train.stages=[{{mode: qat, steps: {steps}}}]",
            "train.micro_batch=null",
            "placement={device: gpu, soft: false}",
            *([] if model == "cnn" else [f"model.zoo={model}"]),
        ]
        command = [
            OCTAVO,
            "train",
            str(config),
            "--json",
            "-o",
            str(run),
            *(f"--set={s}" for s in sets),
        ]
        result = self.run(f"octavo {run.name}", command, end, self.env)
        log = (run / "train.log").read_text() if result.verdict == "passed" else ""
        if "portable kernel" in log or "cannot be a CUDA graph" in log:
            result.verdict = "FELL BACK"
        return result

    def repeat_at_full_size(self) -> list[Result]:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [Path(folder, f"{model}-{n}") for model in MODELS[1:] for n in (1, 2)]
            results = list(
                pool.map(lambda run: self.train(run.name[:-2], 4, run, CHECKS_END), runs)
            )
            files = [run / "model.tflite" for run in runs]
            models = [file.read_bytes() if file.exists() else None for file in files]
        same = None not in models and models[::2] == models[1::2]
        return [*results, Result("same bytes at full size", "passed" if same else "FAILED")]

    def time_all(self) -> tuple[list[Result], list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            results = [self.train(model, 103, Path(folder, model), OCTAVO_END) for model in MODELS]
        lines = [
            "| Model | octavo, samples/s | PyTorch's faster QAT | Ratio |",
            "|---|---|---|---|",
        ]
        for model, ours in zip(MODELS, results.copy(), strict=True):
            peer = [
                sys.executable,
                str(KIT / "bench/torch_peer.py"),
                "--model",
                model,
                "--device=cuda",
                "--threads=4",
            ]
            peers = [
                self.run(f"pytorch {model} {mode}", [*peer, mode], ALL_END, dict(os.environ))
                for mode in ("qat", "qat-folded")
            ]
            results += peers
            speeds = [float(result.output) for result in peers if result.verdict == "passed"]
            if speeds and ours.verdict in ("passed", "FELL BACK"):
                speed = json.loads(ours.output)["stages"][0]["samples_per_second"]
                lines.append(
                    f"| {model} | {speed:,.0f} | {max(speeds):,.0f} | {speed / max(speeds):.2f} |"
                )
        return results, lines


def write_report(folder: Path, results: list[Result], closing: list[str]) -> str:
    lines = ["# GPU report", "", "```text", results[0].output.rstrip(), "```", ""]
    lines += [f"- {result.name}: {result.verdict}" for result in results]
    lines += ["", *closing, "", f"This took {time.monotonic() - START:.0f} seconds.", ""]
    (folder / "report.md").write_text("\n".join(lines))
    return "\n".join(lines)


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
    results, closing = [doctor], ["There is no usable GPU, so nothing else was run."]
    if found:
        results += runner.check_all(full_size=not args.simulate)
        closing = ["Nothing was timed."]
        write_report(args.output, results, closing)
    if found and not args.simulate:
        timed, closing = runner.time_all()
        results += timed
    print(write_report(args.output, results, closing))
    sys.exit(any(result.verdict.isupper() for result in results))


if __name__ == "__main__":
    main()
