"""A lane that a comparison really raced: step by step, or as totals where its steps would fill the file."""

import zlib
from dataclasses import astuple, dataclass, replace
from typing import Self

from specviz.record.run import Lane, lane_fault
from specviz.settings import MAX_DRAFT_LENGTH, DraftLength


@dataclass
class LaneTotals:
    """Writing is all that follows the first step, which also reads the prompt."""

    tokens: int
    passes: int
    drafting_passes: int
    accepted: int
    rejected: int
    drafted: int
    seconds: float
    writing_tokens: int
    writing_seconds: float
    writing_drafted: int
    writing_draft_seconds: float
    text_checksum: int

    @classmethod
    def of(cls, lane: Lane) -> Self:
        steps, ids = lane.steps, [token.id for token in lane.text_tokens()]
        drafted = [step.drafted for step in steps]
        return cls(
            tokens=len(ids),
            passes=len(steps),
            drafting_passes=sum(map(bool, drafted)),
            accepted=sum(step.count("accepted") for step in steps),
            rejected=sum(step.count("rejected") for step in steps),
            drafted=sum(drafted),
            seconds=sum(step.seconds for step in steps),
            writing_tokens=len(ids) - sum(token.in_text for token in steps[0].tokens),
            writing_seconds=sum(step.seconds for step in steps[1:]),
            writing_drafted=sum(drafted[1:]),
            writing_draft_seconds=sum(step.draft_seconds for step in steps[1:]),
            text_checksum=zlib.crc32(repr(ids).encode()),
        )


@dataclass
class Result:
    """One lane on one prompt. With no `draft`, it is the plain lane that the others of its heat took turns with."""

    prompt: int
    prompt_tokens: int
    lane: Lane | None = None
    draft: str | None = None
    draft_length: DraftLength | None = None
    totals: LaneTotals | None = None  # in place of `lane`
    heat: int = 0  # a drafter that is raced later gets a plain lane of its own, since a machine's speed drifts

    def summed(self) -> LaneTotals:
        return self.totals or LaneTotals.of(self.lane or Lane())

    def without_steps(self) -> Self:
        return replace(self, lane=None, totals=self.summed())


def result_fault(result: Result) -> str | None:
    if result.draft_length not in ((None,) if result.draft is None else ("auto", *range(1, MAX_DRAFT_LENGTH + 1))):
        return "a result has no draft length that can be raced."
    if result.lane and result.lane.steps and not result.totals:
        return lane_fault(result.lane)
    return None if result.totals and not result.lane and _possible(result.totals) else "a result has impossible totals."


def _possible(totals: LaneTotals) -> bool:
    return (
        all(value == 0 or 1e-12 <= value < 1e10 for value in astuple(totals))
        and 0 < totals.passes <= totals.tokens
        and totals.seconds > 0
        and totals.drafting_passes <= totals.passes
        and totals.accepted + totals.rejected <= totals.drafted
    )
