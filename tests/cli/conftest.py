import pytest
from harness import octavo, small_job


@pytest.fixture
def job(tmp_path):
    """A small job whose output is tmp_path / "run"."""
    return small_job(tmp_path)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of an unbroken run of that job, on one rank and one thread. Do not change it."""
    folder = tmp_path_factory.mktemp("finished")
    octavo("train", small_job(folder), "--threads", 1)
    return folder / "run"
