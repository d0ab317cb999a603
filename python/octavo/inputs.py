"""The arrays and the module of one call, kept in its run folder."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octavo import arrays
from octavo.arrays import Array
from octavo.errors import BadInputError

FOLDER = "inputs"


def recorded_module(run: Path) -> Path | None:
    """The folder of the module that a run has started from, if there is one."""
    job = (run / "job.yaml").read_bytes()
    return next(
        (path for path in run.glob(f"{FOLDER}/module-*") if path.name.encode() in job), None
    )


def recorded_config(run: Path) -> dict[str, Any]:
    folder = recorded_module(run)
    return json.loads((folder / "config.json").read_bytes()) if folder else {}


class Inputs:
    def __init__(self, run: Path | None, module: Any = None, *, like: Path | None = None) -> None:
        """Tensors are laid out for `module`, or else for the module of the earlier run `like`."""
        self.run = run
        self.module = module
        self.sequences_are_channels_first = False
        if module is not None:
            from octavo import pytorch

            self.sequences_are_channels_first = pytorch.reads_sequences_channels_first(module)
        elif like is not None and (like / "job.yaml").exists():
            config = recorded_config(like)
            self.sequences_are_channels_first = config.get("sequences_are_channels_first", False)

    @property
    def folder(self) -> Path:
        if self.run is None:
            raise BadInputError("Arrays and modules are kept in the run folder. Name it as output.")
        return self.run / FOLDER

    def samples(self, value: Any) -> Any:
        """An array, or a dict of them, with the channels last."""
        if isinstance(value, Mapping):
            return {name: self.samples(part) for name, part in value.items()}
        return arrays.as_array(value, self.sequences_are_channels_first)

    def file_of(self, data: Array | Mapping[str, Array]) -> Path:
        return arrays.save(data, self.folder)

    def with_files(self, value: Any) -> Any:
        """A part of a job, with a file for each array and a source for each labelled pair."""
        if arrays.is_labelled(value):
            files = [self.file_of(self.samples(value[0])), self.file_of(arrays.as_array(value[1]))]
            return {"npy": dict(zip(["inputs", "labels"], files, strict=True))}
        if not isinstance(value, Mapping):
            return value
        return {
            key: self.file_of(self.samples(part))
            if arrays.is_array(part) and key.rpartition(".")[2] in ("inputs", "labels")
            else self.with_files(part)
            for key, part in value.items()
        }

    def export_module(self, example: Any, samples: Any, size: Any, may_replace: bool) -> Path:
        """The module's ONNX file. Its input follows from `example`, `size` or `samples`."""
        from octavo import pytorch

        example = pytorch.example_for(
            self.module, example, None if samples is None else self.samples(samples), size
        )
        files = pytorch.export(self.module, example)
        digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
        folder, run = self.folder / f"module-{digest}", self.folder.parent
        if not may_replace and any(run.glob("checkpoints/*")) and recorded_module(run) != folder:
            raise BadInputError(
                f"{run} holds a run of another module, or of other weights. Name another output, "
                "or replace that run with overwrite=True. To resume it, give its folder as the job."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / f"{name}.partial").write_bytes(content)
            (folder / f"{name}.partial").replace(folder / name)
        return folder / "model.onnx"


def remove_unused(run: Path) -> None:
    """Removes the arrays and the modules of the runs that this one has replaced."""
    job = (run / "job.yaml").read_bytes()
    for path in run.glob(f"{FOLDER}/*"):
        if path.name.encode() in job:
            continue
        if path.name.startswith(("array-", "arrays-")):
            path.unlink()
        elif path.name.startswith("module-"):
            shutil.rmtree(path)
