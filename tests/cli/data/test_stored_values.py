"""What a file stores is not always what it means: masks, 16-bit images, readings and names."""

import json

import numpy as np
import pytest
import yaml
from harness import octavo, predict, read_csv, read_samples, report, summary, write_job
from PIL import Image
from test_images import decoded, folder_job, photo
from test_segmentation import MASKS, mask_job
from test_tables import SCORE, X, table_job, write_table

COLOURS = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255]])


def shuffled_palette(mask):
    order = np.random.default_rng(mask.sum()).permutation(3)
    image = Image.fromarray(np.uint8(np.argsort(order)[mask]), "P")
    image.putpalette(COLOURS[order].tobytes())
    return image


def in_colours(mask):
    return Image.fromarray(COLOURS[mask])


def by_turns(*ways):
    return lambda mask: ways[mask.sum() % len(ways)](mask)


def iou(run):
    return summary(run)["stages"][-1]["validation"]["mean_iou"]


@pytest.mark.parametrize(
    "save", [in_colours, shuffled_palette, by_turns(in_colours, shuffled_palette)]
)
def test_masks_are_matched_by_colour_and_predicted_in_it(save, tmp_path, run):
    job = write_job(tmp_path, mask_job(tmp_path, save=save))
    (tmp_path / "labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nsky:0,0,0::\nroof:250,50,83::\nlake:51,221,255::\n"
    )
    octavo("train", job, "--stop-at-step", 9, status=75)
    octavo("train", job, ranks=2)
    assert iou(run) > 0.95
    about = json.loads((run / "model.json").read_text())
    assert (about["classes"], about["mask_values"]) == (["sky", "roof", "lake"], COLOURS.tolist())
    octavo("predict", run, tmp_path / "images", "-o", tmp_path / "out")
    assert (np.array(Image.open(tmp_path / "out/00.png")) == COLOURS[MASKS[0]]).mean() > 0.95


def test_black_and_white_masks_of_any_depth_are_two_classes(tmp_path, run):
    ways = by_turns(
        lambda mask: Image.fromarray(mask > 0),
        lambda mask: Image.fromarray(np.uint8(mask * 255)),
        lambda mask: Image.fromarray(np.uint16(mask * 65535)),
        lambda mask: Image.fromarray(np.uint8(mask * 255)).quantize(2),
    )
    masks = np.minimum(MASKS, 1)
    for turn, mask in enumerate(masks):
        mask.flat[np.flatnonzero(mask)[: (mask.sum() - turn) % 4]] = 0
    octavo("train", write_job(tmp_path, mask_job(tmp_path, masks, ways, logits=2)))
    assert iou(run) > 0.9


def test_validation_masks_with_another_palette_are_read_like_the_training_masks(tmp_path, run):
    def with_palette(order):
        def save(mask):
            image = Image.fromarray(np.uint8(np.argsort(order)[mask]), "P")
            image.putpalette(COLOURS[order].tobytes())
            return image

        return save

    octavo("train", write_job(tmp_path, mask_job(tmp_path, save=with_palette([0, 1, 2]))))
    mask_job(tmp_path, save=with_palette([2, 0, 1]))
    assert report("eval", run)["mean_iou"] == iou(run) > 0.95


def test_indices_that_share_a_colour_stay_two_classes(tmp_path, run):
    def all_black(mask):
        image = Image.fromarray(np.uint8(mask), "P")
        image.putpalette(bytes(9))
        return image

    octavo("train", write_job(tmp_path, mask_job(tmp_path, save=all_black)))
    assert report("eval", run)["mean_iou"] == iou(run) > 0.95


def test_a_sentinel_that_flattens_its_column_is_pointed_out(tmp_path):
    job = write_job(tmp_path, table_job(tmp_path, SCORE > 0, 2))
    assert "extreme values" not in octavo("plan", job).stderr
    with_gaps = np.where(np.arange(300) % 40 == 0, -9999, X[:, 0])
    write_table(tmp_path / "t.csv", {"a": with_gaps, "b": X[:, 1], "c": X[:, 2], "y": SCORE > 0})
    assert "most values of a are alike" in octavo("plan", job).stderr


def test_255_far_above_the_classes_is_no_class(tmp_path, run):
    masks = MASKS.copy()
    masks[:, 0] = 255
    octavo("train", write_job(tmp_path, mask_job(tmp_path, masks)))
    assert sum(one["samples"] for one in report("eval", run)["per_class"]) == (masks != 255).sum()


def test_soft_edges_are_refused(tmp_path):
    def blurred(mask):
        small = Image.fromarray(np.uint8(mask[::8, ::8] > 0) * 255).resize((13, 13), Image.NEAREST)
        return small.resize((16, 16), Image.BILINEAR)

    job = write_job(tmp_path, mask_job(tmp_path, save=blurred))
    assert "only along edges" in octavo("plan", job, status=2).stderr


