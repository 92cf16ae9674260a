"""The kinds of drafter. A kind knows its name, what it loads, and what serving engines call it."""

from pkgutil import resolve_name

from specviz.drafters.draft_model import DraftModel
from specviz.drafters.heads import Mtp, TrainedHead
from specviz.drafters.kind import DrafterKind
from specviz.drafters.suffix import Hybrid, Suffix
from specviz.errors import SpecvizError, quoted
from specviz.settings.checks import check_text

# Named as text, so that a new one takes one line here. The page, the commands and comparisons offer all of them.
MODEL_FREE: tuple[DrafterKind, ...] = (
    resolve_name("specviz.drafters.lookup:Lookup")(),  # copies from earlier text
    Suffix(),
)
NAMED = (*MODEL_FREE, Mtp())


def named(name: str, method: str | None = None) -> DrafterKind:
    """Any other name is a model's, or a trained head's if loading it has shown its `method`."""
    check_text("draft", name, 1000)
    if name.startswith(Hybrid.PREFIX):
        rest = name.removeprefix(Hybrid.PREFIX).strip()
        if rest in ("", *model_free_names()) or rest.startswith(Hybrid.PREFIX):
            raise SpecvizError(f"After {Hybrid.PREFIX} comes a draft model or a head, not {quoted(rest)}.")
        return Hybrid(named(rest))
    if kind := next((kind for kind in NAMED if kind.name == name), None):
        return kind
    model = DraftModel(name)
    return TrainedHead(str(model.model), method) if method else model


def model_free_names() -> list[str]:
    return [kind.name for kind in MODEL_FREE]
