"""Shows a command's log on standard error, and under it a bar in a terminal or a notebook."""

import sys
import time
from typing import Any

BAR_WIDTH = 24
SECONDS_BETWEEN_BARS = 0.2


class Progress:
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.has_bar = verbose and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.bar = ""
        self.drawn_at = 0.0

    def log(self, line: str) -> None:
        # An error's message is in its exception.
        if not line.startswith("error: ") and (self.verbose or line.startswith("warning: ")):
            self.clear()
            print(line, end="", file=sys.stderr, flush=True)

    def show(self, step: dict[str, Any]) -> None:
        is_due = time.monotonic() - self.drawn_at > SECONDS_BETWEEN_BARS
        if not self.has_bar or not is_due or step["loss"] is None:
            return
        filled = "#" * (BAR_WIDTH * step["step"] // step["steps"])
        figures = f"step {step['step']}/{step['steps']}  loss {step['loss']:.4f}"
        self.bar = f"[{filled:.<{BAR_WIDTH}}] {figures}".ljust(len(self.bar))
        self.drawn_at = time.monotonic()
        print("\r" + self.bar, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.bar:
            print("\r" + " " * len(self.bar), end="\r", file=sys.stderr, flush=True)
        self.bar = ""
