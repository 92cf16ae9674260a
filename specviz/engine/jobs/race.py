"""A race: a plain and a speculative lane on one target."""

import datetime
import time
from collections.abc import Generator
from dataclasses import replace

import torch
import transformers

from specviz.drafters.mtp import Mtp
from specviz.drafters.runtime import load_drafter, preview_drafter
from specviz.engine import hardware
from specviz.engine.decoding.drafter import DraftSource, Placement
from specviz.engine.decoding.scheduler import Scheduler
from specviz.engine.model import Model
from specviz.engine.models import checkpoint
from specviz.engine.models.store import ModelStore
from specviz.engine.paths import costs
from specviz.engine.text import TokenizedPrompt
from specviz.host import busy
from specviz.record.comparison import Candidate
from specviz.record.events import Progress, RaceEvent
from specviz.record.run import MAX_RENDERED_CHARACTERS, Lane, Run, Setup
from specviz.record.settings import SavedSettings
from specviz.request.request import Request
from specviz.version import __version__


def race_events(store: ModelStore, request: Request) -> Generator[RaceEvent, None, None]:
    if isinstance(request.drafter, Mtp) and not store.holds(
        request.target, request.loading.revisions.get(request.target)
    ):
        # MTP layers are part of the target's checkpoint, so check its config for them before downloading the weights.
        yield from preview_drafter(request.drafter, request.loading, (yield from checkpoint.inspect(request.target)))
    target = yield from store.target(request.target, request.loading)
    prompt = target.tokenize(request.conversation)  # refuses a prompt that is too long before the drafter's download
    draft = yield from load_drafter(request.drafter, Placement(store, request, target))
    yield from costs.replace_busy_timings([target, draft.model])
    yield from race_models(request, prompt, target, draft)


def race_models(
    request: Request,
    prompt: TokenizedPrompt,
    target: Model,
    draft: DraftSource,
    clock: hardware.Clock = time.perf_counter,
) -> Generator[RaceEvent, None, None]:
    request = request.seeded()
    yield Progress("Warming up")
    with Scheduler(clock) as lanes:
        plain = lanes.enter(request.decoding, request.sampling, prompt, target)
        lanes.enter(request.decoding, request.sampling, prompt, target, draft)
        watch = busy.Watch(hardware.cores_needed(target.device))
        yield from lanes.prefill()
        yield Run(
            SavedSettings.of(request),
            describe_setup(target, describe_drafter(draft, target)),
            len(prompt.ids),
            Lane(notes=list(plain.lane.notes)),
            rendered_prompt=rendered_prompt(prompt),
        )
        for _, stepped in lanes.turns():
            yield replace(stepped, busy=True) if not lanes.running and watch.too_busy() else stepped


def describe_drafter(source: DraftSource, target: Model) -> Candidate:
    """The drafter's `Candidate`, with `idle_costs` if timed while idle: [] if it has no weights, unset for a head."""
    candidate, model = source.describe(target.vocabulary, target.vocab_size), source.model
    if target.costs_are_idle and (model.costs_are_idle if model else not source.weight_bytes):
        candidate.idle_costs = [model.pass_costs[0], model.pass_costs[-1]] if model else []
    return candidate


def rendered_prompt(prompt: TokenizedPrompt) -> str | None:
    """The templated prompt as saved in a run. A long one keeps both ends, where the template adds its own text."""
    text, half = prompt.text, MAX_RENDERED_CHARACTERS // 2
    if text in ("", prompt.conversation.prompt):
        return None
    surplus = len(text) - 2 * half
    gap = f"\n\n[… {surplus:,} characters are left out of this record …]\n\n"
    return text if surplus <= 0 else text[:half] + gap + text[-half:]


def describe_setup(target: Model, draft: Candidate | None = None) -> Setup:
    return Setup(
        hardware=hardware.describe(target.device),
        quantization=target.quantization,
        target_path=target.describe_path(),
        drafter=draft.drafter if draft else "none",
        draft_path=draft.path if draft else "no model",
        software=f"specviz {__version__}, torch {torch.__version__}, transformers {transformers.__version__}",
        date=datetime.date.today().isoformat(),
        pass_costs=list(target.pass_costs),
        target_bytes=target.weight_bytes,
        draft_bytes=draft.weight_bytes if draft else 0,
        idle_draft_costs=draft.idle_costs if draft else None,
    )
