"""Runs an exported model in LiteRT, from float inputs to float outputs."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from harness import joined


def quantize(x, port):
    if port["dtype"] in (np.float32, np.int32):
        return x.astype(port["dtype"])
    scale, zero = port["quantization"]
    steps = (x / np.float32(scale)).astype(np.float64)
    limits = np.iinfo(port["dtype"])
    quantized = np.trunc(steps + np.copysign(0.5, steps)) + zero
    return np.clip(quantized, limits.min, limits.max).astype(port["dtype"])


def dequantize(quantized, port):
    if port["dtype"] == np.float32:
        return quantized
    scale, zero = port["quantization"]
    return np.float32(scale) * (quantized.astype(np.float32) - np.float32(zero))


def run_litert(model, inputs, reference=True):
    """Several outputs are joined into one row, as `predict` joins them."""
    resolver = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    interpreter = Interpreter(str(model), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    (source,), sinks = interpreter.get_input_details(), interpreter.get_output_details()
    outputs = []
    for batch in quantize(inputs, source).reshape(-1, *source["shape"]):
        interpreter.set_tensor(source["index"], batch)
        interpreter.invoke()
        outputs.append(
            joined([dequantize(interpreter.get_tensor(sink["index"]), sink) for sink in sinks])
        )
    return np.concatenate(outputs)


def run_by_name(model, inputs):
    """For a model that must have no float tensor. Inputs and outputs are dicts of arrays."""
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    assert all(tensor["dtype"] != np.float32 for tensor in interpreter.get_tensor_details())
    outputs = {sink["name"]: [] for sink in interpreter.get_output_details()}
    for i in range(len(next(iter(inputs.values())))):
        for source in interpreter.get_input_details():
            sample = quantize(inputs[source["name"]][i], source)
            interpreter.set_tensor(source["index"], sample.reshape(source["shape"]))
        interpreter.invoke()
        for sink in interpreter.get_output_details():
            outputs[sink["name"]].append(dequantize(interpreter.get_tensor(sink["index"]), sink))
    return {name: np.concatenate(rows) for name, rows in outputs.items()}
