"""Data sets, logs and batch files as the field saves them, and the account that is given of each."""

import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from written import parsed

import specviz
from specviz import SpecvizError, prompts
from specviz.cli import main
from specviz.prompts import Prompt
from specviz.prompts.decoding import ENCODINGS


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def read(value, name="a.json", **choices):
    text = value if isinstance(value, str) else json.dumps(value)
    return prompts.parse_file(text.encode(), name, **choices)


def texts(*arguments, **choices):
    return [prompt.prompt for prompt in read(*arguments, **choices).prompts]


FOUR = [
    turn("system", "Answer in French."),
    turn("user", "Hi"),
    turn("assistant", "Salut"),
    turn("user", "Name a colour."),
]
LOGGED = [*FOUR, turn("assistant", "Bleu")]
SHARED = [
    {"from": {"user": "human", "assistant": "gpt"}.get(t["role"], "system"), "value": t["content"]} for t in LOGGED
]
BLOCKS = [turn(t["role"], [{"type": "text", "text": t["content"]}]) for t in FOUR]


@pytest.mark.parametrize(
    "record",
    [
        FOUR,
        {"messages": FOUR},
        {"messages": LOGGED, "prompt": "Hi"},
        {"model": "m", "messages": [turn("developer", "Answer in French."), *BLOCKS[1:]]},
        {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": FOUR}},
        {"custom_id": "1", "body": {"instructions": "Answer in French.", "input": FOUR[1:]}},
        {"system": "Answer in French.", "messages": BLOCKS[1:], "max_tokens": 9},
        {"requests": [{"custom_id": "1", "params": {"system": BLOCKS[0]["content"], "messages": FOUR[1:]}}]},
        {"request": {"body": {"messages": FOUR}}, "response": {"text": "Bleu"}},
        {"id": "x", "conversations": SHARED},
        {"conversation_id": "x", "conversation": LOGGED, "openai_moderation": [{"flagged": False}]},
        {"prompt": FOUR, "completion": LOGGED[-1:]},
        {"instruction": "Name a colour.", "input": "", "system": "Answer in French.", "history": [["Hi", "Salut"]]},
        {"messages": [FOUR]},
        {"messages": {"0": FOUR}},
        "\n".join(map(json.dumps, FOUR)),
    ],
)
def test_a_conversation_is_kept_whole_up_to_its_last_user_turn(record):
    assert read(record).prompts == [Prompt("Name a colour.", None, tuple(FOUR))]


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda turns: "[" + "\n ".join(map(repr, turns)) + "]"])
def test_a_conversation_in_a_cell(spell):
    cell = spell(LOGGED).replace('"', '""')
    assert read(f'id,messages\n1,"{cell}"', "a.csv").prompts[0].messages == tuple(FOUR)


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Now", "parameters": SCHEMA}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
AGENT = [turn("user", "Oslo?"), turn("assistant", "", tool_calls=[CALL]), turn("tool", "3 C", tool_call_id="c1")]
TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [AGENT[0], {**AGENT[1], "content": None}, AGENT[2], turn("assistant", "Cold")], "tools": TOOLS},
        {
            "tools": [{"name": "weather", "description": "Now", "input_schema": SCHEMA}],
            "messages": [
                AGENT[0],
                turn("assistant", [{"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}]),
                turn(
                    "user", [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "3 C"}]}]
                ),
            ],
        },
        {
            "tools": [{"type": "function", **FUNCTION}, {"type": "web_search"}],
            "input": [
                AGENT[0],
                {"type": "function_call", "call_id": "c1", **CALL["function"]},
                {"type": "function_call_output", "call_id": "c1", "output": "3 C"},
            ],
        },
    ],
)
def test_tools_calls_and_results_come_out_in_one_shape_that_reads_back(record, tmp_path):
    (tmp_path / "m").write_text(json.dumps(record))
    [prompt] = prompts.load_messages(tmp_path / "m").prompts
    assert prompt.entry() == {"prompt": "Oslo?", "category": None, "messages": AGENT, "tools": TOOLS}
    assert read([prompt.entry()]).prompts == [prompt]
    assert prompt.conversation().tools == tuple(TOOLS)


def test_sharegpt_with_tools():
    said = [("human", "Oslo?"), ("function_call", '{"name": "weather", "arguments": {}}'), ("observation", "3 C")]
    record = {"conversations": [{"from": who, "value": text} for who, text in said], "tools": json.dumps([FUNCTION])}
    [prompt] = read(record).prompts
    assert [message["role"] for message in prompt.messages] == ["user", "assistant", "tool"]
    assert prompt.tools == tuple(TOOLS) and prompt.messages[1]["tool_calls"][0]["function"]["name"] == "weather"


