"""The device's part of a comparison: a few lanes on one prompt, one after another."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from specviz.engine import checkpoint, hardware, store
from specviz.engine.decode import Decoder, encode_prompt
from specviz.engine.guard import guarded, out_of_memory
from specviz.engine.model import Model
from specviz.engine.race import describe_setup
from specviz.errors import SpecvizError, first_line
from specviz.events import Finished, Job, Progress, Unfit, Work
from specviz.run import Lane
from specviz.settings import LOOKUP, Settings


@guarded
def batch_events(settings: Settings, jobs: Sequence[Job]) -> Generator[Progress | Finished | Unfit, None, None]:
    """A drafter's failure is an event. The target's is raised, since nothing can go on without it."""
    target = yield from store.target(settings)
    try:
        prompt = encode_prompt(settings, target)
    except SpecvizError as error:
        yield Unfit(None, str(error))
        return
    for job in jobs:
        try:
            yield (yield from _run(job, settings, prompt, target))
        except Exception as error:
            if job.draft is None:
                raise
            yield Unfit(job.draft, first_line(out_of_memory() if hardware.is_out_of_memory(error) else error))


def _run(job: Job, settings: Settings, prompt: list[int], target: Model) -> Work[Finished]:
    draft = None
    if job.draft:
        settings = replace(settings, draft=job.draft, draft_length=job.draft_length or settings.draft_length)
        draft = yield from store.draft(settings, beside=target)
    lane = Lane()
    with closing(Decoder("speculative" if job.draft else "plain", settings, prompt, target, draft)) as decoder:
        while decoder.stop_reason is None:
            decoder.step().add_to(lane)
            yield Progress("")  # a chance to stop
    return Finished(
        job,
        lane,
        len(prompt),
        describe_setup(target, decoder),
        weight_bytes=draft.weight_bytes if draft else 0,
        same_tokenizer=not draft or draft.vocabulary.same_as(target.vocabulary),
        same_vocab_size=not draft or draft.vocab_size == target.vocab_size,
    )


@dataclass
class Preview:
    name: str
    parameters: int = 0
    weight_bytes: int = 0
    fits: bool = True
    same_tokenizer: bool | None = None
    error: str | None = None


@guarded
def preview(settings: Settings, drafts: Sequence[str]) -> Work[list[Preview]]:
    """The target and then each drafter, judged from configs and tokenizers: no weights are downloaded."""
    device = hardware.pick_device(settings.device)
    budget, target = store.budget_bytes(device), (yield from checkpoint.inspect(settings.target))
    used = target.weight_bytes(store.target_quantization(settings, device), device)
    previews = [Preview(settings.target, target.parameters, used, used <= budget)]
    for name in drafts:
        if name == LOOKUP:
            previews.append(Preview(name))
            continue
        try:
            draft = yield from checkpoint.inspect(name)
        except SpecvizError as error:
            previews.append(Preview(name, fits=False, error=str(error)))
            continue
        size, same = draft.weight_bytes("none", device), draft.vocabulary.same_as(target.vocabulary)
        previews.append(Preview(name, draft.parameters, size, used + size <= budget, same))
    return previews
