"""The installed tree and the packages, used away from the build."""

import shutil
import subprocess

import pytest
from harness import BIN, ENV, ROOT, octavo, small_job, snake_job, summary


def shell(*words, **options):
    return subprocess.check_output([str(word) for word in words], text=True, **options)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps") or "CONDA_PREFIX" in ENV:
        pytest.skip("needs a build from Debian's packages, and dpkg-dev")
    folder = tmp_path_factory.mktemp("packages")
    shell("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place, and moved to another."""
    folder = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_a_plugin_builds_against_the_moved_tree_and_trains(prefix, tmp_path, run, monkeypatch):
    source, build = prefix / "share/doc/octavo/examples/snake", tmp_path / "plugin"
    shell("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", build)
    monkeypatch.setattr("harness.BIN", prefix / "bin")
    octavo("train", snake_job(tmp_path), sets=[f"plugins={build}/libsnake.so"], ranks=2)
    assert summary(run)["status"] == "finished"


def test_the_version_names_the_commit_and_the_backends_that_load(prefix):
    version, commit, backends = shell(prefix / "bin/octavo", "--version").splitlines()
    assert version.startswith("octavo 0.")
    if (ROOT / ".git").exists():
        head = shell("git", "rev-parse", "HEAD", cwd=ROOT)
        assert head.startswith(commit.split()[1].removesuffix("-dirty"))
    doctor = shell(prefix / "bin/octavo", "doctor", env=ENV)
    assert ("cuda" in backends) == ("There is no GPU backend" not in doctor)


def test_the_tarball_trains(packages, tmp_path, run, monkeypatch):
    shell("tar", "xf", *packages.glob("*.tar.gz"), "--strip-components=1", "-C", tmp_path)
    monkeypatch.setattr("harness.BIN", tmp_path / "bin")
    octavo("train", small_job(tmp_path))
    assert (run / "model.tflite").exists()


def test_the_debian_package_asks_for_its_libraries_and_not_for_cuda(packages):
    depends = shell("dpkg-deb", "--field", *packages.glob("octavo_*.deb"), "Depends")
    assert all(name in depends for name in ["libdnnl", "libprotobuf", "libyaml-cpp", "mpi"])
    assert "cuda" not in depends + shell(
        "dpkg-deb", "--contents", *packages.glob("octavo_*.deb")
    ).replace("cuda.Dockerfile", "")


COMPLETIONS = [
    ("tr", ["train"]),
    ("s", ["submit", "status"]),
    ("train job.yaml --over", ["--overwrite"]),
    ("eval run --json --device g", ["gpu"]),
    ("plan job.yaml --set train.stages.0.lea", ["train.stages.0.learning_rate="]),
    (
        "plan job.yaml --set quantization.layers.conv_1.c",
        [f"quantization.layers.conv_1.calibration{end}" for end in ".="],
    ),
]


@pytest.mark.parametrize(
    ("line", "expected"), [*COMPLETIONS, ("train jo", []), ("plan --set no.such.", [])]
)
def test_bash_completes(line, expected, prefix):
    script = """source "$0/share/bash-completion/completions/octavo"
        COMP_WORDS=(octavo "$@") COMP_CWORD=$#
        _octavo "$0/bin/octavo" 2> /dev/null
        for word in "${COMPREPLY[@]}"; do echo "$word"; done
    """
    assert shell("bash", "-c", script, prefix, *line.split()).splitlines() == expected


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize(("line", "expected"), [*COMPLETIONS, ("train jo", ["files"])])
def test_zsh_completes(line, expected, prefix):
    script = """compadd() { echo ${@[$@[(i)--]+1,-1]} }; _files() { echo files }
        words=($0/bin/octavo $@); CURRENT=$#words
        source $0/share/zsh/vendor-completions/_octavo
    """
    assert shell("zsh", "-fc", script, prefix, *line.split()).split() == expected


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
@pytest.mark.parametrize(("line", "expected"), [*COMPLETIONS, ("train sha", ["share/"])])
def test_fish_completes(line, expected, prefix):
    script = f"source share/fish/vendor_completions.d/octavo.fish; complete -C 'octavo {line}'"
    env = ENV | {"PATH": f"{prefix}/bin:{ENV['PATH']}"}
    found = shell("fish", "--no-config", "-c", script, env=env, cwd=prefix)
    assert sorted(row.split()[0] for row in found.splitlines()) == sorted(expected)
