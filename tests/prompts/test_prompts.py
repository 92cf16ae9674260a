"""Prompt files as people save them."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from written import parsed

from specviz import SpecvizError, prompts
from specviz.prompts import Prompt

FIRST, SECOND = "Où est le café, s’il vous plaît?", 'Say "hi";\nthen stop'
EXPECTED = [Prompt(FIRST, "chat"), Prompt(SECOND, "code")]
CSV = f'prompt,category\n"{FIRST}",chat\n"Say ""hi"";\nthen stop",code\n'


def lines(make):
    return "\n".join(json.dumps({**make(p.prompt), "Category": p.category}, ensure_ascii=False) for p in EXPECTED)


FORMS = {
    "clean.csv": CSV,
    "semicolons.CSV": f'Category;PROMPT;\nchat;{FIRST};\n;;\n\ncode;"Say ""hi"";\nthen stop";\n',
    "title.csv": "My prompts, December\n\n" + CSV,
    "one-word-title.csv": "Prompts,\n" + CSV,
    "excel.csv": "sep=,\n" + CSV.replace("prompt,", " Question , "),
    "tabs.tsv": f'id\tprompt\tcategory\n1\t{FIRST}\tchat\n2\t"Say ""hi"";\nthen stop"\tcode',
    "unicode-text.txt": f'prompt\tcategory\n{FIRST}\tchat\n"Say ""hi"";\nthen stop"\tcode',
    "prompt.jsonl": lines(lambda text: {"prompt": text}),
    "question.JSONL": "\n\n" + lines(lambda text: {"Question": text}) + "\n\n",
    "turns.jsonl": lines(lambda text: {"question_id": 1, "turns": [text, "And again?"]}),
    "chat.jsonl": lines(lambda text: {"messages": [{"role": "user", "content": text}]}),
    "parts.json": lines(lambda text: {"messages": [{"role": "user", "content": [{"type": "text", "text": text}]}]}),
    "list.json": json.dumps([prompt.entry() for prompt in EXPECTED], indent=2),
    "wrapped.json": json.dumps({"name": "mine", "prompts": [prompt.entry() for prompt in EXPECTED]}),
    "misnamed.txt": lines(lambda text: {"prompt": text}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_in_every_encoding_gives_the_same_prompts(name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16le", "utf-16be", "windows-1252"):
        for newline in ("\n", "\r\n", "\r"):
            data = FORMS[name].replace("\n", newline).encode(encoding)
            named = None if encoding in ("utf-8", "utf-8-sig", "utf-16") else encoding
            assert prompts.parse_file(data, name, encoding=named).prompts == EXPECTED, encoding


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "One, two\n\n  \nThree\n"),
        ("a.csv", "prompt\nOne, two\nThree"),
        ("a.csv", 'Prompts\n\nPrompt\n"One, two"\nThree'),
        ("a.csv", '"One, two"\nThree'),
        ("a.json", '["One, two", "Three"]'),
    ],
)
def test_prompts_alone(name, text):
    assert parsed(text.encode(), name) == [Prompt("One, two"), Prompt("Three")]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"prompt,question\na,b", "Line 2 is ambiguous: 'prompt', 'question'"),
        ("a.csv", b"left,right\na,b", "line 1 has 'left', 'right'"),
        ("a.csv", b"prompt,category\na,b\nOne, two,chat", "Line 3 has more cells"),
        ("a.csv", b'prompt,category\n"never closed,b\nc,d', "line 2 has a double quote"),
        ("a.csv", b"prompt,category\n,chat", "Line 2 has nothing"),
        ("a.jsonl", b'{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "Line 2 is not valid JSON"),
        ("a.jsonl", b'{"prompt": "a"}\n\n{"title": "b"}', "Line 3 has no prompt"),
        ("a.jsonl", b'{"prompt": "a", "question": "b"}', "Line 1 is ambiguous"),
        ("a.jsonl", b'{"prompt": "\\ud800"}', "surrogate"),
        ("a.txt", "Où est le café\n".encode() + "Un café".encode("windows-1252"), "Line 2 is not utf-8"),
        ("a.json", b"[" * 5000, "nested"),
        ("a.xlsx", b"PK\x03\x04", "workbook"),
        ("a.txt", b"\n \n", "no prompts"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_place(name, data, cause):
    with pytest.raises(SpecvizError, match=cause):
        parsed(data, name)


@pytest.mark.parametrize(
    ("name", "unit", "cause"),
    [
        ("a.txt", b"a\n", "too many"),
        ("a.csv", b"a\n", "too many"),
        ("a.json", b"[", "too many"),
        ("a.jsonl", b'"a"\n', "too many"),
    ],
)
def test_huge_files_are_refused_in_bounded_memory(name, unit, cause):
    data = unit * (prompts.MAX_FILE_BYTES // len(unit))
    tracemalloc.start()
    try:
        with pytest.raises(SpecvizError, match=cause):
            parsed(data, name)
        assert tracemalloc.get_traced_memory()[1] < 10 * len(data)
    finally:
        tracemalloc.stop()
    with pytest.raises(SpecvizError, match="limit is 10 MB"):
        parsed(data + unit, name)


@settings(max_examples=500, deadline=5000)
@given(
    st.sampled_from(list(FORMS)),
    st.sampled_from(["", *FORMS.values()]),
    st.integers(0, 200),
    st.integers(0, 30),
    st.binary(max_size=30) | st.text('{}[]",;:\t\n\\ prompt01', max_size=20).map(str.encode),
)
def test_any_input_gives_prompts_or_a_message(name, text, at, dropped, spliced):
    data = text.encode()
    try:
        found = parsed(data[:at] + spliced + data[at + dropped :], name)
    except SpecvizError as error:
        assert len(str(error)) < 600
    else:
        assert found and all(prompt.prompt.strip().encode() for prompt in found)


def test_the_quick_suite_has_one_prompt_of_each_kind():
    kinds = ["chat", "code", "maths", "summarising", "editing", "translation"]
    assert [prompt.category for prompt in prompts.load("quick").prompts] == kinds
    with pytest.raises(SpecvizError, match="the suites are"):
        prompts.load("poetry")


def test_a_code_fence_around_the_whole_file_is_not_a_prompt():
    assert parsed(b"```csv\nprompt\nOne\n```\n", "a.csv") == [prompts.Prompt("One")]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"prompt\nA stray\0 NUL\n", "NUL bytes"), (b"category\nchat", "only one")]
)
def test_a_file_that_could_only_be_misread_is_refused(data, cause):
    with pytest.raises(SpecvizError, match=cause):
        parsed(data, "a.csv")
