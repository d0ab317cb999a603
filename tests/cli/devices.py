"""Runs exports as devices do: on 64-bit Arm, in TFLite Micro, and through Arm's compiler."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from harness import ROOT, joined
from litert import dequantize, quantize
from target_rules import tflite_operators
from tflite_micro.python.tflite_micro import runtime

ARM_PYTHON = ROOT / "build-arm/python"


def ports_of(model):
    interpreter = Interpreter(str(model))
    (source,) = interpreter.get_input_details()
    return source, interpreter.get_output_details()


def batches_for(source, inputs):
    return quantize(inputs, source).reshape(-1, *source["shape"])


def as_reals(outputs, sinks):
    return joined([dequantize(y, sink) for y, sink in zip(outputs, sinks, strict=True)])


def run_on_arm(inputs_by_model, processor="cortex-a72"):
    """As run_litert, in the default interpreter. The emulator starts once for all the models."""
    if not ARM_PYTHON.exists():
        pytest.skip("needs what scripts/arm-python.sh makes")
    for model, inputs in inputs_by_model.items():
        np.save(model.with_suffix(".in.npy"), batches_for(ports_of(model)[0], inputs))
    script = Path(__file__).with_name("default_interpreter.py")
    env = os.environ | {"QEMU_CPU": processor}
    subprocess.run([ARM_PYTHON, script, *inputs_by_model], env=env, check=True)
    return {
        model: as_reals(np.load(model.with_suffix(".out.npz")).values(), ports_of(model)[1])
        for model in inputs_by_model
    }


def left_by_xnnpack(model):
    """The operators that the default interpreter runs with its own kernels."""
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    operators = interpreter._get_ops_details()
    written = [op for op in operators if op["op_name"] != "DELEGATE"]
    makers = {tensor: op for op in written for tensor in op["outputs"]}
    delegated = set()
    for part in operators[len(written) :]:
        waiting = list(part["outputs"])
        while waiting:
            tensor = waiting.pop()
            if tensor in makers and tensor not in delegated and tensor not in part["inputs"]:
                delegated.add(tensor)
                waiting += list(makers[tensor]["inputs"])
    return [op["op_name"] for op in written if op["outputs"][0] not in delegated]


def micro_interpreter(model, arena=1 << 27):
    return runtime.Interpreter.from_file(str(model), arena_size=arena)


def run_micro(model, inputs, *arena):
    interpreter, (source, sinks), outputs = micro_interpreter(model, *arena), ports_of(model), []
    for batch in batches_for(source, inputs):
        interpreter.set_input(batch, 0)
        interpreter.invoke()
        outputs.append(as_reals([interpreter.get_output(i) for i in range(len(sinks))], sinks))
    return np.concatenate(outputs)


def micro_arena(model, capture):
    """The bytes that the interpreter uses, which it only prints. `capture` is pytest's capfd."""
    micro_interpreter(model).print_allocations()
    return int(re.search(r"Arena allocation total (\d+)", "".join(capture.readouterr()))[1])


def left_by_vela(model, accelerator="ethos-u55-128"):
    """The operators that stay on the CPU."""
    folder = model.parent / accelerator
    flags = ["--accelerator-config", accelerator, "--output-dir", folder]
    vela = Path(sys.executable).with_name("vela")
    subprocess.run([vela, model, *flags], check=True, capture_output=True)
    compiled = folder / f"{model.stem}_vela.tflite"
    return [name for name, *_ in tflite_operators(compiled) if name != "CUSTOM"]
