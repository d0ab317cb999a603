"""The kit's checks of results. They run a few at a time, since they share one card."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from kit_commands import FAILED, KIT, PASSED, Commands, Result

UNITS = str(KIT / "bin/octavo_tests")
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
MOST_AT_ONCE, OP_SHARDS = 6, 4


def has_loopback() -> bool:
    """mpirun cannot start without it."""
    flags = Path("/sys/class/net/lo/flags")
    return not flags.exists() or int(flags.read_text(), 16) & 1 == 1


def check_training(commands: Commands, name: str, tests: str) -> None:
    commands.run(name, [*PYTEST, str(KIT / "tests/cli/gpu/test_gpu.py"), "-k", tests])


def check_ranks(commands: Commands) -> None:
    if not has_loopback() and shutil.which("ip"):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=False)
    if has_loopback():
        check_training(commands, "two ranks", "two_ranks")
    else:
        cause = "The loopback device is down, and mpirun needs it: ip link set lo up"
        commands.note(Result("two ranks", FAILED, cause))


def check_ops(commands: Commands, shard: int) -> None:
    sharding = {"GTEST_TOTAL_SHARDS": str(OP_SHARDS), "GTEST_SHARD_INDEX": str(shard)}
    commands.run(f"ops {shard}", [UNITS, "--gtest_filter=*Gpu*"], commands.env | sharding)


def sanitize(commands: Commands, tool: str) -> None:
    """The tuned kernels' own test gives each operand its own allocation, so overruns show."""
    program = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    name = f"compute-sanitizer {tool}"
    if program is None:
        commands.note(Result(name, "not installed, so not run"))
        return
    options = ["--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    commands.run(name, [program, *options, UNITS, "--gtest_filter=TunedGpuKernelTest.Every*"])


def repeat_at_full_size(commands: Commands, model: str) -> None:
    sets = ["train.batch=64", "train.stages=[{mode: float, steps: 3}, {mode: qat, steps: 5}]"]
    exports = []
    for name in (f"{model} at full size", f"{model} at full size again"):
        commands.train(name, model, sets)
        export = commands.scratch / name / "model.tflite"
        exports.append(export.read_bytes() if export.exists() else None)
    same = exports[0] is not None and exports[0] == exports[1]
    commands.note(Result(f"{model} repeats its bytes", PASSED if same else FAILED))


def check_all(commands: Commands, emulate: bool) -> None:
    checks: list[Callable[[], None]] = [
        partial(check_ranks, commands),
        partial(check_training, commands, "training", "not host_only and not two_ranks"),
        partial(check_training, commands, "placement", "host_only"),
        *(partial(check_ops, commands, shard) for shard in range(OP_SHARDS)),
    ]
    if not emulate:
        checks += [partial(repeat_at_full_size, commands, m) for m in ("resnet18", "mobilenet_v2")]
        checks += [partial(sanitize, commands, tool) for tool in ("memcheck", "racecheck")]
    with ThreadPoolExecutor(min(MOST_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        for future in [pool.submit(check) for check in checks]:
            future.result()
