"""What the decoding loop and a comparison ask of any drafter. The kinds themselves are in `engine.drafters`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from specviz.drafters.kind import DrafterKind
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.model import Model, Taps
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.store import ModelStore
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Work
from specviz.record.run import Copied
from specviz.record.scores import Score, Words
from specviz.request.request import Request
from specviz.settings import Loading

T = TypeVar("T")
# Told the drafter's confidence in the guess that it has just made; answers whether another is worth making.
GoOn = Callable[[float], bool]


@dataclass
class Draft:
    ids: Tensor  # [k]
    probs: Tensor | None = None  # [k, vocab], what each guess was drawn from; None if the rule is to take it as fixed
    shown_probs: Tensor | None = None  # [k, vocab], the probabilities to show for it
    copied: Copied | None = None


class Drafter(ABC):
    """One lane's. Given the tokens so far, it proposes up to `limit` more, in the target's ids."""

    note: str | None = None  # something that the user should know, once there is

    @abstractmethod
    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None: ...

    def warm(self, longest: int) -> None:
        """Does the one-off work, such as capturing CUDA graphs, that drafts up to that length need."""
        return

    def prefill_chunk(self, prompt: list[int]) -> bool:
        """One chunk of a long prompt, ahead of the first draft. False if there is no more to do ahead."""
        return False

    def observe(self, hidden: Tensor) -> None:
        """The target's tapped states [n, taps, hidden size] at the next n tokens of the text, prompt included."""
        return

    def close(self) -> None:
        return


def drawn(
    logits: Callable[[Tensor | None], Tensor],  # [1, vocab], after the text and then after each guess
    sampler: Sampler,
    tokens: list[int],
    has_room: Callable[[int], bool],  # after so many guesses
    go_on: GoOn | None,
) -> Draft:
    guesses: list[Tensor] = []
    rows: list[Tensor] = []
    while True:
        latest, made = (guesses[-1], torch.cat(guesses)) if guesses else (None, None)
        guess, probs = sampler.guess(sampler.penalise(logits(latest), tokens, made), len(tokens) + len(guesses))
        guesses.append(guess)
        rows.append(probs)
        if (go_on and not go_on(float(probs[0, guess]))) or not has_room(len(guesses)):
            shown = torch.cat(rows)
            return Draft(torch.cat(guesses), None if sampler.settings.compares_picks else shown, shown)


@dataclass
class ScoringCase:
    """A finished answer of the target's, to score drafters against. `analysis.comparison.replay` uses the scores."""

    prompt: TokenizedPrompt
    answer: Words
    vocabulary: Vocabulary  # this and the next are the target's
    vocab_size: int
    sampler: Sampler
    target: Model | None = None  # None if a server has it

    def miss(self, position: int, guess: int) -> tuple[int, int, str]:
        return position, guess, self.vocabulary.label(guess)


@dataclass(frozen=True)
class Placement:
    """Where a drafter is to be loaded."""

    store: ModelStore
    request: Request
    target: Model | None  # None if a server has it
    rivals: Sequence[Model] = ()  # other drafts that must stay loaded
    warm: bool = True


class DraftSource(ABC):
    """A kind of drafter, with whatever it needs loaded."""

    kind: DrafterKind
    model: Model | None = None
    taps: Taps = ()  # the target's hidden states that its drafters observe
    guesses_in_turn = False  # so that it can be stopped after any, on its confidence
    weight_bytes = 0  # besides any `model`

    @classmethod
    @abstractmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work["DraftSource"]: ...

    @classmethod
    @abstractmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        """With no weights downloaded."""

    @abstractmethod
    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        """Beside a target that has those."""

    @abstractmethod
    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter: ...

    @abstractmethod
    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        """Yields `pause` wherever the work may be stopped."""

    @property
    def identity(self) -> str:
        return self.model.identity if self.model else self.kind.name

    @property
    def revisions(self) -> dict[str, str]:
        return {str(self.kind.model): self.model.revision} if self.model else {}
