"""Turns a server's stream into a lane's steps. Servers report how many draft tokens were rejected, but not which."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from specviz.backends.server.reply import DraftCounts, Piece, Reply
from specviz.record.run import UNKNOWN_ID, Outcome, Step, Token, Totals

UNSEEN = "□"  # the label of a rejected or discarded draft token, whose text is unknown
WIDEST = 255  # draft tokens in a pass; a saved step holds these and the target's own token
INSTANT = 1e-6
NONE = DraftCounts(0, 0)


class StepBuilder:
    """Groups streamed tokens into steps. A pass that accepted n draft tokens emits n + 1, whatever the chunking.

    Each pass's counts come in the chunks, or up front as `passes`. A token that is in no such pass was not drafted.
    With `unreported`, the server gives no counts per pass, and each chunk becomes one step.
    """

    def __init__(
        self, unreported: bool = False, passes: Sequence[DraftCounts] = (), token_texts: Mapping[int, str] | None = None
    ) -> None:
        self._unreported, self._passes, self._token_texts = unreported, deque(passes), token_texts or {}
        self.steps: list[Step] = []
        self._open: list[Token] = []  # the tokens of the current pass so far
        self._pass = self._counted = NONE
        self._written = self._taken = 0
        self._clock = self._latest = 0.0
        self._unplaced = ""  # text that arrived without a rise in the token count

    def add(self, piece: Piece) -> None:
        self._latest, text = piece.seconds, self._unplaced + piece.text
        number = (piece.written or 0) - self._written
        if number <= 0:
            self._unplaced = text
            return
        if piece.draft_counts and (new := piece.draft_counts.since(self._counted)) and 0 < new.drafted <= WIDEST:
            self._passes.append(new)
            self._counted = piece.draft_counts
        ids = piece.ids if len(piece.ids) == number else [UNKNOWN_ID] * number
        texts = _split(text, [self._token_texts.get(id, "") for id in ids])
        tokens = [Token(id, text, "unreported") for id, text in zip(ids, texts, strict=True)]
        if self._unreported:
            self._time([tokens[start : start + WIDEST] for start in range(0, number, WIDEST)])
        else:
            self._time([step for index, token in enumerate(tokens) if (step := self._place(token, index))])
        self._written, self._unplaced = self._written + number, ""

    def take(self) -> list[Step]:
        """The steps not yet taken, except the newest, which `finish` may still change."""
        steps = self.steps[self._taken : -1]
        self._taken += len(steps)
        return steps

    def finish(self, reported: DraftCounts | None) -> list[Step]:
        """The remaining steps. The last gets any `reported` counts that no token shows, such as drafts past EOS."""
        self._time([self._open] if self._open else [])
        if not self.steps:
            return []
        last = self.steps[-1]
        last.tokens[-1].text += self._unplaced
        shown = DraftCounts(
            sum(step.drafted for step in self.steps), sum(step.count("accepted") for step in self.steps)
        )
        if reported and (rest := reported.since(shown)) and (rest.drafted or self._unreported):
            passes = max(self._written - rest.accepted, 1) if self._unreported else None
            last.totals = Totals(rest.drafted, rest.accepted, passes)
        return self.steps[self._taken :]

    def _place(self, token: Token, index: int) -> list[Token]:
        """Adds a token, and returns the step that it completes, if any. The first token comes from prefill."""
        if not self._open:
            self._pass = self._passes.popleft() if self._passes and self._written + index else NONE
        drafted, accepted = self._pass
        if len(self._open) < accepted:
            self._open.append(replace(token, outcome="accepted"))
            return []
        failed: list[Outcome] = ["discarded" if place else "rejected" for place in range(drafted - accepted)]
        own: Outcome = "correction" if failed else "bonus" if drafted else "plain"
        step, self._open = self._open, []
        return [*step, *(Token(UNKNOWN_ID, "", kind, UNSEEN) for kind in failed), replace(token, outcome=own)]

    def _time(self, steps: list[list[Token]]) -> None:
        """Appends steps, splitting the elapsed time equally. The time to the first token all goes to the first step.

        Drafting time is recorded as 0, since servers do not report it.
        """
        if steps:
            wait, number = self._latest - self._clock, len(steps)
            shares = [wait / number] * number if self.steps else [wait] + [0.0] * (number - 1)
            self.steps += [Step(tokens, 0.0, max(share, INSTANT)) for tokens, share in zip(steps, shares, strict=True)]
            self._clock = self._latest


def placeable(reply: Reply) -> bool:
    """Whether `reply.passes` lines up with the tokens. vLLM omits passes with no draft, which would misalign them."""
    if not reply.passes or any(one.drafted > WIDEST for one in reply.passes):
        return False
    ends, tokens = list(accumulate((one.accepted + 1 for one in reply.passes), initial=1)), reply.tokens or 0
    return ends[-1] >= tokens and {piece.written for piece in reply.pieces} <= {*ends, tokens}


def has_running_count(reply: Reply) -> bool:
    return bool(reply.pieces) and all(piece.written for piece in reply.pieces if piece.text)


def spread(reply: Reply, tokens: int) -> list[Piece]:
    """For a server that reports only a final count: gives each chunk one token, and divides the rest by text length."""
    pieces = [piece for piece in reply.pieces if piece.text] or reply.pieces
    ends = list(accumulate(len(piece.text) or 1 for piece in pieces))
    each = int(tokens >= len(pieces))
    return [
        replace(piece, written=each * number + (tokens - each * len(pieces)) * end // ends[-1])
        for number, (piece, end) in enumerate(zip(pieces, ends, strict=True), 1)
    ]


def _split(text: str, spellings: list[str]) -> list[str]:
    """Splits a chunk's text among its tokens. A token that does not match, such as part of a character, gets none."""
    parts = []
    for spelling in spellings[:-1]:
        found = re.match(" ?" + re.escape(spelling), text) if spelling else None  # detokenizing may drop a space
        parts.append(found[0] if found else "")
        text = text[len(parts[-1]) :]
    return [*parts, text]
