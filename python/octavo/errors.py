"""What the package raises."""

from pathlib import Path


class OctavoError(RuntimeError):
    """A failure, with octavo's message and the program's exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class BadInputError(OctavoError, ValueError):
    """A fault in the job, the model or the data. The message says how to fix it."""

    STATUS = 2

    def __init__(self, message: str, status: int = STATUS) -> None:
        super().__init__(message, status)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has stopped a run, which has a checkpoint in `path`. The same call resumes it."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"The run has stopped, with a checkpoint in {path}.")
        self.path = path
