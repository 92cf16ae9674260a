"""llama.cpp's llama-server. It streams one token per chunk, with running draft counts."""

from typing import Any
from urllib.parse import urlencode

from specviz.backends.server.connection import Connection
from specviz.backends.server.dialect import Dialect, Facts
from specviz.backends.server.reply import Piece, Reply, count, draft_counts, inside, words
from specviz.settings import Sampling


class LlamaCpp(Dialect):
    engine = "llama.cpp"
    owner = "llamacpp"

    def caching(self, salt: str | None) -> dict[str, Any]:
        return {"cache_prompt": salt is not None}

    def options(self, sampling: Sampling) -> dict[str, Any]:
        return {
            **super().options(sampling),
            "top_k": sampling.top_k,  # its defaults for top_k and min_p are not "off"
            "min_p": 0,
            "repeat_penalty": sampling.repetition_penalty,
            "timings_per_token": True,
            "reasoning_format": "none",
        }

    def parse_chunk(self, chunk: dict[str, Any], piece: Piece, reply: Reply) -> None:
        super().parse_chunk(chunk, piece, reply)
        if isinstance(timings := chunk.get("timings"), dict):
            piece.written = count(timings.get("predicted_n")) or piece.written
            # Both fields are absent until a token has been drafted.
            piece.draft_counts = reply.draft_counts = draft_counts(
                timings.get("draft_n", 0), timings.get("draft_n_accepted", 0)
            )
            reply.cached_tokens = count(timings.get("cache_n"))

    async def facts(self, connection: Connection, card: dict[str, Any]) -> Facts:
        which = urlencode({"model": card["id"]})  # a router needs it, and a single-model server ignores it
        props, slots = await connection.peek(f"/props?{which}"), await connection.peek(f"/slots?{which}")
        speculates = inside(slots, 0, "speculative")
        weights = [count(inside(card, "meta", name)) for name in ("n_params", "n_vocab", "size")]
        return Facts(
            speculates=speculates if isinstance(speculates, bool) else None,
            slots=count(inside(props, "total_slots")),
            version=words(inside(props, "build_info")),
            weights=tuple(filter(None, weights)) if all(weights) else None,
        )
