"""Runs a model in ONNX Runtime on samples in NHWC."""

from pathlib import Path

import numpy as np
import onnxruntime
from harness import joined


def open_session(model, fused=True):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if "vnni" not in Path("/proc/cpuinfo").read_text():
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_onnx(model, inputs, channels_first=True, fused=True):
    session = open_session(model, fused)
    (source,) = session.get_inputs()
    if "int" in source.type and inputs.dtype == np.float32:
        inputs = inputs.astype(source.type.removeprefix("tensor(").removesuffix(")"))
    if channels_first and inputs.ndim == 4:
        inputs = inputs.transpose(0, 3, 1, 2)
    size = source.shape[0] if isinstance(source.shape[0], int) else len(inputs)
    batches = inputs.reshape(-1, size, *inputs.shape[1:])
    outputs = map(
        np.concatenate, zip(*(session.run(None, {source.name: x}) for x in batches), strict=True)
    )
    return joined(
        [y.transpose(0, 2, 3, 1) if channels_first and y.ndim == 4 else y for y in outputs]
    )