LINES = [
    "Why is grass green?",
    "Write SQL for a table with id, text, category, date",
    "Translate to French: hello, my friend",
    "Answer yes, or no",
]
TWO = ["Name a tree.", "Name a lake."]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.json", {"instruction": "Translate this.", "input": "Good night"}, ["Translate this.\n\nGood night"]),
        ("a.json", [{"instruction": "Sing.", "input": "", "output": "La", "text": "Below is"}], ["Sing."]),
        (
            "a.csv",
            "instruction,context\nShorten this,The shop opens at nine",
            ["Shorten this\n\nThe shop opens at nine"],
        ),
        ("a.json", {"context": "Ice is cold.", "question": "Is it?"}, ["Is it?\n\nIce is cold."]),
        ("a.json", {"problem": "1+1?", "solution": "2", "level": 1}, ["1+1?"]),
        ("a.json", {"question": TWO}, TWO),
        ("a.json", {"body": {"prompt": TWO}}, TWO),
        ("a.json", {"turns": TWO}, TWO[:1]),
        ("a.json", [TWO, TWO[1:]], TWO),
        ("a.json", {"0": TWO[0], "1": TWO[1]}, TWO),
        ("a.json", {"name": "q", "index": [0, 1], "data": TWO}, TWO),
        ("a.json", [[text] for text in TWO], TWO),
        *((name, "\n".join(lines), lines) for name in ("a.txt", "a.csv") for lines in (LINES, [*LINES[1:], LINES[0]])),
        ("a.txt", "Fix it\nid, text, category\nThanks", ["Fix it", "id, text, category", "Thanks"]),
        ("a.txt", "Define\nquestion\nNext", ["Define", "question", "Next"]),
        *(
            ("a.txt", f"{line}\nHello", [line, "Hello"])
            for line in ('["pear", "apple"] sort this list', '{"a": 1} explain', '["a", b] mend this', '["a", "b"]')
        ),
        (
            "a.csv",
            "User message,Type\nWhy is ice slippery?,question\nTell a joke,chat",
            ["Why is ice slippery?", "Tell a joke"],
        ),
        ("a.csv", "Prompt text,Notes\nName a bird,easy\nName a fish,", ["Name a bird", "Name a fish"]),
        ("a.txt", "Prompt text,Notes\nName a bird,easy\nName a fish,", ["Name a bird", "Name a fish"]),
        ("a.csv", "question_id,userPrompt,prompt_tokens\n1,Hi,3", ["Hi"]),
        ("a.csv", "Hi,\nHo,", ["Hi", "Ho"]),
        ("a.txt", 'Prompt\n"Hi" means?', ['"Hi" means?']),
    ],
)
def test_what_is_asked(name, content, expected):
    assert texts(content, name) == expected


ROWS = [{"question": TWO[0], "category": "a", "n": 1}, {"question": TWO[1], "category": "b", "n": None}]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(table, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file, **options)
    return file.getvalue()


TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
FRAMES = {
    "records.json": json.dumps(ROWS),
    "lists.json": json.dumps(COLUMNS),
    "columns.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "index.json": json.dumps(dict(enumerate(ROWS))),
    "split.json": json.dumps({"columns": TABLE[0], "index": [0, 1], "data": TABLE[1:]}),
    "table.json": json.dumps({"schema": {"fields": []}, "data": ROWS}),
    "rows.json": json.dumps(TABLE),
    "nan.jsonl": "\n".join(map(json.dumps, ROWS)).replace("null", "NaN"),
    "a.JSONL.gz": gzip.compress("\n".join(map(json.dumps, ROWS)).encode()),
    "a.csv.gz": gzip.compress(f"question,category,n\n{TWO[0]},a,1\n{TWO[1]},b,".encode()),
    "a.xlsx": workbook(Prompts=TABLE),
    "titled.xlsx": workbook(About=[["Made in May"]], Prompts=[["My prompts"], [], *([None, *row] for row in TABLE)]),
    "a.parquet": parquet(pyarrow.table(COLUMNS)),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_in_any_shape_or_packing(name):
    reading = prompts.parse_file(FRAMES[name].encode() if isinstance(FRAMES[name], str) else FRAMES[name], name)
    assert reading.prompts == [Prompt(TWO[0], "a"), Prompt(TWO[1], "b")]
    assert (reading.used, reading.ignored) == (["question", "category"], ["n"])


def test_conversations_in_parquet():
    table = pyarrow.Table.from_pylist([{"conversation": AGENT}, {"conversation": LOGGED}])
    assert [prompt.messages for prompt in parsed(parquet(table), "a")] == [tuple(AGENT), tuple(FOUR)]


@pytest.mark.parametrize(
    ("name", "content", "column", "expected"),
    [
        (
            "a.csv",
            "Said,Type\nWhy is ice slippery?,question\nTell a joke,chat",
            "said",
            ["Why is ice slippery?", "Tell a joke"],
        ),
        ("a.csv", "Said,Type\nHello,question\nBye,chat", "Said", ["Hello", "Bye"]),
        ("a.csv", "Ask,Notes\nName a bird,easy\nName a fish,", "Ask", ["Name a bird", "Name a fish"]),
        ("a.csv", "Ask;Notes\nName a bird;easy\nName a fish", "Ask", ["Name a bird", "Name a fish"]),
        ("a.csv", "chat,Hello there!\ncode,Sort a list.", "2", ["Hello there!", "Sort a list."]),
        ("a.csv", "prompt,question\na,b", "question", ["b"]),
        ("a.json", [["chat", TWO[0]], ["code", TWO[1]]], "2", TWO),
        ("a.json", {"ask": TWO, "n": [1, 2]}, "ask", TWO),
        ("a.json", [{"ask": "Hi", "n": 1}], "ask", ["Hi"]),
        ("a.json", {"chosen": LOGGED, "rejected": LOGGED}, "chosen", ["Name a colour."]),
    ],
)
def test_an_unclear_column_is_asked_for_and_can_be_given(name, content, column, expected):
    with pytest.raises(SpecvizError, match="Choose the column"):
        read(content, name)
    assert texts(content, name, column=column) == expected
    with pytest.raises(SpecvizError, match="no column 'other'"):
        read(content, name, column="other")


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.json", {"messages": LOGGED}, "the logged answer after it is left out"),
        ("a.json", {"turns": TWO}, "Only the first of the turns"),
        ("a.json", [turn("user", [{"type": "image_url"}, {"type": "text", "text": "What?"}])], "left out: 'image_url'"),
        ("a.csv", "My prompts\nprompt,category\nHi,a", "above the header: 'My prompts'"),
        ("a.csv", ",prompt\n0,Hi", "columns with no name"),
    ],
)
def test_what_is_left_out_is_told(name, content, note):
    assert note in " ".join(map(str, read(content, name).notes))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Łódź", "windows-1250"),
        ("Proč je nebe modré a tráva zelená?", "windows-1250"),
        ("Dlaczego niebo jest niebieskie? Zażółć gęślą jaźń.", "windows-1250"),
        ("为什么天空是蓝色的？", "gbk"),
        ("你好", "gbk"),
        ("為什麼天空是藍色的？", "big5"),
        ("空はなぜ青いのですか？", "shift_jis"),
        ("Напиши стихотворение о зиме", "windows-1251"),
        ("למה השמיים כחולים?", "windows-1255"),
        ("It’s fine", "windows-1252"),
        ("Explique à un élève pourquoi le ciel est bleu. Écris une lettre très polie à ma mère.", "windows-1252"),
    ],
)
def test_an_old_encoding_is_asked_for_and_then_reads_as_typed(text, encoding):
    for data, name in ((text.encode(encoding), "a.txt"), (f"prompt,category\n{text},chat".encode(encoding), "a.csv")):
        with pytest.raises(SpecvizError, match="choose its encoding"):
            prompts.parse_file(data, name)
        assert prompts.parse_file(data, name, encoding=encoding).prompts[0].prompt == text


def test_a_byte_order_mark_overrules_the_name_and_a_name_must_be_an_encoding():
    for marked in ("utf-8-sig", "utf-16"):
        assert prompts.parse_file("Łódź".encode(marked), "a.txt", encoding="windows-1252").prompts == [Prompt("Łódź")]
    assert all(texts("Hi", "a.txt", encoding=name) == ["Hi"] for name in ENCODINGS if "utf-16" not in name)
    for name in ("punycode", "hex", "\udc80"):
        with pytest.raises(SpecvizError, match="no encoding named"):
            read("Hi", "a.txt", encoding=name)


