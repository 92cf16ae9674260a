"""Who may name a server, and what a visitor learns of the owner's."""

import base64
import json

import engines
import pytest
import served
from engines import Engine

from specviz.backends.server import address
from specviz.ui.server import live_servers
from specviz.ui.server.limits import LOCAL

KEY = "sk-the-owners"
SMALL = {"users": "1", "rounds": 2, "max_new_tokens": 5, "prompts": {"suite": "quick"}}
OWNED = {"plain": "plain", "speculative": ["eagle"]}


@pytest.fixture(scope="module")
def servers():
    with engines.running(Engine(key=KEY), Engine(speculates=True, key=KEY), Engine(speculates=True)) as three:
        yield three


def named(servers):
    plain, speculative, _ = (server.address for server in servers)
    variables = {"SPECVIZ_PLAIN_SERVER": plain, "SPECVIZ_SPECULATIVE_SERVERS": f"eagle={speculative}"}
    return {**variables, "SPECVIZ_API_KEY": KEY, "SPECVIZ_SERVER_HARDWARE": "one GPU"}


@pytest.fixture(scope="module")
def public(servers):
    with served.public_app(**named(servers)) as demo:
        yield demo


@pytest.mark.parametrize("kind", ["traffic", "server_race"])
def test_a_visitor_measures_the_owners_servers_and_sees_only_their_names(public, servers, kind):
    visitor = served.Visitor(public)
    done = visitor.job(kind, **OWNED, **SMALL, hardware="a lie")
    servers[1].fault = lambda number, body: (500, {"error": {"message": f"{KEY} at {servers[1].address}"}})
    failed = served.Visitor(public).job(kind, **OWNED, **SMALL)
    servers[1].fault = None
    assert done["status"]["state"] == "done" and "one GPU" in repr(done) and "a lie" not in repr(done)
    assert failed["status"]["text"].startswith("eagle failed (HTTP 500)")
    sent = json.dumps([done, failed, visitor.ask("catalogue"), visitor.http.get("../config").json()])
    assert KEY not in sent and not any(server.address.removeprefix("http://") in sent for server in servers)


@pytest.mark.parametrize("kind", ["traffic", "server_race"])
@pytest.mark.parametrize("failing", [1, 4])
def test_a_servers_own_words_go_to_the_owners_log_and_not_to_a_visitor(public, servers, caplog, kind, failing):
    before, said = len(servers[1].asked), {"error": {"message": f"Worker gpu7 port 8102 is down; key {KEY}"}}
    failing = min(failing, 2) if kind == "server_race" else failing
    servers[1].fault = lambda number, body: (500, said) if number - before >= failing else None
    sent = json.dumps(served.Visitor(public).job(kind, **OWNED, **SMALL))
    servers[1].fault = None
    assert "eagle failed (HTTP 500)" in sent and "gpu7" not in sent
    assert "gpu7 port 8102" in caplog.text and KEY not in caplog.text


@pytest.mark.parametrize("kind", ["traffic", "server_race"])
def test_a_visitor_can_name_no_address(public, servers, kind):
    other = servers[2]
    before = len(other.seen)
    for typed in (other.address, f"eagle={other.address}", [other.address], f"eagle,{other.address}"):
        refusal = served.Visitor(public).job(kind, plain="plain", speculative=typed, **SMALL)
        assert "only the servers that its owner named" in refusal
    assert len(other.seen) == before


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"users": "1,64"}, "up to 16 users"),
        ({"requests": 5000}, "this page allows 600"),
        ({"max_new_tokens": 129}, "New tokens is too high"),
        ({"prompts": {"text": "x" * 4001}}, "too long"),
        ({"prompts": "prompts.txt"}, "prompts"),
        ({"plain": 7}, "Name one plain server"),
        ({"rounds": "many"}, "Rounds"),
    ],
)
def test_a_visitor_is_held_to_the_limits_before_any_request(public, servers, values, said):
    before = len(servers[0].seen)
    assert said in served.Visitor(public).job("traffic", **OWNED | SMALL | values)
    assert len(servers[0].seen) == before


@pytest.mark.parametrize(("first", "both"), [("", "H100"), ("H100", "H100"), ("A100", "A100, and then H100")])
def test_a_second_sitting_takes_the_limits_and_hardware_that_the_form_has_now(servers, first, both):
    def saved(updates):
        return json.loads(list(updates)[-1]["view"]["saved"])

    values = {"users": "1", "rounds": 2, "requests": 1, "max_new_tokens": 5, "temperature": 0, "prefix_cache": False}
    server, limits = [address.owned(servers[2].address)], LOCAL
    alone = saved(live_servers.traffic(server, values | {"max_tpot": 9, "hardware": first}, SMALL["prompts"], limits))
    data = base64.b64encode(json.dumps(alone).encode()).decode()
    added = saved(live_servers.against(server, {"max_tpot": 0, "max_ttft": 5, "hardware": "H100"}, data, limits))
    assert (alone["targets"], added["targets"], added["hardware"]) == ({"max_tpot": 9}, {"max_ttft": 5}, both)


def test_on_a_private_page_a_typed_address_gets_its_own_key_and_never_the_owners(servers):
    other = servers[2]
    with served.app(**named(servers)) as demo:
        for keys, sent in [({}, None), ({other.address: "mine"}, "Bearer mine"), ({"elsewhere:1": "mine"}, None)]:
            other.seen.clear()
            done = served.Visitor(demo).job("server_race", plain="plain", speculative=other.address, keys=keys, **SMALL)
            assert done["status"]["state"] == "done" and "mine" not in repr(done)
            assert {headers.get("authorization") for _, headers, _ in other.seen} == {sent}
