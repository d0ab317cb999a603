"""Runs the built binary as a user would."""

import copy
import csv
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("OCTAVO_BIN", ROOT / "build/bin"))
LIB = BIN.parent / "lib"
GPU_ENV = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
GPU_ENV["OMPI_MCA_mpi_yield_when_idle"] = "1"  # Tests run side by side.
# No test depends on a model that this machine happens to have, unless it asks for one.
GPU_ENV |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "/nonexistent"}
ENV = GPU_ENV | {"CUDA_VISIBLE_DEVICES": ""}
OPEN_MPI = "HYDRA" not in subprocess.check_output(["mpirun", "--version"], text=True)
MPIRUN = ["mpirun", "--oversubscribe"] if OPEN_MPI else ["mpirun"]
SANITIZED = "libasan" in subprocess.check_output(["ldd", BIN / "octavo"], text=True)


def simulated(**settings):
    """An environment with simulated GPUs; tests/cuda/simulator.h lists the settings."""
    if not (LIB / "liboctavo_simulator.so").exists():
        pytest.skip("needs a build with CUDA")
    env = {key: value for key, value in GPU_ENV.items() if key != "CUDA_VISIBLE_DEVICES"}
    env["OCTAVO_GPU_BACKEND"] = str(LIB / "liboctavo_simulator.so")
    return env | {f"SIM_{name.upper()}": str(value) for name, value in settings.items()}


def command(*args, ranks=None, sets=()):
    launcher = [*MPIRUN, "-np", str(ranks)] if ranks else []
    flags = [part for assignment in sets for part in ("--set", assignment)]
    return [*launcher, str(BIN / "octavo"), *map(str, args), *flags]


def octavo(*args, ranks=None, sets=(), status=0, env=ENV, **options):
    result = subprocess.run(
        command(*args, ranks=ranks, sets=sets),
        capture_output=True,
        text=True,
        env=env,
        timeout=1200,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def report(*args, **options):
    return json.loads(octavo(*args, "--json", **options).stdout)


def scored(*args, **options):
    """What `eval` reports, less the classes: the part that a run records."""
    score = report("eval", *args, **options)
    return {key: value for key, value in score.items() if key not in ("per_class", "confusion")}


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())
    return str(path)


