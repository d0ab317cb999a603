"""Runs a model in ONNX Runtime on samples in NHWC."""

import numpy as np
import onnxruntime


def run_onnx(model, inputs, channels_first=True):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (source,) = session.get_inputs()
    if channels_first and inputs.ndim == 4:
        inputs = inputs.transpose(0, 3, 1, 2)
    size = source.shape[0] if isinstance(source.shape[0], int) else len(inputs)
    batches = inputs.reshape(-1, size, *inputs.shape[1:])
    outputs = np.concatenate([session.run(None, {source.name: batch})[0] for batch in batches])
    return outputs.transpose(0, 2, 3, 1) if channels_first and outputs.ndim == 4 else outputs
