"""The printed settings. llama.cpp's are run in tests/backends/server/test_llama_server.py."""

import ast
import json
import shlex
from dataclasses import replace

import made_up
import pytest
import tiny

from specviz import cli, prompts
from specviz.analysis.comparison.recipes import of_comparison, recipes
from specviz.analysis.comparison.report import report
from specviz.record.comparison import Candidate, Source
from specviz.recordings import recorded
from specviz.ui.views.comparison import exported_view


def by_engine(*arguments):
    return {recipe.engine: recipe for recipe in recipes(*arguments)}


def after(flag, line):
    words = shlex.split(line)
    return words[words.index(flag) + 1]


@pytest.mark.parametrize("engine", ["vLLM", "SGLang", "llama.cpp"])
@pytest.mark.parametrize(("precision", "signs"), [("int8", ("fp8", "Q8_0")), ("nf4", ("bitsandbytes", "Q4_K_M"))])
def test_each_server_in_turn_has_the_whole_machine_the_measured_precision_and_the_same_cap(engine, precision, signs):
    plain, first, speculating, second = by_engine("org/big", Candidate("org/small"), 5, precision)[
        engine
    ].code.splitlines()
    assert signs[engine == "llama.cpp"] in plain and "small" not in plain and "small" in speculating
    assert speculating.startswith(plain) and "mem" not in speculating
    alone, against = (cli.parser().parse_args(shlex.split(line)[1:]) for line in (first, second))
    assert alone.out == against.against and alone.speculative_server is None
    assert {url.rpartition(":")[2] for url in (alone.plain_server, *against.speculative_server)} == {
        after("--port", plain)
    }
    cap = {"vLLM": "--max-num-seqs", "SGLang": "--max-running-requests", "llama.cpp": "-np"}[engine]
    assert after(cap, plain) == alone.users.rpartition(",")[2]


@pytest.mark.parametrize("source", [None, Source("-my $log.csv", "the ask", "windows-1250")])
def test_the_traffic_line_has_the_users_prompts_and_the_servers_room_for_them(source):
    comparison = made_up.scored({"org/small": ["0000", "0000"]})
    comparison.source, comparison.answers[0].prompt_tokens = source, 9000
    figures = report(comparison)
    serve, line, *_ = figures["recipes"][0]["code"].splitlines()
    options = cli.parser().parse_args(shlex.split(line)[1:])
    assert figures["verdict"].startswith("Do not speculate") and after("--max-model-len", serve) == "16384"
    assert Source(options.prompts, options.column, options.encoding) == (source or Source("specviz-comparison.json"))
    assert ("Save this comparison" in figures["recipes"][0]["note"]) == (source is None)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7, "top_p": 0.9, "top_k": 40, "repetition_penalty": 1.1, "seed": 0},
        {"raw": True, "max_new_tokens": 1500},
        {"thinking": "off"},
    ],
)
def test_the_traffic_line_measures_what_was_compared(settings):
    comparison = made_up.scored({"org/small": ["0000", "0000"]})
    comparison.settings = replace(comparison.settings, **settings)
    serve, line, *_ = of_comparison(comparison, "org/small", 4, "none")[0].code.splitlines()
    options = cli.parser().parse_args(shlex.split(line)[1:])
    assert settings.items() <= vars(options).items() and int(after("--max-model-len", serve)) > options.max_new_tokens


def test_a_16_bit_model_in_llama_cpp_gets_slots_with_which_both_servers_read_prompts_alike():
    plain = by_engine("org/big", Candidate("org/small"), 4)["llama.cpp"].code.splitlines()[0]
    assert (after("-np", plain), after("-c", plain)) == ("16", str(16 * 2048))


def test_a_saved_comparison_serves_as_a_file_of_its_prompts():
    assert prompts.load(str(recorded.FOLDER / "tickets.json")).prompts == prompts.suites()["tickets"]


def test_a_pair_whose_vocab_size_differs_gets_only_settings_that_can_start():
    found = by_engine("Qwen/Qwen2.5-7B", Candidate("Qwen/Qwen2.5-0.5B", same_vocab_size=False), 4, "nf4")
    assert all(not found[engine].code and "vocab_size" in found[engine].note for engine in ("vLLM", "SGLang"))
    assert found["llama.cpp"].code and found["transformers"].code


@pytest.mark.parametrize("same_vocab_size", [False, True])
def test_only_transformers_takes_another_tokenizer_and_only_of_another_size(same_vocab_size):
    found = recipes("t", Candidate("d", same_tokenizer=False, same_vocab_size=same_vocab_size), 5)
    assert [bool(recipe.code) for recipe in found] == [False, False, False, not same_vocab_size]


