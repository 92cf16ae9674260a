"""Races on stand-ins: each dialect's counts, every failure, and where the key goes."""

import logging
import time

import engines
import llama
import numpy as np
import pytest
import written
from engines import Engine
from hypothesis import given
from hypothesis import strategies as st

from specviz.analysis.run import metrics
from specviz.analysis.run.fairness import no_verdict
from specviz.analysis.run.summary import summarize
from specviz.analysis.servers import text_loops
from specviz.backends.server import address
from specviz.backends.server.address import Server
from specviz.backends.server.race import ServerBackend
from specviz.backends.server.reply import DraftCounts, Piece
from specviz.backends.server.steps import StepBuilder
from specviz.errors import SpecvizError
from specviz.record import events, formats
from specviz.record.results import Tally
from specviz.record.run import FORMAT, UNKNOWN_ID, Lane, Run, lane_fault
from specviz.request.request import Request

KEY = "sk-very-secret"


def source(plain, speculative, **options):
    backend = ServerBackend(address.owned(f"A={plain.address}"), address.owned(f"B={speculative.address}"))
    return backend.race(Request.of(**{"prompt": "Hi", "target": "t", "draft": "d", "max_new_tokens": 21, **options}))


def race(plain, speculative, **options):
    run = events.collect(source(plain, speculative, **options))
    assert FORMAT.parse(formats.to_json(FORMAT.document(run)).encode()) == run
    return run


def failed(plain, speculative):
    """The error, and the run as far as it got."""
    run = None
    with pytest.raises(SpecvizError) as raised:
        for event in events.accumulating(source(plain, speculative)):
            run = event if isinstance(event, Run) else run
    return str(raised.value), run


def fates(step):
    return "".join(token.outcome[0] for token in step.tokens)


@pytest.mark.parametrize("raw", [False, True])
def test_vllm_tokens_are_coloured_from_its_counts_and_no_failed_guess_is_invented(raw):
    with engines.pair(pass_seconds=0.03) as servers:
        run = race(*servers, raw=raw)
    assert [fates(step) for step in run.speculative.steps] == ["p", *["aaab", "rddc", "ardc", "aarc"] * 2]
    assert [token.text for token in run.speculative.text_tokens()] == (engines.WORDS * 3)[:21]
    failures = [token for step in run.speculative.steps for token in step.tokens if not token.in_text]
    assert {(token.id, token.text, token.target_prob) for token in failures} == {(UNKNOWN_ID, "", None)}
    summary = summarize(run)
    assert summary["identical"] and not summary["notes"] and summary["prompt_tokens"] == engines.PROMPT_TOKENS
    assert (run.setup.served, run.settings.target, run.plain.stop_reason) == ("steps", "big", "length")


def test_guesses_kept_past_the_limit_are_counted_but_not_shown():
    with engines.pair() as servers:
        lane = race(*servers, max_new_tokens=3).speculative
    assert [fates(step) for step in lane.steps] == ["p", "aa"]
    assert vars(lane.steps[-1].totals) == {"drafted": 1, "accepted": 1, "passes": None}


@pytest.mark.parametrize(
    ("kind", "options", "totals", "note"),
    [
        ("sglang", {}, (24, 12, 9), "for a whole answer"),
        ("vllm", {"detail": "summary"}, (24, 12, 9), "for a whole answer"),
        ("vllm", {"detail": "none"}, (24, 12, 9), "only for the whole server"),
        ("vllm", {"idle_passes": True}, (15, 9, 12), "for a whole answer"),
        ("other", {}, None, "timings alone"),
        ("other", {"usage": False}, None, "does not count tokens"),
    ],
)
def test_a_server_that_tells_less_gets_no_colours(kind, options, totals, note):
    with engines.pair(kind, **options) as servers:
        run = race(*servers)
    tokens, told = run.speculative.text_tokens(), run.speculative.steps[-1].totals
    assert {token.outcome for token in tokens} == {"unreported"} and len(tokens) == len(run.plain.steps) == 21
    assert (told and (told.drafted, told.accepted, told.passes)) == totals
    assert run.setup.served == ("totals" if totals else "timings") and note in " ".join(run.speculative.notes)
    assert metrics.identical(run.plain, run.speculative)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_servers_that_are_the_wrong_way_round_are_each_warned_of(kind):
    with engines.pair(kind) as (plain, speculative):
        run = race(speculative, plain)
    assert "speculates too" in run.plain.notes[0] and "does not speculate" in run.speculative.notes[0]


