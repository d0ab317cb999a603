"""The manual's commands run, its links lead somewhere, and its errors are the program's.

A block of sh or python is left out if a comment `<!-- Not run: why -->` stands before it.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, ENV, ROOT, report
from shapes import draw_shapes

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each job is cut to a few steps, the main one also to few scores. A page's own flags come after.
SHORT_OCTAVO = f"""#!/bin/bash
[[ $2 == */fashion-mnist.yaml ]] && few=(--set data.validation.limit=256)
case $1:$2 in
  train:*.yaml | submit:*.yaml) set -- "$1" --set "$SHORT" "${{few[@]}}" "${{@:2}}" ;;
esac
exec {BIN}/octavo "$@"
"""
SHORT = "train.stages=[{mode: float, steps: 2}, {mode: qat, steps: 2}]"


def blocks(page):
    found = re.findall(r"(<!-- Not run: .* -->\n)?```(sh|python)\n((?s:.*?))```", page.read_text())
    return [(language, text) for excuse, language, text in found if not excuse]


def run_block(language, text, folder):
    path = f"{folder}/build/bin:{Path(sys.executable).parent}:{ENV['PATH']}"
    env = ENV | {"PATH": path, "SHORT": SHORT, "OCTAVO_LEASES": str(folder / "leases")}
    env["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
    runner = ["bash", "-exc"] if language == "sh" else [sys.executable, "-c"]
    result = subprocess.run([*runner, text], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def checkout(tmp_path):
    """A folder like a built checkout, with the files that the pages speak of."""
    for name in ["configs", "deploy", "examples", "include"]:
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/bin/octavo").write_text(SHORT_OCTAVO)
    (tmp_path / "build/bin/octavo").chmod(0o755)
    (tmp_path / "build/example-data").symlink_to(ROOT / "build/example-data")
    (tmp_path / "cells").mkdir()
    draw_shapes(tmp_path / "cells", "train", 16, 1)
    draw_shapes(tmp_path / "cells", "val", 4, 2)
    (tmp_path / "photographs").mkdir()
    for path in sorted(tmp_path.glob("cells/images/*"))[:2]:
        shutil.copy(path, tmp_path / "photographs")
    shutil.copy(path, tmp_path / "photograph.jpg")
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_the_commands_run(page, checkout):
    if (
        "runs/fashion-mnist" in page.read_text()
        and "configs/fashion-mnist.yaml" not in page.read_text()
    ):
        run_block("sh", "octavo train configs/fashion-mnist.yaml", checkout)
    for language, text in blocks(page):
        run_block(language, text, checkout)


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_every_config_plans(config):
    assert report("plan", config)["trainable_parameters"] > 0


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


def test_the_listed_errors_are_the_programs():
    program = (BIN / "octavo").read_bytes()
    messages = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(messages) > 20
    for message in messages:
        assert all(part.strip().encode() in program for part in message.split("…")), message
