"""A module for each kind of drafter, which loads, proposes and is scored in its own way."""

from pkgutil import resolve_name

from specviz import drafters
from specviz.drafters.kind import DrafterKind
from specviz.engine.decoding.drafter import DraftSource, Placement
from specviz.record.events import Work


def source_of(kind: DrafterKind) -> type[DraftSource]:
    return resolve_name(f"{__name__}.{kind.source}")


def load_drafter(name: str, placement: Placement) -> Work[DraftSource]:
    kind = drafters.named(name)
    return source_of(kind).load(kind, placement)
