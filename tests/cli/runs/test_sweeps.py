"""One job, submitted for several values of its keys."""

import os
import shlex
import signal

import pytest
from harness import ENV, octavo, report, tensor_bytes
from launching import ENDLESS, processes, until

RATE = "train.stages.0.learning_rate"
RATES = [1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2]


@pytest.fixture
def submit(job, run, tmp_path):
    env = ENV | {"OCTAVO_LEASES": str(tmp_path / "leases")}

    def sweep(*lists, flags=(), **options):
        words = [word for one in lists for word in ("--sweep", one)]
        return report("submit", job, *words, *flags, env=env, **options)

    yield sweep
    if run.exists():
        octavo("cancel", run)


def trials(folder):
    return report("status", folder)["runs"]


def test_a_sweep_outlives_its_supervisors_and_repeats_no_trial(submit, job, run, tmp_path):
    sweep, sets = f"{RATE}={RATES}", ["train.stages.0.steps=60"]
    assert [trial["submitted"] for trial in submit(sweep, sets=sets)["runs"]] == [True] * 6
    assert not any(trial["submitted"] for trial in submit(sweep, sets=sets)["runs"])
    until(lambda: any(trial["state"] == "finished" for trial in trials(run)))
    for folder in run.iterdir():
        for supervisor in processes(folder, "supervise"):
            os.kill(supervisor, signal.SIGKILL)
    done = [run / trial["run"] for trial in trials(run) if trial["state"] == "finished"]
    written = [(folder / "final.safetensors").stat().st_mtime_ns for folder in done]
    assert len(done) < 6
    submit(sweep, sets=sets)
    ranked = report("wait", run)["runs"]
    assert [(folder / "final.safetensors").stat().st_mtime_ns for folder in done] == written
    assert sorted(trial["sweep"][RATE] for trial in ranked) == RATES
    scores = [trial["validation"]["accuracy"] for trial in ranked]
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    octavo("train", job, "-o", tmp_path / "alone", sets=[*sets, f"{RATE}=0.01"])
    assert tensor_bytes(run / "learning_rate=0.01") == tensor_bytes(tmp_path / "alone")


def test_all_combinations_are_shown_and_cancelled(submit, run, tmp_path):
    submit("seed=[1, 2]", "train.optimizer=[sgd, {adam: {}}]", "train.batch=[32]", sets=[ENDLESS])
    assert len(trials(tmp_path)) == 4
    heading = octavo("status", run).stdout.splitlines()[0].split()
    assert heading[3:6] == ["seed", "train.optimizer", "validation"]
    assert [trial["state"] for trial in report("cancel", run)["runs"]] == ["cancelled"] * 4
    octavo("wait", run, status=75)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (["seed=3"], "a key and a list"),
        (["seed=[]"], "a key and a list"),
        (["seed=[1, 1]"], "in the list twice"),
        ([f"{RATE}=[1e-2, 0.01]"], "in the list twice"),
        (["seed=[1]", "seed=[2]"], "names seed twice"),
        (["output=[a, b]"], "another key"),
        (["train.batch=[32, -1]"], "train.batch"),
        ([f"seed={list(range(1001))}"], "more than 1,000 trials"),
    ],
)
def test_a_bad_sweep_starts_nothing(submit, run, lists, message):
    assert message in submit(*lists, status=2)["error"]["message"]
    assert not run.exists()


def test_values_cannot_lead_out_of_the_folder(submit, run):
    found = submit("launch.setup=['/../../a', '....a']", flags=["--dry-run"])["runs"]
    assert [os.path.dirname(trial["run"]) for trial in found] == [str(run)] * 2
    assert found[0]["run"] != found[1]["run"]


def test_a_sweep_of_other_keys_does_not_replace_the_trials(submit, run):
    submit(f"{RATE}=[0.01]")
    octavo("wait", run)
    refusal = submit("train.stages.1.learning_rate=[0.01]", flags=["--overwrite"], status=2)
    assert "other keys" in refusal["error"]["message"] and trials(run)[0]["state"] == "finished"


def test_trials_show_their_real_settings_and_may_be_changed_by_hand(submit, job, run):
    submit("seed=[1]")
    octavo("wait", run)
    octavo("train", run / "seed=1", sets=["train.stages.+={mode: ptq}"])
    assert [trial["submitted"] for trial in submit("seed=[1, 2]")["runs"]] == [False, True]
    submit("seed=[3]", sets=["train.batch=16"])
    heading = octavo("wait", run).stdout.splitlines()[0].split()
    assert heading[3:7] == ["seed", "train.batch", "train.stages.2", "validation"]
    assert "holds a sweep" in octavo("train", job, status=2).stderr
    assert "best first" in octavo("export", run, "-o", run / "a.tflite", status=2).stderr
    submit("seed=[2]", sets=["export.io=float32"])
    octavo("wait", run)
    assert '"float32"' in (run / "seed=2/model.json").read_text()


def test_settings_are_never_dropped_in_silence(submit):
    assert "both name" in submit("seed=[1]", sets=["seed=2"], status=2)["error"]["message"]
    submit("seed=[1]", sets=[ENDLESS])
    refusal = submit("seed=[1]", sets=[ENDLESS, "train.batch=16"], status=2)
    assert "other settings" in refusal["error"]["message"]


def test_the_advice_for_a_float_model_can_be_pasted(job, run, tmp_path):
    octavo("train", job, sets=["train.stages=[{mode: float, steps: 2}]"])
    advice = octavo("export", run, "-o", tmp_path / "my model.tflite", status=2).stderr
    octavo(*shlex.split(advice[advice.rindex("octavo train") :])[1:])
    assert (tmp_path / "my model/model.tflite").exists()


def test_a_run_folder_is_not_taken_for_a_sweep(submit, job):
    octavo("train", job, "--stop-at-step", 1, status=75)
    assert "a folder of its own" in submit("seed=[1, 2]", status=2)["error"]["message"]


def test_the_advice_for_more_steps_can_be_pasted(job, run):
    octavo("train", job)
    advice = octavo("train", run, sets=["train.stages.1.steps=20"], status=2).stderr
    assert report("train", run, *shlex.split(advice[advice.rindex("--set") :]))["step"] == 28 + 6
