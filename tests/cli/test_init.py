"""`init` writes a job that trains as it is."""

import numpy as np
import pytest
import yaml
from harness import idx_source, octavo, report, summary
from PIL import Image

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60) % 2
PIXELS = (RANDOM.integers(0, 100, (60, 10, 12, 3)) + 120 * LABELS[:, None, None, None]).astype("u1")


def class_folders(data, splits=("",)):
    for i, pixels in enumerate(PIXELS):
        folder = data / splits[i // 2 % len(splits)] / ["dark: #1", "light"][LABELS[i]]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i}.png")
    return data


def split_folders(data):
    Image.fromarray(PIXELS[0]).save(
        class_folders(data, ["train", "val", "test"]) / "val/light/x.gif"
    )
    return data


def images_and_masks(data):
    for name in ["images", "masks"]:
        (data / name).mkdir()
    for i in range(16):
        mask = np.kron(RANDOM.integers(0, 2, (4, 4)), np.ones((8, 8))).astype("u1")
        Image.fromarray(mask * 200).save(data / f"images/{i}.jpg")
        mask[0] = 255
        Image.fromarray(mask).save(data / f"masks/{i}_mask.png")
    return data


def messy_table(data):
    rows = [
        f"{i};Name {i};{'' if i == 3 else y + i / 100};{'ab'[y]};7".replace(".", ",")
        for i, y in enumerate(LABELS)
    ]
    (data / "t.csv").write_text("\n".join(["Survey", "Id;null;x: 1;Class;z", *rows]))
    return data / "t.csv"


def tables(data):
    (data / "train.csv").write_text(
        "x,price\n" + "".join(f"{x % 37},{3.5 * (x % 37)}\n" for x in range(99))
    )
    (data / "test.csv").write_text("x\n1\n")
    return data


def arrays(data):
    for split, part in [("train", slice(40)), ("test", slice(40, 60))]:
        np.save(data / f"x_{split}.npy", PIXELS[part] / 255)
        np.save(data / f"y_{split}.npy", LABELS[part])
    return data / "x_train.npy"


def idx_files(data):
    for key, path in idx_source(data, "train", 200, seed=1)["idx"].items():
        (data / path).rename(data / f"train-{key}-ubyte")
    return data


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (class_folders, {"holdout"}),
        (split_folders, {"validation", "on_error"}),
        (images_and_masks, {"holdout"}),
        (messy_table, {"holdout"}),
        (tables, {"holdout"}),
        (arrays, {"validation"}),
        (idx_files, {"holdout"}),
    ],
)
def test_the_job_trains_as_it_is(make, keys, tmp_path, run):
    (tmp_path / "my data").mkdir()
    octavo("init", make(tmp_path / "my data"), cwd=tmp_path)
    text = (tmp_path / "job.yaml").read_text()
    assert text.count("#") > 4
    assert keys == {"holdout", "validation", "on_error"} & set(yaml.safe_load(text)["data"])
    octavo("train", tmp_path / "job.yaml", "-o", run)
    score = summary(run)["stages"][1]["validation"]
    assert (
        score["rmse"] < 5 if make is tables else score.get("accuracy", score.get("mean_iou")) > 0.8
    )
    assert (run / "model.tflite").exists()


def test_a_label_can_be_chosen_and_nothing_is_replaced(tmp_path):
    table = messy_table(tmp_path)
    assert "value to predict" in report("init", table, "--label", "x: 1", cwd=tmp_path)["found"]
    before = (tmp_path / "job.yaml").read_text()
    assert "exists" in octavo("init", table, cwd=tmp_path, status=2).stderr
    assert (tmp_path / "job.yaml").read_text() == before
    (tmp_path / "empty").mkdir()
    assert "no data" in octavo("init", "empty", "-o", "b.yaml", cwd=tmp_path, status=2).stderr
