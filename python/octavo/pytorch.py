"""Exports a PyTorch module for the program, with its batch norms unfolded."""

import copy
import json
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from octavo import arrays
from octavo.errors import BadInputError

# The arguments of one call of a module: in order, or by name.
Example = tuple[Tensor, ...] | dict[str, Tensor]


def reads_sequences_channels_first(module: nn.Module) -> bool:
    with_weights = (part for part in module.modules() if list(part.parameters(recurse=False)))
    return isinstance(next(with_weights, None), nn.Conv1d | nn.BatchNorm1d)


def timm_settings(module: nn.Module) -> dict[str, Any]:
    settings = getattr(module, "pretrained_cfg", {})
    keys = ("input_size", "mean", "std", "crop_pct", "crop_mode")
    return {key: settings[key] for key in keys if key in settings}


def first_sample(module: nn.Module, samples: arrays.Array) -> Tensor:
    """As the module takes it. Pixels become floats, and other whole numbers are indices."""
    is_channels_first = samples.ndim == 4 or (
        samples.ndim == 3 and reads_sequences_channels_first(module)
    )
    sample = np.moveaxis(samples[:1], -1, 1) if is_channels_first else samples[:1]
    has_table = any(isinstance(part, nn.Embedding) for part in module.modules())
    kind = torch.int64 if has_table and sample.dtype.kind in "biu" else torch.float32
    return torch.tensor(sample.tolist(), dtype=kind)


def example_for(module: nn.Module, example: Any, samples: Any, size: Any) -> Example:
    """From an example, a job's `model.input`, arrays with their channels last, or timm's size."""
    if isinstance(example, Mapping):
        return {name: torch.as_tensor(part).cpu()[:1] for name, part in example.items()}
    if example is not None:
        parts = example if isinstance(example, tuple) else (example,)
        return tuple(torch.as_tensor(part).cpu()[:1] for part in parts)
    if size is not None:
        return (first_sample(module, np.zeros((1, *size), np.int64)),)
    if isinstance(samples, Mapping):
        return {name: first_sample(module, part) for name, part in samples.items()}
    # Pixels can be resized, and other arrays cannot.
    if "input_size" in timm_settings(module) and (samples is None or samples.dtype == np.uint8):
        return (torch.zeros(1, *timm_settings(module)["input_size"]),)
    if samples is not None:
        return (first_sample(module, samples),)
    raise BadInputError(
        "The size of the module's input is not known. Give a batch for it, such as "
        "example=torch.zeros(1, 3, 224, 224)."
    )


def untie_equal_weights(module: nn.Module) -> None:
    """octavo ties weights with equal values, so copies are made to differ in one last bit."""
    seen = set()
    for weights in module.parameters():
        values = weights.data.view(-1)
        if weights.dim() < 2 or len(values) == 0 or values.min() == values.max():
            continue
        while (key := arrays.digest({"": values.numpy()})) in seen:
            values[0] = torch.nextafter(values[0], values[0] + 1)
        seen.add(key)


def drop_made_up_biases(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter gives zeros to a convolution without a bias, and octavo would train those."""
    filled = {node.output[0] for node in model.graph.node if node.op_type == "Expand"}
    for node in model.graph.node:
        if node.op_type in ("Conv", "ConvTranspose") and node.input[-1] in filled - {
            *node.input[:2]
        }:
            node.input.pop()
    return model


def without_stack_traces(model: onnx.ModelProto) -> onnx.ModelProto:
    """They hold the user's paths, and differ between two starts of a notebook."""
    for node in model.graph.node:
        names = [entry for entry in node.metadata_props if entry.key.endswith("name_scopes")]
        node.ClearField("metadata_props")
        node.metadata_props.extend(names)
    return model


def export(module: nn.Module, example: Example) -> dict[str, bytes]:
    """The content of model.onnx, and of a config.json with the preprocessing of a timm model."""
    own = copy.deepcopy(module).to("cpu", torch.float32)
    for weights in own.parameters():
        weights.data = weights.data.contiguous()
    untie_equal_weights(own.eval())
    args, kwargs = ((), example) if isinstance(example, dict) else (example, {})
    try:
        with torch.no_grad():
            own(*args, **kwargs)
    except (RuntimeError, AssertionError, ValueError) as error:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in [*args, *kwargs.values()])
        raise BadInputError(
            f"The module does not take an input of {shapes}: {error}\nNumPy arrays must have their "
            "channels last, and tensors must be as the module takes them."
        ) from error
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            # The optimizer is what folds batch norms, and renames the weights.
            program = torch.onnx.export(
                own, args, kwargs=kwargs, dynamo=True, optimize=False, verbose=False
            )
    finally:
        log.setLevel(level)
    assert program is not None
    config = {
        "producer": "octavo",
        "pretrained_cfg": timm_settings(module),
        "tensors": list(module.state_dict()),
        "sequences_are_channels_first": reads_sequences_channels_first(module),
    }
    model = without_stack_traces(drop_made_up_biases(program.model_proto))
    return {"config.json": json.dumps(config).encode(), "model.onnx": model.SerializeToString()}
