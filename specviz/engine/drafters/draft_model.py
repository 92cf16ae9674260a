"""A small language model as the drafter, with the target's tokenizer or another."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from specviz.conversation import Conversation
from specviz.drafters.kind import DrafterKind
from specviz.engine import hardware
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, GoOn, Placement, ScoringCase, T, drawn
from specviz.engine.decoding.runner import Runner
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.drafters.heads.source import HeadSource
from specviz.engine.drafters.teacher_forcing import teacher_forced
from specviz.engine.hardware import upload
from specviz.engine.model import Model
from specviz.engine.models import checkpoint, sizing
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.head_config import IsHead
from specviz.engine.text import LONGEST_PART, UNFINISHED, Rendered, TokenizedPrompt, Vocabulary
from specviz.errors import SpecvizError
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Work
from specviz.record.scores import Score
from specviz.settings import Loading

OUT_OF_CONTEXT = "The draft model ran out of context, so the speculative lane carried on undrafted."


@dataclass
class DraftModelSource(DraftSource):
    kind: DrafterKind
    model: Model
    guesses_in_turn = True

    @classmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work[DraftSource]:
        loading, beside = kind.loading(placement.request.loading), placement.target
        if not (beside and kind.name in beside.heads):
            with suppress(IsHead):
                name, store = str(kind.model), placement.store
                return cls(kind, (yield from store.draft(name, loading, beside, placement.rivals, placement.warm)))
        return (yield from HeadSource.load(kind, placement))

    @classmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        try:
            draft = yield from checkpoint.inspect(str(kind.model))
        except IsHead:
            return (yield from HeadSource.preview(kind, loading, target))
        device = hardware.pick_device(loading.device, loading.quantization)
        precision = target.own_quantization or sizing.target_quantization(loading, device)
        size = draft.weight_bytes(sizing.draft_quantization(kind.loading(loading), precision, device), device)
        return Preview(kind.name, draft.parameters, size, same_tokenizer=draft.vocabulary.same_as(target.vocabulary))

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        model, same = self.model, self.model.vocabulary.same_as(vocabulary)
        return Candidate(
            self.kind.name,
            "model with the same tokenizer" if same else "model with another tokenizer",
            model.describe_path(),
            model.weight_bytes,
            same,
            model.vocab_size == vocab_size,
            quantization=model.quantization,
        )

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        if self.model.vocabulary.same_as(target.vocabulary):
            return SameTokenizer(target, self.model, sampler, len(prompt.ids) + new_tokens)
        return OtherTokenizer(target, self.model, sampler, prompt, new_tokens)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        return teacher_forced(case, self.model, pause)


class SameTokenizer(Drafter):
    def __init__(self, target: Model, draft: Model, sampler: Sampler, expected_length: int) -> None:
        self._sampler, self._target_size = sampler, target.vocab_size
        self._runner = _warm_runner(draft, expected_length)

    def prefill_chunk(self, prompt: list[int]) -> bool:
        return len(prompt) <= self._runner.model.context and self._runner.prefill_chunk(self._known(prompt))

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        runner = self._runner
        if len(tokens) > runner.model.context:
            self.note = OUT_OF_CONTEXT
            return None

        def logits(guess: Tensor | None) -> Tensor:
            own = runner.logits(self._known(tokens)) if guess is None else runner.extend(guess)
            spare = self._target_size - own.shape[1]
            return torch.nn.functional.pad(own, (0, spare), value=-torch.inf) if spare else own  # negative cuts

        return drawn(logits, self._sampler, tokens, lambda made: made < limit and runner.room > 0, go_on)

    def close(self) -> None:
        self._runner.close()

    def _known(self, tokens: list[int]) -> list[int]:
        """A target with a wider head can emit an id that the draft has no embedding for."""
        size = self._runner.model.vocab_size
        return tokens if max(tokens) < size else [token if token < size else 0 for token in tokens]


class OtherTokenizer(Drafter):
    """Continues the answer as text, greedily. Only the new text is tokenized for the target."""

    def __init__(self, target: Model, draft: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> None:
        self._target, self._sampler, self._prompt_length = target, sampler, len(prompt.ids)
        self._rendered = _render(draft.vocabulary, prompt.conversation)
        self._own_prompt = self._context(draft, "")
        self._runner = _warm_runner(draft, len(self._own_prompt) + 2 * new_tokens)

    def prefill_chunk(self, prompt: list[int]) -> bool:
        return len(self._own_prompt) <= self._runner.model.context and self._runner.prefill_chunk(self._own_prompt)

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        theirs, written = self._target.vocabulary, tokens[self._prompt_length :]
        # Text has no half characters, so one that the target has begun is guessed again from its start.
        whole = theirs.whole_characters(written)
        answer, begun = theirs.decode_continuation(whole), written[len(whole) :]
        if answer.endswith(UNFINISHED):
            return None
        context = self._context(self._runner.model, answer)
        if len(context) > self._runner.model.context:
            self.note = OUT_OF_CONTEXT
        if not context or self.note:
            return None
        ids = theirs.encode_continuation(answer, self._continuation(context, limit + len(begun), go_on))
        if ids[: len(begun)] != begun:
            return None
        ids = [token for token in ids[len(begun) :] if token < self._target.vocab_size]
        ids = self._sampler.until_suppressed(ids[:limit], len(tokens))
        return Draft(upload(ids, self._target.device)) if ids else None

    def close(self) -> None:
        self._runner.close()

    def _context(self, draft: Model, answer: str) -> list[int]:
        return [t for t in draft.vocabulary.encode_rendered(self._rendered, answer) if t < draft.vocab_size]

    def _continuation(self, context: list[int], limit: int, go_on: GoOn | None) -> str:
        """Up to `limit` of the draft's own tokens, and then those that finish a character."""
        runner, ours = self._runner, self._runner.model.vocabulary
        logits = runner.logits(context)
        guesses = [logits.argmax(1)]
        while (go_on is None or go_on(float(logits.softmax(1).max()))) and len(guesses) < limit and runner.room:
            logits = runner.extend(guesses[-1])
            guesses.append(logits.argmax(1))
        ids, guess = torch.cat(guesses).tolist(), guesses[-1]
        for _ in range(LONGEST_PART):
            if not runner.room or not ours.decode_continuation(ids).endswith(UNFINISHED):
                break
            guess = runner.extend(guess).argmax(1)
            ids.append(int(guess))
        return ours.decode_continuation(ours.whole_characters(ids)).rstrip(UNFINISHED)


def _render(vocabulary: Vocabulary, conversation: Conversation) -> Rendered:
    """A draft's template may refuse a conversation that the target's takes. Any rendering will do for guessing."""
    try:
        return vocabulary.render(conversation)
    except SpecvizError:
        return vocabulary.render(replace(conversation, raw=True))


def _warm_runner(draft: Model, expected_length: int) -> Runner:
    runner = Runner(draft, expected_length)
    runner.warm([1, 2])  # two after a bonus: the last guess has not been through the draft either
    return runner