@pytest.mark.parametrize(
    ("plain", "speculative", "cause"),
    [
        ({"speculates": True}, {}, "look swapped"),
        ({"speculates": True}, {"speculates": True}, "speculates too"),
        ({}, {}, "drafted nothing"),
        ({}, {"speculates": True, "loops": True}, "in a loop"),
        ({}, {"speculates": True, "version": "0.36.0"}, "different software"),
        ({}, {"speculates": True, "cached_tokens": 9}, "Only B read the prompt from its cache"),
        ({"cached_tokens": 9}, {"speculates": True, "cached_tokens": 9, "version": ""}, None),
        ({}, {"kind": "other", "speculates": True}, None),
    ],
)
def test_a_race_that_is_no_measure_of_speculation_gets_no_verdict(plain, speculative, cause):
    with engines.running(Engine(**plain), Engine(**speculative)) as servers:
        said = no_verdict(race(*servers, max_new_tokens=48))
    assert cause in said if cause else said is None


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("Well. " + "It is what it is. " * 4 + "It is wh", True),
        ("海" * 20, True),
        ("Done." + "\n" * 20, True),
        ("def f():\n    for a in b:\n        if a:\n            while a:\n" + " " * 16, False),
        ("".join(f"{number}. An item\n" for number in range(9)), False),
    ],
)
def test_a_loop_is_found_in_text_alone(text, loops):
    assert text_loops(text) == loops


@pytest.mark.parametrize(("lead", "noise", "least", "most"), [(1, 0.02, 0, 0), (1, 0.2, 0, 0.05), (1.4, 0.05, 0.95, 1)])
def test_a_quicker_first_token_gets_no_verdict_and_is_seldom_imagined(lead, noise, least, most):
    dice, said = np.random.default_rng(0), []
    for _ in range(200):
        run = written.on_servers("steps", *(f"+a{n} +b{n} *c{n}" for n in range(10)))
        for step in run.plain.steps + run.speculative.steps:
            step.target_seconds *= dice.lognormal(0, noise)
        run.speculative.steps[0].target_seconds /= lead
        said.append("quicker to the first token" in (no_verdict(run) or ""))
    assert least <= np.mean(said) <= most


def test_the_wait_for_a_first_chunk_of_several_tokens_is_the_first_tokens():
    builder = StepBuilder()
    builder.add(Piece(3.0, "海", 3))
    assert [step.seconds for step in builder.finish(None)] == pytest.approx([3, 0, 0], abs=1e-5)


@pytest.mark.parametrize(("kind", "lane"), [("vllm", 1), ("sglang", 1), ("other", 0), ("other", 1)])
def test_stop_keeps_what_the_running_lane_had_sent(kind, lane):
    with engines.pair(kind) as servers:
        servers[lane].fault = lambda number, body: "stall" if number == 2 else None
        racing, sent = source(*servers), engines.text(6 if lane else 3)
        filling = events.accumulating(racing)
        run = next(event for event in filling if isinstance(event, Run))
        stopped = (run.plain, run.speculative)[lane]
        next(event for event in filling if len(stopped.steps) == 3)
        racing.close()
    assert "".join(token.text for token in stopped.text_tokens()) == sent and stopped.stop_reason == "stopped"
    assert FORMAT.parse(formats.to_json(FORMAT.document(run)).encode()) == run
    assert not lane or summarize(run)["speculative"]["drafted"] is None


@pytest.mark.parametrize(("name", "scheme"), [("http_proxy", "http"), ("all_proxy", "http"), ("ALL_PROXY", "socks5")])
def test_no_proxy_in_the_environment_is_used(monkeypatch, name, scheme):
    with engines.running(Engine()) as (proxy,), engines.pair() as servers:
        monkeypatch.setenv(name, proxy.address.replace("http", scheme))
        for exempting in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(exempting, raising=False)
        assert race(*servers).speculative.stop_reason == "length" and not proxy.seen


def test_two_models_are_refused_before_anything_is_asked():
    with engines.pair(model="org/other") as servers:
        assert "serve it under one name" in failed(*servers)[0]
    assert not servers[0].asked


