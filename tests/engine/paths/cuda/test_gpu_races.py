"""Races and comparisons on a GPU, real or virtual. Needs no network or Gradio."""

import json

import heads
import on_gpu
import pytest
import torch
from on_gpu import DENSE, HEAD, THEIRS, checked_race

import specviz
from specviz.cli import main
from specviz.engine.bench import subjects, trials
from specviz.engine.models import synthetic

pytestmark = on_gpu.needs_cuda
STATIC = "ordinary forward, static cache, CUDA graphs (fused kernels: not a Llama-shaped model)"
SAMPLED = {"temperature": 0.8, "top_p": 0.9, "top_k": 40, "repetition_penalty": 1.1, "seed": 1}
HOT = {"temperature": 12, "seed": 1}  # under shared noise even a random head is then often right


def test_a_race_with_only_a_prompt(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SPECVIZ_PRESETS", on_gpu.tiny_presets(tmp_path))
    assert main(["race", "--prompt", "Hello", "--json", "--out", str(tmp_path / "run.json")]) == 0
    setup, old_card = specviz.load(tmp_path / "run.json").setup, torch.cuda.get_device_capability()[0] < 8
    assert (setup.quantization, setup.target_path) == (("none", DENSE) if old_card else ("nf4", on_gpu.KERNEL))
    summary = json.loads(capsys.readouterr().out)
    assert summary["identical"] and summary["speculative"]["accepted"] and setup.draft_path == DENSE


@pytest.mark.parametrize("sampling", [{}, SAMPLED], ids=["greedy", "sampled"])
@pytest.mark.parametrize("precision", ["ready-quantized", "nf4", "int8", "none"])
def test_a_draft_model(precision, sampling):
    ready = precision == "ready-quantized"
    target, options = (on_gpu.ready_quantized(), {}) if ready else (on_gpu.target(), {"quantization": precision})
    path = {"int8": THEIRS, "none": DENSE}.get(precision, on_gpu.nf4_path())
    assert checked_race(target, on_gpu.draft(), (path, DENSE), **options, **sampling)["accepted"]


def test_the_papers_rule_with_lenience():
    options = SAMPLED | {"draft_sampling": "paper", "lenience": 0.5}
    assert checked_race(on_gpu.ready_quantized(), on_gpu.draft(), (on_gpu.nf4_path(), DENSE), **options)["accepted"]


@pytest.mark.parametrize("sampling", [{}, SAMPLED], ids=["greedy", "sampled"])
def test_lookup_with_more_draft_tokens_than_one_graph_takes(sampling):
    options = {"prompt": "abcdefgh" * 4, "raw": True, "draft_length": 16, "max_new_tokens": 18}
    checked_race(on_gpu.ready_quantized(), "lookup", (on_gpu.nf4_path(), "no model"), **options, **sampling)


@pytest.mark.parametrize("sampling", [{}, HOT], ids=["greedy", "sampled"])
@pytest.mark.parametrize("head", [on_gpu.eagle3, on_gpu.dflash, on_gpu.dspark, on_gpu.dflash2])
def test_a_head(head, sampling):
    lane = checked_race(on_gpu.ready_quantized(), head(), (on_gpu.nf4_path(), HEAD), **sampling)
    assert lane["accepted"] or not sampling


@pytest.mark.parametrize("depth", [1, 3])
def test_mtp_layers_with_experts(depth):
    """Experts sync outside a graph, and so in the steps that prefill the target and then each MTP layer."""
    with heads.shallow_mtp():
        run, syncs = on_gpu.race(heads.with_mtp(depth, layers=2), "mtp", quantization="none", **HOT)
    assert (run.setup.target_path, run.setup.draft_path) == (STATIC, HEAD)
    assert {*syncs["plain"][1:], *syncs["speculative"][2:]} == {1}
    assert run.summary()["identical"] and run.summary()["speculative"]["accepted"]


@pytest.mark.skipif(not on_gpu.VIRTUAL, reason="only the virtual card counts operations")
@pytest.mark.parametrize("kind", ["eagle3", "dflash", "dspark", "dflash2", "mtp"])
@torch.inference_mode()
def test_a_heads_draft_token_is_a_replay_and_a_few_copies(kind):
    from virtual_gpu.memory import counts

    pair = ("mtp", heads.with_mtp(1, layers=2)) if kind == "mtp" else (getattr(on_gpu, kind)(), on_gpu.target())
    with heads.shallow_mtp():
        head = heads.source(*pair, device="cuda").head
    state, (hidden, ids) = head.open(50), head.blank_rows(4)
    state.warm(3)
    before = counts.copy()
    state.extend(hidden, ids)
    state.begin(3)
    rows = [state.logits(token) for token in (None, ids[:1], ids[:1])]
    used = counts - before
    replays = {"dflash": 2, "dspark": 5, "dflash2": 5}.get(kind, 3)  # two for a block, and one to rescore a token
    assert (used["replays"], used["syncs"]) == (replays, 0) and used["operations"] <= 6 * max(replays, len(rows))


@pytest.mark.skipif(not on_gpu.VIRTUAL, reason="only the virtual card counts operations")
@torch.inference_mode()
def test_a_block_heads_graphs_cover_every_length_and_match_eager_mode():
    from virtual_gpu.memory import counts

    head = heads.source(on_gpu.dflash(), on_gpu.target(), device="cuda").head
    graphed, eager = head.new_state(64), head.new_state(64)
    graphed.warm(4)
    for width, length in ((5, 1), (1, 4), (3, 2), (2, 3)):
        (hidden, ids), found = head.blank_rows(width), []
        hidden += torch.randn(hidden.shape).to(hidden)
        before = counts.copy()
        for state in (graphed, eager):
            state.extend(hidden, ids + width)
            state.begin(length)
            found.append(torch.cat([state.logits(None) for _ in range(length)]))
        assert (counts - before)["replays"] == 2
        torch.testing.assert_close(*found)


def test_another_family_runs_its_own_forward_in_graphs():
    checked_race(on_gpu.target("granite"), on_gpu.eagle3(), (STATIC, HEAD), **HOT)


def test_a_draft_with_another_tokenizer_also_waits_for_its_tokens():
    run, syncs = on_gpu.race(on_gpu.ready_quantized(), on_gpu.target(words="merged"))
    assert run.summary()["identical"] and run.setup.draft_path == DENSE and 2 <= max(syncs["speculative"]) <= 5


def test_a_comparison():
    drafts = [on_gpu.draft(), on_gpu.eagle3(), "lookup", f"suffix+{on_gpu.eagle3()}"]
    options = {"max_new_tokens": 8, "draft_length": 3, "confirm": 4, "fresh": True, **HOT}
    found = specviz.compare(on_gpu.ready_quantized(), drafts, ["One two", "Three four"], **options)
    assert found.finished and found.setup.target_path == on_gpu.nf4_path()
    assert [each.path for each in found.candidates] == [DENSE, HEAD, "no model", HEAD]
    for row in found.summary()["rows"]:
        assert row["raced"] and row["identical"] and row["tokens_per_pass"] == row["tokens_per_pass_by_length"]["3"]


@pytest.mark.parametrize("trial", [t for t in trials.TRIALS if t.subject.device == "cuda"], ids=lambda t: t.name)
def test_each_trial_of_specviz_check(trial, monkeypatch):
    if on_gpu.VIRTUAL:
        for size in (subjects.SIZE, "tiny draft"):
            monkeypatch.setitem(synthetic.SHAPES, size, (128, 256, 1, 5, 1, 128, 2048))
        monkeypatch.setitem(trials.RACE_TOKENS, "cuda", 12)
    found = trials.run(trial, begin=print)
    expected = {"none": DENSE, "nf4": on_gpu.nf4_path(), "int8": THEIRS}[trial.subject.quantization]
    assert found.startswith(f"{expected if trial.subject.llama_shaped else STATIC}.")
    assert ("near-ties" in found) == (trial.subject.llama_shaped and expected != THEIRS)
