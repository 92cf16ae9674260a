"""Each vendor's log of one exchange comes out as the same messages. What is not recognised is refused by name."""

import csv
import io
import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from written import parsed

from specviz import SpecvizError, prompts
from specviz.conversation import Conversation
from specviz.prompts import Prompt


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def read(value, name="a.json", **choices):
    return prompts.parse_file((value if isinstance(value, str) else json.dumps(value)).encode(), name, **choices)


def as_lines(rows):
    return "\n".join(map(json.dumps, rows))


def as_csv(rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows)
    return file.getvalue()


def notes(reading):
    return " ".join(map(str, reading.notes))


SYSTEM, ASKED, THOUGHT, CITY, RESULT = "Be brief.", "Oslo?", "Look it up.", {"city": "Oslo"}, {"degrees": 3}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
NAMED = {"name": "weather", "description": "Now"}
FUNCTION = {**NAMED, "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": json.dumps(CITY)}}
MESSAGES = [
    turn("system", SYSTEM),
    turn("user", ASKED),
    turn("assistant", "", reasoning_content=THOUGHT, tool_calls=[CALL]),
    turn("tool", json.dumps(RESULT), tool_call_id="c1"),
    turn("assistant", "Cold."),
    turn("user", "And Rome?"),
]
EXPECTED = Prompt("And Rome?", None, tuple(MESSAGES), tuple(TOOLS))


def chat_with(**thought):
    answer = turn("assistant", None, tool_calls=[CALL], refusal=None, **thought)
    return {"model": "m", "tools": TOOLS, "messages": [*MESSAGES[:2], answer, *MESSAGES[3:], turn("assistant", "Warm")]}


def in_blocks(thought, call, result, holder="content", model="assistant"):
    said = [("user", [{"text": ASKED}]), (model, [thought, call]), ("user", [result])]
    said += [(model, [{"text": "Cold."}]), ("user", [{"text": "And Rome?"}]), (model, [{"text": "Warm."}])]
    return [{"role": role, holder: parts} for role, parts in said]


