"""`specviz compare` when it is stopped, or cannot write."""

import json
import os
import signal
import subprocess
import sys

import pytest
import served
import tiny

from specviz.backends.local import LocalBackend
from specviz.cli import main, saving
from specviz.cli.commands import compare as command
from specviz.errors import SpecvizError
from specviz.host import files
from specviz.record.comparison import FORMAT


@pytest.fixture
def compare(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(command, "LocalBackend", lambda: tiny.BACKEND)
    (tmp_path / "p.csv").write_text("prompt,category,notes\none,a,\ntwo,a,\nthree,b,\nfour,b,")

    def compare(*more):
        models = ["--target", tiny.folder(), "--draft", tiny.pair()["draft"], "--draft", "lookup"]
        options = ["--prompts", tmp_path / "p.csv", "--max-new-tokens", 6, "--out", tmp_path / "out", *more]
        return main(["compare", *models, *map(str, options)]), *capsys.readouterr()

    return compare


def before_scoring(monkeypatch, prompt, act):
    score = LocalBackend.score

    def watched(backend, request, scoring):
        if request.conversation.prompt == prompt:
            act()
        return score(backend, request, scoring)

    monkeypatch.setattr(LocalBackend, "score", watched)


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def test_each_prompt_is_saved_as_it_ends_and_a_rerun_after_sigterm_carries_on(compare, tmp_path, monkeypatch):
    on_disk = []
    with monkeypatch.context() as patch:
        patch.setattr(saving, "THROTTLE_FACTOR", 0)
        before_scoring(patch, "three", lambda: (on_disk.append(FORMAT.load(tmp_path / "out")), terminate()))
        status, out, _ = compare()
    assert status == 130 and "2 prompts, stopped before it finished" in out and "rests on 2 of 4" in out
    assert len(on_disk[0].scores) == 4 and on_disk[0] == FORMAT.load(tmp_path / "out")
    status, out, err = compare("--json")
    assert status == 0 and json.loads(out)["prompts"] == 4 and "supplied 2 of the answers" in err


@pytest.mark.long
def test_a_killed_process_leaves_a_whole_file_and_another_carries_on_from_its_answers(compare, tmp_path):
    (tmp_path / "p.csv").write_text("prompt\n" + "\n".join(f"question {number}" for number in range(100)))
    asked = ["--prompts", tmp_path / "p.csv", "--max-new-tokens", "6", "--out", tmp_path / "out", "--json"]
    models = ["--target", tiny.folder(), "--draft", tiny.pair()["draft"]]
    with subprocess.Popen([sys.executable, "-m", "specviz", "compare", *models, *asked]) as process:
        served.wait_for(lambda: (tmp_path / "out").exists() or process.poll() is not None, 120)
        process.kill()
    left = FORMAT.load(tmp_path / "out")
    status, out, err = compare("--json", "--confirm", 0)
    assert (left.finished, status, json.loads(out)["prompts"]) == (False, 0, 100)
    assert int(err.partition("supplied ")[2].split()[0]) >= len(left.answers) > 0


def test_a_write_that_was_put_off_is_made_during_the_next_prompt(compare, tmp_path, monkeypatch):
    throttled, on_disk = [True], []
    monkeypatch.setattr(saving.Autosave, "throttled", property(lambda _: throttled[0]))
    score = LocalBackend.score

    def watched(backend, request, scoring):
        throttled[0] = request.conversation.prompt != "three"
        yield from score(backend, request, scoring)
        if not throttled[0]:
            on_disk.append(len(FORMAT.load(tmp_path / "out").answers))

    monkeypatch.setattr(LocalBackend, "score", watched)
    assert compare("--confirm", 0)[0] == 0 and on_disk == [2]


def test_one_conversation_can_be_given_as_messages(compare, tmp_path):
    talk = [{"role": role, "content": "Hi"} for role in ("system", "user", "assistant", "user")]
    (tmp_path / "talk.json").write_text(json.dumps(talk))
    assert compare("--messages", tmp_path / "talk.json")[0] == 0
    assert [list(prompt.messages) for prompt in FORMAT.load(tmp_path / "out").prompts] == [talk]


def test_a_stop_before_any_result_leaves_an_existing_file(compare, tmp_path, monkeypatch):
    (tmp_path / "out").write_text("earlier")
    before_scoring(monkeypatch, "one", terminate)
    assert compare("--json")[:2] == (130, "") and (tmp_path / "out").read_text() == "earlier"


def test_on_a_full_disk_the_ranking_is_still_printed(compare, tmp_path, monkeypatch):
    def full(path, text):
        raise SpecvizError(f"Cannot write {path}: no space left on device.")

    monkeypatch.setattr(files, "write_text", full)
    status, out, err = compare("--json", "--confirm", 0, "--csv", tmp_path / "table")
    assert status == 2 and json.loads(out)["finished"] and "no space left" in err


def test_an_output_may_not_be_the_prompts(compare, tmp_path):
    assert compare("--csv", tmp_path / "p.csv")[0] == 2 and (tmp_path / "p.csv").read_text().startswith("prompt")


def test_a_limit_spreads_a_length_is_kept_and_the_fields_are_told(compare):
    _, out, err = compare("--json", "--limit", 2, "--draft-length", 3, "--confirm", 1)
    figures = json.loads(out)
    assert figures["categories"] == {"a": 1, "b": 1} and "notes" in err
    assert err.count("Predicted: ") == 1 and err.count("× at a draft length of 3") == 2
    assert sorted((row["draft_length"], row["raced"]) for row in figures["rows"]) == [(3, False), (3, True)]
