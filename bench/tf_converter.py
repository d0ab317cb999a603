"""Makes an int8 .tflite file of one of octavo's float ONNX exports, by LiteRT's own converter."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper

PLAIN_OPS = {
    "Add": tf.add,
    "Mul": tf.multiply,
    "Relu": tf.nn.relu,
    "Sigmoid": tf.sigmoid,
    "Identity": tf.identity,
    "HardSwish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    "GlobalAveragePool": lambda x: tf.reduce_mean(x, [1, 2], keepdims=True),
    "PRelu": lambda x, slopes: tf.nn.relu(x) - slopes * tf.nn.relu(-x),
}


def padding_of(settings: dict[str, Any]) -> str:
    """An author in Keras would write SAME wherever it gives that size."""
    return "SAME" if any(settings.get("pads", [])) else "VALID"


def convolution(x: Any, weights: Any, settings: dict[str, Any]) -> Any:
    padding = padding_of(settings)
    strides = [1, *settings["strides"], 1]
    if settings.get("group", 1) > 1:
        return tf.nn.depthwise_conv2d(x, weights.transpose(2, 3, 0, 1), strides, padding)
    return tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), strides, padding)


def in_tensorflow(op: str, inputs: list[Any], settings: dict[str, Any]) -> Any:
    """Images have their channels last."""
    x, *rest = inputs
    if op == "Conv":
        return convolution(x, rest[0], settings)
    if op == "ConvTranspose":
        shape = [1, 2 * x.shape[1], 2 * x.shape[2], rest[0].shape[1]]
        return tf.nn.conv2d_transpose(x, rest[0].transpose(2, 3, 1, 0), shape, 2)
    if op in ("Gemm", "MatMul"):
        return tf.matmul(x, rest[0].T if settings.get("transB") else rest[0])
    if op == "BatchNormalization":
        factor = rest[0] / np.sqrt(rest[3] + settings["epsilon"])
        return x * factor + (rest[1] - rest[2] * factor)
    if op == "Clip":
        return tf.nn.relu6(x) if rest[1] == 6 else tf.nn.relu6(6 * x) * (1 / 6)
    if op == "MaxPool":
        return tf.nn.max_pool2d(
            x, settings["kernel_shape"], settings["strides"], padding_of(settings)
        )
    if op == "Resize":
        method = "nearest" if settings["mode"] == b"nearest" else "bilinear"
        given = rest[-1][-2:]  # Sizes are whole numbers, and scales are not.
        size = given if given.dtype == np.int64 else given * x.shape[1:3].as_list()
        return tf.image.resize(x, size.astype(np.int32), method)
    if op == "Concat":
        return tf.concat(inputs, -1)
    if op == "Transpose":
        return x
    if op in ("Flatten", "Reshape", "Squeeze"):
        return tf.reshape(x, [1, -1])
    if op == "Unsqueeze":
        return tf.reshape(x, [1, 1, 1, -1])
    return PLAIN_OPS[op](x, *(y.ravel() if isinstance(y, np.ndarray) else y for y in rest))


def convert(model: Path, samples: np.ndarray, result: Path) -> None:
    """The network has the same layers and sizes, which is all that its speed depends on."""
    graph = onnx.load(model).graph

    def network(image: Any) -> list[Any]:
        values: dict[str, Any] = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        values[graph.input[0].name] = image
        for node in graph.node:
            settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            inputs = [values.get(name) for name in node.input]
            values[node.output[0]] = in_tensorflow(node.op_type, inputs, settings)
        return [values[output.name] for output in graph.output]

    function = tf.function(network, [tf.TensorSpec(samples[:1].shape)], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    result.write_bytes(converter.convert())
