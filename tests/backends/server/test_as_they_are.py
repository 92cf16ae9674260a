"""Gateways, odd streams and failures, on stand-ins."""

import asyncio
import json
import resource
import subprocess
import sys
from unittest import mock

import aiohttp
import engines
import pytest
from engines import Engine

from specviz import cli
from specviz.backends.server import address
from specviz.backends.server.connection import Connection
from specviz.backends.server.engine import connect_to
from specviz.errors import SpecvizError
from specviz.record import events
from specviz.record.traffic import FORMAT

SMALL = ["--rounds", "2", "--max-new-tokens", "11"]


@pytest.fixture
def command(capsys):
    def command(name, plain, speculative, *flags):
        status = cli.main(
            [name, "--plain-server", plain, "--speculative-server", speculative, *map(str, flags), "--json"]
        )
        out, error = capsys.readouterr()
        return json.loads(out) if status == 0 else error

    return command


@pytest.mark.parametrize(("name", "flags"), [("race", ["--prompt", "Hi"]), ("traffic", ["--users", "1", *SMALL])])
def test_a_gateway_is_asked_which_model_and_may_serve_both_sides(command, name, flags):
    with engines.running(Engine("gateway", others=("tiny-draft", "big-spec"))) as (gateway,):
        both = (name, gateway.address, gateway.address, *flags)
        assert "named twice" in command(*both)
        question = command(*both, "--speculative-model", "big-spec")
        assert "several models: 'tiny-draft', 'big-spec', 'big'" in question and "--plain-model" in question
        assert not gateway.asked
        assert isinstance(command(*both, "--plain-model", "big", "--speculative-model", "big-spec"), dict)
    assert {body["model"] for body in gateway.asked} == {"org/big", "big-spec"}


@pytest.mark.parametrize(
    ("quirk", "typed"),
    [
        ({"pings": True}, ""),
        ({"bare_list": True}, ""),
        ({"api": "/v1beta/openai"}, "/v1beta/openai/"),
        ({"api": "/v1beta/openai"}, "/v1beta/openai/chat/completions"),
        ({"api": "/compat"}, "/compat"),
        ({"api": "/v2/team/v1"}, "/v2/team/v1"),
    ],
)
def test_a_server_with_a_quirk_races(command, quirk, typed):
    with engines.pair("other", **quirk) as (plain, odd):
        summary = command("race", plain.address, odd.address + typed, "--prompt", "Hi", "--max-new-tokens", 11)
    assert summary["speculative"]["text"] == engines.text(11)


@pytest.mark.parametrize(
    "fault",
    [
        (500, {"error": "out of memory"}),
        (500, "out of memory"),
        (500, [{"error": {"message": "out of memory"}}]),
        {"error": "out of memory"},
    ],
)
def test_an_error_gives_its_reason_in_any_shape(command, fault):
    with engines.pair(fault=lambda number, body: fault) as (plain, failing):
        assert "out of memory" in command("race", plain.address, failing.address, "--prompt", "Hi")


@pytest.mark.parametrize(("kind", "choice"), [("vllm", "none"), ("sglang", None)])
def test_tools_run_and_stay_in_the_prompt(command, tmp_path, kind, choice):
    """SGLang leaves them out of the prompt if it is told that none may be called."""
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
    (tmp_path / "m.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}], "tools": [tool]}))
    with engines.pair(kind) as (plain, fast):
        assert command("race", plain.address, fast.address, "--messages", tmp_path / "m.json")["identical"]
    assert (fast.asked[-1]["tools"], fast.asked[-1].get("tool_choice")) == ([tool], choice)


def test_sglangs_cap_is_not_taken_for_the_end_of_the_gain(command):
    with engines.pair("sglang") as (plain, capped):
        figures = command("traffic", plain.address, capped.address, "--users", 49, "--requests", 49, *SMALL)
    assert "different numbers of requests at a time, 4,096 and 48" in figures["verdict"]


@pytest.mark.parametrize("from_request", [1, 3, 12])
def test_a_stall_costs_each_user_one_wait_and_the_file_keeps_its_cause(command, monkeypatch, tmp_path, from_request):
    monkeypatch.setenv("SPECVIZ_SERVER_TIMEOUT", "4")
    with engines.pair(fault=lambda number, body: "stall" if number >= from_request else None) as (plain, stalling):
        flags = ["--users", "1,2", *SMALL, "--out", tmp_path / "t.json"]
        assert "stalled" in command("traffic", plain.address, stalling.address, *flags)
    assert len(stalling.asked) == from_request
    assert from_request < 12 or "stalled" in FORMAT.load(tmp_path / "t.json").notes[-1]


def test_a_server_that_dies_in_a_later_warm_up_leaves_its_cause_in_the_file(command, tmp_path):
    with engines.pair(fault=lambda number, body: (500, "CUDA error") if number > 10 else None) as (plain, dying):
        command("traffic", plain.address, dying.address, "--users", "1,2", *SMALL, "--out", tmp_path / "t.json")
    kept = FORMAT.load(tmp_path / "t.json")
    assert len(kept.rounds) == 2 and "ended early" in kept.notes[-1] and "CUDA error" in kept.notes[-1]


@pytest.mark.long
@pytest.mark.parametrize("hard", [256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]], ids=["fixed", "raisable"])
def test_the_limit_on_open_files_is_raised_or_else_named(hard):
    limited = f"import resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard})); import specviz.cli"
    with engines.running(Engine(pass_seconds=0.15)) as (plain,):
        flags = ["traffic", "--plain-server", plain.address, "--users", "300", "--requests", "300", *SMALL, "--json"]
        script = f"{limited}; sys.exit(specviz.cli.main({flags}))"
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if hard == 256:
        assert "ulimit -n" in done.stderr and not plain.asked
    else:
        assert json.loads(done.stdout)["rows"][0]["errors"] == 0


@pytest.mark.parametrize("cause", [ConnectionRefusedError(22, "WinError 1225"), OSError(10061, "WSAECONNREFUSED")])
def test_windows_ways_of_refusing_a_connection_are_refusals(cause):
    refused = aiohttp.ClientConnectorError(mock.Mock(), cause)
    with (
        mock.patch.object(aiohttp.TCPConnector, "connect", side_effect=refused),
        engines.running(Engine()) as (server,),
    ):
        with pytest.raises(SpecvizError, match="refused the connection"):
            events.finish(connect_to(address.owned(server.address)))
        assert asyncio.run(Connection(address.owned(server.address)).peek("/version")) is None
