"""SGLang. It reports draft counts for a whole reply, and not for each verify pass."""

import secrets
from typing import Any

from specviz.backends.server.connection import Connection
from specviz.backends.server.dialect import Dialect, Facts
from specviz.backends.server.reply import Piece, Reply, count, draft_counts, inside, words
from specviz.settings import Sampling

CAP = "effective_max_running_requests_per_dp"


class Sglang(Dialect):
    engine = "SGLang"
    owner = "sglang"

    def caching(self, salt: str | None) -> dict[str, Any]:
        return {"cache_salt": salt or secrets.token_hex(16)}

    def options(self, sampling: Sampling) -> dict[str, Any]:
        return {
            **super().options(sampling),
            "top_k": sampling.top_k or -1,  # if omitted, these three come from the model's generation config
            "min_p": 0,
            "repetition_penalty": sampling.repetition_penalty,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            "separate_reasoning": False,
            "return_spec_tokens_details": True,  # `return_meta_info` has the same counts, but is refused on a stream
        }

    def parse_chunk(self, chunk: dict[str, Any], piece: Piece, reply: Reply) -> None:
        super().parse_chunk(chunk, piece, reply)
        if chunk.get("sglext") and (reported := inside(chunk, "sglext", "spec_tokens_details")):
            reply.draft_counts = draft_counts(
                inside(reported, "spec_num_proposed_drafts"), inside(reported, "spec_num_correct_drafts")
            )

    async def facts(self, connection: Connection, card: dict[str, Any]) -> Facts:
        info = await connection.peek("/server_info") or await connection.peek("/get_server_info")
        known = isinstance(info, dict) and "speculative_algorithm" in info
        # With speculation on, SGLang runs at most 48 requests by default. Each data-parallel replica has a state.
        states = inside(info, "internal_states")
        caps = [count(inside(state, CAP)) or 0 for state in (states if isinstance(states, list) else [])]
        return Facts(
            speculates=bool(info["speculative_algorithm"]) if known else None,
            slots=sum(caps) or count(inside(info, CAP)) or count(inside(info, "max_running_requests")),
            version=words(inside(info, "version")),
        )
