"""Runs models in LiteRT's default interpreter. It needs only NumPy, so that qemu can run it.

Each argument is a .tflite file with its input tensors in a .in.npy file. It gets a .out.npz file.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

for model in map(Path, sys.argv[1:]):
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    (source,), sinks = interpreter.get_input_details(), interpreter.get_output_details()
    outputs = []
    for batch in np.load(model.with_suffix(".in.npy")):
        interpreter.set_tensor(source["index"], batch)
        interpreter.invoke()
        outputs.append([interpreter.get_tensor(sink["index"]) for sink in sinks])
    np.savez(model.with_suffix(".out.npz"), *map(np.concatenate, zip(*outputs, strict=True)))
