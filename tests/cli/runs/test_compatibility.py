"""Runs written by earlier releases open, resume and export. tests/fixtures/README.md has how."""

import shutil
import subprocess
import sys

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness import ROOT, octavo, predict, report, scored, summary

FIXTURES = sorted(path for path in (ROOT / "tests/fixtures").iterdir() if path.is_dir())
pytestmark = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)


@pytest.fixture
def data(fixture, tmp_path):
    """The flags that name the run's data where it now is."""
    if not (fixture / "data.py").exists():
        return []
    shutil.copy(fixture / "job.yaml", tmp_path)
    subprocess.run([sys.executable, fixture / "data.py"], cwd=tmp_path, check=True)
    return ["--job", tmp_path / "job.yaml"]


def without_metadata(path):
    """A model's bytes, but for its signature and its description, which released files lack."""
    if path.suffix == ".onnx":
        model = onnx.load(path)
        model.ClearField("metadata_props")
        return model.SerializeToString()
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    for entry in model.metadata or []:
        del model.buffers[entry.buffer]
    model.metadata = model.signatureDefs = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder))
    return builder.Output()


def test_a_finished_run_scores_predicts_and_exports_as_it_did(fixture, data, tmp_path, run):
    shutil.copytree(fixture / "run", run)
    score = summary(run)["stages"][-1]["validation"]
    assert scored(run, *data) == pytest.approx(score, abs=1e-5)
    expected = np.load(fixture / "outputs.npy")
    assert (predict(run, np.load(fixture / "inputs.npy"), tmp_path, raw=not data) == expected).all()
    model = "model.onnx" if (run / "model.onnx").exists() else "model.tflite"
    octavo("export", run, "-o", tmp_path / model)
    assert (tmp_path / "model.json").read_bytes() == (run / "model.json").read_bytes()
    assert without_metadata(tmp_path / model) == without_metadata(run / model)
    assert report("train", run, *data)["step"] == summary(fixture / "run")["step"]


def test_a_stopped_run_resumes(fixture, data, run):
    octavo("train", fixture / "stopped.safetensors", "-o", run, *data)
    ours, theirs = (summary(folder)["stages"][-1] for folder in (run, fixture / "run"))
    assert ours["validation"] == pytest.approx(theirs["validation"], abs=0.02)
