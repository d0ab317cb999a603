"""The manual's commands run, its links lead somewhere, and its errors are the program's.

A block of sh or python is left out if a comment `<!-- Not run: why -->` stands before it.
"""

import math
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
from harness import BIN, ENV, ROOT, report
from hub import photographs, serving, timm_files
from shapes import draw_shapes
from test_imported_detectors import exported, yolov8

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Each job is cut to a few steps on this machine, the main one also to few scores. A page's own
# flags come after.
SHORT_OCTAVO = f"""#!/bin/bash
[[ $2 == */fashion-mnist.yaml ]] && few=(--set data.validation.limit=256)
[[ $2 == cluster.yaml && $* != *--dry-run* ]] && few=(--set launch=null)
quick=(--set quantization.rounding=nearest --set export.max_loss=100)
case $1:$2:$* in
  train:*.yaml:* | submit:*.yaml:*) set -- "$1" --set "$SHORT" "${{@:2}}" "${{few[@]}}" ;;&
  train:animals.yaml:* | train:job.yaml:* | submit:cluster.yaml:* | quantize:*)
    set -- "${{@/--tune=100/--tune=2}}" --set quantization.calibration.samples=16 "${{quick[@]}}" ;;
esac
exec {BIN}/octavo "$@"
"""
SHORT = "train.stages=[{mode: float, steps: 2}, {mode: qat, steps: 2}]"
# The makers' tools cannot be installed, so these only look for the file that they are given.
STAND_INS = {
    "octavo": SHORT_OCTAVO,
    "edgetpu_compiler": '#!/bin/sh\ngrep -q TFL3 "$2"',
    "trtexec": '#!/bin/sh\ngrep -q DequantizeLinear "${1#--onnx=}"',
}
# What the pages download, with random weights for small images.
MODELS = ["efficientnet_lite0.ra_in1k", "mobilenetv2_100.ra_in1k", "resnet18.a1_in1k"]


def blocks(page):
    found = re.findall(r"(<!-- Not run: .* -->\n)?```(sh|python)\n((?s:.*?))```", page.read_text())
    return [(language, text) for excuse, language, text in found if not excuse]


def run_block(language, text, folder, hub):
    path = f"{folder}/build/bin:{Path(sys.executable).parent}:{ENV['PATH']}"
    env = hub.env | {"PATH": path, "SHORT": SHORT, "OCTAVO_LEASES": str(folder / "leases")}
    env |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PYTHONPATH": str(ROOT / "python")}
    runner = ["bash", "-exc"] if language == "sh" else [sys.executable, "-c"]
    result = subprocess.run([*runner, text], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("hub")) as hub:
        for name in MODELS:
            hub.publish(f"timm/{name}", timm_files(name.split(".")[0], classes=1000)[1])
        yield hub


@pytest.fixture
def checkout(tmp_path):
    """A folder like a built checkout, with the files that the pages speak of."""
    for name in ["configs", "deploy", "examples", "include"]:
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "build/bin").mkdir(parents=True)
    for name, script in STAND_INS.items():
        (tmp_path / "build/bin" / name).write_text(script)
        (tmp_path / "build/bin" / name).chmod(0o755)
    (tmp_path / "build/example-data").symlink_to(ROOT / "build/example-data")
    (tmp_path / "cells").mkdir()
    draw_shapes(tmp_path / "cells", "train", 16, 1)
    draw_shapes(tmp_path / "cells", "val", 4, 2)
    photographs(tmp_path / "photographs", count=6)
    shutil.copy(tmp_path / "photographs/red/00.png", tmp_path / "photograph.jpg")
    rows = ["time,x,y,z,state"]
    for i in range(1200):
        state, turn = ("idle", 0.1 * i) if i < 600 else ("running", 0.4 * i)
        rows.append(f"{i / 50},{math.sin(turn):.3f},{math.cos(turn):.3f},{9.8 + i % 7:.1f},{state}")
    (tmp_path / "readings.csv").write_text("\n".join(rows))
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_the_commands_run(page, checkout, hub):
    if "yolo.onnx" in page.read_text():
        exported(yolov8, checkout)
        (checkout / "net.onnx").rename(checkout / "yolo.onnx")
    if (
        "runs/fashion-mnist" in page.read_text()
        and "configs/fashion-mnist.yaml" not in page.read_text()
    ):
        run_block("sh", "octavo train configs/fashion-mnist.yaml", checkout, hub)
    # Python blocks that follow one another share their variables, as in a notebook.
    for language, group in groupby(blocks(page), key=lambda block: block[0]):
        run_block(language, "".join(text for _, text in group), checkout, hub)


def test_the_guides_leave_no_command_out():
    guides = [page.read_text() for page in PAGES if page.parent.name == "guides"]
    assert len(guides) == 4 and not any("Not run" in guide for guide in guides)


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_every_config_plans(config):
    assert report("plan", config)["trainable_parameters"] > 0


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


def test_the_listed_errors_are_the_programs():
    program = (BIN / "octavo").read_bytes()
    messages = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(messages) > 20
    for message in messages:
        assert all(part.strip().encode() in program for part in message.split("…")), message
