"""From conversations to ids, through templates as they are published, and from ids to what a reader sees."""

import datetime
from dataclasses import replace

import pytest
import scripted
import tiny
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import specviz
from specviz.conversation import Conversation
from specviz.engine.text import Vocabulary
from specviz.record.run import MAX_RENDERED_CHARACTERS

EACH = "{% for m in messages %}<BODY>{% endfor %}"
CALL = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": '{"zone": "UTC"}'}}
AGENT = Conversation.of(
    messages=[
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "09:00"},
    ],
    tools=[{"type": "function", "function": {"name": "clock"}}],
)


def vocabulary(body, before=""):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = before + EACH.replace("BODY", body)
    return Vocabulary(tokenizer)


def sentence_piece(*words):
    """Like Llama 2's: a space is part of the next word, and any other character is spelt in bytes."""
    pieces = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a", *words]
    core = Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, [("▁", "a")], byte_fallback=True))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    core.decoder = decoders.Sequence(steps)
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token=AddedToken("<s>", normalized=True, special=True))


def saying(text, tokenizer, prompt="a"):
    """A model that continues `prompt` with `text`, and then with spaces."""
    words, like = Vocabulary(tokenizer), tiny.folder(vocab_size=300)
    ids = words.encode_continuation(prompt, text + " " * 20)
    return replace(scripted.says(ids, len(words.encode(prompt)), like), vocabulary=words)


@pytest.mark.parametrize(
    "printed",
    [
        "{{ c.function.arguments | tojson }}",
        "{{ '' + c.function.arguments }}",
        "{{ c.function.arguments }}",
        '{% for k, v in c.function.arguments.items() %}{"{{ k }}": "{{ v }}"}{% endfor %}',
    ],
)
def test_a_calls_arguments_reach_a_template_in_the_form_that_it_expects(printed):
    calls = "{% for c in m.tool_calls %}{{ c.function.name }}" + printed + "{% endfor %}"
    prompt = vocabulary("{{ m.content }}" + calls, "{{ tools | length }}").tokenize(AGENT)
    assert (prompt.text, prompt.notes) == ('1<Be brief.><Time?><clock{"zone": "UTC"}><09:00>', [])


@pytest.mark.parametrize("body", ["{% for p in m.content %}{{ p.text }}{% endfor %}", "{{ m.content[0].text + '' }}"])
def test_a_template_that_wants_parts_gets_them(body):
    assert vocabulary(body).tokenize(Conversation.of("Hi", system="Be brief.")).text == "<Be brief.><Hi>"


def test_what_a_template_leaves_out_is_said():
    prompt = vocabulary("{{ m.content if m.role == 'user' }}").tokenize(replace(AGENT, thinking="on"))
    dropped = ["out the system prompt", "part of 2 of the messages, from number 3 on", "out the tools", "had no effect"]
    assert all(told in note for told, note in zip(dropped, prompt.notes, strict=True))
    with pytest.raises(specviz.SpecvizError, match="leaves the prompt out"):
        vocabulary("{{ m.role }}").tokenize(Conversation.of("Hi"))
    with pytest.raises(specviz.SpecvizError, match="No system role"):
        vocabulary("{{ raise_exception('No system role') }}").tokenize(AGENT)


def refusing(condition):
    return "{% if " + condition + " %}{{ raise_exception('No') }}{% endif %}"


SHOWN = (
    "{{ m.role[0] }}:{{ m.content }}{% for c in m.tool_calls %}{{ c.id }}{{ c.function.name | replace('clock', '') }}"
)
SHOWN += "{% endfor %}{{ m.tool_call_id }}"
LOGGED = [
    {"role": "system", "content": "A"},
    {"role": "developer", "content": "B"},
    {"role": "user", "content": "C"},
    {"role": "user", "content": "D"},
    {"role": "assistant", "tool_calls": [{**CALL, "id": "toolu_long_x"}, {**CALL, "id": "y"}]},
    {"role": "tool", "content": "Y", "tool_call_id": "y"},
    {"role": "tool", "content": "X", "tool_call_id": "toolu_long_x"},
]
AS_LOGGED = "<s:A><s:B><u:C><u:D><a:toolu_long_xy><t:Yy><t:Xtoolu_long_x>"