def test_python_is_told_of_its_argument(tmp_path):
    (tmp_path / "a.txt").write_bytes("Hi\nŁódź".encode("windows-1250"))
    with pytest.raises(SpecvizError, match=r'Line 2 is not utf-8.*\(encoding="NAME"\)'):
        specviz.compare(prompts=tmp_path / "a.txt")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.sampled_from(["ÀÁÂÃÄÅ àáâ aÀbÁ", "a\x1b[0m\x1b[1m\x07b é", "# coding: latin-1 é", "+/v8 x", "€±©"])
    | st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff\x1a"))
)
def test_utf8_always_reads_right(text):
    reading = prompts.parse_file(f"({text})".encode(), "a.txt")
    assert reading.prompts == [Prompt(f"({text})")] and not reading.notes


def rezipped(data, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return file.getvalue()


def repeated(text, times):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * times, "int32"), [text])


BOMBS = {
    "gzip": lambda: gzip.compress(b"a" * 1_000_000) * 2000,
    "xlsx": lambda: rezipped(FRAMES["a.xlsx"], lambda part: part.replace(b"tree", b"a" * 11_000_000)),
    "shared strings": lambda: workbook(A=[["prompt"], *[["a" * 30_000]] * 400]),
    "far cells": lambda: workbook(A=[{1: "prompt"}, *[{16_000: "a"}] * 100]),
    "empty cells": lambda: rezipped(
        FRAMES["a.xlsx"], lambda part: part.replace(b"</row>", b"<c/>" * 700_000 + b"</row>")
    ),
    "parquet": lambda: parquet(pyarrow.table({"prompt": repeated("a" * 1_000_000, 9000)}), store_schema=False),
    "one parquet row": lambda: parquet(
        pyarrow.table({"turns": pyarrow.ListArray.from_arrays([0, 9000], repeated("a" * 1_000_000, 9000))})
    ),
    "parquet rows": lambda: parquet(pyarrow.table({"prompt": repeated("a", 100_000)})),
    "shared system prompt": lambda: json.dumps({"system": "a" * 1_000_000, "question": ["a"] * 9000}).encode(),
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_limits_hold_once_unpacked(name):
    with pytest.raises(SpecvizError, match="the limit is"):
        parsed(BOMBS[name](), "a")


@pytest.mark.parametrize("name", ["a.JSONL.gz", "a.xlsx", "a.parquet"])
def test_a_download_that_was_cut_short_is_called_damaged(name):
    with pytest.raises(SpecvizError, match="is damaged"):
        parsed(FRAMES[name][:-20], name)


NAMES = st.sampled_from(
    ["0", "prompt", "messages", "turns", "role", "content", "type", "tools", "function", "name", "body", "data"]
)
WORDS = st.sampled_from(["user", "assistant", "tool", "function_call", "tool_use", "tool_result", "", "[{'a'", None, 1])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4)))
def test_any_json_gives_prompts_or_a_message(value):
    for wrapped in (
        value,
        {"messages": [turn("user", value), turn("assistant", "", tool_calls=value)], "tools": value},
    ):
        try:
            assert all(prompt.prompt.strip() for prompt in prompts.parse_data(wrapped).prompts)
        except SpecvizError as error:
            assert 10 < len(str(error)) < 600


def test_a_category_is_one_however_it_is_typed():
    reading = read("prompt,category\na,Café\nb,cafe\u0301.\nc,code", "a.csv")
    assert [prompt.category for prompt in reading.prompts] == ["Café", "Café", "code"]


def test_a_limit_spreads_over_categories_and_a_higher_one_only_adds():
    ordered = [
        Prompt(f"{category}{n}", category)
        for category, count in zip("abc", (9, 1, 9), strict=True)
        for n in range(count)
    ]
    assert [prompt.prompt for prompt in prompts.spread(ordered, 6)] == ["a0", "a1", "a2", "b0", "c0", "c1"]
    assert all(set(prompts.spread(ordered, n)) < set(prompts.spread(ordered, n + 1)) for n in range(1, 19))
    assert prompts.spread(ordered, None) == ordered


def test_the_command_prints_json_and_tells_the_rest_on_stderr(tmp_path, capsys):
    file = tmp_path / "a.csv"
    file.write_bytes("Dotaz,Typ\nProč je nebe modré a tráva zelená?,x".encode("windows-1250"))
    assert main(["prompts", str(file)]) == 2
    assert "--encoding" in capsys.readouterr().err
    assert main(["prompts", str(file), "--encoding", "windows-1250"]) == 2
    assert "--column" in capsys.readouterr().err
    assert main(["prompts", str(file), "--encoding", "windows-1250", "--column", "dotaz"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == [{"prompt": "Proč je nebe modré a tráva zelená?", "category": None}]
    assert err == "Fields used: Dotaz.\nFields ignored: Typ.\n"