CHAT = chat_with(reasoning_content=THOUGHT)
ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASKED}]},
    {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": THOUGHT}]},
    {"type": "function_call", "id": "fc1", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": json.dumps(RESULT)},
    {"type": "web_search_call", "id": "w1", "status": "completed", "action": {"type": "search", "query": "Oslo"}},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Cold.", "annotations": []}]},
    turn("user", "And Rome?"),
]
RESPONSES = {
    "instructions": SYSTEM,
    "input": ITEMS,
    "tools": [{"type": "function", **FUNCTION}, {"type": "web_search"}],
}
ANTHROPIC = {
    "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}],
    "tools": [{**NAMED, "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
    "messages": in_blocks(
        {"type": "thinking", "thinking": THOUGHT, "signature": "x"},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": CITY},
        {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": json.dumps(RESULT)}]},
    ),
}
BEDROCK = {
    "system": [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}],
    "toolConfig": {"tools": [{"toolSpec": {**NAMED, "inputSchema": {"json": SCHEMA}}}]},
    "messages": in_blocks(
        {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": "x"}}},
        {"toolUse": {"toolUseId": "c1", "name": "weather", "input": CITY}},
        {"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}], "status": "success"}},
    ),
}
CALLED = {"id": "c1", "name": "weather"}
GEMINI = {
    "systemInstruction": {"parts": [{"text": SYSTEM}]},
    "tools": [{"functionDeclarations": [FUNCTION]}, {"googleSearch": {}}],
    "toolConfig": {"functionCallingConfig": {"mode": "AUTO"}},
    "contents": in_blocks(
        {"text": THOUGHT, "thought": True},
        {"thoughtSignature": "x", "functionCall": {**CALLED, "args": CITY}},
        {"functionResponse": {**CALLED, "response": RESULT}},
        "parts",
        "model",
    ),
}
GEMINI_SDK = {
    "config": {"system_instruction": SYSTEM, "tools": [{"function_declarations": [FUNCTION]}]},
    "contents": in_blocks(
        {"text": THOUGHT, "thought": True, "inline_data": None},
        {"text": None, "function_call": {**CALLED, "args": CITY}},
        {"text": None, "function_response": {**CALLED, "response": RESULT}},
        "parts",
        "model",
    ),
}
VERCEL = in_blocks(
    {"type": "reasoning", "text": THOUGHT},
    {"type": "tool-call", "toolCallId": "c1", "toolName": "weather", "input": CITY},
    {"type": "tool-result", "toolCallId": "c1", "toolName": "weather", "output": {"type": "json", "value": RESULT}},
)
TYPES = {"user": "human", "assistant": "ai"}
LANGCHAIN = [{"type": TYPES.get(m["role"], m["role"]), **m, "role": None} for m in MESSAGES]
LOGS = {
    "chat": CHAT,
    "vLLM's reasoning": chat_with(reasoning=THOUGHT),
    "Ollama's thinking": chat_with(thinking=THOUGHT),
    "reasoning twice": chat_with(reasoning=THOUGHT, reasoning_content=THOUGHT),
    "Responses": RESPONSES,
    "Anthropic": ANTHROPIC,
    "Bedrock": BEDROCK,
    "Bedrock's log": {"modelId": "m", "input": {"inputBodyJson": BEDROCK, "inputTokenCount": 9}, "output": {}},
    "Bedrock's batch": {"recordId": "1", "modelInput": ANTHROPIC},
    "Gemini": GEMINI,
    "Gemini's batch": {"key": "1", "request": GEMINI},
    "Gemini's SDK": GEMINI_SDK,
    "LiteLLM": {"request_id": "1", "messages": {}, "response": {"text": "Warm."}, "proxy_server_request": CHAT},
    "LiteLLM, as text": {"messages": "{}", "proxy_server_request": json.dumps(RESPONSES)},
    "LiteLLM, with a body": {"messages": MESSAGES, "proxy_server_request": {"url": "/", "body": CHAT}},
    "LiteLLM's callback": {"call_type": "completion", "messages": MESSAGES, "model_parameters": {"tools": TOOLS}},
    "messages as text": {"input": json.dumps(MESSAGES), "tools": TOOLS, "output": "Warm."},
    "a request as text": {"id": "1", "input": json.dumps(CHAT)},
    "a request as a value": {"id": "1", "input": CHAT},
    "Vercel": {"system": SYSTEM, "messages": VERCEL, "tools": TOOLS},
    "LangChain": {"messages": LANGCHAIN, "tools": TOOLS},
    "BFCL": {"id": "live_0", "question": [MESSAGES], "function": [FUNCTION]},
    "BFCL, in rounds": {"id": "multi_0", "question": [MESSAGES[:5], MESSAGES[5:]], "function": FUNCTION},
    "a history": {"message": "And Rome?", "chat_history": MESSAGES[1:5], "preamble": SYSTEM, "tools": TOOLS},
}


@pytest.mark.parametrize("name", LOGS)
def test_every_vendors_log_is_the_same_conversation(name):
    record = LOGS[name]
    assert read(record).prompts == [EXPECTED]
    assert read(as_lines([record] * 2), "a.jsonl").prompts == read([record] * 2).prompts == [EXPECTED] * 2
    column = next((name for name in ("contents", "request", "modelInput") if name in record), None)
    assert read(as_csv([record] * 2), "a.csv", column=column).prompts == [EXPECTED] * 2


@pytest.mark.parametrize(("log", "field"), [(ANTHROPIC, "messages"), (BEDROCK, "messages"), (GEMINI, "contents")])
def test_python_takes_the_same_shapes_and_what_comes_out_goes_through_unchanged(log, field):
    tools = log.get("tools") or log["toolConfig"]["tools"]
    conversation = Conversation.of(messages=log[field], tools=tools[:1], system=SYSTEM)
    assert (list(conversation.messages), list(conversation.tools)) == (MESSAGES, TOOLS)
    assert conversation == EXPECTED.conversation()


def test_all_that_is_left_out_is_named():
    assert "'web_search_call'" in notes(read(RESPONSES)) and "'web_search'." in notes(read(RESPONSES))
    parts = [{"inlineData": {"data": "x"}}, {"type": "document", "source": {"type": "text", "data": "A"}}, "B"]
    reading = read([{"messages": [turn("user", "A\nB", toxic=False)]}, {"messages": [turn("user", parts, mood="x")]}])
    assert reading.prompts == [Prompt("A\nB")] * 2
    assert "'inlineData'" in notes(reading) and "ignored: 'toxic', 'mood'" in notes(reading)


def test_the_responses_apis_other_calls_and_an_answers_reasoning():
    items = [
        ITEMS[0],
        {"type": "mcp_call", "id": "m1", "name": "ls", "arguments": "{}", "output": "a.txt"},
        {"type": "shell_call", "call_id": "s1", "action": {"commands": ["pwd"]}},
        {"type": "shell_call_output", "call_id": "s1", "output": [{"stdout": "/"}]},
        ITEMS[1],
        *ITEMS[-2:],
    ]
    _, listing, listed, shell, ran, answer, _ = read({"input": items}).prompts[0].messages
    assert (listing["tool_calls"][0]["id"], listed) == ("m1", turn("tool", "a.txt", tool_call_id="m1"))
    assert shell["tool_calls"][0]["function"] == {"name": "shell", "arguments": '{"commands": ["pwd"]}'}
    assert (ran["content"], answer) == ('[{"stdout": "/"}]', turn("assistant", "Cold.", reasoning_content=THOUGHT))


TALK = [turn("user", "Hi"), turn("assistant", "Hello"), turn("user", "A joke?")]
OTHER = [turn("system", SYSTEM), turn("user", "Count")]


@pytest.mark.parametrize(
    "record",
    [
        {
            "contents": [
                {"role": r, "parts": [{"text": t}]}
                for r, t in zip(["user", "model"] * 2, ["Hi", "Hello", "A joke?", "No"], strict=True)
            ]
        },
        {"contents": [{"parts": [{"text": "Hi"}]}, {"role": "model", "parts": ["Hello"]}, {"parts": ["A joke?"]}]},
        {"id": 1, "transcript": [{"speaker": m["role"], "text": m["content"]} for m in TALK]},
        {"uuid": "1", "chat_messages": [{"sender": m["role"], "text": m["content"]} for m in TALK]},
        {"prompt": repr(TALK)},
        {"question": "A joke?", "context": json.dumps(TALK[:2])},
    ],
)
def test_a_dialogue_is_one_entry_under_any_name(record):
    assert read(record).prompts == [Prompt("A joke?", None, tuple(TALK))]


def test_rounds_of_questions_are_one_entry_and_a_column_of_conversations_is_several():
    assert [prompt.messages for prompt in read({"question": [TALK[:1], TALK[2:]]}).prompts] == [(TALK[0], TALK[2])]
    assert len(read({"id": [1, 2], "question": [TALK, OTHER]}).prompts) == 2


@pytest.mark.parametrize("text", ['{"prompt": "a"}', json.dumps(TALK) + " Is this valid?", '[{"role": "admin"}]'])
def test_a_prompt_that_is_only_about_json_stays_text(text):
    assert read({"input": text}).prompts == [Prompt(text)]


def message_rows(thread="conversation_id", role="role", text="message"):
    both = [(1, TALK[0]), (2, OTHER[0]), (1, TALK[1]), (2, OTHER[1]), (1, TALK[2]), (1, turn("assistant", "No"))]
    return [{thread: id, role: m["role"], text: m["content"], "category": f"c{id}"} for id, m in both]


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


BOTH = [Prompt("A joke?", "c1", tuple(TALK)), Prompt("Count", "c2", tuple(OTHER))]


@pytest.mark.parametrize(
    "names", [(), ("Chat ID", "Speaker", "Text"), ("id", "role", "content"), ("sessionId", "from", "value")]
)
def test_a_message_on_each_row_gives_a_conversation_for_each_id(names):
    rows = message_rows(*names)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for value in (rows, as_lines(rows), {"data": rows}, columns):
        assert read(value).prompts == BOTH
    assert read(as_csv(rows), "a.csv").prompts == prompts.parse_pasted(as_csv(rows)).prompts == BOTH


def test_rows_of_messages_in_parquet_in_any_order_or_with_the_id_given_once():
    assert parsed(as_parquet(message_rows()), "a") == BOTH
    for order, value in (("turn", int), ("created_at", "2026-01-02T10:00:0{}Z".format)):
        rows = [{**row, order: value(at)} for at, row in enumerate(message_rows())]
        for mixed in (rows[::-1], rows[2:] + rows[:2]):
            assert read(as_csv(mixed), "a.csv").prompts == BOTH
    once = (
        "chat,role,text,category\n1,user,Hi,c1\n,assistant,Hello,\n,user,A joke?,\n2,system,Be brief.,c2\n,user,Count,"
    )
    assert (
        read(once, "a.csv").prompts == read(as_csv(message_rows(text="said")), "a.csv", column="said").prompts == BOTH
    )


def test_rows_keep_calls_and_reasoning_and_questions_alone_stay_apart():
    rows = [{"conversation_id": "a", **message, "tools": TOOLS} for message in MESSAGES]
    assert read(as_csv(rows), "a.csv").prompts == read(as_lines(rows)).prompts == [EXPECTED]
    assert read("role,text\nuser,A\nuser,B", "a.csv").prompts == [Prompt("A"), Prompt("B")]
    assert read("role,prompt\nteacher,A\npoet,B", "a.csv").prompts == [Prompt("A"), Prompt("B")]


BY_TICKET = [{"ticket": ticket, **message} for ticket in "ab" for message in TALK[:2]]
BRANCHES = [{"message_tree_id": 1, "parent_id": at and 7, **message} for at, message in enumerate(TALK)]
CUT = {"messages": [turn("user", "Long ... (litellm_truncated skipped 9 chars)")]}


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ({"messages": [turn("user", [{"type": "hologram", "text": "Hi"}])]}, "Message 1 holds 'hologram'"),
        ({"contents": [{"role": "user", "parts": [{"hologram": {}}, {"text": "Hi"}]}]}, "'hologram'"),
        ({"input": [ITEMS[0], {"type": "teleport_call", "id": "1"}, ITEMS[0]]}, "Message 2 holds 'teleport_call'"),
        ({"input": [{"type": "item_reference", "id": "1"}, ITEMS[0]]}, "'item_reference'"),
        ({"input": "And Rome?", "previous_response_id": "r1"}, "'previous_response_id'"),
        ({"input": {"inputBodyS3Path": "s3://logs/1"}}, "'inputBodyS3Path'"),
        ({"messages": {}, "proxy_server_request": CUT}, "'litellm_truncated'"),
        ({"input": json.dumps(TALK)[:-9]}, "cut short"),
        ({"utterances": [{"speaker": "Ann", "text": "Hi"}, {"speaker": "Bo", "text": "Ho"}]}, "the role 'Ann'"),
        (as_lines([{"id": 1, "data": ["Hi", "Hello"]}] * 2), "only 'id', 'data'"),
        ({"prompt": {"intro": "Hi", "task": "Count"}}, "neither a text nor a list of messages in 'prompt'"),
        ({"dialog": ["Hi", "Hello"]}, "only 'dialog'"),
        ({"prompt": "Hi", "history": ["Ho", "Hello"]}, "a history that is neither"),
        ([{"role": "user", "prompt": "Hi"}, {"role": "assistant", "prompt": "Hello"}], "the role 'assistant'"),
        (as_lines(BY_TICKET), "'ticket' may say which conversation"),
        (BY_TICKET, "'ticket' may say which conversation"),
        (BRANCHES, "the same 'parent_id'"),
        (as_lines([*message_rows(), {"conversation_id": 2, "role": "judge", "message": "Fine"}]), "'2'.*'judge'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_is_not_recognised_or_not_whole_is_refused_by_name(value, named):
    with pytest.raises(SpecvizError, match=named):
        read(value)


@pytest.mark.parametrize(
    ("name", "start", "unit", "end"),
    [
        ("a.json", "[", "{},", "{}]"),
        ("a.txt", '{"prompts": [', "[],", "[]]}"),
        ("a.jsonl", "", "{}\n", ""),
        ("a.json", '{"messages": "[{\\"role\\": 1},', "{},", '{}]"}'),
        ("a.csv", 'prompt,tools\nHi,"[{""a"": 1},', "{},", '{}]"'),
        ("a.csv", "prompt,category\n", "ab,", ""),
    ],
)
def test_nine_megabytes_of_tiny_records_are_refused_in_memory_in_proportion(name, start, unit, end):
    data = (start + unit * 3_000_000 + end).encode()
    tracemalloc.start()
    try:
        with pytest.raises(SpecvizError, match="too many"):
            parsed(data, name)
        assert tracemalloc.get_traced_memory()[1] < 16 * len(data)  # Python's csv holds 4 bytes a letter, twice
    finally:
        tracemalloc.stop()
