"""Turns arrays into the files that the program reads."""

import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_torch(value: object, *path: str) -> bool:
    """Whether it is of that class of PyTorch's. One who has not imported that cannot have one."""
    kind: Any = sys.modules.get("torch")
    for name in path:
        kind = getattr(kind, name, None)
    return kind is not None and isinstance(value, kind)


def is_array(value: object) -> bool:
    """Whether it is an array, a tensor, a data frame or the like."""
    return hasattr(value, "__array__") and getattr(value, "ndim", 0) > 0


def is_labelled(value: object) -> bool:
    """Whether it is a pair of samples and labels."""
    return isinstance(value, tuple | list) and len(value) == 2 and is_array(value[0])


def as_array(value: Any, sequences_are_channels_first: bool = False) -> Array:
    """With its channels last. A tensor has them as PyTorch does, and an array has them there."""
    if not is_torch(value, "Tensor"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    array: Array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    is_channels_first = array.ndim == 4 or (array.ndim == 3 and sequences_are_channels_first)
    return np.moveaxis(array, 1, -1) if is_channels_first else array


def digest(arrays: Mapping[str, Array]) -> str:
    state = hashlib.sha256()
    for name, array in arrays.items():
        state.update(f"{name} {array.dtype} {array.shape}".encode())
        state.update(array.tobytes())
    return state.hexdigest()[:16]


def save(data: Array | Mapping[str, Array], folder: Path) -> Path:
    """As a .npy or .npz file that is named by its content, so that a run can resume on it."""
    if isinstance(data, Mapping):
        path = folder / f"arrays-{digest(data)}.npz"
    else:
        path = folder / f"array-{digest({'': data})}.npy"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with partial.open("wb") as file:
        if isinstance(data, Mapping):
            np.savez(file, allow_pickle=False, **data)
        else:
            np.save(file, np.ascontiguousarray(data), allow_pickle=False)
    return partial.replace(path)
