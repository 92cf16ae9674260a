"""What `specviz bench` is asked to time: its prompts, and its lanes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specviz.engine.models import synthetic
from specviz.errors import SpecvizError, quoted
from specviz.request.request import Request
from specviz.settings import SETTINGS
from specviz.settings.checks import Whole

PROMPTS = {
    "code": "Write a Python function that checks whether a number is prime.",
    "maths": "A box holds 12 eggs. How many eggs are in 7 boxes? Think step by step.",
    "explanation": "Explain in simple words why the sky is blue.",
    "summary": "Summarise in two sentences: The town library closed for a month so that its roof could be replaced. "
    "Meanwhile books were lent from a van in the market square, and more people borrowed them than ever before. "
    "The council has now decided to keep the van on Saturdays.",
    "email": "Write a short, polite email asking to move Tuesday's meeting to Thursday.",
    "sql": "Write an SQL query for the five customers who spent most, from tables customers and orders.",
    "advice": "Give me three tips for sleeping better.",
    "story": "Begin a story about a robot that learns to bake bread.",
}
PEER_PROMPTS = 3  # transformers is too slow to run all the prompts


@dataclass(frozen=True)
class BenchLane:
    request: Request
    plain: str | None = None  # for a speculative lane, the name of its baseline lane


@dataclass(frozen=True)
class Plan:
    request: Request
    other_lengths: Sequence[Any] = ()  # each adds a speculative lane
    synthetic: str | None = None
    agreement: float = 0.75
    prompt_tokens: int = 16
    repeats: int = 3
    peer_tokens: int = 32  # 0 leaves transformers out
    other_quantizations: Sequence[str] = ()  # each adds a plain and a speculative lane
    own_conversation: bool = False  # time the request's conversation instead of `PROMPTS`

    def __post_init__(self) -> None:
        Whole(1, 100).check("repeats", self.repeats)
        Whole(0, 8192).check("peer_tokens", self.peer_tokens)
        Whole(1, 30_000).check("prompt_tokens", self.prompt_tokens)
        if not 0 <= self.agreement <= 1:
            raise SpecvizError(f"agreement must be a number from 0 to 1, not {quoted(self.agreement)}.")
        for length in self.other_lengths:
            SETTINGS["draft_length"].range.check("also_length", length)
        self.lanes(self.request)

    def races(self) -> dict[str, Request]:
        request = self.request.changed(seed=self.request.sampling.seed or 0)
        if self.own_conversation:
            return {"messages": request}
        prompts = {"synthetic": synthetic.prompt(self.prompt_tokens)} if self.synthetic else PROMPTS
        return {name: request.changed(prompt=prompt) for name, prompt in prompts.items()}

    def lanes(self, race: Request) -> dict[str, BenchLane]:
        lanes = {"plain": BenchLane(race), "speculative": BenchLane(race, "plain")}
        for length in self.other_lengths:
            lanes[f"speculative_{length}"] = BenchLane(race.changed(draft_length=length), "plain")
        for precision in self.other_quantizations:
            other, plain = race.changed(quantization=precision), f"plain_{precision}"
            lanes |= {plain: BenchLane(other), f"speculative_{precision}": BenchLane(other, plain)}
        return lanes

    @property
    def capped_tokens(self) -> int:
        return min(self.peer_tokens, self.request.decoding.max_new_tokens)
