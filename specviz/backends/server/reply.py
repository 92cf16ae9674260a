"""A server's streamed reply, in a form that is the same for all dialects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from specviz.errors import SpecvizError
from specviz.record.run import StopReason


class PromptError(SpecvizError):
    """A failure caused by this prompt. Other prompts may still succeed on the same server."""


class DraftCounts(NamedTuple):
    drafted: int
    accepted: int

    def since(self, earlier: "DraftCounts") -> "DraftCounts | None":
        return draft_counts(self.drafted - earlier.drafted, self.accepted - earlier.accepted)


@dataclass(slots=True)
class Piece:
    """One chunk of the stream."""

    seconds: float  # since the request was sent
    text: str = ""
    written: int | None = None  # tokens so far
    ids: Sequence[int] = ()
    draft_counts: DraftCounts | None = None  # running totals, if the server reports them in each chunk


@dataclass
class Reply:
    """Filled in as it arrives. Whatever the server leaves out stays None."""

    pieces: list[Piece] = field(default_factory=list)
    seconds: float = 0.0
    tokens: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    draft_counts: DraftCounts | None = None
    passes: list[DraftCounts] | None = None  # for each verify pass, if the last chunk lists them
    calls_tools: bool = False  # if so, the server has removed the tool-call markup from the text
    reasoning: bool | None = None  # whether the latest text came in a reasoning field; None if none has
    stop_reason: StopReason | None = None
    failure: SpecvizError | None = None

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


def inside(data: Any, *path: str | int) -> Any:
    """The value at `path`, or None if it is missing. Engines change their formats, which must not fail the request."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 10**15 else None


def words(value: Any) -> str:
    return value if isinstance(value, str) else ""


def draft_counts(drafted: Any, accepted: Any) -> DraftCounts | None:
    sound = count(drafted) is not None and count(accepted) is not None and accepted <= drafted
    return DraftCounts(drafted, accepted) if sound else None
