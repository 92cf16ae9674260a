"""Explains a race to a newcomer: what the lanes are, why speculation can be faster, and which pass to show."""

from statistics import fmean

from specviz import drafters
from specviz.analysis.figures import counted, span
from specviz.analysis.run import metrics
from specviz.record.run import Lane, Run, Step

WHY_VERIFYING_IS_CHEAP = "the big model must write one token at a time, but can read many guesses at once, in one pass."


def what_the_lanes_are(run: Run) -> dict[str, str]:
    titles = [kind.title for kind in drafters.NAMED if kind.name == run.settings.draft]
    drafter = titles[0] if titles else "a small model"
    if not titles and drafters.named(run.settings.draft).learns:
        drafter = "suffix decoding and a small model"
    if run.setup.served:  # a server does not report which kind of drafter it uses
        drafter = "the server’s drafter"
    return {"plain": "the big model alone", "speculative": f"with {drafter} guessing"}


def hides_passes(lane: Lane) -> bool:
    """Whether the lane's steps are a server's streamed chunks, which do not reveal passes or draft tokens."""
    return any(step.count("unreported") for step in lane.steps)


def cost_of_verifying(run: Run) -> str | None:
    """Compares mean verification and decode times. None unless verification was timed apart from drafting."""
    steps = [step for step in run.speculative.steps[1:] if step.drafted]
    plain_pass = metrics.plain_pass_seconds([run.plain])
    if not any(step.draft_seconds for step in steps) or plain_pass is None or run.reconstructed:
        return None
    count, verify = round(fmean(step.drafted for step in steps)), span(fmean(step.target_seconds for step in steps))
    drafted, decode = counted(count, "guess", "guesses"), span(count * plain_pass)
    return f"On average, checking {drafted} took {verify}, where writing as many tokens took {decode}."


def instructive_pass(run: Run) -> int | None:
    """The index of the speculative step to explain. Ties go to the earliest, so it seldom changes in a live race."""
    steps = run.speculative.steps
    return max(range(len(steps)), key=lambda index: _merit(steps[index], index), default=None)


def _merit(step: Step, index: int) -> tuple[int, ...]:
    """A sort key. The ideal step accepts a few draft tokens, rejects one, discards the rest, and has whole words."""
    accepted = step.count("accepted")
    return (
        step.drafted > 0,
        accepted > 0,
        step.count("rejected"),
        index > 0,  # the first step includes prefill, which hides the cost of verification
        2 <= accepted <= 6,
        step.drafted <= 6,
        step.count("discarded") > 0,
        all(token.text.startswith(" ") and token.text[1:].isalpha() for token in step.tokens),
        all(token.text.strip() for token in step.tokens),
    )