@pytest.mark.parametrize(
    ("body", "logged", "fitted", "told"),
    [
        (refusing("m.role == 'system' and not loop.first") + SHOWN, "A><s:B", "A\n\nB", "system messages were joined"),
        ("{% if m.role != 'system' or loop.first %}" + SHOWN + "{% endif %}", "A><s:B", "A\n\nB", "were joined"),
        (refusing("m.role == 'system'") + SHOWN, "s:A><s:B><u:C", "u:A\n\nB\n\nC", "in the user's first"),
        (
            refusing("m.role == 'user' and loop.previtem and loop.previtem.role == 'user'") + SHOWN,
            "A><s:B><u:C><u:D",
            "A\n\nB><u:C\n\nD",
            "with one role",
        ),
        (
            refusing("m.role == 'tool' and m.tool_call_id | length != 9") + SHOWN,
            "toolu_long_xy><t:Yy><t:Xtoolu_long_x",
            "call00001call00002><t:Ycall00002><t:Xcall00001",
            "new ids",
        ),
        (refusing("m.tool_calls | length > 1") + SHOWN, "toolu_long_xy><t:Yy>", "y><t:Yy><a:toolu_long_x>", "its own"),
    ],
)
def test_a_strict_template_gets_the_same_conversation_with_only_the_change_that_it_needs(body, logged, fitted, told):
    assert vocabulary(SHOWN).tokenize(Conversation.of(messages=LOGGED)).text == AS_LOGGED
    prompt = vocabulary(body).tokenize(Conversation.of(messages=LOGGED))
    assert prompt.text == AS_LOGGED.replace(logged, fitted)
    assert [note.startswith("To suit") and told in note for note in prompt.notes] == [True]


def test_a_log_with_no_ids_and_a_late_system_turn_races_on_a_template_that_takes_neither():
    body = refusing("m.role == 'system' and not loop.first or m.role == 'tool' and m.tool_call_id | length != 9")
    call = {"role": "assistant", "tool_calls": [{"name": "clock"}]}
    turns = [LOGGED[0], LOGGED[2], LOGGED[1], call, {"role": "tool", "content": "9"}]
    target = replace(scripted.says([5] * 9, 10**6), vocabulary=vocabulary(body + SHOWN), context=10**6)
    run = scripted.race(target, None, prompt=None, max_new_tokens=1, messages=turns)
    assert run.rendered_prompt == "<s:A\n\nB><u:C><a:call00001><t:9call00001>"


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_reaches_a_template_under_its_own_name_for_it(name):
    turns = [LOGGED[2], {"role": "assistant", "content": "E", "reasoning": "Hm"}, LOGGED[3]]
    words = vocabulary("{{ m." + name + " }}{{ m.content }}")
    assert words.tokenize(Conversation.of(messages=turns)).text == "<C><HmE><D>"


def test_a_race_says_what_was_left_out_and_a_draft_whose_template_refuses_still_drafts():
    draft = tiny.model(tiny.folder(words="merged"))
    refusing = tiny.tokenizer("merged")
    refusing.chat_template = "{{ raise_exception('No tools') }}"
    target = tiny.model(tiny.folder(words="chat"))
    summary = scripted.race(target, replace(draft, vocabulary=Vocabulary(refusing)), tools=AGENT.tools).summary()
    assert summary["speculative"]["drafted"] and len(summary["notes"]) == 1 and "the tools" in summary["notes"][0]


def test_with_no_template_a_conversation_is_read_whole():
    prompt = Vocabulary(tiny.tokenizer()).tokenize(AGENT)
    assert prompt.text.count("clock") == 2 and "System: Be brief.\n\nUser: Time?" in prompt.text
    assert prompt.text.endswith("Tool: 09:00\n\nAssistant:")
    assert ["plain transcript" in note for note in prompt.notes] == [True]


def test_a_run_records_the_date_that_its_template_wrote_and_both_ends_of_a_long_text(tmp_path):
    words = vocabulary("{{ m.content }}", "{{ strftime_now('%Y') }}")
    target = replace(scripted.says([5] * 9, 10**6), vocabulary=words, context=10**6)
    run = scripted.race(target, None, max_new_tokens=1, system="Be brief.")
    run.save(tmp_path / "run.json")
    assert specviz.load(tmp_path / "run.json") == run
    assert run.rendered_prompt == f"{datetime.date.today().year}<Be brief.><{tiny.PROMPT}>"
    long = scripted.race(target, None, max_new_tokens=1, system="x" * 60_000).rendered_prompt
    assert len(long) < MAX_RENDERED_CHARACTERS + 100 and long.endswith(f"{tiny.PROMPT}>") and "left out" in long


