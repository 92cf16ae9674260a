"""Detects races whose timings do not measure the effect of speculation."""

import math

import numpy as np

from specviz.analysis import intervals
from specviz.analysis.run.idle import is_busy
from specviz.analysis.servers import first_token_lead, quicker_first_token, text_loops
from specviz.host import busy
from specviz.record.run import Lane, Run
from specviz.record.traffic import LEAST_TPOT

TAIL = 0.025
LEAST_NOISE = 0.05  # the least noise assumed in log TTFT, which includes opening a connection


def no_verdict(run: Run) -> str | None:
    """Why the race cannot have a verdict, as a sentence, or None if it can."""
    if is_busy(run):
        return busy.NOTE
    return _unfair_servers(run) if run.setup.served else None


def _unfair_servers(run: Run) -> str | None:
    plain_drafts = _drafts(run.plain)
    finished = run.speculative.stop_reason != "stopped"
    idle = finished and run.setup.served != "timings" and not _drafts(run.speculative)
    if plain_drafts and idle:
        return "The addresses look swapped: the plain server speculates, and the other drafted nothing."
    if plain_drafts:
        return "The plain server speculates too, so this is no measure of what speculation gains."
    if run.setup.unfair:
        return run.setup.unfair
    if idle:
        return "The speculating server drafted nothing, so any gap between the two is not speculation's."
    if finished and _loops(run.speculative):
        return "The answer goes round in a loop, and a loop is easy to guess. Race another prompt."
    return _quicker_first_token(run)


def _quicker_first_token(run: Run) -> str | None:
    """A warning if the speculating server's TTFT is significantly lower.

    Each lane gives only one TTFT, so the noise is estimated from the plain lane's inter-token times.
    """
    later = np.array([step.seconds for step in run.plain.steps[1:]])
    if len(later) < 2 or not run.speculative.steps or np.median(later) < LEAST_TPOT:  # the answer was buffered
        return None
    plain, ours = run.plain.steps[0].seconds, run.speculative.steps[0].seconds
    deviation = 1.4826 * float(np.median(abs(np.log(later / np.median(later)))))  # MAD, since chunks arrive in bursts
    margin = intervals.student(len(later) - 1, TAIL) * math.sqrt(2) * max(deviation, LEAST_NOISE)
    cause = quicker_first_token("The speculating server", plain, ours, first_token_lead(plain, ours), margin)
    return cause and f"{cause}. Check their flags, and race again."


def _drafts(lane: Lane) -> bool:
    return any(step.drafted or (step.totals and step.totals.drafted) for step in lane.steps)


def _loops(lane: Lane) -> bool:
    return text_loops("".join(token.text for token in lane.text_tokens()))
