import pytest


@pytest.fixture
def rlm(rlm):
    rlm.ok("rlm_exec", code="from pathlib import Path")
    return rlm
