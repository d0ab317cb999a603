"""Runs written by earlier releases open, resume and export. tests/fixtures/README.md has how."""

import shutil

import numpy as np
import pytest
from harness import ROOT, octavo, predict, report, summary

FIXTURES = sorted(path for path in (ROOT / "tests/fixtures").iterdir() if path.is_dir())
pytestmark = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)


def test_a_finished_run_scores_predicts_and_exports_as_it_did(fixture, tmp_path, run):
    shutil.copytree(fixture / "run", run)
    assert report("eval", run) == pytest.approx(summary(run)["stages"][-1]["validation"], abs=1e-5)
    expected = np.load(fixture / "outputs.npy")
    assert (predict(run, np.load(fixture / "inputs.npy"), tmp_path) == expected).all()
    octavo("export", run, "-o", tmp_path / "model.tflite")
    for name in ["model.tflite", "model.json"]:
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes()
    assert report("train", run)["step"] == summary(fixture / "run")["step"]


def test_a_stopped_run_resumes(fixture, run):
    octavo("train", fixture / "stopped.safetensors", "-o", run)
    ours, theirs = (summary(folder)["stages"][-1] for folder in (run, fixture / "run"))
    assert ours["validation"] == pytest.approx(theirs["validation"], abs=0.02)
