"""`traffic --out`, and then `--against`, on stand-ins."""

import json

import engines
import pytest
from engines import Engine

from specviz import cli
from specviz.record.traffic import FORMAT

SMALL = ["--users", "1,2", "--rounds", "2", "--max-new-tokens", "11"]


@pytest.fixture
def traffic(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def traffic(*arguments, command="traffic"):
        status = cli.main([command, *map(str, arguments), "--json"])
        out, error = capsys.readouterr()
        return json.loads(out) if status == 0 else error

    return traffic


def sent(engine):
    bodies = [{name: held for name, held in body.items() if name != "cache_salt"} for body in engine.asked]
    return sorted(json.dumps(body) for body in bodies if body["max_tokens"] == 11)


@pytest.mark.parametrize("flags", [[], ["--prefix-cache", "on", "--temperature", "0.7", "--thinking", "off"]])
def test_a_restarted_server_gets_the_same_requests_from_the_file_alone(traffic, tmp_path, flags):
    (tmp_path / "mine.txt").write_text("My secret\nAnother secret\nA third")
    with engines.running(plain := Engine()):
        first = ["--plain-server", plain.address, "--prompts", "mine.txt", *SMALL, *flags, "--max-tpot", 1000]
        alone = traffic(*first, "--out", "a.json")
        before, plain.seen, plain.speculates = sent(plain), [], True
        (tmp_path / "mine.txt").unlink()
        both = traffic(
            "--against", "a.json", "--speculative-server", plain.address, "--out", "b.json", "--html", "b.html"
        )
        assert sent(plain) == before and len(before) == 16
        three = traffic("--against", "b.json", "--speculative-server", plain.address, *SMALL)
    names = [plain.address, f"{plain.address} (speculating)", f"{plain.address} (speculating 2)"]
    assert "Restart it speculating" in alone["verdict"] and alone["capacity"] == {plain.address: 2}
    assert both["capacity"] == dict.fromkeys(names[:2], 2) and list(three["capacity"]) == names
    assert [row["acceptance_rate"] for row in both["rows"]] == [None, 0.5] * 2 and both["finished"]
    assert both["rows"][::2] == alone["rows"] and "drift of the machine between sittings" in both["caveats"][0]
    assert "secret" not in (tmp_path / "b.html").read_text("utf-8").partition('id="view">')[2].partition("</script>")[0]
    assert traffic("b.json", "--max-tpot", 1e-6, command="replay")["capacity"] == dict.fromkeys(names[:2], 0)


@pytest.mark.parametrize(("breaks_at", "capacity", "said"), [(4, None, "not known yet"), (14, 1, "1 user or more")])
def test_a_sitting_that_breaks_loses_nothing_and_is_made_again_in_full(traffic, breaks_at, capacity, said):
    with engines.running(server := Engine()):
        alone = traffic("--plain-server", f"A={server.address}", *SMALL, "--max-ttft", 60000, "--out", "a.json")
        server.seen, server.speculates = [], True
        server.fault = lambda number, body: "break" if number >= breaks_at else None
        again = ["--speculative-server", f"B={server.address}"]
        assert "broke" in traffic("--against", "a.json", *again, "--out", "b.json")
        broken, server.fault = traffic("b.json", command="replay"), None
        both = traffic("--against", "b.json", *again, "--out", "c.json")
    assert broken["capacity"] == {"A": 2, "B": capacity} and said in broken["findings"][0]
    assert both["capacity"] == {"A": 2, "B": 2} and both["finished"] and both["rows"][::2] == alone["rows"]
    assert "ended early" not in " ".join(both["caveats"]) and FORMAT.load("c.json").sitting is None


def test_what_would_not_be_the_same_measurement_is_refused(traffic, tmp_path):
    with engines.running(Engine(), Engine(speculates=True), Engine(model="org/other")) as (plain, fast, other):
        traffic("--plain-server", plain.address, *SMALL, "--out", "a.json")
        traffic("--plain-server", plain.address, "--speculative-server", fast.address, *SMALL, "--out", "two.json")
        against, saved = (
            ["--against", "a.json", "--speculative-server", fast.address],
            (tmp_path / "a.json").read_bytes(),
        )
        shuffled = FORMAT.load("a.json")
        shuffled.rounds.reverse()
        FORMAT.save(shuffled, "shuffled.json")
        for flags, cause in [
            (["--against", "shuffled.json", *against[2:]], "out of order"),
            ([*against, "--users", "4"], "--users differs"),
            ([*against, "--prompts", "code"], "--prompts differs"),
            ([*against, "--prefix-cache", "on"], "--prefix-cache differs"),
            ([*against, "--out", "a.json"], "replace the input"),
            ([*against, "--max-ttft", "-1"], "--max-ttft must be"),
            ([*against, "--plain-server", plain.address], "or else --against"),
            (against[:2], "Name a speculating server"),
            ([*against[:3], other.address], "do not serve the same model"),
            (["--against", "two.json", *against[2:]], "does not hold its requests"),
        ]:
            assert cause in traffic(*flags)
    assert (tmp_path / "a.json").read_bytes() == saved and FORMAT.load("two.json").conversations is None


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_with_the_prefix_cache_on_requests_share_a_salt_and_none_is_repeated(traffic, kind):
    with engines.pair(kind) as servers:
        naming = ["--plain-server", servers[0].address, "--speculative-server", servers[1].address]
        traffic(*naming, *SMALL, "--prompts", "quick", "--prefix-cache", "on")
    assert sent(servers[0]) == sent(servers[1])
    for server in servers:
        assert len({body["cache_salt"] for body in server.asked}) == 1
        assert len({json.dumps(body["messages"]) for body in server.asked}) == len(server.asked) == 20
