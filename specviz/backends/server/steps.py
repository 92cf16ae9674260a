"""Turns a server's stream into a lane's steps. A server tells how many guesses failed, never what they were."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from specviz.backends.server.reply import Guesses, Piece, Reply
from specviz.record.run import UNKNOWN_ID, Outcome, Step, Token, Totals

UNSEEN = "□"  # the label of a guess that failed
WIDEST = 255  # a saved step holds one token more
INSTANT = 1e-6
NONE = Guesses(0, 0)


class StepBuilder:
    """A pass that kept a guesses wrote the next a + 1 tokens, however they were cut into chunks.

    The passes come with each chunk, or all beforehand as `passes`. A token that no pass claims was not drafted.
    With `unreported`, nothing is known of passes, and each chunk is a step.
    """

    def __init__(
        self, unreported: bool = False, passes: Sequence[Guesses] = (), spelt: Mapping[int, str] | None = None
    ) -> None:
        self._unreported, self._passes, self._spelt = unreported, deque(passes), spelt or {}
        self.steps: list[Step] = []
        self._open: list[Token] = []  # the tokens so far of `_pass`
        self._pass = self._told = NONE
        self._written = self._taken = 0
        self._clock = self._latest = 0.0
        self._unplaced = ""  # text that came with no token

    def add(self, piece: Piece) -> None:
        self._latest, text = piece.seconds, self._unplaced + piece.text
        number = (piece.written or 0) - self._written
        if number <= 0:
            self._unplaced = text
            return
        if piece.guesses and (new := piece.guesses.since(self._told)) and 0 < new.drafted <= WIDEST:
            self._passes.append(new)
            self._told = piece.guesses
        ids = piece.ids if len(piece.ids) == number else [UNKNOWN_ID] * number
        texts = _split(text, [self._spelt.get(id, "") for id in ids])
        tokens = [Token(id, text, "unreported") for id, text in zip(ids, texts, strict=True)]
        if self._unreported:
            self._time([tokens[start : start + WIDEST] for start in range(0, number, WIDEST)])
        else:
            self._time([step for index, token in enumerate(tokens) if (step := self._place(token, index))])
        self._written, self._unplaced = self._written + number, ""

    def take(self) -> list[Step]:
        """The steps that are new, but for the latest, which may turn out to be the last."""
        steps = self.steps[self._taken : -1]
        self._taken += len(steps)
        return steps

    def finish(self, told: Guesses | None) -> list[Step]:
        """The rest. The last carries whatever the server counted and no token shows, as past the end of the text."""
        self._time([self._open] if self._open else [])
        if not self.steps:
            return []
        last = self.steps[-1]
        last.tokens[-1].text += self._unplaced
        shown = Guesses(sum(step.drafted for step in self.steps), sum(step.count("accepted") for step in self.steps))
        if told and (rest := told.since(shown)) and (rest.drafted or self._unreported):
            passes = max(self._written - rest.accepted, 1) if self._unreported else None
            last.totals = Totals(rest.drafted, rest.accepted, passes)
        return self.steps[self._taken :]

    def _place(self, token: Token, index: int) -> list[Token]:
        """The step that this token completes, if any. The very first comes from reading the prompt."""
        if not self._open:
            self._pass = self._passes.popleft() if self._passes and self._written + index else NONE
        drafted, accepted = self._pass
        if len(self._open) < accepted:
            self._open.append(replace(token, outcome="accepted"))
            return []
        fates: list[Outcome] = ["discarded" if place else "rejected" for place in range(drafted - accepted)]
        own: Outcome = "correction" if fates else "bonus" if drafted else "plain"
        step, self._open = self._open, []
        return [*step, *(Token(UNKNOWN_ID, "", fate, UNSEEN) for fate in fates), replace(token, outcome=own)]

    def _time(self, steps: list[list[Token]]) -> None:
        """Steps that arrive together share the wait, except that reading the prompt is all the first step's.

        A server does not say how much of a wait was drafting.
        """
        if steps:
            wait, number = self._latest - self._clock, len(steps)
            shares = [wait / number] * number if self.steps else [wait] + [0.0] * (number - 1)
            self.steps += [Step(tokens, 0.0, max(share, INSTANT)) for tokens, share in zip(steps, shares, strict=True)]
            self._clock = self._latest


def placeable(reply: Reply) -> bool:
    """vLLM lists only the passes that had guesses, so they can be placed only if every later pass had some."""
    if not reply.passes or any(one.drafted > WIDEST for one in reply.passes):
        return False
    ends, tokens = list(accumulate((one.accepted + 1 for one in reply.passes), initial=1)), reply.tokens or 0
    return ends[-1] >= tokens and {piece.written for piece in reply.pieces} <= {*ends, tokens}


def counted_as_it_comes(reply: Reply) -> bool:
    return bool(reply.pieces) and all(piece.written for piece in reply.pieces if piece.text)


def spread(reply: Reply, tokens: int) -> list[Piece]:
    """For a server that counts only at the end: a token for each chunk, and the rest in proportion to its text."""
    pieces = [piece for piece in reply.pieces if piece.text] or reply.pieces
    ends = list(accumulate(len(piece.text) or 1 for piece in pieces))
    each = int(tokens >= len(pieces))
    return [
        replace(piece, written=each * number + (tokens - each * len(pieces)) * end // ends[-1])
        for number, (piece, end) in enumerate(zip(pieces, ends, strict=True), 1)
    ]


def _split(text: str, spellings: list[str]) -> list[str]:
    """Each token's part of a chunk. One whose spelling does not come next, as half a character, adds nothing yet."""
    parts = []
    for spelling in spellings[:-1]:
        found = re.match(" ?" + re.escape(spelling), text) if spelling else None  # alone, a token may lose its space
        parts.append(found[0] if found else "")
        text = text[len(parts[-1]) :]
    return [*parts, text]
