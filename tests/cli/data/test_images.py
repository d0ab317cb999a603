"""Image files as people have them, compared with Pillow and torchvision."""

import os
import shutil
import struct
import zlib

import numpy as np
import pytest
from harness import (
    metrics,
    octavo,
    outside_data,
    read_csv,
    read_samples,
    report,
    scored,
    summary,
    tensor_bytes,
    write_job,
)
from PIL import Image, ImageOps
from torchvision.transforms import functional


def photo(width, height, seed=0):
    """Smooth, with some noise."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 220, (6, 6, 3), np.uint8))
    smooth = np.array(coarse.resize((width, height), Image.BICUBIC)).clip(0, 230)
    return Image.fromarray(smooth + random.integers(0, 25, smooth.shape, np.uint8))


def folder_job(folder, shape, classes=2, **data):
    layers = [{"conv": {"filters": 4, "kernel": 3, "activation": "relu"}}, "global_avg_pool"]
    return {
        "data": {"train": {"image_folder": str(folder / "images")}} | data,
        "model": {"input": shape, "layers": [*layers, {"dense": {"units": classes}}]},
        "train": {
            "batch": 8,
            "micro_batch": 2,
            "stages": [{"mode": "float", "steps": 6}, {"mode": "qat", "steps": 6}],
        },
    }


def decoded(files, shape, folder, **data):
    """What the loader makes of each file."""
    shutil.rmtree(folder / "images", ignore_errors=True)
    (folder / "images/0").mkdir(parents=True)
    for number, file in enumerate(files):
        (folder / f"images/0/{number:04}{file.suffix}").symlink_to(file)
    job = folder_job(folder, shape, **data)
    job["model"]["classes"] = 2
    return read_samples(write_job(folder, job), len(files))


def by_pillow(file, mode):
    image = ImageOps.exif_transpose(Image.open(file))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return image.convert(mode)


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pngsuite_decodes_to_what_pillow_gives(mode, tmp_path):
    files = sorted(outside_data("pngsuite").glob("**/*.png"))
    assert len(files) == 161
    for size in {Image.open(file).size for file in files}:
        same = [file for file in files if Image.open(file).size == size]
        for file, ours in zip(
            same, decoded(same, [size[1], size[0], len(mode)], tmp_path), strict=True
        ):
            assert (ours == np.atleast_3d(by_pillow(file, mode))).all(), file.name


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_every_kind_of_file_decodes_to_what_pillow_gives(mode, tmp_path):
    image, files = photo(37, 23), []

    def save(picture, name, **options):
        files.append(tmp_path / name)
        picture.save(files[-1], **options)

    for kind in ["L", "RGB", "CMYK"]:
        save(image.convert(kind), f"{kind}.JPG", progressive=kind == "RGB")
    save(Image.merge("CMYK", [*image.split(), image.convert("L")]), "black.jpeg")
    for kind in ["1", "P", "LA"]:
        save(image.convert(kind), f"{kind}.png")
    save(Image.merge("RGBA", [*image.split(), image.convert("L")]), "png.jpg", format="png")
    save(Image.fromarray(np.array(image.convert("L")).astype(np.uint16) * 257), "deep.png")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        for suffix in ["jpg", "png"]:
            save(photo(23, 37) if orientation > 4 else image, f"{orientation}.{suffix}", exif=exif)
    for file, ours in zip(files, decoded(files, [23, 37, len(mode)], tmp_path), strict=True):
        assert (ours == np.atleast_3d(by_pillow(file, mode))).all(), file.name


SIZES = [(1, 1), (5, 90), (24, 20), (25, 21), (47, 33), (301, 97), (640, 481)]


def test_resizing_gives_pillows_bytes(tmp_path):
    files = [tmp_path / f"{i}.png" for i in range(len(SIZES))]
    for file, size in zip(files, SIZES, strict=True):
        photo(*size).save(file)
    # Left to itself, Pillow takes very tall images down first, which rounds otherwise.
    across = [image.resize((24, image.height), Image.BILINEAR) for image in map(Image.open, files)]
    stretched = [image.resize((24, 20), Image.BILINEAR) for image in across]
    assert (decoded(files, [20, 24, 3], tmp_path) == np.array(stretched)).all()
    cropped = [
        functional.center_crop(functional.resize(Image.open(f), 27), [20, 24]) for f in files
    ]
    difference = np.abs(decoded(files, [20, 24, 3], tmp_path, resize=27) - np.array(cropped))
    assert difference.max() <= 1
    assert difference.mean() < 0.01


def test_a_large_jpeg_shrunk_in_the_decoder_stays_close_to_pillow(tmp_path):
    photo(1203, 905).save(tmp_path / "large.jpg")
    expected = Image.open(tmp_path / "large.jpg").resize((64, 48), Image.BILINEAR)
    assert np.abs(decoded([tmp_path / "large.jpg"], [48, 64, 3], tmp_path)[0] - expected).mean() < 1


def test_crops_do_not_depend_on_the_cache(tmp_path):
    files = []
    for i in range(36):
        files.append(tmp_path / f"{i}.jpg")
        photo(*SIZES[1 + i % 6], seed=i).save(
            files[-1], subsampling=i // 6 % 3, progressive=i >= 18
        )
    for augment in ["random_resized_crop", {"random_crop": {"padding": 9}}]:
        options = {"resize": 40, "augment": [augment, "flip"]}
        cached = decoded(files * 8, [16, 16, 3], tmp_path, **options)
        assert (decoded(files * 8, [16, 16, 3], tmp_path, cache_mb=0, **options) == cached).all()


def test_each_transform_does_what_it_says(tmp_path):
    photo(12, 10).save(tmp_path / "a.png")
    image = np.array(Image.open(tmp_path / "a.png"), np.float32)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])

    def drawn(*augment):
        return decoded([tmp_path / "a.png"] * 200, [10, 12, 3], tmp_path, augment=list(augment))

    def same_set(samples, expected):
        return {a.tobytes() for a in samples} == {a.tobytes() for a in expected}

    assert same_set(drawn("flip"), [image, image[:, ::-1]])
    assert same_set(drawn({"flip": {"horizontal": False, "vertical": True}}), [image, image[::-1]])
    assert same_set(
        drawn({"shift": 1}), [padded[y : y + 10, x : x + 12] for y in range(3) for x in range(3)]
    )
    assert same_set(drawn({"center_crop": [6, 4]}), [image[2:8, 4:8]])
    crops = [image[y : y + 9, x : x + 9] for y in range(2) for x in range(4)]
    assert same_set(drawn("flip", {"random_crop": 9}), crops + [crop[:, ::-1] for crop in crops])
    still = {"brightness": 0, "contrast": 0, "saturation": 0}
    gains = drawn({"color_jitter": still | {"brightness": 0.1}}).mean((1, 2, 3)) / image.mean()
    assert (gains.min(), gains.max()) == pytest.approx((0.9, 1.1), abs=0.01)
    turned = drawn({"color_jitter": still | {"hue": 0.05, "saturation": 0.1}})
    assert (
        np.abs((turned - image) @ [0.299, 0.587, 0.114]).mean()
        < 0.5
        < np.abs(turned - image).mean()
    )


@pytest.fixture
def images(tmp_path):
    """Two classes of 10 images, among the files that programs leave behind."""
    root = tmp_path / "images"
    for i in range(20):
        path = root / ["=chat noir", "été"][i % 2] / ("deep" if i < 4 else "") / f"photo é {i}.JPG"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo(30 + i, 28, seed=i).save(path)
    (root / "été/.ipynb_checkpoints").mkdir()
    photo(9, 9).save(root / "été/.ipynb_checkpoints/copy.png")
    for name in [".DS_Store", "été/._photo é 1.JPG", "été/Thumbs.db", "été/notes.txt", "README"]:
        (root / name).write_bytes(b"\0junk")
    (root / "été/loop").symlink_to(root)
    return root


def test_a_folder_trains_to_the_same_bits_on_any_ranks_and_predicts_by_name(images, tmp_path, run):
    augment = ["random_resized_crop", "flip", "color_jitter"]
    job = write_job(
        tmp_path,
        folder_job(tmp_path, [16, 16, 3], holdout=0.3, augment=augment, normalize="standardize"),
    )
    plan = report("plan", job)
    assert plan["classes"] == ["=chat noir", "été"]
    assert plan["train_samples"] + plan["validation_samples"] == 20
    octavo("train", job, "--threads", 1)
    octavo("train", job, "-o", tmp_path / "other", "--stop-at-step", 8, ranks=3, status=75)
    octavo("train", job, "-o", tmp_path / "other", sets=["data.cache_mb=0"])
    assert tensor_bytes(tmp_path / "other") == tensor_bytes(run)
    assert scored(run, ranks=2) == summary(run)["stages"][1]["validation"]

    octavo("predict", run, images, "-o", tmp_path / "all.csv", "--top", 2, ranks=2)
    rows = read_csv(tmp_path / "all.csv")
    names = sorted(
        str(path.relative_to(images))
        for path in images.glob("*/**/p*.JPG")
        if "loop" not in str(path)
    )
    assert [row["name"] for row in rows] == [name.replace("=", "'=") for name in names]
    assert {rows[0]["class"], rows[0]["class_2"]} == {"'=chat noir", "été"}
    assert float(rows[0]["score"]) + float(rows[0]["score_2"]) == pytest.approx(1, abs=1e-5)
    octavo("predict", run, images / names[-1], "-o", tmp_path / "one.csv")
    assert read_csv(tmp_path / "one.csv")[0]["score"] == rows[-1]["score"]


def test_standardize_learns_from_the_training_images_alone(images, tmp_path, run):
    (tmp_path / "white/été").mkdir(parents=True)
    Image.new("RGB", (9, 9), "white").save(tmp_path / "white/été/a.png")
    job = folder_job(
        tmp_path, [8, 8, 3], normalize="standardize", validation={"image_folder": "white"}
    )
    octavo("train", write_job(tmp_path, job))
    pixels = read_samples(write_job(tmp_path, job), 20) / 255
    learned = report("inspect", run)["preprocessing"]
    assert learned["mean"] == pytest.approx(pixels.mean((0, 1, 2)), abs=1e-5)
    assert learned["std"] == pytest.approx(pixels.std((0, 1, 2)), abs=1e-5)


def claims_to_be_huge():
    header = b"IHDR" + struct.pack(">IIB4x", 60_000, 60_000, 8)
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\r"
        + header
        + struct.pack(">I", zlib.crc32(header))
        + b"\0\0\0\0IDAT"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.jpg", lambda whole: whole[:-40], "cannot be decoded"),
        ("page.jpg", lambda _: b"<html>", "not a JPEG or PNG"),
        ("huge.png", lambda _: claims_to_be_huge(), "60000x60000"),
        ("empty.png", lambda _: b"", "empty"),
        ("other.webp", lambda _: b"RIFF....WEBP", "does not read"),
        ("unnamed", lambda _: b"GIF89a", "does not read"),
    ],
)
def test_a_broken_image_stops_every_rank_or_is_skipped(
    name, content, message, images, tmp_path, run
):
    (images / "été" / name).write_bytes(content((images / "été/photo é 5.JPG").read_bytes()))
    job = write_job(tmp_path, folder_job(tmp_path, [8, 8, 3], augment=["random_resized_crop"]))
    error = report("train", job, ranks=2, status=2)["error"]["message"]
    assert message in error
    assert f"été/{name}" in error

    skip = ["data.on_error=skip"]
    octavo("train", job, ranks=2, sets=skip)
    octavo("train", job, "-o", tmp_path / "alone", sets=[*skip, "data.cache_mb=0"])
    assert tensor_bytes(run) == tensor_bytes(tmp_path / "alone")
    assert len(metrics(run)) == 12
    assert summary(run)["skipped"] == summary(tmp_path / "alone")["skipped"] >= 4
    assert (run / "train.log").read_text().count(f"skipped {images}/été/{name}") == 1
    assert report("predict", run, images, "-o", tmp_path / "p.csv")["skipped"] == 1
    assert [row["name"] for row in read_csv(tmp_path / "p.csv") if not row["class"]] == [
        f"été/{name}"
    ]


def test_a_class_that_the_model_lacks_and_changed_data_are_refused(images, tmp_path):
    job = write_job(tmp_path, folder_job(tmp_path, [8, 8, 1]))
    shutil.copytree(images / "=chat noir", tmp_path / "more/chien")
    sets = [f"data.validation.image_folder={tmp_path / 'more'}"]
    assert "lacks: chien" in octavo("plan", job, sets=sets, status=2).stderr
    octavo("train", job, "--stop-at-step", 2, status=75)
    os.rename(images / "été/photo é 5.JPG", images / "=chat noir/photo é 5.JPG")
    assert "has changed" in octavo("train", job, status=2).stderr


def test_training_on_crops_needs_a_model_that_takes_them(images, tmp_path, run):
    job = write_job(
        tmp_path, folder_job(tmp_path, [24, 24, 3], augment=[{"random_crop": 8}], holdout=0.3)
    )
    assert (
        "samples of [8, 8, 3]"
        in octavo("plan", job, sets=["model.layers.1=flatten"], status=2).stderr
    )
    octavo("train", job)
    assert report("inspect", run)["input"] == [24, 24, 3]
