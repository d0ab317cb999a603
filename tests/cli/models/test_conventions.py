"""A trained model keeps its own classes, units, normalization, padding and last activation."""

import json

import numpy as np
import pytest
import timm
import torch
import yaml
from harness import assert_near, octavo, predict, read_csv, report, summary, write_job
from PIL import Image
from safetensors.torch import save_file
from test_images import folder_job, photo
from test_pretrained import channels_first, stirred, zoo_job
from test_tables import SCORE, X, table_job, write_table
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
ONLY_SCORE = [{"mode": "float", "steps": 0}]


def onnx_job(folder, network, example, data, **train):
    torch.onnx.export(network.eval(), (example,), folder / "m.onnx", dynamo=False)
    train = {"batch": 12, "stages": ONLY_SCORE} | train
    return write_job(folder, {"data": data, "model": {"onnx": "m.onnx"}, "train": train})


def linear(weight, bias):
    layer = nn.Linear(len(weight[0]), len(weight))
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def table_data(folder, labels, **columns):
    columns = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": labels} | columns
    source = {"csv": {"path": write_table(folder / "t.csv", columns), "label": "y"}}
    return {"train": source, "validation": source}


def pixel_classifier(folder, names, **data):
    """Its output i finds the images of names[i], whose pixel i is white."""
    for place, name in enumerate(names):
        (folder / "images" / name).mkdir(parents=True)
        Image.fromarray(np.eye(12, dtype="u1")[place].reshape(3, 4) * 255).save(
            folder / "images" / name / "a.png"
        )
    source = {"image_folder": "images"}
    network = nn.Sequential(nn.Flatten(), linear(np.eye(12, dtype="f4").tolist(), [0.0] * 12))
    return onnx_job(
        folder, network, torch.zeros(1, 1, 3, 4), {"train": source, "validation": source} | data
    )


def accuracy(job, **options):
    return report("train", job, "--overwrite", **options)["stages"][-1]["validation"]["accuracy"]


def test_numbered_folders_need_their_order_and_both_are_offered(tmp_path):
    job = pixel_classifier(tmp_path, sorted(map(str, range(12))), normalize="unit")
    message = octavo("plan", job, status=2).stderr
    as_text, by_value = (line.strip() for line in message.splitlines() if "classes: [" in line)
    assert yaml.safe_load(by_value)["classes"] == list(range(12))
    assert accuracy(job, sets=["model." + as_text.replace(": ", "=")]) == 1


def test_a_config_beside_the_model_gives_the_order_of_its_classes(tmp_path):
    names = list("lkjihgfedcba")
    job = pixel_classifier(tmp_path, names, normalize="unit")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(names))}))
    assert accuracy(job) == 1
    (tmp_path / "config.json").write_text(json.dumps({"label_names": list("LKJIHGFEDCBA")}))
    assert accuracy(job) == 1
    (tmp_path / "config.json").write_text(json.dumps({"label_names": list("zyxwvutsrqpo")}))
    assert "must give the order" in octavo("plan", job, status=2).stderr


def test_outside_weights_need_a_scale_of_pixels_and_take_it_by_name(tmp_path, run):
    job = pixel_classifier(tmp_path, list("abcdefghijkl"))
    message = octavo("plan", job, status=2).stderr
    assert all(name in message for name in ["imagenet", "unit", "signed", "bytes"])
    pixels = np.arange(12, dtype="u1").reshape(1, 3, 4) * 20
    for name, expected in {
        "unit": pixels / 255,
        "signed": pixels / 127.5 - 1,
        "bytes": pixels,
    }.items():
        octavo("train", job, "--overwrite", sets=[f"data.normalize={name}"])
        assert_near(predict(run, pixels, tmp_path), expected.reshape(1, 12), 1e-5)
    assert (
        "This data has" in octavo("plan", job, sets=["data.normalize=standardize"], status=2).stderr
    )
    assert "3 channels" in octavo("plan", job, sets=["data.normalize=imagenet"], status=2).stderr
    for_bytes = ["data.normalize={mean: 127.5, std: 127.5}"]
    assert "Divide its mean" in octavo("train", job, "--overwrite", sets=for_bytes, status=2).stderr


def test_an_imported_regression_keeps_its_units_and_still_learns(tmp_path, run):
    network = linear([[5e4, 1250.0, 0.0]], [4e5])
    theirs = network(torch.tensor(X, dtype=torch.float32)).detach().numpy()
    stages = [*ONLY_SCORE, {"mode": "float", "steps": 60, "learning_rate": 0.1}]
    data = table_data(tmp_path, theirs[:, 0] + 9000)
    octavo("train", onnx_job(tmp_path, network, torch.zeros(1, 3), data, loss="mse", stages=stages))
    start = run / "checkpoints/stage-0.safetensors"
    assert_near(predict(start, X, tmp_path, raw=False), theirs, 1e-5)
    before, after = (stage["validation"]["rmse"] for stage in summary(run)["stages"])
    assert before == pytest.approx(9000, rel=1e-3)
    assert after < 0.9 * before


def test_a_regression_that_ends_in_an_activation_reaches_all_its_labels(tmp_path, run):
    job = table_job(tmp_path, 1 / (1 + np.exp(-SCORE)), 1, steps=400, loss="mse")
    job["model"]["layers"].append("sigmoid")
    octavo("train", write_job(tmp_path, job))
    assert summary(run)["stages"][1]["validation"]["rmse"] < 0.03


