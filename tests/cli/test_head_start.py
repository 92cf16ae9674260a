"""`specviz serve` starts the engine once the page is up, and does nothing more until it is asked to."""

import gc
import threading
from types import SimpleNamespace

import pytest
import served

from specviz.backends.local import LocalBackend
from specviz.cli import main
from specviz.cli.commands.serve import head_start
from specviz.ui.app import App


@pytest.fixture(autouse=True)
def thaw():
    yield
    gc.unfreeze()


def test_serve_starts_the_engine_and_loads_no_model(monkeypatch):
    engines = []

    def until_it_has_started(demo):
        try:
            served.wait_for(lambda: demo.service.backend._engine)
            engines.append(demo.service.backend.engine)
        finally:
            demo.close(verbose=False)

    monkeypatch.setattr(App, "block_thread", until_it_has_started)
    assert main(["serve", "--target", "no/such-model", "--draft", "lookup"]) == 0
    assert [len(engine.store) for engine in engines] == [0] and gc.get_freeze_count()


def test_nothing_starts_if_the_page_is_never_served():
    backend, asked = LocalBackend(), threading.Event()
    with pytest.raises(OSError, match="taken"), head_start(backend, lambda: bool(asked.set())):
        assert asked.wait(30)
        raise OSError("the port is taken")
    assert backend._engine is None


@pytest.mark.parametrize("backend", [None, SimpleNamespace()])
def test_only_a_back_end_in_this_process_is_started(backend):
    asked = threading.Event()
    with head_start(backend, lambda: bool(asked.set())):
        assert not asked.wait(0.2)
