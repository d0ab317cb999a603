"""What `plan` says of a GPU's step, and whether the emulator agrees."""

import re

import pytest
from harness import ROOT, octavo, report, simulated

SYNTHETIC = ROOT / "configs/synthetic.yaml"
CLASSIFIERS = [
    "deit_tiny",
    "efficientnet_b0",
    "efficientnet_lite0",
    "mobilefacenet",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "resnet18",
    "resnet50",
    "vgg16",
]


def planned(model, *flags, batch=128, card="h100"):
    sets = [f"model.zoo={model}", f"train.batch={batch}"]
    return report("plan", SYNTHETIC, "--assume-gpu", card, *flags, sets=sets)


@pytest.mark.parametrize(
    ("model", "launches", "gigabytes"),
    [("resnet18", 700, 6), ("mobilenet_v2", 1300, 11), ("deit_tiny", 7800, 58)],
)
def test_a_step_keeps_to_its_budget(model, launches, gigabytes):
    plan = planned(model)
    assert plan["launches_per_step"] <= launches
    assert plan["bytes_per_step"] <= gigabytes * 1e9
    assert 0 < plan["memory_bytes"] < plan["memory_free_bytes"]


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_a_classifier_stays_on_the_gpu_and_keeps_eight_busy(model):
    plan = planned(model, "--ranks", 8, batch=256, card="a100")
    assert {place["device"] for place in plan["placement"]} == {"gpu"}
    assert plan["micro_batch"] == planned(model, batch=256, card="rtx3090")["micro_batch"] <= 32
    assert plan["warnings"] == []


def launches_in_a_step(job, folder, mode, sets, env):
    """The difference between two runs leaves out what is launched only at the start."""
    counts = []
    for steps in (1, 2):
        stages = f"train.stages=[{{mode: {mode}, steps: {steps}}}]"
        run = folder / str(steps)
        log = octavo("train", job, "-o", run, sets=[*sets, stages], env=env).stderr
        counts.append(int(re.search(r"Kernels launched: (\d+)", log)[1]))
    return counts[1] - counts[0]


@pytest.mark.parametrize("model", ["resnet18", "mobilenet_v2"])
def test_the_emulator_counts_the_launches_of_the_plan(model, tmp_path):
    # Ranges from the CPU spare the emulator a calibration, whose engines could not pass unrun.
    small = [f"model.zoo={model}", "model.input=[64, 64, 3]", "train.stages=[{mode: ptq}]"]
    octavo("train", SYNTHETIC, "-o", tmp_path / "ptq", sets=small)
    sets = [f"model.zoo={model}", f"model.weights={tmp_path}/ptq/final.safetensors"]
    sets += ["train.batch=128"]
    env = simulated(count_launches=1, skip_kernels=1, capability=90)
    counted = launches_in_a_step(SYNTHETIC, tmp_path, "qat", sets, env)
    assert counted == planned(model)["launches_per_step"]


@pytest.mark.parametrize(("mode", "capability"), [("float", 90), ("qat", 75)])
def test_the_count_also_holds_around_the_libraries(mode, capability, job, tmp_path):
    env = simulated(count_launches=1, capability=capability)
    plan = report("plan", job, sets=[f"train.stages=[{{mode: {mode}, steps: 1}}]"], env=env)
    assert launches_in_a_step(job, tmp_path, mode, [], env) == plan["launches_per_step"]


def test_each_pass_can_be_printed(job):
    text = octavo("plan", job, "--assume-gpu", "h100", "--print-passes").stdout
    passes = dict(re.findall(r"After the pass '(.*)':\n((?:  .*\n)+)", text))
    assert list(passes) == [
        "lower",
        "differentiate",
        "fuse requantization",
        "scale sums",
        "place",
        "tune kernels",
        "fuse epilogues",
        "share launches",
    ]
    assert "tuned_conv_accumulators" in passes["tune kernels"]
    assert "tuned_conv_requantize" in passes["fuse epilogues"]
    assert "tuned_" not in octavo("plan", job, "--print-passes").stdout


def test_an_unknown_card_is_refused_with_the_known_ones(job):
    assert "rtx3090" in octavo("plan", job, "--assume-gpu", "h1000", status=2).stderr