def test_16_bit_images_keep_their_low_bytes_through_a_resize(tmp_path):
    counts = np.random.default_rng(0).integers(8000, 8100, (4, 30, 40)).astype(np.uint16)
    files = [tmp_path / f"{i}.png" for i in range(4)]
    for file, image in zip(files, counts, strict=True):
        Image.fromarray(image).save(file)
    theirs = [
        Image.fromarray(np.float32(image)).resize((16, 12), Image.BILINEAR) for image in counts
    ]
    assert decoded(files, [12, 16, 1], tmp_path)[..., 0] * 65535 == pytest.approx(
        np.array(theirs), abs=0.05
    )

    job = folder_job(
        tmp_path, [30, 40, 1], normalize="standardize", augment=["flip", "color_jitter"]
    )
    job["model"]["classes"] = 2
    octavo("train", write_job(tmp_path, job))
    scale = json.loads((tmp_path / "run/model.json").read_text())["preprocessing"]
    assert (scale["divide_by"], scale["mean"]) == (65535, pytest.approx([counts.mean() / 65535]))
    octavo("predict", tmp_path / "run", tmp_path / "images", "-o", tmp_path / "y.npy")
    assert predict(tmp_path / "run", counts, tmp_path, raw=False) == pytest.approx(
        np.load(tmp_path / "y.npy"), abs=0.01
    )


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_a_reading_with_a_large_offset_survives(kind, tmp_path):
    job = table_job(tmp_path, SCORE > 0, 2)
    rows = X / 100 + 1e7
    write_table(tmp_path / "t.csv", dict(zip("abc", rows.T, strict=True)) | {"y": SCORE > 0})
    np.savez(tmp_path / "t.npz", rows, SCORE > 0)
    if kind == "npy":
        job["data"]["train"] = {"npy": {"inputs": "t.npz", "labels": "t.npz"}}
    del job["data"]["holdout"]
    job["train"]["batch"] = 8
    expected = (rows - rows.mean(0)) / rows.std(0)
    assert read_samples(write_job(tmp_path, job), 300) == pytest.approx(expected, abs=1e-3)


def test_preprocessing_that_destroys_the_inputs_is_refused(tmp_path):
    table = write_job(tmp_path, table_job(tmp_path, SCORE > 0, 2))
    assert (
        "Set it to standardize"
        in octavo("plan", table, sets=["data.normalize=null"], status=2).stderr
    )
    for i in range(4):
        (tmp_path / f"images/{i % 2}").mkdir(parents=True, exist_ok=True)
        drawing = Image.new("RGBA", (20, 20))
        drawing.putalpha(photo(20, 20, i).convert("L"))
        drawing.save(tmp_path / f"images/{i % 2}/{i}.png")
    job = write_job(tmp_path, folder_job(tmp_path, [16, 16, 3]))
    assert "same input for every sample" in octavo("plan", job, status=2).stderr
    octavo("plan", job, sets=["model.input=[16, 16, 4]", "data.resize=16"])
    assert "Set it to 16" in octavo("plan", job, sets=["data.resize=12"], status=2).stderr


def test_images_count_by_their_content(tmp_path, run):
    def fill(seed):
        for i in range(40):
            (tmp_path / f"images/{i % 2}").mkdir(parents=True, exist_ok=True)
            photo(8, 8, seed + i % 10).save(tmp_path / f"images/{i % 2}/{i}.png", compress_level=0)

    fill(0)
    job = write_job(tmp_path, folder_job(tmp_path, [8, 8, 3], holdout=0.3))
    octavo("train", job)
    octavo("eval", run, "-o", tmp_path / "p.csv")
    held = [int(row["name"][2:-4]) % 10 for row in read_csv(tmp_path / "p.csv")]
    assert {held.count(original) for original in held} == {4}
    fill(100)
    assert "data.train has changed" in octavo("train", job, status=2).stderr


def test_labels_that_differ_only_in_letter_case_must_be_listed(tmp_path):
    job = write_job(tmp_path, table_job(tmp_path, np.where(SCORE > 0, "CO", "Co"), 2))
    assert "differ only in letter case" in octavo("plan", job, status=2).stderr
    octavo("plan", job, sets=["model.classes=[CO, Co]"])


def test_a_written_job_reads_the_same_in_pyyaml(tmp_path, run):
    names = [
        "no",
        "On",
        "1e3",
        "0x1F",
        "1_000",
        "12:30",
        "2024-01-01",
        "~",
        ".inf",
        "=",
        "a: b",
        "a?",
        "é",
    ]
    job = table_job(tmp_path, np.arange(300) % len(names), len(names), steps=1)
    job["model"]["classes"] = names
    job["train"]["class_weights"] = dict.fromkeys(names, 2)
    job["train"]["stages"][0]["learning_rate"] = 1e-5
    octavo("train", write_job(tmp_path, job))
    written = yaml.safe_load((run / "job.yaml").read_text())
    assert written["model"]["classes"]["names"] == names
    assert set(written["train"]["class_weights"]["by_name"]) == set(names)
    assert written["train"]["stages"][0]["learning_rate"] == 1e-5
