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
    assert rows == [(f"train-00{2 * (i > 4)}.tar/{i:02}.png", CLASSES[i // 12]) for i in range(24)]
    write_tar(tmp_path / "new.tar", plain_sample(20)[1:])
    octavo("predict", run, tmp_path / "new.tar", "-o", tmp_path / "out.csv")
    assert [row["class"] for row in read_csv(tmp_path / "out.csv")] == ["light"]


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
    shards = write_shards(tmp_path / "set[1]", sample, kind)
    octavo("train", job_of(tmp_path, {"shards": str(shards / files)}))
    assert tensor_bytes(run) == tensor_bytes(from_folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (gzip.compress, "Unpack it with gunzip"),
        (lambda content: content[:2048] + bytes(len(content) - 2048), "is cut short"),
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
    assert "has no single label" in octavo("plan", job, status=2).stderr
    job = job_of(tmp_path, {"shards": f"{write_shards(shards)}/train-{{000..003}}.tar"})
    assert "train-003.tar" in octavo("plan", job, status=2).stderr


def test_no_sample_is_lost_or_scored_on_unnoticed(tmp_path):
    shards = write_shards(tmp_path / "shards")
    (tmp_path / "all.tar").write_bytes(b"".join(p.read_bytes() for p in sorted(shards.iterdir())))
    job = job_of(tmp_path, {"shards": str(tmp_path / "all.tar")})
    assert report("plan", job)["train_samples"] == 24

    write_tar(tmp_path / "all.tar", [*plain_sample(0), ("1.v2.cls", b"a"), ("1.v2.png", png(1))])
    assert "first dot" in octavo("plan", job, status=2).stderr
    write_tar(tmp_path / "all.tar", [("1.cls", b"NA"), ("1.png", png(1))])
    assert "no single label" in octavo("plan", job, status=2).stderr
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        link = tarfile.TarInfo("0.png")
        link.type, link.linkname = tarfile.LNKTYPE, "1.png"
        archive.addfile(link)
    assert "--hard-dereference" in octavo("plan", job, status=2).stderr

    job = job_of(tmp_path, {"shards": str(shards)})
    both = [f"data.validation={{shards: {shards}/train-002.tar}}"]
    assert "which data.train has too" in octavo("plan", job, sets=both, status=2).stderr


@pytest.mark.parametrize(
    ("names", "validation_samples"),
    [
        (["data-0.tar", "data-1.tar", "data-0-val.tar"], 8),
        (["train/9.tar", "train/10.tar", "val/0.tar"], 8),
        (["part1/000.tar", "part2/000.tar", "part3/000.tar"], None),
        (["dark.tar", "light.tar", "more.tar"], None),
    ],
)
def test_init_takes_each_shard_once(names, validation_samples, tmp_path):
    for shard, name in enumerate(names):
        write_tar(tmp_path / "in" / name, [m for i in range(shard, 24, 3) for m in plain_sample(i)])
    octavo("init", "in", cwd=tmp_path)
    plan = report("plan", tmp_path / "job.yaml")
    assert plan["train_samples"] + plan["validation_samples"] == 24
    assert validation_samples in (None, plan["validation_samples"])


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
