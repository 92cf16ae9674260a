"""The commands that drive servers, on stand-ins."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from fractions import Fraction
from itertools import islice

import engines
import pytest
from engines import Engine

from specviz import cli
from specviz.record import run as runs
from specviz.record.traffic import FORMAT

SMALL = ["--rounds", "2", "--max-new-tokens", "11"]


def naming(plain, *others):
    return ["--plain-server", plain.address, "--speculative-server", *(other.address for other in others)]


def command(capsys, *arguments):
    status = cli.main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def timed(engine):
    """Less their tags."""
    return [body["messages"][-1]["content"].partition("] ")[2] for body in engine.asked if body["max_tokens"] == 11]


@pytest.mark.parametrize(("kind", "detail"), [("vllm", "detailed"), ("vllm", "none"), ("sglang", "")])
def test_traffic_gives_every_server_the_same_requests_and_reports_its_counts(capsys, kind, detail):
    with engines.running(Engine(kind), Engine(kind, True, detail), Engine(kind, True, detail)) as servers:
        status, out, _ = command(capsys, "traffic", *naming(*servers), "--users", "3, 1", *SMALL, "--json")
    figures = json.loads(out)
    assert status == 0 and figures["finished"] and figures["verdict"].count("Speculation on") == 2
    assert [(row["server"], row["users"], row["requests"], row["errors"]) for row in figures["rows"]] == [
        (server.address, users, requests, 0) for users, requests in ((1, 8), (3, 12)) for server in servers
    ]
    assert [row["acceptance_rate"] for row in figures["rows"]] == [None, 0.5, 0.5] * 2
    assert sorted(timed(servers[0])) == sorted(timed(servers[1]))


@pytest.mark.parametrize(
    ("lines", "flags", "count"),
    [
        ([f"{number} kind {number % 2}" for number in range(96)], ["--users", "1,2,8"], "8 of 96 prompts"),
        ([f"{number} kind {number % 2}" for number in range(96)], ["--users", "1,7", "--requests", 5], "10 of 96 pro"),
        (["0 kind 0", "1 kind 1", "2 kind 0"], ["--users", "1,4"], " 3 prompts"),
    ],
)
def test_requests_span_the_file_every_level_gets_the_same_mix_and_the_count_is_true(
    capsys, tmp_path, lines, flags, count
):
    (tmp_path / "p.txt").write_text("\n".join(lines))
    with engines.pair() as servers:
        arguments = [*naming(*servers), "--prompts", tmp_path / "p.txt", *flags, *SMALL, "--json"]
        figures = json.loads(command(capsys, "traffic", *arguments)[1])
    sent, sizes = iter(timed(servers[0])), [row["requests"] for row in figures["rows"][::2]]
    mixes = [{text: Fraction(n, size) for text, n in Counter(islice(sent, size)).items()} for size in sizes]
    assert all(mix == mixes[0] for mix in mixes) and count in figures["setting"]
    assert int(count.split()[0]) == len(mixes[0]) and {text[-1] for text in mixes[0]} == {"0", "1"}
    assert {3 * lines.index(text) // len(lines) for text in mixes[0]} == {0, 1, 2}


def test_one_prompt_listed_six_times_is_one_prompt(capsys, tmp_path):
    (tmp_path / "p.txt").write_text("Why?\n" * 6)
    with engines.pair() as servers:
        out = command(capsys, "traffic", *naming(*servers), "--prompts", tmp_path / "p.txt", "--users", 1, *SMALL)[1]
    assert "1 of 6 prompts" in out and "No advice: one prompt gives no interval." in out


def test_no_request_begins_as_another_does_so_any_servers_cache_is_missed(capsys, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    (tmp_path / "p.jsonl").write_text(json.dumps({"messages": chat, "tools": [{"name": "clock"}]}))
    with engines.pair("gateway") as servers:
        for _ in range(2):
            command(capsys, "traffic", *naming(*servers), "--prompts", tmp_path / "p.jsonl", "--users", "1,2", *SMALL)
    asked = [body for body in servers[0].asked if body["max_tokens"] == 11]
    assert len({body["messages"][0]["content"][:8] for body in asked}) == len(asked) == 32
    assert len({body["tools"][0]["function"]["description"] for body in asked}) == 32


def test_a_tool_call_in_one_chunk_has_no_tpot_and_gives_no_capacity(capsys):
    with engines.running(Engine("gateway", one_chunk=True)) as (server,):
        flags = ["--plain-server", server.address, "--users", 1, *SMALL, "--max-tpot", 1000, "--json"]
        figures = json.loads(command(capsys, "traffic", *flags)[1])
    assert figures["rows"][0]["tpot_seconds"] is None and figures["capacity"] == {server.address: None}
    assert "sends answers whole, so its capacity is not known" in figures["verdict"]


@pytest.mark.parametrize(("context", "cut"), [(2050, True), (4096, False)])
def test_a_server_that_cuts_long_prompts_is_not_judged(capsys, tmp_path, context, cut):
    (tmp_path / "p.txt").write_text(f"Short\n{(long := 'word ' * 2100)}")
    with engines.running(Engine("gateway", context=context), Engine("gateway", True, context=context)) as servers:
        flags = ["--prompts", tmp_path / "p.txt", "--users", 1, *SMALL, "--max-ttft", 60000, "--json"]
        figures = json.loads(command(capsys, "traffic", *naming(*servers), *flags)[1])
        raced = json.loads(command(capsys, "race", *naming(*servers), "--prompt", long, *SMALL[2:], "--json")[1])
    assert set(figures["capacity"].values()) == {None if cut else 1}
    assert ("cuts long prompts to 2,050 tokens" in (figures["rows"][1]["not_judged"] or "")) == cut
    assert ("cut the prompt to 2,050" in " ".join(raced["notes"])) == cut == (raced["speedup"] is None)


def test_answers_that_loop_are_seen_to(capsys):
    with engines.pair(loops=True) as servers:
        out = command(capsys, "traffic", *naming(*servers), "--users", 1, "--rounds", 2, "--max-new-tokens", 40)[1]
    assert "No advice: too many answers loop" in out and "×" not in out


def test_servers_warm_up_take_turns_in_alternate_order_and_get_all_the_users_at_once(capsys):
    order = []
    with engines.pair(pass_seconds=0.03) as servers:
        for name, server in zip("ps", servers, strict=True):
            server.fault = lambda number, body, name=name: order.append(name * (body["max_tokens"] == 11) or "w")
        command(capsys, "traffic", *naming(*servers), "--users", 2, "--requests", 2, *SMALL)
    assert "".join(order) == "wwww" + "ppss" + "sspp" and servers[0].most_streams == 2


def test_a_failed_request_is_counted_and_never_sent_again(capsys):
    with engines.pair(fault=lambda number, body: (429, "") if number == 4 else None) as servers:
        status, out, _ = command(capsys, "traffic", *naming(*servers), "--users", 1, *SMALL)
    assert status == 0 and timed(servers[0]) == timed(servers[1])
    assert "1 of 8" in out and "1 request failed" in out and "HTTP 429" in out


def test_a_server_that_dies_ends_the_measurement_and_keeps_its_rounds(capsys, tmp_path):
    with engines.pair(fault=lambda number, body: "break" if number > 14 else None) as servers:
        arguments = [*naming(*servers), "--users", "1,2,4", *SMALL, "--out", tmp_path / "t.json"]
        status, out, err = command(capsys, "traffic", *arguments)
    assert status == 2 and "broke before" in err and "unfinished" in out
    assert [held.users for held in FORMAT.load(tmp_path / "t.json").rounds] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--users", "1,x"], "users must be"),
        (["--users", ""], "Users must be"),
        (["--users", "0"], "users must be"),
        (["--rounds", "1"], "rounds must be"),
        (["--requests", "90000"], "the limit is"),
        (["--target", "nope"], "does not serve 'nope'"),
    ],
)
def test_bad_input_is_refused_before_any_load_and_leaves_the_file_alone(capsys, tmp_path, flags, said):
    (tmp_path / "t.json").write_text("mine")
    with engines.pair() as servers:
        status, _, err = command(capsys, "traffic", *naming(*servers), *flags, "--out", tmp_path / "t.json")
    assert status == 2 and said in err and not servers[0].asked and (tmp_path / "t.json").read_text() == "mine"


def test_rounds_reach_the_disk_as_they_finish_and_nothing_imports_torch(tmp_path):
    saved = tmp_path / "t.json"
    script = "import sys; from specviz import cli; cli.main(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    with engines.pair(fault=lambda number, body: "stall" if number > 6 else None) as servers:
        arguments = ["traffic", *naming(*servers), "--users", "1", *SMALL, "--out", saved, "--json"]
        with subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE) as process:
            while not saved.exists() and process.poll() is None:
                time.sleep(0.05)
            assert len(FORMAT.load(saved).rounds) == 1
            process.send_signal(signal.SIGTERM)
            figures = json.loads(process.stdout.read())
    assert process.returncode == 0 and not figures["finished"] and len(figures["rows"]) == 2


def test_a_measurement_reopens_and_exports(capsys, tmp_path):
    saved, page, table = (tmp_path / name for name in ("t.json", "t.html", "t.csv"))
    with engines.pair() as servers:
        measured = command(capsys, "traffic", *naming(*servers), "--users", 1, *SMALL, "--out", saved, "--json")[1]
    assert command(capsys, "replay", saved, "--json", "--html", page, "--csv", table)[:2] == (0, measured)
    assert all(json.loads(measured)["decisions"][0]["headline"] in file.read_text("utf-8") for file in (page, table))


@pytest.mark.parametrize(
    ("kind", "figures"),
    [
        ("vllm", {"drafted": 12, "accepted": 6, "rejected": 3, "alpha": 6 / 9, "target_passes": 5, "draft_cost": None}),
        ("sglang", {"drafted": 12, "accepted": 6, "rejected": None, "alpha": None, "tokens_per_pass": 11 / 5}),
        ("other", {"drafted": None, "acceptance_rate": None, "tokens_per_pass": None, "target_passes": None}),
    ],
)
def test_a_race_gives_the_figures_that_the_server_told_and_no_others(capsys, tmp_path, kind, figures):
    with engines.pair(kind) as servers:
        arguments = ["--prompt", "Hi", "--max-new-tokens", 11, "--out", tmp_path / "run.json", "--json"]
        status, out, _ = command(capsys, "race", *naming(*servers), *arguments)
    summary = json.loads(out)
    assert status == 0 and summary["identical"] and figures.items() <= summary["speculative"].items()
    assert engines.text(11) in command(capsys, "replay", tmp_path / "run.json")[1]


def test_a_race_that_fails_prints_and_saves_what_it_had_and_imports_no_torch(tmp_path):
    script = "import sys; from specviz import cli; print(cli.main(sys.argv[1:]), 'torch' in sys.modules)"
    with engines.pair(fault=lambda number, body: "break" if number == 2 else None) as servers:
        arguments = ["race", *naming(*servers), "--prompt", "Hi", "--out", tmp_path / "run.json"]
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.stdout.endswith("2 False\n") and engines.text(4) in done.stdout and "broke before" in done.stderr
    assert runs.FORMAT.load(tmp_path / "run.json").plain.stop_reason == "length"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "needs both"),
        (["--speculative-server", "127.0.0.1:2", "--draft-length", "3"], "--draft-length does not apply"),
    ],
)
def test_a_race_refuses_flags_that_servers_cannot_honour(capsys, flags, said):
    status, _, err = command(capsys, "race", "--prompt", "Hi", "--plain-server", "127.0.0.1:1", *flags)
    assert status == 2 and said in err
