"""Prompt lookup: finds the last few tokens earlier in the text, and drafts the tokens that followed them there."""

from specviz.drafters.spec import Measured, ModelFree, Propose, Serving

MATCH_LENGTHS = (4, 3, 2)
NOT_LOOKUP = (
    "Its NGRAM is not prompt lookup: it remembers text across requests and drafts trees of tokens, so the acceptance "
    "measured here does not carry over."
)


class Lookup(ModelFree):
    name, title = "lookup", "prompt lookup"

    def start(self) -> Propose:
        return _Index().propose

    def serving(self, measured: Measured) -> Serving:
        length = measured.length
        match = min(3, length)  # llama.cpp drafts nothing that is shorter than the match
        sizes = ["--spec-ngram-simple-size-n", str(match), "--spec-ngram-simple-size-m", str(length)]
        return Serving(
            vllm={"method": "ngram", "prompt_lookup_min": min(MATCH_LENGTHS), "prompt_lookup_max": max(MATCH_LENGTHS)},
            sglang=["NGRAM"],
            llama_cpp=["--spec-type", "ngram-simple", *sizes],
            transformers=f'speculating = {{"prompt_lookup_num_tokens": {length}}}',
            sglang_learns=True,
            notes={"SGLang": NOT_LOOKUP},
        )


class _Index:
    def __init__(self) -> None:
        self._latest_follower: dict[tuple[int, ...], int] = {}  # n-gram to the position after its latest occurrence
        self._indexed = 0

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        for position in range(self._indexed, len(tokens)):
            for length in MATCH_LENGTHS:
                if length <= position:
                    self._latest_follower[tuple(tokens[position - length : position])] = position
        self._indexed = len(tokens)
        for length in MATCH_LENGTHS:
            if start := self._latest_follower.get(tuple(tokens[-length:])):
                # If the continuation reaches the end of the text, the text is periodic: repeat the period.
                return (tokens[start : start + limit] * limit)[:limit]
        return []
