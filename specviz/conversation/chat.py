"""Normalises any vendor's messages and tools to OpenAI's chat format, with a string as each message's content.

No part of a message is dropped silently: a known non-text part is reported, and an unknown one raises an error that
names it. Vendors differ mostly in spelling, so names are compared by `key`. The tables below cover the rest.
"""

import functools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from specviz.errors import SpecvizError, quoted

Json = dict[str, Any]

MOST_CALL_CHARACTERS = 1_000_000
UNNAMED_CALL = 'has "tool_calls" that are not a list of calls, each with the name of a function'
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter", "customer"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "chatbot", "ai", "model"), "assistant"),
    **dict.fromkeys(("agent", "function call", "tool call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function response", "tool response", "ipython"), "tool"),
}
SPEAKERS = ("role", "from", "speaker")
MAYBE_SPEAKERS = ("sender", "author")  # count as the speaker only if their value is a known role
CONTENTS = ("content", "parts", "value", "message", "text", "utterance", "message text", "message content")
THOUGHTS = ("reasoning content", "reasoning", "thinking")
CALLS = ("tool calls", "function call")
FIELDS = {*SPEAKERS, *CONTENTS, *THOUGHTS, *CALLS, "refusal", "name", "tool call id"}

# A part's kind is its `type` or, for Gemini and Bedrock, its key. Each Responses API item is treated as one part.
_CLIENTS_TOOLS = ("function", "custom tool", "computer", "local shell", "shell", "apply patch")
_PROVIDERS_TOOLS = ("web search", "web fetch", "file search", "code interpreter", "image generation", "tool search")
_CODE_RUNNERS = ("code execution", "bash code execution", "text editor code execution")
KINDS = {
    **dict.fromkeys(("text", "input text", "output text", "refusal", "guard content", "search result"), "text"),
    **dict.fromkeys((*THOUGHTS, "summary text", "reasoning text"), "thought"),
    **dict.fromkeys(("tool use", "tool call", "mcp tool use", "mcp call"), "call"),
    **{f"{tool} call": "call" for tool in _CLIENTS_TOOLS},
    **dict.fromkeys(("tool result", "tool call response", "function response", "mcp tool result"), "result"),
    **{f"{tool} call output": "result" for tool in _CLIENTS_TOOLS},
    "json": "data",
    "document": "document",
    "cache point": "mark",
    # Media, encrypted reasoning, and calls and results of tools that the provider runs.
    **dict.fromkeys(("image", "image url", "input image", "computer screenshot", "video", "video url"), "other"),
    **dict.fromkeys(("audio", "audio url", "input audio", "file", "input file", "inline data", "file data"), "other"),
    **dict.fromkeys(("redacted thinking", "server tool use", "executable code", "code execution result"), "other"),
    **dict.fromkeys(("mcp list tools", "mcp approval request", "mcp approval response"), "other"),
    **{f"{tool} call": "other" for tool in _PROVIDERS_TOOLS},
    **{f"{tool} tool result": "other" for tool in (*_PROVIDERS_TOOLS, *_CODE_RUNNERS)},
}


@functools.lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split()).removesuffix(":")


def key(name: Any) -> str:
    """Normalises a field name, so that `userPrompt`, `user_prompt` and "User prompt" are equal."""
    return "" if not isinstance(name, str) else _key(name) if len(name) < 100 else name


def keyed(value: Any) -> Json:
    """An object's fields under their normalised names. Nulls are dropped, since clients log unused fields as null."""
    return {key(name): held for name, held in value.items() if held is not None} if isinstance(value, dict) else {}


def speaker(fields: Json) -> str | None:
    """The name of the field that holds the role, among these `keyed` fields."""
    sure = (name for name in SPEAKERS if isinstance(fields.get(name), str))
    likely = (name for name in MAYBE_SPEAKERS if key(fields.get(name)) in ROLES)
    langchain = "content" in fields and fields.get("type") in ("system", "human", "ai", "tool")
    return next(sure, None) or next(likely, None) or ("type" if langchain else None)


def role_of(fields: Json) -> str | None:
    return ROLES.get(key(fields.get(speaker(fields) or "")))


def is_turn(value: Any) -> bool:
    fields = keyed(value)
    if speaker(fields):
        return bool(fields.keys() & {*CONTENTS, *CALLS})
    if isinstance(fields.get("parts"), list):  # Gemini treats a turn with no role as the user's
        return fields.keys() == {"parts"}
    return "call id" in fields or (key(fields.get("type")) == "reasoning" and "summary" in fields)


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_turn, value[:3]))