def idx_source(folder, name, count, seed):
    """Noisy 12x12 images, with a bright band whose place gives the class."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 4, count)
    images = random.integers(0, 200, (count, 12, 12))
    images += 40 * (np.arange(12) // 3 == labels[:, None])[:, :, None]
    folder.mkdir(exist_ok=True)
    files = {"images": images, "labels": labels}
    return {"idx": {key: write_idx(folder / f"{name}-{key}", a) for key, a in files.items()}}


def read_idx(source):
    images, labels = (Path(source["idx"][key]).read_bytes() for key in ("images", "labels"))
    return np.frombuffer(images[16:], np.uint8).reshape(-1, 12, 12, 1), np.frombuffer(
        labels[8:], np.uint8
    )


SMALL_JOB = {
    "seed": 3,
    "model": {
        "input": [12, 12, 1],
        "layers": [
            {"conv": {"filters": 16, "kernel": 3, "batch_norm": True, "activation": "relu"}},
            {"conv": {"filters": 16, "kernel": 3, "batch_norm": True}},
            {"add": {"from": ["conv_1", "conv_2"], "activation": "relu"}},
            {"max_pool": {"size": 2}},
            "flatten",
            {"dropout": {"rate": 0.1}},
            {"dense": {"units": 256, "activation": "relu"}},
            {"dense": {"units": 4}},
        ],
    },
    "train": {
        "batch": 32,
        "micro_batch": 4,
        "optimizer": "adamw",
        "clip_norm": 1,
        "stages": [
            {"mode": "float", "steps": 14, "schedule": "cosine"},
            {"mode": "qat", "steps": 14, "learning_rate": 1e-4},
        ],
    },
    "checkpoint": {"every_steps": 4},
}


def small_job(folder):
    """Writes a two-stage job of 28 steps and its data, whose sizes no batch divides."""
    job = copy.deepcopy(SMALL_JOB)
    job["data"] = {
        "train": idx_source(folder / "data", "train", 203, seed=1),
        "validation": idx_source(folder / "data", "validation", 101, seed=2),
    }
    return write_job(folder, job)


def write_job(folder, job):
    path = folder / "small.yaml"
    path.write_text(yaml.safe_dump(job | {"output": str(folder / "run")}))
    return path


def tensor_bytes(run):
    return {name: a.tobytes() for name, a in load_file(run / "final.safetensors").items()}


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def summary(run):
    return json.loads((run / "summary.json").read_text())


def predict(checkpoint, inputs, folder, raw=True, **options):
    """Unless `raw` is false, floats are the model's input, and it gives the model's outputs."""
    np.save(folder / "inputs.npy", inputs)
    files = [folder / "inputs.npy", "-o", folder / "outputs.npy"]
    octavo("predict", checkpoint, *files, *["--raw"] * raw, **options)
    return np.load(folder / "outputs.npy")


def joined(outputs):
    return outputs[0] if len(outputs) == 1 else np.hstack([y.reshape(len(y), -1) for y in outputs])


def read_samples(job, count):
    """A job's first training samples, in order, as its loader gives them."""
    path = job.parent / "samples.npy"
    subprocess.run([BIN / "read_batches", job, str(count // 8 + 1), "2", path], check=True)
    return np.load(path)[:count]


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def outside_data(name):
    path = Path(os.environ.get("OCTAVO_TEST_DATA", "/nonexistent")) / name
    if not path.exists():
        pytest.skip(f"needs {name} in OCTAVO_TEST_DATA")
    return path.resolve()


def training_forward(checkpoint, inputs, folder):
    np.save(folder / "inputs.npy", inputs)
    files = [checkpoint, folder / "inputs.npy", folder / "outputs.npy"]
    subprocess.run([BIN / "training_forward", *files], env=ENV, check=True)
    return np.load(folder / "outputs.npy")


def assert_near(ours, theirs, tolerance=1e-3):
    """Within a share of the largest value."""
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def assert_close_runs(run, other, tolerance):
    """For runs that sum in different orders, or with other shifts."""
    ours, theirs = (
        {
            name: a
            for name, a in load_file(folder / "final.safetensors").items()
            if "/shift/" not in name
        }
        for folder in (run, other)
    )
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert np.linalg.norm(ours[name] - expected) <= tolerance * np.linalg.norm(expected), name


def snake_job(folder):
    """The small job with the example's op, which has no GPU kernel, in its middle."""
    job = yaml.safe_load(small_job(folder).read_text())
    job["model"]["layers"].insert(4, {"custom": {"name": "wave", "op": "snake"}})
    job["plugins"] = [str(LIB / "libsnake.so")]
    job["quantization"] = {"layers": {"wave": {"float": True}}}
    return write_job(folder, job)


def own_op(folder, forward):
    """The settings that give snake_job another op, with this C++ as its forward pass."""
    source = f"""#include <octavo/plugin.h>
    #include <unistd.h>
    #include <algorithm>
    #include <stdexcept>
    #include <string>
    const OctavoOp op = {{"own", 1, 0, nullptr,
      [](auto* x, auto*, auto* layout) -> const char* {{ layout->output = *x; return nullptr; }},
      [](auto* call, auto* y) -> const char* {{ {forward} }},
      [](auto*, auto*, auto*, auto*) -> const char* {{ return nullptr; }}}};
    const OctavoPlugin plugin = {{OCTAVO_PLUGIN_ABI, sizeof op, 1, &op}};
    const OctavoPlugin* octavo_plugin() {{ return &plugin; }}"""
    compiler = ["c++", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc++", "-"]
    subprocess.run([*compiler, "-o", folder / "own.so"], input=source, text=True, check=True)
    return [f"plugins={folder}/own.so", "model.layers.4.custom.op=own"]


def random_samples(model, mean, deviation, count=64):
    """For a job's model, which takes whole numbers if it starts with an embedding."""
    random, shape = np.random.default_rng(1), (count, *model["input"])
    if "embedding" in model["layers"][0]:
        return random.integers(0, model["layers"][0]["embedding"]["entries"], shape).astype("f4")
    return random.normal(mean, deviation, shape).astype(np.float32)


def made_up_data(model, deviation):
    data = {"train": {"synthetic": {"samples": 64}}}
    takes_indices = "embedding" in model.get("layers", [""])[0]
    return data if takes_indices else data | {"normalize": {"mean": 0.45, "std": deviation}}
