"""A comparison before anything has run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from specviz import drafters
from specviz.errors import SpecvizError
from specviz.prompts import Prompt, spread
from specviz.record.comparison import MOST_DRAFTERS, Candidate, Comparison
from specviz.record.settings import SavedSettings
from specviz.request import presets
from specviz.request.request import Request
from specviz.settings.checks import Whole

DEFAULT_OPTIONS = {"max_new_tokens": 32, "draft_length": 4}
DEFAULT_SUITE = "varied"  # many short answers tell drafters apart sooner than a few long ones
CONFIRM = 2
BEST = "best"
ANY_PROMPT = "each prompt"  # a request needs one, and each result replaces it


def plan(
    request: Request, drafts: list[str], prompts: list[Prompt], confirm: int = CONFIRM, best_length: bool = True
) -> Comparison:
    """With `best_length`, the request's draft length is only for the drafters that cannot be scored."""
    names = list(dict.fromkeys(drafters.named(name).name for name in drafts))
    if not 1 <= len(names) <= MOST_DRAFTERS:
        raise SpecvizError(f"Choose from 1 to {MOST_DRAFTERS} drafters, not {len(names)}.")
    Whole(0, 1_000_000).check("confirm", confirm)
    settings, candidates = SavedSettings.of(request.seeded()), [Candidate(name) for name in names]
    return Comparison(settings, prompts, candidates, confirm=min(confirm, MOST_DRAFTERS), best_length=best_length)


def carried_on(earlier: Comparison, asked: Comparison, most: int) -> Comparison:
    """`asked`, with all that `earlier` has measured. Drafters that are no longer asked for stay, if `most` allows."""
    if any(answer.tokens > asked.settings.max_new_tokens for answer in earlier.answers):
        raise SpecvizError("The comparison file is damaged: an answer's tokens or times are out of range.")
    wanted = [each.name for each in asked.candidates]
    raced = {result.draft for result in earlier.results}
    others = sorted((each for each in earlier.candidates if each.name not in wanted), key=lambda c: c.name not in raced)
    staying = [each.name for each in others if not each.error][: max(0, most - len(wanted))]
    kept = earlier.without([each.name for each in others if each.name not in staying])
    candidates = {each.name: replace(each, error=None) for each in kept.candidates}
    candidates |= {each.name: each for each in asked.candidates if each.name not in candidates}
    finished_for = [each.name for each in kept.candidates] if earlier.finished else earlier.finished_for
    return replace(
        kept,
        settings=asked.settings,
        candidates=list(candidates.values()),
        confirm=asked.confirm,
        finished=False,
        finished_for=finished_for,
    )


def asked_for(
    prompts: list[Prompt], limit: int | None, target: Any, drafts: Sequence[Any] | None, confirm: int, **options: Any
) -> Comparison:
    """From a command's or a program's options, where None is a default, and `draft_length` may be `BEST`."""
    if limit is not None:
        Whole(1, 1_000_000).check("limit", limit)
    given = options.pop("draft_length")
    length = DEFAULT_OPTIONS["draft_length"] if given == BEST else given
    request = presets.request(ANY_PROMPT, target, draft_length=length, **options)
    names = [request.drafter.name, *drafters.model_free_names()] if drafts is None else drafts
    names = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in names]
    return plan(request, names, spread(prompts, limit), confirm, best_length=given == BEST)
