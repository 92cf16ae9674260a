"""Loads a comparison's models, and describes each one."""

from collections.abc import Generator, Sequence

from specviz import drafters
from specviz.drafters.runtime import load_drafter
from specviz.engine.decoding.drafter import Placement
from specviz.engine.hardware import cores_needed
from specviz.engine.jobs.lanes import drafter_failure
from specviz.engine.jobs.race import describe_drafter, describe_setup
from specviz.engine.models.store import ModelStore
from specviz.engine.paths import costs
from specviz.record.events import Described, DescribeEvent
from specviz.request.request import Request


def describe_events(store: ModelStore, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
    target = yield from store.target(request.target, request.loading, warm=False)
    if target.pass_costs:  # timed during an earlier job, when the machine may have been busier
        yield from costs.refresh(target)
    target = yield from store.target(request.target, request.loading)
    setup = describe_setup(target)
    identity = repr((target.identity, setup.hardware, setup.software))
    yield Described(identity, setup, None, cores_needed(target.device), {request.target: target.revision})
    for name in drafts:
        try:
            source = yield from load_drafter(drafters.named(name), Placement(store, request, target))
            yield from costs.replace_busy_timings([source.model])
            candidate = describe_drafter(source, target)
            yield Described(source.identity, setup, candidate, revisions=source.revisions)
        except Exception as error:
            yield drafter_failure(name, error)
