"""Against a real llama-server: our counts are its own, and the printed recipes start it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import llama
import pytest
import tiny
from transformers import AutoModelForCausalLM

from specviz import cli
from specviz.analysis.comparison import recipes
from specviz.analysis.run.summary import summarize
from specviz.analysis.traffic.report import report
from specviz.backends.server import address
from specviz.backends.server.engine import connect_to
from specviz.backends.server.race import ServerBackend
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record import events
from specviz.record.comparison import Candidate
from specviz.record.traffic import Load
from specviz.request.request import Request
from specviz.traffic.measure import TrafficMeasurement

pytestmark = [pytest.mark.long, llama.needed]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    return [llama.write_gguf(tiny.SMOL, folder / f"smol-{kind}.gguf", kind) for kind in ("Q4_0", "Q8_0")]


@pytest.fixture(scope="module")
def servers(files):
    """The target is the draft at 4 bits, so the two agree most of the time."""
    plain = ["-m", files[0], "-np", 1, "-c", 512]
    drafting = ["-md", files[1], "--spec-type", "draft-simple", "--spec-draft-n-max", 3, "--spec-draft-p-min", 0]
    with llama.server(*plain) as first, llama.server(*plain, *drafting) as second:
        yield first, second


def race(addresses, prompt, **options):
    request = Request.of(prompt, "t", "d", **{"max_new_tokens": 20, **options})
    return events.collect(ServerBackend(*map(address.owned, addresses)).race(request))


def its_own(server, prompt, tokens=20, raw=False):
    question = {"prompt": prompt} if raw else {"messages": [{"role": "user", "content": prompt}]}
    body = {**question, "max_tokens": tokens, "temperature": 0, "cache_prompt": False}
    return llama.post(server, "/v1/completions" if raw else "/v1/chat/completions", body)


@pytest.mark.parametrize(
    ("prompt", "raw", "ending"),
    [
        ("Why is the sky blue?", False, "length"),
        ("What is the capital of France?", False, "end_of_text"),
        ("🙂🐍鯨 🙂🐍鯨 🙂🐍鯨 🙂🐍鯨", True, "length"),
    ],
)
def test_our_counts_equal_its_own(servers, prompt, raw, ending):
    run, own = race(servers, prompt, raw=raw), its_own(servers[1], prompt, raw=raw)
    ours, timings, [choice] = summarize(run)["speculative"], own["timings"], own["choices"]
    assert (ours["drafted"], ours["accepted"]) == (timings["draft_n"], timings["draft_n_accepted"])
    assert ours["accepted"] > 0 and len(run.speculative.text_tokens()) == timings["predicted_n"]
    # A stream never sends a last token that is only part of a character. Whether there is one depends on the CPU.
    assert ours["text"] == re.sub(" ?\ufffd+$", "", choice["text"] if raw else choice["message"]["content"])
    assert (run.prompt_tokens, ours["stop_reason"]) == (own["usage"]["prompt_tokens"], ending)
    assert not run.plain.notes + run.speculative.notes and run.settings.target == "smol-Q4_0"
    assert raw or all(step.drafted <= 3 for step in run.speculative.steps)


def test_traffic_counts_equal_its_own_and_nothing_comes_from_its_cache(servers):
    prompt = "Describe three rivers at length."
    load = Load([1], rounds=2, requests=1, max_new_tokens=12)
    measurement = TrafficMeasurement.of(list(map(address.owned, servers)), [Conversation.asking(prompt)], load)
    events.finish(measurement.run())
    sent = measurement.workload.requests(measurement.traffic.tag_seed, prefix_cache=False)
    timings = [its_own(servers[1], tagged.prompt, 12)["timings"] for (tagged,) in sent]
    accepted, drafted = (sum(each[name] for each in timings) for name in ("draft_n_accepted", "draft_n"))
    assert report(measurement.traffic)["rows"][1]["acceptance_rate"] == accepted / drafted
    calls = [call for held in measurement.traffic.rounds for wave in held.waves for call in wave.calls]
    assert {(call.tokens, call.cached_tokens, call.error) for call in calls} == {(12, None, None)}


def test_a_draft_scored_against_its_answers_gets_the_tokens_a_pass_that_it_does(servers, tmp_path, capsys):
    prompts = ["Why is the sky blue?", "Write a Python function that adds two numbers."]
    (tmp_path / "prompts.txt").write_text("\n".join(prompts))
    flags = f"--plain-server {servers[0]} --target {tiny.SMOL} --draft {tiny.SMOL} --draft-length 3 --max-new-tokens 32"
    assert cli.main(["compare", *flags.split(), "--prompts", str(tmp_path / "prompts.txt"), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    own = [its_own(servers[1], prompt, 32)["timings"] for prompt in prompts]
    tokens, kept = (sum(timings[name] for timings in own) for name in ("predicted_n", "draft_n_accepted"))
    assert figures["rows"][0]["tokens_per_pass"] == pytest.approx(tokens / (tokens - kept), rel=0.05)
    assert "test prompt" not in " ".join(figures["caveats"])


def test_its_refusals_and_mix_ups_are_named(servers, files, monkeypatch):
    def refusal(addresses, prompt="Hi"):
        with pytest.raises(SpecvizError) as raised:
            race(addresses, prompt)
        return str(raised.value)

    assert "prompt is too long" in refusal(servers, "word " * 600)
    swapped = race(servers[::-1], "Hi", max_new_tokens=4)
    assert "speculates too" in swapped.plain.notes[0] and "does not speculate" in swapped.speculative.notes[0]
    with llama.server("-m", files[1], "-c", 256) as finer:
        assert "weights of another size" in refusal([finer, servers[1]])
    with llama.server("-m", files[0], "-c", 256, "--api-key", "sesame") as locked:
        assert "wants an API key" in refusal([locked, servers[1]])
        monkeypatch.setenv("SPECVIZ_API_KEY", "sesame")
        assert race([locked, servers[1]], "Hi", max_new_tokens=2, raw=True).plain.stop_reason == "length"


def brief_writer(folder, noise):
    """A tiny model that writes only letters, which the server's chat parser can take, and that soon stops."""
    source, words = tiny.folder(words="merged", noise=noise), tiny.tokenizer("merged")
    model = AutoModelForCausalLM.from_pretrained(source)
    model.lm_head.weight.data[[id for id in range(1, len(words)) if words.decode([id]) not in "abcdefgh"]] = 0
    a, b = words.convert_tokens_to_ids(["a", "b"])
    model.lm_head.weight.data[b] = -model.lm_head.weight.data[a]  # so that some letter's logit is always above zero
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("draft", "length"), [("small", 4), ("lookup", 2)])
def test_the_recipe_runs_exactly_as_printed(tmp_path, draft, length):
    llama.write_gguf(brief_writer(tmp_path / "big", 0.0), tmp_path / "big-Q8_0.gguf")
    llama.write_gguf(brief_writer(tmp_path / "small", 0.012), tmp_path / "draft-small-F16.gguf", "F16")
    found = recipes.recipes("org/big", Candidate(draft), length, "int8", "none")
    lines = next(recipe.code for recipe in found if recipe.engine == "llama.cpp").splitlines()
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    llama.free_port(recipes.PORT)
    for start, measure in zip(lines[::2], lines[1::2], strict=True):
        with llama.started(shlex.split(start), recipes.PORT, tmp_path):
            done = subprocess.run(measure, shell=True, capture_output=True, text=True, env=environment, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    rows = [line for line in done.stdout.splitlines() if re.match(r"\s*\d+\s+speculating .* of ", line)]
    assert len(rows) == len(recipes.CPU_USERS) and all("%" in row for row in rows), done.stdout
    verdict = done.stdout.splitlines()[-1]  # which verdict depends on the machine's pace
    assert re.match("Speculation[ :]", verdict) and "failed" not in verdict


def test_with_the_prefix_cache_on_a_system_prompt_hits_and_no_whole_prompt_does(servers):
    system = "You answer questions about geography, briefly and politely. " * 4
    asked = [Conversation.of(text, system=system) for text in ("Name three long rivers.", "Which sea is the deepest?")]
    load = Load([1], rounds=2, requests=2, max_new_tokens=4, prefix_cache=True)
    measurement = TrafficMeasurement.of(list(map(address.owned, servers)), asked, load)
    events.finish(measurement.run())
    later = [call for wave in measurement.traffic.rounds[1].waves for call in wave.calls]
    assert all(40 < call.cached_tokens < call.prompt_tokens - 10 for call in later)


def test_its_router_races_two_of_its_models_at_one_address_and_asks_which(files, tmp_path):
    drafting = f"model-draft = {files[1]}\nspec-type = draft-simple\nspec-draft-n-max = 3\nspec-draft-p-min = 0"
    target = f"model = {files[0]}\nc = 256\nnp = 1"
    (tmp_path / "models.ini").write_text(f"[fast]\n{target}\n{drafting}\n[slow]\n{target}\n")
    request = Request.of("Why is the sky blue?", "t", "d", max_new_tokens=12)
    with llama.server("--models-preset", tmp_path / "models.ini") as router:
        with pytest.raises(SpecvizError, match=r"serves several models: 'fast', 'slow'. Which one"):
            events.finish(connect_to(address.owned(router)))
        sides = address.serving([address.owned(router)], ["slow", "fast"])
        facts = [events.finish(connect_to(side)).facts for side in sides]
        run = events.collect(ServerBackend(*sides).race(request))
    assert [(each.speculates, each.slots) for each in facts] == [(False, 1), (True, 1)] and facts[0].weights
    assert summarize(run)["speculative"]["accepted"] and summarize(run)["speedup"]
