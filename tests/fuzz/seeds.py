"""seeds.py FOLDER: writes a few valid inputs for each fuzz target, to start from."""

import gzip
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import save

ROOT = Path(__file__).parents[2]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


IMAGES = b"\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x02abcdefgh"
LABELS = b"\0\0\x08\x01\0\0\0\x02\x00\x01"
SEEDS = {
    "csv": [b'a,b,y\n1,2.5,"x"\n3,,z\n', b"Title\r\n;a;y\r\n0;1,5;1\r\n1;2;0\r\n"],
    "idx": [IMAGES + b"<next>" + LABELS, gzip.compress(IMAGES) + b"<next>" + LABELS],
    "npy": [
        npy(np.ones((2, 3, 2), kind, order)) + b"<next>" + npy(labels)
        for kind, order in [("u1", "C"), (">f8", "F"), ("f2", "C"), ("i4", "F"), ("f4", "C")]
        for labels in [np.arange(2), np.eye(2), np.array(["a", "é"]), np.array([b"a", b"b"])]
    ],
    "safetensors": [save({"a": np.ones((2, 1), "f4"), "b": np.zeros((), "i8")}, {"k": "v"})],
    "job": [path.read_bytes() for path in ROOT.glob("configs/*.yaml")],
}


def float_exports():
    """Each case of the op check, as octavo exports it."""
    for case in yaml.safe_load((ROOT / "tests/op_cases.yaml").read_text()).values():
        if "custom" in str(case):
            continue
        job = {
            "data": {"train": {"synthetic": {"samples": 8}}},
            "model": case | {"layers": [*case["layers"], "flatten"]},
            "train": {"batch": 16, "stages": [{"mode": "float", "steps": 0}]},
        }
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "job.yaml").write_text(yaml.safe_dump(job))
            for words in ["train job.yaml -o run", "export run -o m.onnx"]:
                subprocess.run(
                    [ROOT / "build/bin/octavo", *words.split()],
                    cwd=folder,
                    check=True,
                    capture_output=True,
                )
            yield (Path(folder) / "m.onnx").read_bytes()


SEEDS["onnx"] = list(float_exports())
for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1]) / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
shutil.copy(
    ROOT / "tests/fixtures/format-1/run/final.safetensors", Path(sys.argv[1]) / "safetensors"
)
