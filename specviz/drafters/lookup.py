"""Prompt lookup: finds the last few tokens earlier in the text, and guesses that what followed will follow again."""

from dataclasses import dataclass

from specviz.drafters.kind import Guess, ModelFree
from specviz.drafters.serving import Serving

MATCH_LENGTHS = (4, 3, 2)


@dataclass(frozen=True)
class Lookup(ModelFree):
    name = "lookup"
    title = "prompt lookup"

    def start(self) -> Guess:
        return _Index().guess

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        match = min(3, length)  # llama.cpp drafts nothing that is shorter than the match
        sizes = ["--spec-ngram-simple-size-n", str(match), "--spec-ngram-simple-size-m", str(length)]
        return Serving(
            vllm={"method": "ngram", "prompt_lookup_min": min(MATCH_LENGTHS), "prompt_lookup_max": max(MATCH_LENGTHS)},
            sglang=["NGRAM"],
            llama_cpp=["--spec-type", "ngram-simple", *sizes],
            transformers=f'speculating = {{"prompt_lookup_num_tokens": {length}}}',
        )


class _Index:
    def __init__(self) -> None:
        self._latest_follower: dict[tuple[int, ...], int] = {}
        self._indexed = 0

    def guess(self, tokens: list[int], limit: int) -> list[int]:
        for position in range(self._indexed, len(tokens)):
            for length in MATCH_LENGTHS:
                if length <= position:
                    self._latest_follower[tuple(tokens[position - length : position])] = position
        self._indexed = len(tokens)
        for length in MATCH_LENGTHS:
            if start := self._latest_follower.get(tuple(tokens[-length:])):
                # A match near the end is a cycle, so its continuation repeats.
                return (tokens[start : start + limit] * limit)[:limit]
        return []
