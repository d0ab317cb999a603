"""A run folder."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octavo import arrays
from octavo.arrays import Array
from octavo.errors import BadInputError
from octavo.inputs import Inputs
from octavo.program import Json, call, flags

if TYPE_CHECKING:
    from torch.nn import Module


class Run(os.PathLike[str]):
    """What `train` and `quantize` return. `Run(folder)` opens an earlier one."""

    def __init__(
        self, path: str | os.PathLike[str], *, model_path: str | os.PathLike[str] | None = None
    ) -> None:
        self.path = Path(path).absolute()
        self._model_path = Path(model_path).absolute() if model_path else None
        if not (self.path / "job.yaml").exists():
            raise BadInputError(f"{path} is not a run folder. Name one that holds a job.yaml.")

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def summary(self) -> Json:
        """The run's `status`, its `stages` with their scores, and the `comparison` with float."""
        summary: Json = json.loads((self.path / "summary.json").read_bytes())
        return summary

    @property
    def metrics(self) -> list[Json]:
        """For each step so far: its `loss`, its `learning_rate` and any `validation`."""
        *lines, _unfinished = (self.path / "metrics.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines]

    @property
    def model_path(self) -> Path | None:
        """The exported model, if there is one."""
        paths = [self._model_path, self.path / "model.tflite", self.path / "model.onnx"]
        return next((path for path in paths if path and path.exists()), None)

    @property
    def report_path(self) -> Path:
        """The page that a finished run has."""
        return self.path / "report.html"

    @property
    def classes(self) -> list[str]:
        """In the order of the model's outputs."""
        return list(call("inspect", str(self.path))["classes"])

    def predict(self, samples: Any, *, raw: bool = False, ranks: int = 1) -> Array:
        """The model's outputs, for an array, a dict of arrays or a path.

        Samples are in the units of the training data. With `raw`, they are normalized already.
        """
        with tempfile.TemporaryDirectory() as folder:
            if not isinstance(samples, str | os.PathLike):
                inputs = Inputs(Path(folder), like=self.path)
                samples = inputs.file_of(inputs.samples(samples))
            output = Path(folder, "outputs.npy")
            words = flags(output=output, raw=raw)
            call("predict", str(self.path), os.path.abspath(samples), *words, ranks=ranks)
            return arrays.as_array(np.load(output))

    def evaluate(
        self, data: Any = None, *, set: Mapping[str, Any] | None = None, ranks: int = 1
    ) -> Json:
        """Scores the validation data, or else a pair of samples and labels, or another source."""
        keys = {**({} if data is None else {"data.validation": data}), **(set or {})}
        with tempfile.TemporaryDirectory() as folder:
            words = flags(Inputs(Path(folder), like=self.path).with_files(keys))
            return call("eval", str(self.path), *words, ranks=ranks)

    def export(self, path: str | os.PathLike[str], *, set: Mapping[str, Any] | None = None) -> Path:
        """Writes the model as a .tflite file, an .onnx file or a C header."""
        call("export", str(self.path), *flags(set, output=path))
        return Path(path)

    def load_into(self, module: "Module") -> None:
        """Gives a PyTorch module the run's trained float weights, under their own names."""
        from octavo import weights

        weights.load_into(module, self.path)
