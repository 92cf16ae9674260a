"""What a race and a traffic measurement both say of a server."""

import math
import re

from specviz.analysis.figures import seconds
from specviz.analysis.intervals import log_interval, outcome
from specviz.record.scores import loops

# About the size of tokens, which a server need not give. Indentation goes with what follows it.
_PIECE = re.compile(r"[^\S\n]{0,16}(?:[A-Za-z]{1,8}|.)", re.DOTALL)

LEAST_LEAD_SECONDS = 0.02  # to the first token. A smaller one may be the client's doing


def text_loops(text: str) -> bool:
    """The token limit can cut a word short, and `loops` lets the last piece be anything."""
    return loops([hash(piece) for piece in _PIECE.findall(text)])


def first_token_lead(plain: float, ours: float) -> float:
    """As a logarithm."""
    return math.log(plain / (ours + LEAST_LEAD_SECONDS))


def quicker_first_token(server: str, plain: float, ours: float, lead: float, margin: float) -> str | None:
    """Drafting starts after the first token, so a sure `lead` to it has another cause, which would count as a gain."""
    if outcome(log_interval(math.exp(lead), margin)) != "faster":
        return None
    return (
        f"{server} is quicker to the first token ({seconds(ours)} against {seconds(plain)}), which no draft can make "
        "it, so the servers differ in some other way"
    )


def plain_speculates(server: str) -> str:
    return f"The plain server, {server}, speculates too, so this is no measure of what speculation gains."


def nothing_drafted(server: str, speculates: bool | None) -> str:
    if speculates:
        return f"{server} is set to speculate, but its drafter offered no guesses."
    return f"{server} does not speculate: it drafted nothing. Check the flags that it was started with."


def no_counts(server: str) -> str:
    return f"{server} gives no counts of its guesses, so there are timings alone, and no proof that it speculates."


def cached(server: str) -> str:
    return f"{server} read part of a prompt from its cache, which shortens the wait for the first token."