def test_a_whole_conversation_is_sent_as_the_api_takes_it_and_never_twice_to_one_cache():
    call = {"role": "assistant", "tool_calls": [{"name": "clock", "arguments": {"zone": "UTC"}}]}
    rules = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."}]
    messages = [*rules, {"role": "user", "content": "Time?"}, call, {"role": "tool", "content": "9"}]
    with engines.pair() as servers:
        race(*servers, prompt=None, messages=messages, tools=[{"name": "clock"}], thinking="off", temperature=0.5)
    asked = servers[0].asked + servers[1].asked
    system, _, called, result = asked[-1]["messages"]
    function = {"name": "clock", "arguments": '{"zone": "UTC"}'}
    assert called["tool_calls"] == [{"id": "call00001", "type": "function", "function": function}]
    assert (system["content"], result["tool_call_id"]) == ("Be brief.\n\nBe kind.", "call00001")
    assert asked[-1]["tools"] == [{"type": "function", "function": {"name": "clock"}}]
    assert asked[-1]["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False}
    assert len({body["cache_salt"] for body in asked}) == 4 and len({body["seed"] for body in asked}) == 1
    assert asked[0]["messages"][0]["content"].endswith("] Be brief.\n\nBe kind.")
    assert [asked[-1][name] for name in ("min_p", "presence_penalty", "frequency_penalty")] == [0, 0, 0]


def error(message, **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize(
    ("fault", "cause", "keeps_tokens"),
    [
        ((401, error("no")), "wants an API key", False),
        ((404, error("The model does not exist.")), "no such route or model", False),
        ((429, error("slow down"), "retry-after: 0"), "as too many", False),
        ((500, "oops"), "failed (HTTP 500)", False),
        ((503, error("Loading model")), "still loading", False),
        ((400, error("This model's maximum context length is 8 tokens.")), "prompt is too long", False),
        ((400, {"message": "The input is longer than the model's context length"}), "prompt is too long", False),
        ((200, "<html>Sign in</html>"), "malformed reply", False),
        ("stall", "stalled", True),
        ("break", "broke before the answer", True),
        ("[DONE]", "broke before the answer", True),
        ('{"choices": [', "malformed reply", True),
        ("[1, 2]", "malformed reply", True),
        ('{"choices": [{"delta": {"content": "\\ud800"}}]}', "malformed reply", True),
        ('{"error": {"message": "out of memory", "code": 500}}', "failed (HTTP 500)", True),
        ("endless", "ignored the limit", True),
    ],
)
def test_each_failure_is_named_is_not_retried_and_keeps_what_was_measured(monkeypatch, fault, cause, keeps_tokens):
    monkeypatch.setenv("SPECVIZ_SERVER_TIMEOUT", "4" if fault == "stall" else "")
    with engines.pair(fault=lambda number, body: fault if number == 2 else None) as servers:
        message, run = failed(*servers)
    assert cause in message and "B" in message and len(servers[1].asked) == 2
    assert (len(run.plain.steps), run.plain.stop_reason, run.speculative.stop_reason) == (21, "length", "stopped")
    assert bool(run.speculative.steps) == keeps_tokens and run.speculative.notes == [message]
    assert lane_fault(run.speculative) is None


def test_a_closed_port_is_named():
    closed = Engine(address=f"http://127.0.0.1:{llama.free_port()}")
    with engines.running(Engine()) as (plain,):
        assert "refused the connection" in failed(plain, closed)[0]


def test_a_strange_field_costs_only_its_figure():
    strange = '{"choices": [{"delta": 7, "token_ids": "x", "finish_reason": "stop"}], "usage": 3, "metrics": [1]}'
    with engines.pair(fault=lambda number, body: strange) as servers:
        run = race(*servers)
    assert summarize(run)["speculative"]["text"] == engines.text(6)


def test_a_lane_that_ends_in_the_field_for_reasoning_says_so():
    last = '{"choices": [{"delta": {"reasoning": "Hm"}, "finish_reason": "length"}]}'
    with engines.pair(fault=lambda number, body: last) as servers:
        run = race(*servers)
    assert "still thinking" in " ".join(run.speculative.notes) and not run.plain.notes


def test_a_redirect_is_not_followed():
    with engines.running(Engine()) as (elsewhere,):
        moved = (307, "", f"location: {elsewhere.address}/v1/chat/completions")
        with engines.pair(fault=lambda number, body: moved) as servers:
            assert "follows no redirect" in failed(*servers)[0]
    assert not elsewhere.seen


def test_each_key_goes_to_its_own_server_and_nowhere_else(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with engines.running(Engine()) as (proxy,), engines.pair("sglang", key="other") as (plain, speculative):
        variables = {"SPECVIZ_API_KEY": KEY, "SPECVIZ_API_KEY_B": "other", "HTTP_PROXY": proxy.address, "NO_PROXY": ""}
        theirs = {"OPENAI_API_KEY": "theirs", "OPENAI_ORG_ID": "theirs", "OPENAI_CUSTOM_HEADERS": "X-Key: theirs"}
        for name, value in (variables | theirs).items():
            monkeypatch.setenv(name, value)
        run = race(plain, speculative)
        plain.fault = lambda number, body: (500, error(f"Bad {KEY} at {plain.address}"))
        echoed, _ = failed(plain, speculative)
        plain.key = "changed"
        refused, _ = failed(plain, speculative)
    assert {headers["authorization"] for _, headers, _ in plain.seen} == {f"Bearer {KEY}"}
    assert KEY not in repr(speculative.seen) and "theirs" not in repr(plain.seen) and not proxy.seen
    assert "refused the API key" in refused and KEY not in caplog.text
    for shown in map(repr, (run, echoed, refused, address.owned(f"A={plain.address}"))):
        assert KEY not in shown and "127.0.0.1" not in shown


def test_stop_closes_the_stream():
    with engines.pair(fault=lambda number, body: "stall" if number == 2 else None) as (plain, speculative):
        racing = source(plain, speculative)
        next(event for event in racing if len(speculative.asked) == 2 and speculative.open_streams)
        racing.close()
        deadline = time.monotonic() + 20
        while speculative.open_streams and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not speculative.open_streams


@pytest.mark.parametrize(
    "typed", ["gpu:8000", " http://GPU:8000/ ", "http://gpu:8000/v1/", "http://gpu:8000/v1/chat/completions"]
)
def test_an_address_is_taken_as_people_type_it(typed):
    assert address.owned(typed) == Server("http://gpu:8000", "http://gpu:8000")
    assert address.owned(f"eagle 3={typed}").name == "eagle 3"


@pytest.mark.parametrize(
    "typed", ["", "file:///x", "http://", "http://a:b", "http://[", "a b", f"http://u:{KEY}@a", f"http://a/?key={KEY}"]
)
def test_a_bad_address_is_refused_without_being_repeated(typed):
    with pytest.raises(SpecvizError) as raised:
        address.owned(typed)
    assert KEY not in str(raised.value)


def test_a_host_is_hidden_but_a_model_that_is_called_after_it_is_not():
    said = "llama-3.gguf failed at http://LLAMA:8000/v1 on llama."
    assert (
        address.owned("A=llama:8000").without_secrets(said)
        == "llama-3.gguf failed at http://[address]/v1 on [address]."
    )


def test_an_error_names_no_server_behind_a_named_one():
    said = "No reply from http://gpu-7.internal:8000/v1, 10.0.0.7:8000 or [fd00::7]:8000 in 0.5 s."
    hidden = "No reply from http://[address]/v1, [address] or [address] in 0.5 s."
    assert address.owned("A=gateway").without_addresses(said) == hidden
    assert address.owned("gateway").without_addresses(said) == said


def test_one_server_cannot_race_itself():
    with pytest.raises(SpecvizError, match="named twice"):
        ServerBackend(address.owned("A=gpu:1"), address.owned("B=http://gpu:1/v1"))


PASSES = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)).map(lambda two: DraftCounts(max(two), min(two))))


@given(PASSES, st.randoms(), st.booleans())
def test_counts_that_come_with_each_token_survive_chunks_that_are_held_back(passes, random, holds_back):
    """As llama.cpp streams: it sends nothing for a token that ends in half a character."""
    pieces, told = [], DraftCounts(0, 0)
    for one in [DraftCounts(0, 0), *passes]:
        told = DraftCounts(told.drafted + one.drafted, told.accepted + one.accepted)
        for _ in range(one.accepted + 1):
            pieces.append(Piece(len(pieces) + 1.0, "x", len(pieces) + 1, draft_counts=told))
    builder, steps = StepBuilder(), []
    for piece in pieces:
        if not holds_back or piece is pieces[-1] or random.random() < 0.6:
            builder.add(piece)
            steps += builder.take()
    steps += builder.finish(told)
    tally = Tally.of(steps)
    assert lane_fault(Lane(steps)) is None and tally.seconds == pytest.approx(len(pieces), abs=1e-3)
    assert (tally.tokens, tally.drafted, tally.accepted, tally.passes) == (len(pieces), *told, len(passes) + 1)
    assert holds_back or [(step.drafted, step.count("accepted")) for step in steps[1:]] == passes