def are_parts(value: Any) -> bool:
    """Whether `value` is a list of content parts, as opposed to data such as a tool's result."""
    return isinstance(value, list) and all(
        isinstance(part, dict) and key(_kind(part)) in KINDS and ("type" in part or len(part) == 1) for part in value
    )


def messages(turns: Iterable[Any], leave_out: Callable[[str], None] | None = None) -> list[Json]:
    """Normalises `turns`. A non-text part raises, or is reported to `leave_out` if given. Unknown fields are kept."""
    reader = _Reader(leave_out)
    try:
        for turn in turns:
            reader.add(turn)
    except (TypeError, ValueError, RecursionError):  # from writing arguments or results as JSON
        raise SpecvizError(
            "The messages hold something that is not plain JSON, such as NaN, an object or broken Unicode."
        ) from None
    return [
        {name: "\n".join(held) if name in ("content", "reasoning_content") else held for name, held in message.items()}
        for message in reader.messages
    ]


def functions(tool: Json) -> list[Json]:
    """The functions that one entry of `tools` declares. A tool that the provider runs has none."""
    fields = keyed(tool)
    if isinstance(function := fields.get("function"), dict) and isinstance(function.get("name"), str):
        return [{"type": "function", "function": function}]
    group = _first(fields, "function declarations", "tools", "tool spec", "custom") or tool
    declared = []
    for each in map(keyed, group if isinstance(group, list) else [group]):
        schema = _first(each, "parameters", "input schema", "parameters json schema")
        if isinstance(each.get("name"), str) and (schema or each.get("type") in (None, "function", "custom")):
            function = {name: each[name] for name in ("name", "description") if name in each}
            if schema is not None:
                function["parameters"] = keyed(schema).get("json", schema)
            declared.append({"type": "function", "function": function})
    return declared