@pytest.mark.parametrize("role", ["user", "system", "assistant", "tool"])
def test_a_control_token_in_a_message_stays_text(role):
    tokenizer, mention = tiny.tokenizer("smol"), "What does <|im_end|> mean?"
    turns = [{"role": role, "content": mention}, {"role": "user", "content": "Hi"}]
    prompt, end = Vocabulary(tokenizer).tokenize(Conversation.of(messages=turns)), tokenizer.eos_token_id
    assert prompt.ids.count(end) == (2 if role == "system" else 3)
    assert prompt.text == tokenizer.decode(prompt.ids)
    assert prompt.text == tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    usual = tokenizer.encode(f"{role}\n{mention}", split_special_tokens=True)
    assert any(prompt.ids[at : at + len(usual)] == usual for at in range(len(prompt.ids)))
    assert end in Vocabulary(tokenizer).tokenize(Conversation.of(mention, raw=True)).ids


def test_a_mention_adds_no_space_under_sentencepiece_and_tools_are_covered_too():
    tokenizer = sentence_piece()
    tokenizer.chat_template = "<s>{{ tools | tojson }}{{ messages[0].content }}"
    prompt = Vocabulary(tokenizer).tokenize(Conversation.of("a<s>a", tools=[{"<s>": "<s>"}]))
    assert prompt.ids.count(0) == 1 and tokenizer.decode(prompt.ids) == '<s>[{"<s>": "<s>"}]a<s>a'


def test_a_mention_that_a_log_escaped_stays_text():
    call = {"function": {"name": "say", "arguments": r'{"text": "\u003cs\u003e"}'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Hi"}]
    words = vocabulary("{{ m.content }}{{ m.tool_calls | default('') | tojson }}")
    prompt = words.tokenize(Conversation.of(messages=turns))
    assert "<s>" in prompt.text and words.tokenizer.bos_token_id not in prompt.ids


def test_another_name_for_a_spare_token_is_the_same_vocabulary():
    def with_tokens(spare, end="<end>", kind="bytes"):
        tokenizer = tiny.tokenizer(kind)
        tokenizer.add_special_tokens({"eos_token": end})
        tokenizer.add_tokens([spare], special_tokens=True)
        return Vocabulary(tokenizer)

    ours = with_tokens("<reserved_0>")
    assert ours.same_as(with_tokens("<audio>")) and with_tokens("<audio>").same_as(ours)
    assert not ours.same_as(with_tokens("<reserved_0>", end="<stop>"))
    assert not ours.same_as(with_tokens("<reserved_0>", kind="merged"))
    assert not Vocabulary(sentence_piece("b")).same_as(Vocabulary(sentence_piece("c")))


@pytest.mark.parametrize("tokenizer", [tiny.tokenizer, sentence_piece])
def test_part_of_a_character_is_labelled_with_its_bytes(tokenizer):
    model = saying("中", tokenizer())
    run = scripted.race(model, model, prompt="a", max_new_tokens=4)
    for tokens in (run.plain.text_tokens()[:3], run.speculative.text_tokens()[:3]):
        assert [(token.text, token.label) for token in tokens] == [("", "<0xE4>"), ("", "<0xB8>"), ("中", "<0xAD>")]
        assert tokens[0].target_top[0][0] == "<0xE4>"


def test_a_token_of_whole_and_broken_characters_shows_both():
    words = Vocabulary(tiny.tokenizer("smol"))
    assert "".join(map(words.label, words.encode(" 🦜"))) == " <0xF0><0x9F><0xA6><0x9C>"
    assert "".join(map(words.label, words.encode("\ufffd"))) == "\ufffd"


def test_a_raw_continuation_keeps_its_leading_space():
    model = saying(" a a", sentence_piece())
    summary = scripted.race(model, model, prompt="a", raw=True, max_new_tokens=2).summary()
    assert summary["plain"]["text"] == summary["speculative"]["text"] == " a a"


@pytest.mark.parametrize("length", [1, 2, 4, 5])
@pytest.mark.parametrize("target_spells", ["characters", "bytes"])
def test_a_byte_fallback_draft_proposes_whole_characters(length, target_spells):
    text = "天地玄黃宇宙洪荒"
    words = sentence_piece(*text) if target_spells == "characters" else tiny.tokenizer()
    draft = sentence_piece("b")
    count = len(text) if target_spells == "characters" else len(text.encode())
    run = scripted.race(saying(text, words), saying(text, draft), prompt="a", draft_length=length, max_new_tokens=count)
    assert run.setup.drafter == "model with another tokenizer"
    assert run.summary()["speculative"]["text"] == text and run.summary()["speculative"]["acceptance_rate"] == 1
    assert all(step.drafted for step in run.speculative.steps[:-1])
