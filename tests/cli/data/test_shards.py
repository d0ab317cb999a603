"""WebDataset's tar files give what a folder of the same images gives."""

import gzip
import io
import json
import tarfile

import numpy as np
import pytest
import yaml
from harness import octavo, read_csv, report, tensor_bytes, write_job
from PIL import Image

CLASSES = ("dark", "light")


def png(index):
    pixels = np.random.default_rng(index).integers(0, 128, (12, 12, 3)) + 127 * (index // 12)
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def write_tar(path, members, kind=tarfile.PAX_FORMAT):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w", format=kind) as archive:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))


def plain_sample(i):
    return [(f"{i:02}.cls", CLASSES[i // 12].encode()), (f"{i:02}.png", png(i))]


def write_shards(folder, sample=plain_sample, kind=tarfile.PAX_FORMAT, split="train"):
    for shard, indices in enumerate([range(5), range(5, 5), range(5, 24)]):
        members = [member for i in indices for member in sample(i)]
        write_tar(folder / f"{split}-{shard:03}.tar", members, kind)
    return folder


def job_of(folder, source):
    layers = [{"conv": {"filters": 8, "kernel": 3}}, "flatten", {"dense": {"units": 2}}]
    return write_job(
        folder,
        {
            "data": {"train": source, "augment": ["flip"]},
            "model": {"input": [12, 12, 3], "layers": layers},
            "train": {"batch": 12, "micro_batch": 2, "stages": [{"mode": "float", "steps": 12}]},
        },
    )


@pytest.fixture(scope="module")
def from_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_folder")
    for i in range(24):
        (folder / "images" / CLASSES[i // 12]).mkdir(parents=True, exist_ok=True)
        (folder / "images" / CLASSES[i // 12] / f"{i:02}.png").write_bytes(png(i))
    octavo("train", job_of(folder, {"image_folder": str(folder / "images")}))
    return folder / "run"


def test_shards_train_to_the_bits_of_a_folder_on_any_ranks(from_folder, tmp_path, run):
    job = job_of(tmp_path, {"shards": str(write_shards(tmp_path / "shards"))})
    octavo("train", job, "--stop-at-step", 5, ranks=3, status=75)
    octavo("train", job, ranks=2)
    assert tensor_bytes(run) == tensor_bytes(from_folder)
    octavo("predict", run, tmp_path / "shards", "-o", tmp_path / "out.csv")
    rows = [(row["name"], row["class"]) for row in read_csv(tmp_path / "out.csv")]
    assert rows == [(f"{i:02}.png", CLASSES[i // 12]) for i in range(24)]


def long_names(i):
    return [("v1.0/" + "folder/" * 20 + name, content) for name, content in plain_sample(i)]


def with_json(i):
    fields = json.dumps({"label": CLASSES[i // 12], "url": None}).encode()
    return [(f"{i}.PNG", png(i)), (f"{i}.json", fields), (f"{i}.txt", b"A caption.")]


def from_a_mac(i):
    label = (f"./{i}.cls", CLASSES[i // 12].encode() + b"\r\n")
    return [(f"./._{i}.cls", b"\0\5"), label, (f"./._{i}.png", b"\0\5"), (f"./{i}.png", png(i))]


@pytest.mark.parametrize(
    ("sample", "kind", "files"),
    [
        (long_names, tarfile.PAX_FORMAT, "train-*.tar"),
        (long_names, tarfile.GNU_FORMAT, "train-{000..002}.tar"),
        (long_names, tarfile.USTAR_FORMAT, ""),
        (with_json, tarfile.PAX_FORMAT, ""),
        (from_a_mac, tarfile.PAX_FORMAT, ""),
    ],
)
def test_shards_as_tools_write_them(sample, kind, files, from_folder, tmp_path, run):
    shards = write_shards(tmp_path / "shards", sample, kind)
    octavo("train", job_of(tmp_path, {"shards": str(shards / files)}))
    assert tensor_bytes(run) == tensor_bytes(from_folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (gzip.compress, "Unpack it with gunzip"),
        (lambda content: content[:3000], "is cut short"),
        (lambda content: content[:1024] + b"x" + content[1025:], "tar file at byte 1,024"),
    ],
)
def test_a_damaged_shard_is_named(damage, message, tmp_path):
    shard = write_shards(tmp_path / "shards") / "train-002.tar"
    shard.write_bytes(damage(shard.read_bytes()))
    error = octavo("plan", job_of(tmp_path, {"shards": str(shard.parent)}), status=2).stderr
    assert "train-002.tar" in error and message in error


def test_a_missing_shard_and_a_missing_label_are_named(tmp_path):
    shards = write_shards(tmp_path / "shards", lambda i: plain_sample(i)[i == 7 :])
    job = job_of(tmp_path, {"shards": str(shards)})
    assert "has no label" in octavo("plan", job, status=2).stderr
    job = job_of(tmp_path, {"shards": f"{write_shards(shards)}/train-{{000..003}}.tar"})
    assert "train-003.tar" in octavo("plan", job, status=2).stderr


def test_init_finds_the_splits_and_plan_counts_the_loaders_cores(tmp_path):
    write_shards(tmp_path / "shards")
    write_shards(tmp_path / "shards", lambda i: plain_sample(i) * (i % 2), split="val")
    octavo("init", "shards", cwd=tmp_path)
    data = yaml.safe_load((tmp_path / "job.yaml").read_text())["data"]
    assert "train-" in str(data["train"]) and "val-" in str(data["validation"])
    plan = report("plan", tmp_path / "job.yaml", "--assume-gpu", "h100")
    assert (plan["train_samples"], plan["validation_samples"]) == (24, 12)
    assert plan["loader_cores"] >= 1
    slower = report("plan", tmp_path / "job.yaml", "--assume-gpu", "rtx3090")
    assert 0 < plan["step_seconds"] < slower["step_seconds"]
