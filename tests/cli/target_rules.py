"""Each target's rules, checked by walking a file with its format's own Python bindings."""

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper

# The newest version of each operator that the Edge TPU's compiler is known to map.
ON_CHIP = {
    "ADD": 2,
    "AVERAGE_POOL_2D": 2,
    "CONCATENATION": 2,
    "CONV_2D": 3,
    "DEPTHWISE_CONV_2D": 3,
    "L2_NORMALIZATION": 2,
    "LOGISTIC": 2,
    "MAXIMUM": 2,
    "MAX_POOL_2D": 2,
    "MEAN": 2,
    "MINIMUM": 2,
    "MUL": 3,
    "PAD": 2,
    "PRELU": 1,
    "QUANTIZE": 2,
    "RELU": 2,
    "RELU6": 2,
    "RESHAPE": 1,
    "RESIZE_BILINEAR": 3,
    "RESIZE_NEAREST_NEIGHBOR": 3,
    "SLICE": 2,
    "SOFTMAX": 2,
    "TANH": 2,
    "TRANSPOSE": 2,
    "TRANSPOSE_CONV": 3,
}
OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items()}
WEIGHTED = ("Conv", "ConvTranspose", "Gemm")


def tflite_operators(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    (graph,) = model.subgraphs
    for tensor in graph.tensors:
        tensor.data = model.buffers[tensor.buffer].data
    for op in graph.operators:
        code = model.operatorCodes[op.opcodeIndex]
        tensors = [graph.tensors[i] for i in [*op.inputs, *op.outputs]]
        yield OPERATORS[code.builtinCode], code.version, op.builtinOptions, tensors


def unpacked(tensor):
    """A filter in each row."""
    values = tensor.data.view(np.int8)
    if tensor.type == schema.TensorType.INT4:
        values = np.stack([values << 4 >> 4, values >> 4], 1).ravel()[: np.prod(tensor.shape)]
    axis = tensor.quantization.quantizedDimension
    return np.moveaxis(values.reshape(tensor.shape), axis, 0).reshape(tensor.shape[axis], -1)


def tflite_weights(path):
    return {
        tensors[1].name.decode().split("/")[0]: unpacked(tensors[1])
        for name, _, _, tensors in tflite_operators(path)
        if "CONV" in name
    }


def check_edge_tpu(path):
    types = schema.TensorType
    for name, version, options, tensors in tflite_operators(path):
        assert version <= ON_CHIP[name]
        for tensor in tensors:
            assert tensor.shapeSignature is None
            if tensor.data is None:
                assert tensor.type in (types.INT8, types.UINT8)
                assert tensor.shape[0] == 1 and len(tensor.shape) <= 4
            else:
                assert tensor.type in (types.INT8, types.INT32)
        if "CONV" in name:
            assert tensors[1].data is not None and tensors[-2].data is not None
            assert not tensors[1].quantization.zeroPoint.any()
        if name.endswith("CONV_2D"):
            assert options.dilationWFactor == options.dilationHFactor
        if name == "CONV_2D":
            assert tensors[0].shape[3] == tensors[1].shape[3]
        if "POOL" in name or name in ("CONCATENATION", "TRANSPOSE_CONV"):
            assert options.fusedActivationFunction == 0
        if name == "MEAN":
            assert list(tensors[1].data.view(np.int32)) == [1, 2]
        if name == "SOFTMAX":
            assert np.prod(tensors[0].shape) == tensors[0].shape[-1] <= 16000


def check_tensorrt(path):
    """Returns how many additions read a convolution directly."""
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    fused = 0
    for node in graph.node:
        sources = [makers[name].op_type if name in makers else None for name in node.input]
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = (constants[name] for name in node.input[1:])
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
            assert scale.ndim == 0 or node.input[0] in constants
        if node.op_type in WEIGHTED:
            assert sources[:2] == ["DequantizeLinear"] * 2
            assert constants[node.input[2]].dtype == np.float32
        if node.op_type == "ConvTranspose":
            assert constants[makers[node.input[1]].input[1]].ndim == 0
        if node.op_type.endswith("Pool") or node.op_type == "Concat" and "Slice" not in sources:
            assert set(sources) == {"DequantizeLinear"}
        if node.op_type == "Add" and "Conv" in sources:
            assert sorted(sources) == ["Conv", "DequantizeLinear"]
            fused += 1
    return fused


def check_onnxruntime(path, float_convs=0):
    """Every other convolution but transposed ones, and every dense layer, runs on integers."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    before, after = (
        [node.op_type for node in onnx.load(file).graph.node]
        for file in (path, options.optimized_model_filepath)
    )
    assert after.count("QLinearConv") == before.count("Conv") - float_convs
    assert after.count("QGemm") == before.count("Gemm")