@pytest.mark.parametrize("logits", [1, 2])
def test_an_imported_sigmoid_is_applied_once(logits, tmp_path, run):
    weight, bias = [[-1, -1 / 40, 0.0], [1, 1 / 40, 0.0]], [-2.5, 2.5]
    network = nn.Sequential(linear(weight[-logits:], bias[-logits:]), nn.Sigmoid())
    assert (
        accuracy(onnx_job(tmp_path, network, torch.zeros(1, 3), table_data(tmp_path, SCORE > 0)))
        == 1
    )
    octavo("predict", run, tmp_path / "t.csv", "-o", tmp_path / "p.csv")
    scores = [float(row["score"]) for row in read_csv(tmp_path / "p.csv")]
    assert scores == pytest.approx(1 / (1 + np.exp(-np.abs(SCORE))), abs=1e-4)


def test_a_last_softmax_of_ones_own_changes_nothing(tmp_path):
    job = table_job(tmp_path, SCORE > 0, 2)
    plain = report("train", write_job(tmp_path, job))["stages"][1]["validation"]
    job["model"]["layers"].append("softmax")
    assert (
        report("train", write_job(tmp_path, job), "--overwrite")["stages"][1]["validation"] == plain
    )


def test_text_columns_are_not_guessed_for_an_imported_model(tmp_path):
    data = table_data(tmp_path, SCORE > 0, colour=["red", "blue"] * 150)
    job = onnx_job(tmp_path, nn.Linear(5, 2), torch.zeros(1, 5), data)
    assert "text in the column colour" in octavo("plan", job, status=2).stderr


def test_standardize_keeps_a_checkpoints_statistics(tmp_path, run):
    job = table_job(tmp_path, SCORE > 0, 2)
    octavo("train", write_job(tmp_path, job), "-o", tmp_path / "first")
    shifted = {"a": X[:, 0] + 3, "b": X[:, 1], "c": X[:, 2], "y": SCORE > 0}
    job["data"]["train"]["csv"]["path"] = write_table(tmp_path / "site.csv", shifted)
    job["model"] = {"weights": "first/final.safetensors"}
    job["train"]["stages"] = [{"mode": "ptq"}]
    octavo("train", write_job(tmp_path, job))
    first, second = (
        json.loads((at / "model.json").read_text()) for at in (tmp_path / "first", run)
    )
    assert second["preprocessing"] == first["preprocessing"]


def test_a_checkpoints_crop_is_kept(tmp_path, run):
    for i in range(8):
        (tmp_path / f"images/{i % 2}").mkdir(parents=True, exist_ok=True)
        photo(40, 12, i).save(tmp_path / f"images/{i % 2}/{i}.png")
    job = folder_job(tmp_path, [8, 8, 3], resize=10, validation={"image_folder": "images"})
    first = report("train", write_job(tmp_path, job), "-o", tmp_path / "first")["stages"][1]
    del job["data"]["resize"]
    job["model"] = {"weights": "first/final.safetensors"}
    job["train"]["stages"] = [{"mode": "qat", "steps": 0}]
    assert (
        report("train", write_job(tmp_path, job))["stages"][0]["validation"] == first["validation"]
    )
    assert json.loads((run / "model.json").read_text())["preprocessing"]["resize"] == 10


def test_a_student_takes_its_teachers_statistics_and_units(tmp_path, run):
    job = table_job(tmp_path, 50 + SCORE, 1, loss="mse")
    octavo("train", write_job(tmp_path, job), "-o", tmp_path / "first")
    job["data"]["holdout"] = 0.4
    job["train"]["stages"][0]["distill"] = {"teacher": "first/final.safetensors"}
    octavo("train", write_job(tmp_path, job))
    first, second = (
        json.loads((at / "model.json").read_text()) for at in (tmp_path / "first", run)
    )
    assert all(second[key] == first[key] for key in ["preprocessing", "regression"])
    job = table_job(tmp_path, 5e4 + 1e3 * SCORE, 1, loss="mse") | {
        "model": {"weights": "first/final.safetensors"}
    }
    assert (
        "Give the labels in its units" in octavo("plan", write_job(tmp_path, job), status=2).stderr
    )


def test_a_port_from_tensorflow_keeps_its_padding_and_epsilon_in_later_runs(tmp_path, run):
    theirs = stirred(timm.create_model("tf_mobilenetv3_small_100", num_classes=7))
    job, inputs = zoo_job(tmp_path, theirs, "mobilenet_v3_small", 64)
    (tmp_path / "config.json").write_text('{"architecture": "tf_mobilenetv3_small_100"}')
    expected = theirs(channels_first(inputs)).detach().numpy()
    octavo("train", job)
    assert_near(predict(run, inputs, tmp_path), expected)
    octavo("train", job, "-o", tmp_path / "next", sets=[f"model.weights={run}/final.safetensors"])
    assert_near(predict(tmp_path / "next", inputs, tmp_path), expected)


def test_another_network_with_the_same_tensors_is_refused(tmp_path):
    job, _ = zoo_job(tmp_path, timm.create_model("resnet18", num_classes=7), "resnet18")
    save_file(
        timm.create_model("resnetblur18", num_classes=7).state_dict(), tmp_path / "w.safetensors"
    )
    (tmp_path / "config.json").write_text('{"architecture": "resnetblur18"}')
    assert "is for resnetblur18" in octavo("plan", job, status=2).stderr
