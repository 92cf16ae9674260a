"""The registry of drafting methods, which turns a name into a `DrafterSpec`.

Each method has one folder. Its `__init__.py` is the spec and imports no torch; its `runtime.py` loads, drafts and is
scored. `spec.py` and `runtime.py` here are shared by all methods, and `head_config.py`, `head_quirks.py` and `heads/`
by the trained heads.
"""

import json
from pathlib import Path

from pydantic import ValidationError

from specviz.drafters.dflash import DFlash
from specviz.drafters.dflash2 import DFlash2
from specviz.drafters.draft_model import DraftModel
from specviz.drafters.dspark import DSpark
from specviz.drafters.eagle3 import Eagle3
from specviz.drafters.gemma4_assistant import Gemma4Assistant
from specviz.drafters.head_config import unsupported_settings
from specviz.drafters.heads import HeadSpec, UnsupportedHead, refuse_other_heads
from specviz.drafters.lookup import Lookup
from specviz.drafters.mtp import Mtp
from specviz.drafters.spec import DrafterSpec
from specviz.drafters.suffix import Hybrid, Suffix
from specviz.errors import SpecvizError, first_line, quoted
from specviz.settings.checks import check_text

# A method with a `name` is chosen by it. A head without one is recognised by its checkpoint's config, and later heads
# are tried first, since a new method's config often extends an older one's. Any other checkpoint is a `DraftModel`.
METHODS: tuple[type[DrafterSpec], ...] = (
    Lookup,
    Suffix,
    Mtp,
    Eagle3,
    DFlash,
    DSpark,
    DFlash2,
    Gemma4Assistant,
)
NAMED = tuple(method() for method in METHODS if hasattr(method, "name"))
MODEL_FREE = tuple(spec for spec in NAMED if not isinstance(spec, HeadSpec))
HEADS = {head.method: head for head in METHODS if issubclass(head, HeadSpec) and not hasattr(head, "name")}


def named(name: str, method: str | None = None) -> DrafterSpec:
    """The spec for `name`. No config is read, so a checkpoint is a `DraftModel` unless `method` names a head."""
    check_text("draft", name, 1000)
    if name.startswith(Hybrid.PREFIX):
        rest = name.removeprefix(Hybrid.PREFIX).strip()
        if rest in ("", *model_free_names()) or rest.startswith(Hybrid.PREFIX):
            raise SpecvizError(f"After {Hybrid.PREFIX} comes a draft model or a head, not {quoted(rest)}.")
        return Hybrid(named(rest))
    if spec := next((spec for spec in NAMED if spec.name == name), None):
        return spec
    return HEADS[method](name) if method in HEADS else DraftModel(name)


def model_free_names() -> list[str]:
    return [spec.name for spec in MODEL_FREE]


def head_in(name: str, folder: Path) -> HeadSpec | None:
    """The head that `folder`'s config.json describes, or None if it describes no head. Refuses unsupported heads."""
    try:
        raw = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):  # loading it as a model reports the fault
        return None
    try:
        for head in reversed(HEADS.values()):
            if config := head.parse(raw):
                return head(name, config)
        refuse_other_heads(raw, folder)
        return None
    except UnsupportedHead as error:
        *others, last = (head.label for head in HEADS.values())
        raise SpecvizError(
            f"{name} is a trained head of a kind that is not supported ({str(error)[:60]}). specviz runs "
            f"{', '.join(others)} and {last} heads, and a target's own MTP layers."
        ) from None
    except ValidationError as error:
        if settings := unsupported_settings(error):
            raise SpecvizError(
                f"{name} is a trained head ({head.label}) whose config has settings that specviz does not implement, "
                f"and that may change its draft tokens: {settings}."
            ) from None
        fault = "{loc[0]}: {msg}".format(**error.errors()[0])
    except (LookupError, TypeError, AttributeError) as error:
        fault = first_line(error)
    raise SpecvizError(f"{name} is a trained head whose config is not whole: {fault}.")
