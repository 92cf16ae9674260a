"""Scores drafters against answers that a server generated. Only the target's tokenizer is loaded, not its weights."""

import json
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import torch

from specviz import drafters
from specviz.conversation import Conversation
from specviz.drafters.runtime import load_drafter
from specviz.engine.decoding.drafter import Placement
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.decoding.scoring import ScoringCase
from specviz.engine.jobs.lanes import drafter_failure
from specviz.engine.models import checkpoint, end_of_turn, hub
from specviz.engine.models.store import ModelStore
from specviz.engine.text import Vocabulary
from specviz.errors import SpecvizError
from specviz.record.events import Advanced, Described, DescribeEvent, ScoreEvent, Work
from specviz.record.run import Setup
from specviz.record.scores import DIGITS, Words
from specviz.request.request import Request


@dataclass
class TargetText:
    vocabulary: Vocabulary
    vocab_size: int

    @classmethod
    def of(cls, name: str) -> Work[Self]:
        """Reads the config as plain JSON, so this works for architectures and precisions that cannot be loaded here."""
        folder = hub.local_folder(name) or (yield from hub.fetch(name, weights=False))
        vocabulary, stated = checkpoint.load_vocabulary(name, folder), 0
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            config = json.loads((folder / "config.json").read_bytes())
            stated = int(config.get("text_config", config)["vocab_size"])
        return cls(vocabulary, max(stated, len(vocabulary.tokenizer)))

    def words(self, conversation: Conversation, text: str, ids: Sequence[int], ended: bool) -> Words:
        """The answer as `Words`: the server's `ids` if valid, or else `text` tokenized, plus EOS if `ended`."""
        vocabulary = self.vocabulary
        if not ids or max(ids) >= self.vocab_size:
            ids = vocabulary.encode_continuation(vocabulary.tokenize(conversation).text, text)
            ids += end_of_turn.named_by(vocabulary.tokenizer)[-1:] if ended else []
        stream = vocabulary.stream(conversation)
        texts = [stream.add(id, last=place == len(ids)) for place, id in enumerate(ids, 1)]
        labels = [(place, label) for place, id in enumerate(ids) if (label := vocabulary.label(id)) != texts[place]]
        return Words(list(ids), texts, labels)


def describe_events(
    store: ModelStore, target: TargetText, request: Request, drafts: Sequence[str], setup: Setup
) -> Generator[DescribeEvent, None, None]:
    for name in drafts:
        try:
            source = yield from load_drafter(drafters.named(name), Placement(store, request, None))
            candidate = source.describe(target.vocabulary, target.vocab_size)
            if not candidate.same_tokenizer:
                raise SpecvizError(
                    "Its tokenizer is not the target's, so it cannot be scored against a server's answers."
                )
            yield Described(source.identity, setup, candidate, revisions=source.revisions)
        except Exception as error:
            yield drafter_failure(name, error)


def score_events(
    store: ModelStore, target: TargetText, request: Request, drafts: Sequence[str], answer: Words
) -> Generator[ScoreEvent, None, None]:
    prompt = target.vocabulary.tokenize(request.conversation)
    for done, name in enumerate(drafts):
        try:
            source = yield from load_drafter(drafters.named(name), Placement(store, request, None))
            sampler = Sampler(request.sampling, source.model.device if source.model else torch.device("cpu"))
            case = ScoringCase(prompt, answer, target.vocabulary, target.vocab_size, sampler)
            score = yield from source.score(case, Advanced(0.5 + 0.5 * done / len(drafts)))
            # On a serving engine, the prefill step verifies no draft tokens.
            offered = DIGITS[0] + (score.offered or DIGITS[-1] * len(score.kept))[1:]
            exceptions = [each for each in score.exceptions or [] if each[0]] or None
            yield replace(score, draft=name, offered=offered, exceptions=exceptions)
        except Exception as error:
            yield drafter_failure(name, error)
