import pytest

from tests.trace.samples import Recorder


@pytest.fixture
def recorder(tmp_path):
    recorder = Recorder(tmp_path / "run.jsonl")
    yield recorder
    recorder.trace.close()
