"""The API that every engine speaks. An engine's own file adds what it takes and tells beyond that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from specviz.backends.server.connection import Connection
from specviz.backends.server.reply import Guesses, Piece, Reply, count, inside, words
from specviz.record.run import StopReason
from specviz.record.traffic import UNKNOWN_ENGINE
from specviz.settings import Sampling

FINISHES: dict[str, StopReason | None] = {"length": "length", "abort": None, "error": None}


@dataclass
class Facts:
    """What a server says of itself."""

    speculates: bool | None = None
    slots: int | None = None  # how many requests it works on at once
    version: str = ""
    weights: tuple[int, ...] | None = None  # equal for one model at one precision


class Dialect:
    engine = UNKNOWN_ENGINE
    owner = ""  # its `owned_by` in /v1/models
    with_tools: Mapping[str, Any] = {}

    def caching(self, salt: str | None) -> dict[str, Any]:
        """Lets a request share a prefix only with others of its `salt`. With none it shares nothing."""
        return {}

    def options(self, sampling: Sampling) -> dict[str, Any]:
        options: dict[str, Any] = {"temperature": sampling.temperature, "top_p": sampling.top_p}
        options |= {"presence_penalty": 0, "frequency_penalty": 0}  # a server may have defaults of its own
        if sampling.seed is not None:
            options["seed"] = sampling.seed % 2**31
        if sampling.top_k:
            options["top_k"] = sampling.top_k
        if sampling.repetition_penalty != 1:
            options["repetition_penalty"] = sampling.repetition_penalty
        return {**options, "stream_options": {"include_usage": True}}

    def parse_chunk(self, chunk: dict[str, Any], piece: Piece, reply: Reply) -> None:
        choice = inside(chunk, "choices", 0)
        piece.text = _text(choice)
        if piece.text and isinstance(delta := inside(choice, "delta"), dict):
            reply.calls_tools |= bool(delta.get("tool_calls"))
            reasoning = not (delta.get("content") or delta.get("tool_calls"))
            reply.reasoning = reasoning if reasoning or reply.reasoning is not None else None
        if reason := inside(choice, "finish_reason"):
            reply.stop_reason = FINISHES.get(words(reason), "end_of_text")
        if usage := chunk.get("usage"):
            piece.written = count(inside(usage, "completion_tokens"))
            reply.prompt_tokens = count(inside(usage, "prompt_tokens"))
            reply.cached_tokens = count(inside(usage, "prompt_tokens_details", "cached_tokens"))

    async def facts(self, connection: Connection, card: dict[str, Any]) -> Facts:
        return Facts()

    async def counters(self, connection: Connection) -> Guesses | None:
        """The whole server's counts since it started, for when its replies have none."""
        return None

    async def spell(self, connection: Connection, model: str, ids: Iterable[int]) -> dict[int, str]:
        """How each token reads, for a server that sends several in one chunk."""
        return {}


def _text(choice: Any) -> str:
    """All that the model wrote, whichever field the server's parsers moved it to."""
    delta = inside(choice, "delta")
    if not isinstance(delta, dict):
        return words(inside(choice, "text"))
    text = words(delta.get("reasoning_content") or delta.get("reasoning")) + words(delta.get("content"))
    if isinstance(calls := delta.get("tool_calls"), list):
        text += "".join(words(inside(call, "function", part)) for call in calls for part in ("name", "arguments"))
    return text