@pytest.mark.parametrize(
    ("name", "method", "served_as", "sglang"),
    [
        ("a/b", "eagle3", "eagle3", "EAGLE3"),
        ("a/b", "dflash", "dflash", "DFLASH"),
        ("a/b", "dspark", "dspark", "DSPARK"),
        ("a/b", "dflash2", "dflash", "DFLASH"),
        ("mtp", "mtp", "mtp", "EAGLE"),
    ],
)
def test_each_kind_of_head_has_its_commands(name, method, served_as, sglang):
    found = by_engine("a/target", Candidate(name, method=method), 3, "nf4")
    assert json.loads(after("--speculative-config", found["vLLM"].code))["method"] == served_as
    assert after("--spec-type", found["llama.cpp"].code) == f"draft-{served_as}"
    assert ("Older builds" in found["llama.cpp"].note) == (served_as in ("dflash", "dspark"))
    line = found["SGLang"].code.splitlines()[2]
    assert (after("--speculative-algorithm", line), after("--speculative-num-draft-tokens", line)) == (sglang, "4")
    assert ("--speculative-dspark-block-size 3" in line) == (method == "dspark")


@pytest.mark.parametrize("method", [None, "eagle3", "dflash", "dspark", "dflash2"])
def test_sglang_takes_a_draft_checkpoint_as_published_though_its_context_is_short(method):
    line = by_engine("a/target", Candidate("a/b", method=method), 3, "nf4")["SGLang"].code.splitlines()[2]
    assert line.startswith("SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1 python ")
    assert after("--speculative-draft-model-quantization", line) == "unquant"
    assert after("--speculative-draft-load-format", line) == "auto"


def test_sglangs_ngram_is_not_passed_off_as_lookup_and_is_sent_no_prompt_twice():
    found = by_engine("a/target", Candidate("lookup"), 3)
    assert "not prompt lookup" in found["SGLang"].note and "sent twice" in found["SGLang"].note
    assert "--prefix-cache on" in found["SGLang"].code and "--prefix-cache" not in found["vLLM"].code


def test_an_awkward_name_stays_one_word():
    name = '/my models/it\'s $(rm -rf x)\n{"draft"}'
    found = by_engine(name + "2", Candidate(name), 5)
    assert after("serve", found["vLLM"].code) == name + "2"
    config = json.loads(after("--speculative-config", found["vLLM"].code))
    assert config == {"method": "draft_model", "model": name, "num_speculative_tokens": 5}
    assert after("--speculative-draft-model-path", found["SGLang"].code) == name
    assert after("--speculative-num-draft-tokens", found["SGLang"].code) == "6"
    nodes = ast.walk(ast.parse(found["transformers"].code))
    assert {name, name + "2"} <= {node.value for node in nodes if isinstance(node, ast.Constant)}


@pytest.mark.parametrize(
    ("draft", "precision"),
    [
        (lambda: Candidate(tiny.folder(words="chat", noise=0.012)), "none"),
        (lambda: Candidate("lookup"), "none"),
        (lambda: Candidate(tiny.folder(words="chat", vocab_size=320), same_vocab_size=False), "none"),
        pytest.param(lambda: Candidate(tiny.folder(words="chat")), "int8", marks=pytest.mark.long),
        pytest.param(lambda: Candidate(tiny.folder(words="chat")), "nf4", marks=pytest.mark.long),
    ],
)
def test_the_transformers_script_runs_exactly_as_printed(capsys, draft, precision):
    script, names = by_engine(tiny.folder(words="chat"), draft(), 3, precision, precision)["transformers"].code, {}
    exec(script, names)
    lines = [line.split(" ", 3) for line in capsys.readouterr().out.splitlines()]
    assert [line[0] for line in lines] == ["warm-up", "plain", "speculating"]
    assert precision != "none" or lines[1][3] == lines[2][3]
    assert getattr(names["model"], "is_quantized", False) == (precision != "none")


@pytest.mark.long
def test_the_transformers_script_runs_for_a_draft_with_another_tokenizer(capsys):
    draft = Candidate(tiny.GPT2, same_tokenizer=False, same_vocab_size=False)
    exec(by_engine(tiny.SMOL, draft, 3)["transformers"].code, {})
    assert "def reverse" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize("path", ["/home/someone/clients/log.csv", "C:\\Users\\someone\\log.csv"])
def test_an_exported_page_names_the_prompts_file_but_not_its_folder(path):
    comparison = made_up.scored({"org/small": ["0000", "0000"]})
    comparison.source = Source(path)
    page = json.dumps(exported_view(comparison))
    assert "--prompts log.csv" in page and "someone" not in page and comparison.source.name == path
