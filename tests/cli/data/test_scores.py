"""Scores for each class, against their definitions in NumPy, and `keep_best` on any of them."""

import numpy as np
import pytest
from harness import metrics, octavo, outside_data, read_csv, report, summary, write_job
from PIL import Image
from test_segmentation import MASKS, mask_job
from test_tables import SCORE, table_job

NOISY = SCORE + np.random.default_rng(1).normal(0, 1, len(SCORE))
FAULTS = np.where(NOISY > 2, "fault", "fine")


def test_each_class_has_its_precision_and_recall_and_two_have_an_auc(tmp_path, run):
    closing = octavo("train", write_job(tmp_path, table_job(tmp_path, FAULTS, 2))).stdout
    assert "The weakest class is fault" in closing
    score = report("eval", run, "-o", tmp_path / "p.csv")
    assert report("eval", run, "-o", tmp_path / "logits.npy", ranks=3) == score
    rows = read_csv(tmp_path / "p.csv")
    truth, guess = (np.array([row[key] for row in rows]) for key in ["label", "class"])
    assert (truth == FAULTS[[int(row["name"]) for row in rows]]).all()
    names = ["fault", "fine"]
    matrix = np.array([[np.sum((truth == a) & (guess == b)) for b in names] for a in names])
    assert score["confusion"] == matrix.tolist()
    assert score["per_class"] == [
        {
            "name": name,
            "samples": matrix[i].sum(),
            "precision": matrix[i, i] / matrix[:, i].sum(),
            "recall": matrix[i, i] / matrix[i].sum(),
        }
        for i, name in enumerate(names)
    ]
    margins = np.diff(np.load(tmp_path / "logits.npy"))[:, 0]
    pairs = np.sign(margins[truth == "fine"][:, None] - margins[truth == "fault"])
    assert score["auc"] == pytest.approx((pairs.mean() + 1) / 2)


def test_each_class_of_a_segmentation_has_its_iou(tmp_path, run):
    octavo("train", write_job(tmp_path, mask_job(tmp_path)), sets=["train.stages.0.steps=8"])
    score = report("eval", run, "-o", tmp_path / "out")
    found = np.array([np.array(Image.open(file)) for file in sorted((tmp_path / "out").iterdir())])
    for value, one in enumerate(score["per_class"]):
        truth, guess = value == MASKS, found == value
        assert one == {
            "name": str(value),
            "samples": truth.sum(),
            "iou": (truth & guess).sum() / (truth | guess).sum(),
        }
    assert len(score["per_class"]) == 3


@pytest.mark.parametrize("metric", ["recall.fault", "precision", "auc", "loss"])
def test_keep_best_follows_the_metric_that_it_names(metric, tmp_path, run):
    stage = {
        "mode": "float",
        "steps": 30,
        "learning_rate": 0.3,
        "validate_every": 1,
        "keep_best": metric,
    }
    job = write_job(tmp_path, table_job(tmp_path, FAULTS, 2, stages=[stage]))
    octavo("train", job, "--stop-at-step", 20, status=75)
    log = octavo("train", job).stderr
    figures = [line["validation"][metric] for line in metrics(run)]
    kept = summary(run)["stages"][0]["validation"]
    assert kept[metric] == (min if metric == "loss" else max)(figures)
    assert report("eval", run)["loss"] == kept["loss"]
    assert ("keeps the weights that had" in log) == (kept != metrics(run)[-1]["validation"])


def test_keep_best_refuses_a_metric_that_the_job_lacks(tmp_path):
    job = write_job(tmp_path, table_job(tmp_path, FAULTS, 2))
    assert (
        "recall.fault"
        in octavo("plan", job, sets=["train.stages.0.keep_best=iou"], status=2).stderr
    )


def test_the_default_holdout_of_a_process_log_foretells_a_later_recording(tmp_path, run):
    data = outside_data("tennessee-eastman")
    octavo("init", data / "train.csv", cwd=tmp_path)
    octavo("train", tmp_path / "job.yaml", "-o", run)
    later = [f"data.validation={{csv: {{path: {data}/test.csv, label: fault}}}}"]
    held, real = report("eval", run)["accuracy"], report("eval", run, sets=later)["accuracy"]
    assert abs(held - real) < 0.08
