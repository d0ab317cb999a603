"""`init` writes a job that trains as it is."""

import gzip

import numpy as np
import pytest
import yaml
from harness import idx_source, octavo, read_csv, report, summary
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


def archive(data):
    np.savez_compressed(
        data / "d.npz",
        x_train=PIXELS[:40],
        y_train=LABELS[:40],
        x_test=PIXELS[40:],
        y_test=LABELS[40:],
    )
    return data / "d.npz"


def packed_table_without_header(data):
    rows = [
        f"{y + i / 100};{i * i % 7};{'ab'[y]}\n".replace(".", ",") for i, y in enumerate(LABELS)
    ]
    (data / "t.csv.gz").write_bytes(gzip.compress("".join(rows).encode()))
    return data


def labels_in_a_table(data):
    for split, shift in [("train", 0), ("test", 1)]:
        (data / f"{split}_images").mkdir()
        for i, pixels in enumerate(np.roll(PIXELS, shift, 0)):
            Image.fromarray(pixels).save(data / f"{split}_images/{i}.png")
    rows = "".join(f"{i},{'ab'[y]}\n" for i, y in enumerate(LABELS))
    (data / "train.csv").write_text("image_id,disease\n" + rows)
    (data / "sample_submission.csv").write_text("image_id,disease\n0,a\n1,a\n")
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
        (archive, {"validation"}),
        (packed_table_without_header, {"holdout"}),
        (labels_in_a_table, {"holdout"}),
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


COLUMNS = {
    "x": RANDOM.normal(size=200).round(3),
    "y": RANDOM.normal(size=200).round(3),
    "z": RANDOM.normal(size=200).round(3),
    "activity": RANDOM.choice(["walk", "sit"], 200),
    "timestamp": 1.7e9 + RANDOM.uniform(0, 1, 200).cumsum(),
    "sample": np.arange(200) % 50,
    "DeviceId": RANDOM.permutation(200),
    "subject": np.arange(200) // 20,
    "label": np.arange(200) % 3,
    "label_name": np.array(["a", "b", "c"])[np.arange(200) % 3],
    "ticket": [f"{'A/5 ' * (i % 4 == 0)}{i * i}" for i in range(200)],
    "weight": [f"1 {i:03}.5" for i in RANDOM.permutation(200)],
    "speed": 500 + 15 * np.arange(200),
    "smoker": RANDOM.choice(["Yes", "no"], 200),
}


def init_table(folder, names, *flags, status=0):
    rows = zip(*([name, *COLUMNS[name]] for name in names.split()), strict=True)
    (folder / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    result = octavo("init", "t.csv", *flags, cwd=folder, status=status)
    return result.stderr if status else yaml.safe_load((folder / "job.yaml").read_text())


@pytest.mark.parametrize(
    ("names", "label", "features"),
    [
        ("x y z activity", "activity", 3),
        ("activity x y z", "activity", 3),
        ("timestamp sample DeviceId x y z activity", "activity", 3),
        ("x y z activity timestamp", "activity", 3),
        ("z y", "y", 1),
        ("speed z y", "y", 2),
        ("ticket x activity", "activity", 1),
        ("x smoker activity label label_name", "label", 4),
    ],
)
def test_the_label_and_the_features_are_told_from_the_rest(names, label, features, tmp_path):
    job = init_table(tmp_path, names)
    assert (job["data"]["train"]["csv"]["label"], job["model"]["input"]) == (label, [features])
    assert all(stage["keep_best"] for stage in job["train"]["stages"])
    octavo("plan", tmp_path / "job.yaml")


def test_it_asks_where_no_column_is_the_label(tmp_path):
    assert "--label" in init_table(tmp_path, "x y z", status=2)


def test_a_feature_is_not_dropped_for_its_thousands_separators(tmp_path):
    assert "thousands separators" in init_table(tmp_path, "weight x activity", status=2)


def test_the_label_is_the_column_that_the_test_file_lacks(tmp_path):
    rows = "".join(f"{y},{i * i % 11},{'SC'[i % 3 > 0]}\n" for i, y in enumerate(LABELS))
    (tmp_path / "train.csv").write_text("Survived,Fare,Embarked\n" + rows)
    (tmp_path / "test.csv").write_text("Fare,Embarked\n1,S\n")
    assert "(0 and 1)" in report("init", ".", cwd=tmp_path)["found"]


def test_a_subjects_rows_stay_together(tmp_path, run):
    job = init_table(tmp_path, "subject x y z activity")
    assert job["data"]["holdout"]["by"] == {"column": "subject"}
    octavo("train", tmp_path / "job.yaml", "-o", run)
    octavo("eval", run, "-o", tmp_path / "p.csv")
    held = COLUMNS["subject"][[int(row["name"]) for row in read_csv(tmp_path / "p.csv")]]
    assert sorted(np.bincount(held))[-2:] == [20, 20] == [len(held) / 2] * 2


def test_a_file_without_a_header_may_lack_its_label_in_predict(tmp_path, run):
    rows = [f"{'ab'[y]},{y + i * i % 13 / 100},{i * i % 7}\n" for i, y in enumerate(LABELS)]
    (tmp_path / "t.csv").write_text("".join(rows))
    (tmp_path / "q.csv").write_text("".join(row[2:] for row in rows))
    octavo("init", "t.csv", "--label", 1, cwd=tmp_path)
    octavo("train", tmp_path / "job.yaml", "-o", run)
    for name in ["t.csv", "q.csv"]:
        octavo("predict", run, tmp_path / name, "-o", tmp_path / "p.csv")
        assert [row["class"] for row in read_csv(tmp_path / "p.csv")] == [row[0] for row in rows]


def test_other_bytes_than_utf_8_are_read_once_their_encoding_is_named(tmp_path):
    rows = "".join(f"{i * i % 17};{'éa'[y]}\n" for i, y in enumerate(LABELS))
    (tmp_path / "t.csv").write_bytes(("T °C;label\n" + rows).encode("cp1252"))
    assert "csv.encoding" in octavo("init", "t.csv", cwd=tmp_path, status=2).stderr
    assert "(a and é)" in report("init", "t.csv", "--encoding", "cp1252", cwd=tmp_path)["found"]


def test_no_job_is_written_that_drops_a_class(tmp_path):
    data = class_folders(tmp_path / "one")
    (data / "grey").mkdir()
    Image.fromarray(PIXELS[0]).save(data / "grey/a.bmp")
    assert "No sample of grey" in octavo("init", data, cwd=tmp_path, status=2).stderr
    data = class_folders(tmp_path / "two", ["train", "val"])
    (data / "val/light").rename(data / "val/pale")
    assert "has pale" in octavo("init", data, cwd=tmp_path, status=2).stderr
    data = class_folders(tmp_path / "three")
    class_folders(data / "train")
    assert "3 classes" in report("init", data, cwd=tmp_path)["found"]


def test_splits_are_not_classes(tmp_path):
    data = labels_in_a_table(tmp_path)
    (data / "train.csv").unlink()
    assert "looks like a split" in octavo("init", data, cwd=tmp_path, status=2).stderr
