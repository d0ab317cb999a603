"""Runs every check that needs a GPU, and times QAT beside PyTorch.

Whatever happens, it leaves report.md, and logs.tar.xz with the logs and a small GPU checkpoint.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import checks
import speed
from kit_commands import KIT, OCTAVO, Commands

TIMINGS = {
    "speed": speed.beside_pytorch,
    "sweep": speed.micro_batch_sweep,
    "profile": speed.profiles,
}
PARTS = ["checks", *TIMINGS]


def quoted(text: str) -> list[str]:
    return ["```text", text.rstrip(), "```", ""]


def run_parts(commands: Commands, parts: list[str], emulate: bool, lines: list[str]) -> None:
    """Adds to `lines` as it goes, so that an interruption loses nothing."""
    doctor = commands.run("doctor", [OCTAVO, "doctor", "--device", "gpu"])
    lines += quoted(doctor.output)
    if not any(line.split()[:2] == ["GPU", "ok"] for line in doctor.output.splitlines()):
        lines += ["There is no usable GPU, so nothing else was run.", ""]
        return
    if "checks" in parts:
        checks.check_all(commands, emulate)
    if emulate:
        lines += ["This was the emulator, so nothing was timed.", ""]
        return
    card = commands.run("cuDNN's description", [sys.executable, str(KIT / "describe_card.py")])
    lines += quoted(card.output)
    for part in parts:
        if part in TIMINGS:
            lines += TIMINGS[part](commands)


def write_report(folder: Path, commands: Commands, lines: list[str], seconds: float) -> None:
    report = ["# GPU report", "", *lines, f"## Commands, {seconds:.0f} seconds in all", ""]
    report += [f"- {r.name}: {r.verdict} ({r.seconds:.0f} s)" for r in commands.results]
    for result in commands.results:
        if result.is_failure() and result.output:
            report += ["", f"### The end of {result.name}", "", *quoted(result.output[-1500:])]
    (folder / "report.md").write_text("\n".join(report) + "\n")
    shutil.make_archive(str(folder / "logs"), "xztar", commands.logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report"), help="a folder")
    parser.add_argument("--seconds", type=float, default=540, help="the deadline; by default 540")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="by default all")
    parser.add_argument("--simulate", action="store_true", help="run the checks on the emulator")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    lines: list[str] = []
    with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as scratch:
        commands = Commands(Path(logs), Path(scratch), args.seconds, args.simulate)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: commands.stop())
        try:
            run_parts(commands, args.parts, args.simulate, lines)
        finally:
            write_report(args.output, commands, lines, time.monotonic() - start)
    print(f"The report is {args.output / 'report.md'}.")
    sys.exit(any(result.is_failure() for result in commands.results))


if __name__ == "__main__":
    main()
