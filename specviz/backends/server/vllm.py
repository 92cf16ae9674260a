"""vLLM. Each chunk holds one pass's tokens and ids. Draft counts come in the last chunk, or else from /metrics."""

import re
import secrets
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

from specviz.backends.server.connection import Connection
from specviz.backends.server.dialect import Dialect, Facts
from specviz.backends.server.reply import DraftCounts, Piece, Reply, count, draft_counts, inside, words
from specviz.settings import Sampling


class Vllm(Dialect):
    engine = "vLLM"
    owner = "vllm"
    # The default, "auto", needs a server started with a tool parser. With "none" the tools are still in the prompt.
    with_tools = MappingProxyType({"tool_choice": "none"})

    def caching(self, salt: str | None) -> dict[str, Any]:
        return {"cache_salt": salt or secrets.token_hex(16)}

    def options(self, sampling: Sampling) -> dict[str, Any]:
        return {
            **super().options(sampling),
            "top_k": sampling.top_k or -1,  # if omitted, these three come from the model's generation config
            "min_p": 0,
            "repetition_penalty": sampling.repetition_penalty,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            "return_token_ids": True,
        }

    def parse_chunk(self, chunk: dict[str, Any], piece: Piece, reply: Reply) -> None:
        super().parse_chunk(chunk, piece, reply)
        ids = inside(chunk, "choices", 0, "token_ids")
        if isinstance(ids, list) and None not in map(count, ids):
            piece.ids = ids
            if piece.written is None:
                piece.written = (reply.tokens or 0) + len(ids)
        if chunk.get("metrics") and (reported := inside(chunk, "metrics", "speculative_decoding")):
            reply.passes = _passes(inside(reported, "per_step_drafted"), inside(reported, "per_step_accepted"))
            reply.draft_counts = draft_counts(
                inside(reported, "num_draft_tokens"), inside(reported, "num_accepted_draft_tokens")
            )
            if reply.passes and not reply.draft_counts:
                reply.draft_counts = DraftCounts(*map(sum, zip(*reply.passes, strict=True)))

    async def facts(self, connection: Connection, card: dict[str, Any]) -> Facts:
        metrics = words(await connection.peek("/metrics"))
        return Facts(
            speculates="vllm:spec_decode_" in metrics if "vllm:" in metrics else None,
            version=words(inside(await connection.peek("/version"), "version")),
        )

    async def counters(self, connection: Connection) -> DraftCounts | None:
        metrics = words(await connection.peek("/metrics"))
        return draft_counts(_counter(metrics, "num_draft_tokens"), _counter(metrics, "num_accepted_tokens"))

    async def detokenize(self, connection: Connection, model: str, ids: Iterable[int]) -> dict[int, str]:
        token_texts = {}
        for id in set(ids):
            text = inside(await connection.peek("/detokenize", {"model": model, "tokens": [id]}), "prompt")
            if not isinstance(text, str):
                break
            token_texts[id] = text
        return token_texts


def _passes(drafted: Any, accepted: Any) -> list[DraftCounts] | None:
    if not (isinstance(drafted, list) and isinstance(accepted, list) and len(drafted) == len(accepted)):
        return None
    sound = list(filter(None, map(draft_counts, drafted, accepted)))
    return sound if len(sound) == len(drafted) else None


def _counter(metrics: str, name: str) -> int | None:
    """A Prometheus counter, summed over all the engines at this address."""
    values = re.findall(rf"^vllm:spec_decode_{name}_total(?:{{.*}})? (\d+(?:\.\d+)?(?:e\+\d\d)?)\b", metrics, re.M)
    return round(sum(map(float, values))) if values else None
