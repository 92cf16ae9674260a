"""Loads a `History`. The source may be a saved comparison, and `drafters/` may not import `record/` to read one."""

import os
from collections.abc import Sequence
from typing import Any

from specviz import drafters
from specviz.drafters.history import History
from specviz.errors import SpecvizError
from specviz.host import files
from specviz.record import comparison as comparisons
from specviz.record.formats import MAX_SAVED_BYTES


def load(source: Any, drafts: Sequence[str], column: str | None = None, encoding: str | None = None) -> History:
    """Loads suffix decoding's history from a path, or from a list in the form that `History.of_list` takes."""
    if source is None:
        return History()
    if not any(drafters.named(name).learns for name in drafts):
        raise SpecvizError("A history is only for suffix decoding: draft with suffix or suffix+MODEL.")
    if isinstance(source, str | os.PathLike):
        return parse(files.read_bytes(source, MAX_SAVED_BYTES), os.fspath(source), column, encoding)
    return History.of_list(source)


def parse(
    data: bytes, name: str, column: str | None = None, encoding: str | None = None, most_bytes: int = MAX_SAVED_BYTES
) -> History:
    if comparisons.FORMAT.claims(data):
        history = History.of_dialogues(comparisons.FORMAT.parse(data).dialogues(), name)
    else:
        history = History.of_log(data, name, column, encoding, most_bytes)
    if not history.given:
        raise SpecvizError(
            "The history has no answers. It needs the assistant's turns, or a field such as response or output."
        )
    return history