class _Reader:
    """Builds messages. Their `content` and `reasoning_content` are lists of strings until `messages` joins them."""

    def __init__(self, leave_out: Callable[[str], None] | None) -> None:
        self.messages: list[Json] = []
        self._leave_out = leave_out
        self._number = 0
        self._role = ""
        self._open: Json | None = None  # the message to which the next part is added
        self._awaits_text = False  # the Responses API sends reasoning as a separate item, before the answer

    def add(self, turn: Any) -> None:
        self._number += 1
        fields = keyed(turn)
        if (who := speaker(fields)) or "parts" in fields:
            self._message(turn, fields, who)
        elif "type" in fields and KINDS.get(key(fields["type"])) not in ("text", "data", "document"):
            if self._role != "assistant":
                self._role, self._open = "assistant", None
            self._part(turn)
            self._awaits_text = bool(self._open and not self._open["content"])
        else:
            raise self._fault('must be an object with a "role" and a "content"')

    def _message(self, turn: Json, fields: Json, who: str | None) -> None:
        said = fields[who] if who else "user"
        if key(said) not in ROLES:
            raise self._fault(f"has the role {quoted(said)}. The roles are {', '.join(dict.fromkeys(ROLES.values()))}")
        self._role, before = ROLES[key(said)], len(self.messages)
        if not (self._awaits_text and self._role == "assistant"):
            self._open = None
        self._awaits_text = False
        holder = next((name for name in CONTENTS if name in fields), "")
        content = fields.get(holder)
        if content is None and self._role == "user":
            raise self._fault('has no "content"')
        thoughts = [name for name in THOUGHTS if isinstance(fields.get(name), str)]
        self._think(dict.fromkeys(fields[name] for name in thoughts))  # proxies repeat the same text under each name
        calls = _first(fields, *CALLS) or []
        if key(said).endswith(" call") and not calls:  # ShareGPT, as LLaMA-Factory writes it
            calls, content = self._from_json(content), None
        if self._role == "tool" and not are_parts(content):
            content = self._result_text(content)
        for part in [*_listed(content), fields.get("refusal")]:
            self._part(part)
        for call in _listed(calls):
            self._call(keyed(call))
        if len(self.messages) == before:
            self._current()
        taken = {who, holder, *thoughts, *CALLS, "refusal", "role", "content", "reasoning content"}
        for name, held in turn.items():
            if key(name) not in taken and held not in (None, []) and (name, held) != ("type", "message"):
                self.messages[-1].setdefault(key(name).replace(" ", "_") if key(name) in FIELDS else name, held)

    def _part(self, part: Any) -> None:
        kind, body = KINDS.get(key(_kind(part))), _body(part)
        if kind == "call":
            self._call(body | {"name": _first(body, "name", "tool name") or _builtin_name(part)})
            if key(_kind(part)) == "mcp call":  # an MCP call also contains its result
                self._result(body)
        elif kind == "result":
            self._result(body)
        elif kind == "thought" or body.get("thought") is True:
            thoughts = self._texts(_first(body, "text", "thinking", "reasoning text", "content", "summary"))
            self._think(thoughts) if thoughts else self._other(part)
        elif texts := self._texts(part):
            self._current()["content"] += texts

    def _texts(self, content: Any) -> list[str]:
        texts = []
        for part in _listed(content):
            kind, body = KINDS.get(key(_kind(part))), _body(part)
            source = keyed(body.get("source"))
            if isinstance(part, str):
                texts.append(part)
            elif kind in ("text", "thought"):
                texts += self._texts(_first(body, "text", "refusal", "content", "value"))
            elif kind == "data":
                texts.append(_as_json(_first(keyed(part), "json", "value")))
            elif kind == "document" and (source.get("type") == "text" or source.keys() & {"text", "content"}):
                texts += self._texts(_first(source, "text", "content", "data"))
            elif kind in ("document", "other"):
                self._other(part)
            elif isinstance(part, dict) and kind != "mark":
                raise self._fault(f"holds {quoted(_kind(part))}, which is no kind of content that specviz knows")
            elif part is not None and kind != "mark":
                raise self._fault(f"holds {quoted(part)}, and only text can be raced")
        return texts

    def _think(self, texts: Iterable[str]) -> None:
        for text in filter(None, texts):
            self._current().setdefault("reasoning_content", []).append(text)

    def _call(self, call: Json) -> None:
        function = keyed(_first(call, "function", "custom")) or call
        if not isinstance(function.get("name"), str):
            raise self._fault(UNNAMED_CALL)
        arguments = _first(function, "arguments", "input", "args", "parameters", "action", "operation") or {}
        described = {"name": function["name"], "arguments": _as_json(arguments)}
        made = {**_id(call, "id"), "type": "function", "function": described}
        self._current().setdefault("tool_calls", []).append(made)

    def _result(self, body: Json) -> None:
        text = self._result_text(_first(body, "content", "output", "response", "result", "error"))
        named = _id(body, "tool_call_id") or ({"name": body["name"]} if isinstance(body.get("name"), str) else {})
        self.messages.append({"role": "tool", "content": [text], **named})
        self._open = None

    def _result_text(self, content: Any) -> str:
        if isinstance(content, dict) and key(content.get("type")) in ("text", "json", "computer screenshot"):
            content = [content]
        return "\n".join(self._texts(content)) if content is None or are_parts(content) else _as_json(content)

    def _current(self) -> Json:
        if self._open is None:
            self._open = {"role": self._role, "content": []}
            self.messages.append(self._open)
        return self._open

    def _other(self, part: Json) -> None:
        if self._leave_out is None:
            raise self._fault(f"holds {quoted(_kind(part))}, and only text can be raced")
        self._leave_out(str(_kind(part)))

    def _from_json(self, content: Any) -> Any:
        try:
            return json.loads(content[:MOST_CALL_CHARACTERS]) if isinstance(content, str) else content
        except ValueError:
            raise self._fault(UNNAMED_CALL) from None

    def _fault(self, complaint: str) -> SpecvizError:
        return SpecvizError(f"Message {self._number} {complaint}.")


def _kind(part: Any) -> Any:
    """A part's kind, as it is spelt in the input."""
    if not isinstance(part, dict):
        return None
    names = [name for name, held in part.items() if held is not None]
    return part.get("type") or next((name for name in names if key(name) in KINDS), names[0] if names else "")


def _body(part: Any) -> Json:
    """A part's fields: beside its `type`, or under the key that names its kind."""
    fields = keyed(part)
    return fields if "type" in fields else keyed(fields.get(key(_kind(part)))) or fields


def _builtin_name(part: Json) -> str | None:
    """The name of a built-in Responses API tool, such as `shell`, from its call's type. None for other calls."""
    tool = key(_kind(part)).removesuffix(" call")
    return tool.replace(" ", "_") if tool in _CLIENTS_TOOLS[2:] else None


def _id(fields: Json, name: str) -> Json:
    found = _first(fields, "call id", "tool use id", "tool call id", "id")
    return {name: found} if isinstance(found, str) else {}


def _first(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, [])), None)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, allow_nan=False)
