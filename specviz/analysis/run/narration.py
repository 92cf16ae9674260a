"""A race for a newcomer: what its lanes are, why the second can be quicker, and which pass teaches the most."""

from statistics import fmean

from specviz import drafters
from specviz.analysis.figures import counted, span
from specviz.analysis.run import metrics
from specviz.record.run import Lane, Run, Step

WHY_CHECKING_IS_CHEAP = "the big model must write one token at a time, but can read many guesses at once, in one pass."


def what_the_lanes_are(run: Run) -> dict[str, str]:
    titles = [kind.title for kind in drafters.NAMED if kind.name == run.settings.draft]
    guesser = titles[0] if titles else "a small model"
    if not titles and drafters.named(run.settings.draft).learns:
        guesser = "suffix decoding and a small model"
    if run.setup.served:  # it does not say whether a model, a trained head or a lookup guesses
        guesser = "the server’s drafter"
    return {"plain": "the big model alone", "speculative": f"with {guesser} guessing"}


def hides_passes(lane: Lane) -> bool:
    """Whether its steps are a server's chunks, which say nothing of passes or guesses."""
    return any(step.count("unreported") for step in lane.steps)


def cost_of_checking(run: Run) -> str | None:
    """Mean times, less the first passes. None unless checking was timed apart from guessing."""
    checks = [step for step in run.speculative.steps[1:] if step.drafted]
    writing = metrics.plain_pass_seconds([run.plain])
    if not any(step.draft_seconds for step in checks) or writing is None or run.reconstructed:
        return None
    count, checking = round(fmean(step.drafted for step in checks)), span(fmean(step.target_seconds for step in checks))
    guesses, written = counted(count, "guess", "guesses"), span(count * writing)
    return f"On average, checking {guesses} took {checking}, where writing as many tokens took {written}."


def instructive_pass(run: Run) -> int | None:
    """An index into the speculative lane's steps. Of equals it takes the earliest, so a live race seldom changes it."""
    steps = run.speculative.steps
    return max(range(len(steps)), key=lambda index: _merit(steps[index], index), default=None)


def _merit(step: Step, index: int) -> tuple[int, ...]:
    """In order of weight. The ideal keeps a few guesses, misses one, discards the rest, and is all words."""
    kept = step.count("accepted")
    return (
        step.drafted > 0,
        kept > 0,
        step.count("rejected"),
        index > 0,  # the first also reads the prompt, which hides what a check costs
        2 <= kept <= 6,
        step.drafted <= 6,
        step.count("discarded") > 0,
        all(token.text.startswith(" ") and token.text[1:].isalpha() for token in step.tokens),
        all(token.text.strip() for token in step.tokens),
    )
