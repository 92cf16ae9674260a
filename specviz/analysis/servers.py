"""Checks and messages about servers, shared by races and traffic measurements."""

import math
import re

from specviz.analysis.figures import seconds
from specviz.analysis.intervals import log_interval, outcome
from specviz.record.scores import loops

# Splits text into roughly token-sized pieces, since a server may not return tokens. Indentation joins the next piece.
_PIECE = re.compile(r"[^\S\n]{0,16}(?:[A-Za-z]{1,8}|.)", re.DOTALL)

LEAST_LEAD_SECONDS = 0.02  # a smaller difference in TTFT may be caused by the client


def text_loops(text: str) -> bool:
    """Whether text ends in a repetition loop. `loops` ignores the last piece, which the token limit may have cut."""
    return loops([hash(piece) for piece in _PIECE.findall(text)])


def first_token_lead(plain: float, ours: float) -> float:
    """The log of the plain server's TTFT over the speculating server's, with an allowance for client delay."""
    return math.log(plain / (ours + LEAST_LEAD_SECONDS))


def quicker_first_token(server: str, plain: float, ours: float, lead: float, margin: float) -> str | None:
    """A warning if the TTFT `lead` is significant. Speculation cannot lower TTFT, so the servers differ otherwise."""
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
        return f"{server} is set to speculate, but its drafter drafted no tokens."
    return f"{server} does not speculate: it drafted nothing. Check the flags that it was started with."


def no_counts(server: str) -> str:
    return f"{server} gives no counts of its draft tokens, so there are timings alone, and no proof that it speculates."


def cached(server: str) -> str:
    return f"{server} read part of a prompt from its cache, which shortens the wait for the first token."
