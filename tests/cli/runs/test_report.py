"""The page that each run leaves."""

import base64
import html
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import octavo, read_csv, report, write_job
from hub import photographs
from PIL import Image
from shapes import own_detector, shapes_job

CLASSES = ['"><img src=x onerror=alert(1)>', "<script>alert(2)&amp;", "<td>Ünï'code"]
STAGES = [{"mode": "float", "steps": 30, "learning_rate": 0.02}, {"mode": "qat", "steps": 4}]


def page_of(run):
    return (run / "report.html").read_text()


def printed_by_its_script(run):
    (script,) = re.findall(r'<code class="python">(.*?)</code>', page_of(run), re.DOTALL)
    return subprocess.check_output(
        [sys.executable, "-c", html.unescape(script)], cwd=run, text=True
    )


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two validation pictures are in the wrong folder."""
    folder = tmp_path_factory.mktemp("report")
    train, scored = (photographs(folder / name, CLASSES) for name in ["train", "val"])
    (scored / CLASSES[0] / "03.png").rename(scored / CLASSES[1] / "<i>moved.png")
    (scored / CLASSES[2] / "05.png").rename(scored / CLASSES[0] / "moved.png")
    data = {"train": {"image_folder": str(train)}, "validation": {"image_folder": str(scored)}}
    layers = [{"conv": {"filters": 8, "kernel": 1}}, "global_avg_pool", {"dense": {"units": 3}}]
    spec = {
        "name": "<b>bold",
        "data": data | {"resize": 20},
        "train": {"batch": 8, "stages": STAGES},
    }
    path = write_job(folder, spec | {"model": {"input": [16, 16, 3], "layers": layers}})
    octavo("train", path)
    return path


def test_the_page_has_the_scores_and_the_mistakes(job):
    run = job.parent / "run"
    page, scores = page_of(run), report("eval", run)
    assert page.count(f"<td>{100 * scores['accuracy']:.2f}%") >= 2 and "float32<th>int8" in page
    rows = re.findall(r'<th scope="row">.*', page)
    cells = [[int(text or 0) for text in re.findall(r"<td[^>]*>(\d*)", row)] for row in rows]
    assert cells == scores["confusion"]
    assert len(re.findall("<polyline", page)) == 3
    names = [html.unescape(name) for name in re.findall("<small>(.*?)</small>", page)]
    assert sorted(names) == [f"{CLASSES[0]}/moved.png", f"{CLASSES[1]}/<i>moved.png"]
    for name, png in zip(names, re.findall('base64,(.*?)"', page), strict=True):
        shown = np.mean(Image.open(io.BytesIO(base64.b64decode(png))), (0, 1))
        assert shown.argmax() == np.mean(Image.open(job.parent / "val" / name), (0, 1)).argmax()


def test_the_page_is_the_same_on_three_ranks_and_stays(job, tmp_path):
    octavo("train", job, "-o", tmp_path / "three", ranks=3)
    octavo("train", job, "-o", tmp_path / "three")
    assert page_of(tmp_path / "three") == page_of(job.parent / "run")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_markup_in_names_stays_text(job, tmp_path):
    """The page is asked about itself, without the policy that would block a script anyway."""
    probe = """<script>onload = () => document.body.textContent = JSON.stringify({
      tags: [...document.querySelectorAll("*")].map(one => one.localName),
      title: document.querySelector("h1").innerText,
      rows: [...document.querySelectorAll("th[scope=row]")].map(one => one.innerText),
      widths: [...document.querySelectorAll("image")].map(one => one.getBoundingClientRect().width),
      overflow: document.documentElement.scrollWidth - innerWidth})</script>"""
    page = re.sub("<meta http-equiv.*", "", page_of(job.parent / "run"))
    (tmp_path / "page.html").write_text(page + probe)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    browser = ["chromium", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1]))
    assert (seen["title"], seen["rows"]) == ("<b>bold", CLASSES)
    assert seen["tags"].count("script") == 1 and not {"img", "b", "i"} & set(seen["tags"])
    assert len(seen["widths"]) == 2 and min(seen["widths"]) > 100 and seen["overflow"] <= 0


@pytest.mark.parametrize(
    "sets",
    [["target=xnnpack"], ["target=onnxruntime", "data.resize=null"], ["export.preprocess=true"]],
)
def test_its_lines_run_the_export(sets, job, run):
    octavo("train", job, "-o", run, sets=sets)
    shutil.copy(job.parent / "train" / CLASSES[2] / "00.png", run / "photograph.jpg")
    assert printed_by_its_script(run) == CLASSES[2] + "\n"


def test_a_regression_lists_its_worst_rows_in_their_units(tmp_path, run):
    rows = np.random.default_rng(0).normal(50, 10, (200, 3))
    rows[:, 2] = 2 * rows[:, 0] + 1000
    np.savetxt(tmp_path / "train.csv", rows, delimiter=",", header="a,b,y", comments="")
    rows[17, 2] = 1234.5
    np.savetxt(tmp_path / "val.csv", rows[:40], delimiter=",", header="a,b,y", comments="")
    data = {
        key: {"csv": {"path": f"{name}.csv", "label": "y"}}
        for key, name in [("train", "train"), ("validation", "val")]
    }
    job = {
        "data": data | {"normalize": "standardize"},
        "train": {"batch": 32, "loss": "mse", "stages": STAGES},
    }
    octavo(
        "train",
        write_job(tmp_path, job | {"model": {"input": [2], "layers": [{"dense": {"units": 1}}]}}),
    )
    octavo("eval", run, "-o", tmp_path / "values.csv")
    value = read_csv(tmp_path / "values.csv")[17]["value"]
    assert f"<th>answer\n<tr><td>sample 17<td>1234.5<td>{value}\n" in page_of(run)
    np.save(run / "sample.npy", rows[17, :2])
    assert float(printed_by_its_script(run).strip("[]\n")) == pytest.approx(float(value), abs=0.01)


def test_a_detector_shows_its_boxes(tmp_path, run):
    job = shapes_job(tmp_path) | {"model": own_detector(), "export": {"max_loss": 100}}
    octavo("train", write_job(tmp_path, job))
    page = page_of(run)
    counts = [int(count) for count in re.findall(r"Label: (\d+) object", page)]
    assert len(counts) == 20 and page.count('stroke="var(--good)"') == sum(counts)
    assert "detect.py" in page


def test_a_model_that_is_not_exported_still_has_its_page(job, run):
    sets = ["quantization.layers.conv_1.range=[0, 0.001]", "train.stages.1={mode: ptq}"]
    octavo("train", job, "-o", run, sets=sets, status=3)
    assert "past export.max_loss" in page_of(run) and "Running the export" not in page_of(run)
    octavo("train", job, "-o", run, sets=[*sets, "export.max_loss=100"])
    assert "past export.max_loss" not in page_of(run) and "Running the export" in page_of(run)
