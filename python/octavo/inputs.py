"""The arrays and the module of one call, kept in its run folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octavo import arrays
from octavo.arrays import Array
from octavo.errors import BadInputError

FOLDER = "inputs"


class Inputs:
    def __init__(self, run: Path | None, module: Any = None) -> None:
        self.run = run
        self.module = module
        self.written: list[Path] = []

    @property
    def folder(self) -> Path:
        if self.run is None:
            raise BadInputError("Arrays and modules are kept in the run folder. Name it as output.")
        return self.run / FOLDER

    def samples(self, value: Any) -> Any:
        """An array, or a dict of them, with the channels last."""
        if isinstance(value, Mapping):
            return {name: self.samples(part) for name, part in value.items()}
        if self.module is None:
            return arrays.as_array(value)
        from octavo import pytorch

        return arrays.as_array(value, pytorch.reads_sequences_channels_first(self.module))

    def file_of(self, data: Array | Mapping[str, Array]) -> Path:
        self.written.append(arrays.save(data, self.folder))
        return self.written[-1]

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
        """The module's ONNX file. The first of those three that is given tells its input."""
        from octavo import pytorch

        example = pytorch.example_for(
            self.module, example, None if samples is None else self.samples(samples), size
        )
        folder = self.folder / f"module-{pytorch.digest(self.module, example)}"
        has_other = any(other != folder for other in self.folder.glob("module-*"))
        if has_other and not may_replace and any(self.folder.parent.glob("checkpoints/*")):
            raise BadInputError(
                f"{self.run} holds a run of another module, or of other weights. Name another "
                "output, or replace that run with overwrite=True."
            )
        self.written.append(folder)
        return pytorch.export(self.module, example, folder)

    def remove_others(self) -> None:
        """After a run has replaced an earlier one."""
        if self.run is None or not self.written:
            return
        for path in self.folder.iterdir():
            if path not in self.written and path.name.startswith(("array-", "arrays-")):
                path.unlink()
            elif path not in self.written and path.name.startswith("module-"):
                shutil.rmtree(path)
