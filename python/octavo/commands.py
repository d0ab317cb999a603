"""The commands that make a job or a run. docs/python.md describes them."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octavo import arrays
from octavo.errors import BadInputError
from octavo.inputs import Inputs, remove_unused
from octavo.program import Callback, Json, call, flags, operand
from octavo.run import Run

if TYPE_CHECKING:
    from torch.nn import Module

StrPath = str | os.PathLike[str]
Keys = Mapping[str, Any]


def call_on_job(command: str, job: StrPath | Keys, *words: str, **options: Any) -> Json:
    """A dict's keys go in as `--set` does, so that its paths start from the working folder."""
    if not isinstance(job, Mapping):
        return call(command, operand(job), *words, **options)
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "job.yaml")
        empty.write_text("{}")
        try:
            return call(command, str(empty), *flags(job), *words, **options)
        except BadInputError as error:
            raise BadInputError(str(error).replace(f"{empty}:1: ", "")) from None


def key_of(key: str, job: object, set: Keys) -> Any:
    """The value of a dotted key, or None."""
    value = job
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return set.get(key, value)


def train(
    job: StrPath | Keys,
    *,
    model: "Module | None" = None,
    example: Any = None,
    output: StrPath | None = None,
    set: Keys | None = None,
    ranks: int = 1,
    threads: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    stop_at_step: int | None = None,
    callback: Callback | None = None,
    verbose: bool = True,
) -> Run:
    """Runs or resumes a job, which is a file, a run folder or a dict.

    A source may be a pair of arrays: samples and labels. `model` is a PyTorch module to start
    from, and `example` one batch for it, if nothing else tells the size of its input. `set`
    replaces keys of the job, as in {"train.batch": 64}. `callback` gets each step's metrics.
    """
    set = dict(set or {})
    if isinstance(job, Mapping) and arrays.is_torch(job.get("model"), "nn", "Module"):
        model, job = job["model"], {**job, "model": {}}
    output = output or key_of("output", job, set)
    if output is None and isinstance(job, Mapping):
        output = Path("runs", key_of("name", job, set) or "job")
    inputs = Inputs(Path(output) if output else None, model)
    if model is not None:
        source = key_of("data.train", job, set)
        samples = source[0] if arrays.is_labelled(source) else None
        size = key_of("model.input", job, set)
        set["model.onnx"] = inputs.export_module(example, samples, size, may_replace=overwrite)
    words = flags(
        inputs.with_files(set),
        output=output,
        threads=threads,
        device=device,
        overwrite=overwrite,
        stop_at_step=stop_at_step,
        stream=True,
    )
    report = call_on_job(
        "train", inputs.with_files(job), *words, ranks=ranks, verbose=verbose, callback=callback
    )
    if overwrite:
        remove_unused(Path(report["run"]))
    return Run(report["run"])


def quantize(
    model: "StrPath | Run | Module",
    data: Any,
    output: StrPath,
    *,
    target: str | None = None,
    normalize: str | Keys | None = None,
    tune: int | None = None,
    example: Any = None,
    run: StrPath | None = None,
    set: Keys | None = None,
    ranks: int = 1,
    threads: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    callback: Callback | None = None,
    verbose: bool = True,
) -> Run:
    """Makes the integer model `output` from a trained one and a few hundred of its inputs.

    `model` is a PyTorch module, an ONNX file, a run, a checkpoint or "hf:NAME". `data` is a path,
    an array, a pair of samples and labels, or a dict with an array for each input. `tune` adds so
    many steps of quantization-aware training. The other arguments are those of `train`.
    """
    folder = Path(run or Path("runs", Path(output).stem))
    if isinstance(model, str | os.PathLike):
        inputs = Inputs(folder, like=Path(model))
    else:
        inputs = Inputs(folder, model)
    samples = None
    if arrays.is_labelled(data):
        samples, labels = data
        data = inputs.file_of({"x": inputs.samples(samples), "y": arrays.as_array(labels)})
    elif not isinstance(data, str | os.PathLike):
        samples = data
        data = inputs.file_of(inputs.samples(samples))
    if not isinstance(model, str | os.PathLike):
        size = (set or {}).get("model.input")
        model = inputs.export_module(example, samples, size, may_replace=True)
    words = flags(
        inputs.with_files(set),
        output=output,
        run=folder,
        target=target,
        normalize=normalize,
        tune=tune,
        threads=threads,
        device=device,
        overwrite=overwrite,
        stream=True,
    )
    paths = [operand(model), operand(data)]
    report = call("quantize", *paths, *words, ranks=ranks, verbose=verbose, callback=callback)
    remove_unused(folder)
    return Run(report["run"], model_path=output)


def init(
    data: StrPath,
    output: StrPath = "job.yaml",
    *,
    model: StrPath | None = None,
    from_scratch: bool = False,
    normalize: str | Keys | None = None,
    label: str | None = None,
    window: int | None = None,
    encoding: str | None = None,
) -> Json:
    """Writes a job for a data set. Returns what was `found`, the `notes` and the `seconds`."""
    words = flags(
        output=output,
        model=model,
        from_scratch=from_scratch,
        normalize=normalize,
        label=label,
        window=window,
        encoding=encoding,
    )
    return call("init", operand(data), *words)


def plan(job: StrPath | Keys, *, set: Keys | None = None, ranks: int = 1) -> Json:
    """Checks a job and its data, and returns its layers, devices and memory."""
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder))
        words = flags(inputs.with_files(set), ranks=ranks)
        return call_on_job("plan", inputs.with_files(job), *words)
