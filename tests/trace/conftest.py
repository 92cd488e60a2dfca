import threading

import pytest

from tests.trace.collector import Collector
from tests.trace.samples import Recorder


@pytest.fixture
def recorder(tmp_path):
    recorder = Recorder(tmp_path / "run.jsonl")
    yield recorder
    recorder.trace.close()


@pytest.fixture
def collector():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01]).start()
        yield collector
        collector.shutdown()
