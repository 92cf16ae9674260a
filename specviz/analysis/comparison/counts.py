"""The counts of a measured or predicted race and of its plain lane, as an array that can be summed over prompts.

Its last two axes are [lane, field]: the plain lane and then the drafter's, and the fields of a `Tally` in order.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from specviz.analysis.comparison.replay import Replay
from specviz.analysis.run.metrics import plain_seconds_for
from specviz.record.results import Tally


def tallies(counts: np.ndarray) -> tuple[Any, Any]:
    """The plain lane's `Tally` and the drafter's. Each field is a number, or an array over the leading axes."""
    plain, ours = counts.tolist() if counts.ndim == 2 else np.moveaxis(counts, (-2, -1), (0, 1))
    return Tally(*plain), Tally(*ours)


def speedup(counts: np.ndarray) -> Any:
    """The ratio of the lanes' times, since both are scaled to the same number of tokens."""
    plain, ours = tallies(counts)
    return plain.seconds / ours.seconds


def measured(plain: Tally, ours: Tally) -> np.ndarray:
    as_long = replace(plain, tokens=ours.tokens, seconds=plain_seconds_for(ours.tokens, plain))
    return np.array([list(vars(lane).values()) for lane in (as_long, ours)], float)


def predicted(replay: Replay, length: int) -> np.ndarray:
    """Predicted counts: [the replay's answers, lane, field]."""
    passes = replay.passes(length)

    def total(values: np.ndarray | None) -> Any:
        return np.bincount(passes.answer, values)

    tokens, drafted = total(passes.gained), total(passes.drafted)
    prefill = np.array([answer.reading_seconds for answer in replay.answers])
    plain_decode = tokens * [answer.pass_seconds for answer in replay.answers]
    decode = total(passes.draft_seconds) + total(passes.target_seconds)
    plain = Tally(tokens, tokens, seconds=prefill + plain_decode, writing_tokens=tokens, writing_seconds=plain_decode)
    ours = Tally(
        tokens=tokens,
        passes=total(None),
        drafting_passes=total(passes.drafted > 0),
        accepted=total(passes.accepted),
        rejected=total(passes.drafted > passes.accepted),
        drafted=drafted,
        seconds=prefill + [score.reading_seconds for score in replay.scores] + decode,
        writing_tokens=tokens,
        writing_seconds=decode,
        writing_drafted=drafted,
        writing_draft_seconds=total(passes.draft_seconds * passes.drafted / np.maximum(passes.proposed, 1)),
    )
    return np.stack([np.stack(np.broadcast_arrays(*vars(lane).values()), -1) for lane in (plain, ours)], -2)
