"""The generic OpenAI-compatible API. Each engine's subclass adds its extra request options and response fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from specviz.backends.server.connection import Connection
from specviz.backends.server.reply import DraftCounts, Piece, Reply, count, inside, words
from specviz.record.run import StopReason
from specviz.record.traffic import UNKNOWN_ENGINE
from specviz.settings import Sampling

FINISHES: dict[str, StopReason | None] = {"length": "length", "abort": None, "error": None}


@dataclass
class Facts:
    """What a server reports about itself."""

    speculates: bool | None = None
    slots: int | None = None  # the most requests that it runs concurrently
    version: str = ""
    weights: tuple[int, ...] | None = None  # a fingerprint, equal for the same model at the same precision


class Dialect:
    engine = UNKNOWN_ENGINE
    owner = ""  # its `owned_by` in /v1/models
    with_tools: Mapping[str, Any] = {}

    def caching(self, salt: str | None) -> dict[str, Any]:
        """Request options that allow prefix caching under `salt`, or prevent it if `salt` is None."""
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

    async def counters(self, connection: Connection) -> DraftCounts | None:
        """Server-wide draft token counts since start-up, for servers whose replies carry none."""
        return None

    async def detokenize(self, connection: Connection, model: str, ids: Iterable[int]) -> dict[int, str]:
        """The text of each token id, which is needed to split a chunk that holds several tokens."""
        return {}


def _text(choice: Any) -> str:
    """All the generated text in a chunk, including what the server parsed into reasoning and tool calls."""
    delta = inside(choice, "delta")
    if not isinstance(delta, dict):
        return words(inside(choice, "text"))
    text = words(delta.get("reasoning_content") or delta.get("reasoning")) + words(delta.get("content"))
    if isinstance(calls := delta.get("tool_calls"), list):
        text += "".join(words(inside(call, "function", part)) for call in calls for part in ("name", "arguments"))
    return text
