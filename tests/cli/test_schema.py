"""The JSON Schema of a job agrees with the reader."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
from harness import ROOT, octavo, outside_data, small_job
from ruamel.yaml import YAML

SCHEMA = json.loads((ROOT / "proto/job.schema.json").read_text())
JOBS = [
    "configs/*.yaml",
    "deploy/*.yaml",
    "bench/jobs/*.yaml",
    "examples/*/*.yaml",
    "tests/fixtures/**/*.yaml",
]


def load(text):
    return YAML(typ="safe").load(text)


def test_the_schema_and_the_page_are_those_of_the_proto(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/job_reference/write.py", tmp_path], check=True)
    for name in ["proto/job.schema.json", "docs/job-keys.md"]:
        assert (tmp_path / name).read_text() == (ROOT / name).read_text(), "Run that script."
    assert "|  |\n" not in (ROOT / "docs/job-keys.md").read_text(), "A key lacks its comment."


@pytest.mark.parametrize("pattern", [*JOBS, "outside"])
def test_real_jobs_pass(pattern):
    paths = list(
        outside_data("../jobs").glob("*.yaml") if pattern == "outside" else ROOT.glob(pattern)
    )
    assert paths
    for path in paths:
        jsonschema.validate(load(path), SCHEMA)


def test_the_manuals_parts_of_jobs_pass():
    lenient = json.loads(json.dumps(SCHEMA).replace('"required":', '"unchecked":'))
    text = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    parts = [load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
    assert len(parts) > 5
    for part in filter(None, parts):
        jsonschema.validate({"model": part} if "layers" in part else part, lenient)


@pytest.mark.parametrize(
    ("change", "valid"),
    [
        ("train: {stages: {mode: qat, steps: 1, schedule: {cosine: {warmup_steps: 1}}}}", True),
        ("train: {class_weights: {'0': 2}, optimizer: {sgd: null}}", True),
        ("train: {class_weights: [1, 2, 1, 1], loss: cross_entropy, clip_norm: null}", True),
        ("data: {normalize: standardize, augment: [flip, {shift: 2}]}", True),
        ("quantization: {layers: {conv_1: {calibration: {percentile: 99}}}}", True),
        ("model: {layers: [flatten, {dense: {units: 4, name: head}}], classes: 4}", True),
        ("launch: {env: {A: 1}, hosts: here}", True),
        ("target: tensorrt", True),
        ("target: tflit", False),
        ("train: {stages: []}", False),
        ("train: {bach: 32}", False),
        ("train: {batch: 0}", False),
        ("train: {batch: null}", False),
        ("train: {optimizer: lion}", False),
        ("train: {stages: [{mode: qat, steps: 1, epochs: 1}]}", False),
        ("train: {stages: [{steps: 1}]}", False),
        ("model: {layers: [flatten, dense]}", False),
        ("model: {input: [1, 2, 3, 4]}", False),
        ("data: {holdout: 0.1}", False),
        ("export: {batch: many}", False),
        ("quantization: {layers: {conv_1: {weight_bits: 9}}}", False),
    ],
)
def test_the_schema_decides_as_the_reader_does(change, valid, tmp_path):
    path = small_job(tmp_path)
    job = load(path)
    for key, value in load(change).items():
        job[key] = job.get(key, {}) | value if isinstance(value, dict) else value
    path.write_text(json.dumps(job))
    assert jsonschema.Draft7Validator(SCHEMA).is_valid(job) == valid
    octavo("plan", path, status=0 if valid else 2)
