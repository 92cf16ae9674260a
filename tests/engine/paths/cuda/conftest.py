import pytest
import torch


@pytest.fixture
def real_timing():
    """For a test that asks for it, the NF4 kernel is really timed against bitsandbytes."""


@pytest.fixture(autouse=True)
def a_slightly_slower_nf4_kernel(request, monkeypatch):
    """Times on tiny models mean nothing, and on a virtual card less."""
    if torch.cuda.is_available() and "real_timing" not in request.fixturenames:
        monkeypatch.setattr("specviz.engine.paths.cuda.matmul._race_time_ratio", lambda contests: 1.01)
