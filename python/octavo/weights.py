"""Gives a run's trained weights back to a PyTorch module.

The importer renames, transposes and reorders tensors. To learn where each value has gone, the
module's file is imported once more, with a number of its own in the place of each value.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file
from torch import nn

from octavo.arrays import Array
from octavo.commands import train
from octavo.errors import BadInputError, OctavoError
from octavo.inputs import recorded_config, recorded_module

# The marks are the floats from this one on, so consecutive marks have consecutive bits.
FIRST_MARK = int(np.float32(0.25).view(np.int32))


def learned_names(module: nn.Module, own: dict[str, Array]) -> list[str]:
    """A buffer learns too if most of its values differ, as those of a position embedding do."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    return [
        name
        for name, values in own.items()
        if name in parameters
        or name.endswith(("running_mean", "running_var"))
        or (values.dtype == np.float32 and len(np.unique(values)) > max(1, values.size / 2))
    ]


def imported(model: onnx.ModelProto, settings: dict[str, Any]) -> dict[str, Array]:
    """The tensors that a run of that file starts from."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "marked.onnx"))
        job = {
            "data": {"train": {"synthetic": {"samples": 16}}},
            "model": {"onnx": Path(folder, "marked.onnx"), "input": settings.get("input")},
            "train": {"batch": 16, "loss": "none", "stages": [{"mode": "float", "steps": 1}]},
        }
        run = train(
            job, output=Path(folder, "run"), stop_at_step=0, device="cpu", threads=1, verbose=False
        )
        return load_file(next(run.path.glob("checkpoints/*.safetensors")))


def under_own_names(
    trained: dict[str, Array], model: onnx.ModelProto, module: nn.Module, settings: dict[str, Any]
) -> dict[str, Array]:
    """The file's tensors, with the trained values in the place of those that the run has."""
    own = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    names = learned_names(module, own)
    learned = [tensor for tensor in model.graph.initializer if tensor.name in names]
    values = np.concatenate([own[tensor.name].ravel() for tensor in learned])
    ends = np.cumsum([own[tensor.name].size for tensor in learned])[:-1]
    marks = (FIRST_MARK + np.arange(len(values), dtype=np.int32)).view(np.float32)
    for tensor, part in zip(learned, np.split(marks, ends), strict=True):
        tensor.raw_data = part.tobytes()
    for name, marked in imported(model, settings).items():
        if name not in trained or marked.dtype != np.float32:
            continue
        places = marked.view(np.int32).astype(np.int64) - FIRST_MARK
        is_traced = places.min() >= 0 and places.max() < len(values)
        if is_traced and trained[name].shape == marked.shape:
            values[places] = trained[name]
        elif not np.array_equal(trained[name], marked):
            raise OctavoError(
                f"The run has trained {name}, which has no place in the module. Before training, "
                "give the module any new head, and give each of its norms a weight and a bias."
            )
    for tensor, part in zip(learned, np.split(values, ends), strict=True):
        own[tensor.name] = part.reshape(tensor.dims)
    return own


def load_into(module: nn.Module, run: Path) -> None:
    checkpoint = run / "final.safetensors"
    if not checkpoint.exists():
        raise BadInputError(f"{run} has not finished. Train it to its end first.")
    with safe_open(checkpoint, "np") as file:
        settings = json.loads(file.metadata()["octavo_manifest"])["job"]["model"]
    tensors = load_file(checkpoint)
    state = module.state_dict(keep_vars=True)
    if "cut" in settings or "layers" in settings:
        raise BadInputError(
            f"The job of {run} has layers of its own, which have no place in the module. Give the "
            "module itself any new head before training."
        )
    if folder := recorded_module(run):
        if not (misfits := sorted(set(recorded_config(run)["tensors"]) ^ set(state))):
            tensors = under_own_names(tensors, onnx.load(folder / "model.onnx"), module, settings)
    elif "zoo" in settings:
        misfits = [
            name for name in state if name not in tensors and "num_batches_tracked" not in name
        ]
    else:
        raise BadInputError(
            f"{run} did not start from a module or from the zoo, so its weights have no names in "
            "PyTorch. Give the module itself to train or quantize."
        )
    misfits += [
        name for name in state if name in tensors and tensors[name].shape != state[name].shape
    ]
    if misfits:
        raise BadInputError(
            f"The module is not the network of {run}: they differ in {', '.join(misfits[:5])}."
        )
    with torch.no_grad():
        for name, tensor in (state | dict(module.named_buffers())).items():
            if name in tensors:
                tensor.copy_(torch.tensor(tensors[name]))
