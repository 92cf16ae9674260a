"""The interface that every drafter implements. The methods themselves are in `specviz.drafters`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from specviz.drafters.spec import DrafterSpec
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.decoding.scoring import ScoringCase, T
from specviz.engine.model import Model, Taps
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.store import ModelStore
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Work
from specviz.record.run import Copied
from specviz.record.scores import Score
from specviz.request.request import Request
from specviz.settings import MAX_DRAFT_LENGTH, Loading

# Takes the drafter's probability for its latest draft token, and returns whether to draft another.
ShouldContinue = Callable[[float], bool]


@dataclass
class Draft:
    ids: Tensor  # [k]
    probs: Tensor | None = None  # [k, vocab], what each token was sampled from; None to verify it as deterministic
    shown_probs: Tensor | None = None  # [k, vocab], for display only
    copied: Copied | None = None  # where suffix decoding found the tokens


class Drafter(ABC):
    """One lane's drafting state. It proposes up to `limit` draft tokens, as ids in the target's vocabulary."""

    note: str | None = None  # a message for the user, which may be set at any step

    @abstractmethod
    def propose(self, tokens: list[int], limit: int, should_continue: ShouldContinue | None) -> Draft | None: ...

    def warm(self, longest: int) -> None:
        """Does the one-off work, such as capturing CUDA graphs, for drafts of up to `longest` tokens."""
        return

    def prefill_chunk(self, prompt: list[int]) -> bool:
        """Prefills one chunk of the prompt. Returns False if there is nothing more to prefill before `propose`."""
        return False

    def observe(self, hidden: Tensor) -> None:
        """Receives the target's hidden states [n, taps, hidden size] for the next n tokens, prompt included."""
        return

    def close(self) -> None:
        return


def sample_draft(
    logits: Callable[[Tensor | None], Tensor],  # [1, vocab]; called with None, and then with each draft token [1]
    sampler: Sampler,
    tokens: list[int],
    has_room: Callable[[int], bool],  # whether another draft token fits after that many
    should_continue: ShouldContinue | None,
) -> Draft:
    draft_ids: list[Tensor] = []
    rows: list[Tensor] = []
    while True:
        latest, so_far = (draft_ids[-1], torch.cat(draft_ids)) if draft_ids else (None, None)
        scores = sampler.penalise(logits(latest), tokens, so_far)
        token, probs = sampler.draft_token(scores, len(tokens) + len(draft_ids))
        draft_ids.append(token)
        rows.append(probs)
        if (should_continue and not should_continue(float(probs[0, token]))) or not has_room(len(draft_ids)):
            shown = torch.cat(rows)
            return Draft(torch.cat(draft_ids), None if sampler.settings.compares_picks else shown, shown)


@dataclass(frozen=True)
class Placement:
    """Where a drafter is to be loaded."""

    store: ModelStore
    request: Request
    target: Model | None  # None if a server runs it
    rivals: Sequence[Model] = ()  # other draft models, which must not be evicted
    warm: bool = True  # False skips all that needs the real device, such as timing and graph capture


class DraftSource(ABC):
    """A loaded drafter, which starts a `Drafter` for each lane."""

    spec: DrafterSpec
    model: Model | None = None  # the draft model, if it has one
    taps: Taps = ()  # the target's hidden states that `Drafter.observe` receives
    autoregressive = False  # one forward pass for each draft token, so ending a draft early saves time
    parallel = False  # one forward pass for the whole draft
    longest = MAX_DRAFT_LENGTH  # the most tokens that it can draft in one step
    weight_bytes = 0  # not counting `model`

    @classmethod
    @abstractmethod
    def load(cls, spec: Any, placement: Placement) -> Work["DraftSource"]:
        """Loads the drafter. `spec` is a `DrafterSpec` whose `source()` returns this class."""

    @classmethod
    def preview(cls, spec: Any, loading: Loading, target: Checkpoint) -> Work[Preview]:
        """Its size, found without downloading weights. A drafter that has weights overrides this."""
        yield from ()
        return Preview(spec.name)

    @abstractmethod
    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        """This drafter's entry in a comparison. `vocabulary` and `vocab_size` are the target's."""

    @abstractmethod
    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter: ...

    @abstractmethod
    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        """Scores the drafter against the answer in `case`. Yields `pause` wherever the work may be cancelled."""

    @property
    def identity(self) -> str:
        """The cache key for this drafter's scores. It changes whenever they could."""
        return self.model.identity if self.model else self.spec.name

    @property
    def revisions(self) -> dict[str, str]:
        return {str(self.spec.model): self.model.revision} if self.model else {}
