"""Loads or previews any drafter from its spec, and runs the `ModelFree` ones."""

from collections.abc import Generator
from dataclasses import dataclass

from specviz import drafters
from specviz.drafters.draft_model import DraftModel
from specviz.drafters.spec import DrafterSpec, ModelFree
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, Placement, ShouldContinue
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.decoding.scoring import ScoringCase, T
from specviz.engine.hardware import upload
from specviz.engine.model import Model
from specviz.engine.models import hub
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Progress, Work
from specviz.record.scores import Score
from specviz.settings import MAX_DRAFT_LENGTH, Loading


def load_drafter(spec: DrafterSpec, placement: Placement) -> Work[DraftSource]:
    """Loads any drafter, first checking whether a checkpoint is a head. A loaded one needs no request to the Hub."""
    name, target, loading = str(spec.model), placement.target, placement.request.loading
    if target and (head := target.heads.get(spec.name)) and head.is_current(loading, target):
        spec = head.spec
    elif isinstance(spec, DraftModel) and not placement.store.holds(name, loading.revisions.get(name)):
        yield Progress(f"Looking up {name}")
        spec = yield from _resolve(spec)
    return (yield from spec.source().load(spec, placement))


def preview_drafter(spec: DrafterSpec, loading: Loading, target: Checkpoint) -> Work[Preview]:
    if isinstance(spec, DraftModel):
        spec = yield from _resolve(spec)
    return (yield from spec.source().preview(spec, loading, target))


def _resolve(spec: DraftModel) -> Work[DrafterSpec]:
    """Fetches the checkpoint's config, but no weights, to tell a trained head from a draft model."""
    folder = yield from hub.fetch(str(spec.model), weights=False)
    return drafters.head_in(spec.name, folder) or DraftModel(spec.name, folder)


@dataclass
class ModelFreeSource(DraftSource):
    spec: ModelFree

    @classmethod
    def load(cls, spec: ModelFree, placement: Placement) -> Work[DraftSource]:
        yield from ()
        return cls(spec)

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        return Candidate(self.spec.name, self.spec.title, "no model")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return ModelFreeDrafter(self.spec, target, sampler)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        yield pause
        propose = self.spec.start()
        return case.replay(lambda tokens: propose(tokens, MAX_DRAFT_LENGTH))


class ModelFreeDrafter(Drafter):
    def __init__(self, spec: ModelFree, target: Model, sampler: Sampler) -> None:
        self._propose, self._target, self._sampler = spec.start(), target, sampler

    def propose(self, tokens: list[int], limit: int, should_continue: ShouldContinue | None) -> Draft | None:
        ids = self._sampler.valid_prefix(self._propose(tokens, limit)[:limit], len(tokens), self._target.vocab_size)
        return Draft(upload(ids, self._target.device)) if ids else None
