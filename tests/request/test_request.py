import json

import pytest
import tiny

from specviz import SpecvizError, drafters
from specviz.analysis.comparison.recipes import recipes
from specviz.conversation import Conversation
from specviz.drafters.spec import ModelFree
from specviz.record.comparison import Candidate
from specviz.record.settings import SavedSettings
from specviz.request.request import Request
from specviz.settings import DEFAULTS


def test_flat_options_go_to_their_parts_and_come_back():
    options = {**DEFAULTS, "prompt": "a", "target": "b", "draft": "c", "top_k": 3, "lenience": 0.5, "device": "cpu"}
    request = Request.of(**options)
    assert (request.sampling.top_k, request.decoding.lenience, request.loading.device) == (3, 0.5, "cpu")
    assert request.options() == options
    assert request.changed(draft="lookup", raw=True).options() == {**options, "draft": "lookup", "raw": True}


def test_a_change_is_checked_and_a_misspelt_one_is_not_ignored():
    with pytest.raises(SpecvizError, match="top_p must be"):
        Request.of("a", "b", "c").changed(top_p=2)
    with pytest.raises(TypeError, match="top_q"):
        Request.of("a", "b", "c", top_q=1)


class Careless(ModelFree):
    name = title = "careless"

    def start(self):
        return lambda tokens, limit: [5] * (limit + 9) if len(tokens) % 2 else [5, 10**9, -1]


def test_a_model_free_drafter_cannot_overrun_or_name_a_token_that_the_target_lacks(monkeypatch):
    monkeypatch.setattr(drafters, "NAMED", (Careless(),))
    run = tiny.collect(tiny.race_events(draft="careless", draft_length=3))
    assert run.summary()["speculative"]["token_ids"] == tiny.generate(tiny.folder())
    assert {step.drafted for step in run.speculative.steps[:-4]} == {1, 3}
    assert {recipe.note for recipe in recipes("t", Candidate("careless"), 3)} == {"It has nothing like this drafter."}


CALL = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": '{"zone": "UTC"}'}}
LOG = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "What time"}, {"type": "text", "text": "is it?"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL], "refusal": None},
    {"role": "tool", "content": "09:00", "tool_call_id": "1"},
    {"role": "assistant", "content": "Nine.", "tool_calls": []},
]
TOOLS = [{"type": "function", "function": {"name": "clock"}}]
HI = {"role": "user", "content": "Hi"}


def test_a_logged_conversation_runs_to_its_last_user_or_tool_turn_and_survives_its_options():
    request = Request.of(None, "b", "c", messages=LOG, tools=TOOLS, thinking="off")
    assert request.conversation.messages == (
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "What time\nis it?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        LOG[3],
    )
    assert request.options()["prompt"] == "What time\nis it?"
    assert Request.of(**request.options()) == request == SavedSettings.of(request).request()
    assert request.changed(raw=True).conversation.tools == tuple(TOOLS)
    assert request.changed(prompt="Hi") == Request.of("Hi", "b", "c", thinking="off")


def test_a_system_prompt_goes_ahead_of_the_prompt_and_counts_towards_its_size():
    assert Conversation.of("Hi", system=" ").lone and Conversation.of("Hi").characters == 2
    conversation = Conversation.of("Hi", system="x" * 500)
    assert [turn["role"] for turn in conversation.messages] == ["system", "user"] and conversation.characters > 502
    assert Conversation.of("Hi", tools=[{"x" * 500: [[]] * 500}]).characters > 1000


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "prompt is empty"),
        ({"prompt": "Other", "messages": [HI]}, "not both"),
        ({"messages": "Hi"}, "must be a list"),
        ({"messages": []}, "nothing to answer"),
        ({"messages": ["Hi"]}, "Message 1 must be an object"),
        ({"messages": [HI, {"role": "robot", "content": "x"}]}, "Message 2 has the role 'robot'"),
        ({"messages": [{"role": "user"}]}, 'no "content"'),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "'image_url', and only text"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}, HI]}, "name of a function"),
        ({"messages": [{"role": "system", "content": "\ud800"}, HI]}, "not plain JSON"),
        ({"messages": [{"role": "user", "content": "x" * 600_000}] * 2}, "conversation is too long"),
        ({"messages": [HI] * 10_001}, "too many messages"),
        ({"prompt": "Hi", "tools": ["clock"]}, "JSON object"),
        ({"prompt": "Hi", "tools": [{"a": float("nan")}]}, "not plain JSON"),
        ({"prompt": "Hi", "tools": [{"a": json.loads("[" * 50 + "]" * 50)}]}, "nested"),
        ({"prompt": "Hi", "thinking": True}, "thinking must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_conversation_names_its_fault(asked, cause):
    with pytest.raises(SpecvizError, match=cause):
        Conversation.of(**asked)


@pytest.mark.parametrize("name", sorted(DEFAULTS.keys() - {"seed", "raw"}))
def test_an_empty_field_is_called_empty_under_a_name_that_a_form_can_replace(name):
    with pytest.raises(SpecvizError, match="empty") as refused:
        Request.of("a", "b", "c", **{name: None})
    assert name == "device" or refused.value.name == name
    assert name in str(refused.value) and "None" not in str(refused.value)
