"""The recipe that all peers share: SGD with momentum, on one batch that stays in place."""

import ctypes
import statistics
import time
from collections.abc import Callable

# Channels come first.
BATCHES = {
    "mlp": (256, 52),
    "cnn": (128, 1, 28, 28),
    "resnet18": (32, 3, 224, 224),
    "mobilenet_v2": (32, 3, 224, 224),
    "deit_tiny": (32, 3, 224, 224),
}


def keep_freed_memory() -> None:
    """The peers are much faster when glibc neither trims its heap nor uses mmap."""
    for setting, value in ((-1, 2**31 - 1), (-4, 0)):
        ctypes.CDLL(None).mallopt(setting, value)


def samples_per_second(batch: int, step: Callable[[], object]) -> float:
    """By the median of two seconds of steps, or of three, after two that warm up."""
    times: list[float] = []
    while len(times) < 5 or sum(times[2:]) < 2:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return batch / statistics.median(times[2:])
