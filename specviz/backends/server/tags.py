"""Random tags such as `[482913] `, which are inserted in a prompt so that it misses the server's prefix cache."""

import secrets
from dataclasses import replace

from specviz.backends.server.reply import Reply
from specviz.conversation import Conversation

TAGS = range(100_000, 1_000_000)
SHORTEST_CUT = 256  # tokens; no server is run with a smaller context


def inserted(conversation: Conversation, tag: int, turn: int, at: int = 0) -> Conversation:
    turns = list(conversation.messages)
    text = turns[turn].get("content") or ""
    turns[turn] = turns[turn] | {"content": f"{text[:at]}[{tag}] {text[at:]}"}
    return replace(conversation, messages=tuple(turns))


def leading(conversation: Conversation, tag: int | None = None) -> Conversation:
    """Tags the start of the prompt. A template may put the first turn or the tools first, so both are tagged."""
    tag, tools = tag or secrets.choice(TAGS), list(conversation.tools)
    if tools and isinstance(function := tools[0].get("function"), dict):
        described = f"[{tag}] {function.get('description') or ''}"
        tools[0] = tools[0] | {"function": function | {"description": described}}
    return inserted(replace(conversation, tools=tuple(tools)), tag, 0)


def first_exchange(conversation: Conversation) -> int:
    """The first turn after the system prompt."""
    return next(at for at, turn in enumerate(conversation.messages) if turn["role"] != "system")


def cut_to(one: Reply, tagged: Reply) -> int | None:
    """The length to which the server truncated a prompt, detected by an added tag not changing the token count."""
    count = one.prompt_tokens or 0
    return count if count >= SHORTEST_CUT and count == tagged.prompt_tokens else None
