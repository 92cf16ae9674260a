"""However a race in the terminal ends, it loses neither its own result nor another file."""

import errno
import json
import os
import signal
from pathlib import Path

import pytest
import tiny
from places import FIXTURES

import specviz
from specviz.backends.local import LocalBackend
from specviz.cli import main
from specviz.record.events import Stepped


@pytest.fixture
def race(monkeypatch, tmp_path):
    """Runs `specviz race --out` over an earlier file, and calls `meddle` just before the step of that number."""

    def race(number, meddle, *flags):
        def events(self, request):
            steps = 0
            for event in self.engine.race(tiny.request()):
                steps += isinstance(event, Stepped)
                if isinstance(event, Stepped) and steps == number:
                    meddle()
                yield event

        monkeypatch.setattr(LocalBackend, "race", events)
        (tmp_path / "run.json").write_text("earlier")
        return main(["race", "--prompt", "a", "--out", str(tmp_path / "run.json"), *flags])

    return race


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_and_prints_every_step_and_replay_says_that_it_was_stopped(race, stop, tmp_path, capsys):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        assert race(8, lambda: signal.raise_signal(stop), "--json") == 130
    finally:
        signal.signal(signal.SIGINT, before)
    summary = specviz.load(tmp_path / "run.json").summary()
    assert summary == json.loads(capsys.readouterr().out)
    assert summary["plain"]["target_passes"] + summary["speculative"]["target_passes"] == 7
    assert main(["replay", str(tmp_path / "run.json")]) == 0 and "Stopped before" in capsys.readouterr().out


def test_a_stop_before_any_result_leaves_the_earlier_file(race, tmp_path, capsys):
    assert race(1, lambda: signal.raise_signal(signal.SIGTERM)) == 130
    assert (tmp_path / "run.json").read_text() == "earlier" and not capsys.readouterr().out


def test_a_kill_would_find_a_whole_file_with_the_steps_so_far(race, tmp_path, monkeypatch):
    monkeypatch.setattr("specviz.cli.saving.THROTTLE_FACTOR", 0)
    found = []
    assert race(5, lambda: found.append(specviz.load(tmp_path / "run.json"))) == 0
    assert len(found[0].plain.steps + found[0].speculative.steps) == 4


def test_a_full_disk_costs_neither_the_printed_result_nor_what_was_saved(race, tmp_path, monkeypatch, capsys):
    def half_written(path, data):
        path.write_text(data[:9].decode())
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    assert race(3, lambda: monkeypatch.setattr(Path, "write_bytes", half_written)) == 2
    out, err = capsys.readouterr()
    assert "Identical text" in out and "no space left" in err
    assert specviz.load(tmp_path / "run.json").plain.steps and os.listdir(tmp_path) == ["run.json"]


@pytest.mark.parametrize("name", ["saved.json", "./sub/../saved.json", "soft", "hard", "here/saved.json"])
def test_an_output_that_is_an_input_by_any_name_is_refused(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = (FIXTURES / "run-v1.json").read_bytes()
    Path("saved.json").write_bytes(data)
    os.mkdir("sub")
    os.symlink("saved.json", "soft")
    os.link("saved.json", "hard")
    os.symlink(".", "here")
    for command in (["replay", "saved.json", "--html"], ["race", "--messages", "saved.json", "--out"]):
        assert main([*command, name]) == 2 and "replace the input" in capsys.readouterr().err
    assert Path(name).read_bytes() == data


def test_two_outputs_that_would_be_one_file_are_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    os.symlink("new", "link")
    for other in ("./new", "link"):
        assert main(["replay", str(FIXTURES / "comparison-v1.json"), "--html", "new", "--csv", other]) == 2
        assert "another output" in capsys.readouterr().err and not Path("new").exists()
