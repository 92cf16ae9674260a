"""Suffix decoding (arXiv 2411.04975), by the rule of vLLM 0.36.

A suffix of the text is matched in two places. In the text itself the longest match wins, and then the latest. In the
corpus of earlier answers, up to 16 occurrences vote on each next token. The longer of the two matches is drafted from,
and the text's own on a tie.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from specviz.settings import MAX_DRAFT_LENGTH

LONGEST_MATCH = 24
CAPACITY = 1 << 20  # tokens of earlier answers. The oldest are overwritten
PROMPT_TAIL = 3  # prompt tokens stored before each answer, so that its first tokens can be drafted too
KEYS = (4, 2)  # each position is hashed by the n-grams of these lengths that precede it
SLOTS, BUCKET_BITS = 8, 18
_MIXERS = np.random.default_rng(0).integers(1 << 62, 1 << 63, max(KEYS), np.uint64) * 2 + 1
_WINDOW = np.arange(-LONGEST_MATCH, MAX_DRAFT_LENGTH)


class Place(NamedTuple):
    answer: int  # counting from 1
    position: int
    matched: int
    following: list[int]


@dataclass
class Match:
    ids: list[int]
    matched: int  # the length of the matched suffix
    votes: list[int]  # for each of `ids`
    voters: int = 1
    answer: int | None = None  # the latest answer that voted for `ids[0]`. None for a match in the text itself
    position: int = 0  # of `ids[0]`, for a match in the text itself


class Corpus:
    """A ring buffer of answers with an n-gram hash index, about 40 MB. It stores id + 1, and 0 ends an answer."""

    def __init__(self) -> None:
        self._ring = np.zeros(LONGEST_MATCH + CAPACITY + MAX_DRAFT_LENGTH, np.int32)
        self._owners = np.zeros(len(self._ring), np.uint32)
        # An entry is (answer number << 32) + position, in slot (answer number % SLOTS) of its bucket.
        self._index = np.zeros((len(KEYS), 1 << BUCKET_BITS, SLOTS), np.int64)
        self._end, self.answers = LONGEST_MATCH, 0

    def add(self, ids: Sequence[int], owner: int) -> None:
        tokens = np.array(ids[1 - CAPACITY :], np.uint64) + 1
        start = self._end if self._end + len(tokens) < LONGEST_MATCH + CAPACITY else LONGEST_MATCH
        self._end, self.answers = start + len(tokens) + 1, self.answers + 1
        self._ring[start : self._end], self._owners[start : self._end] = np.append(tokens, 0), owner
        for table, length in zip(self._index, KEYS, strict=True):
            if len(tokens) > length:
                buckets = _buckets(np.lib.stride_tricks.sliding_window_view(tokens[:-1], length))
                table[buckets, self.answers % SLOTS] = (self.answers << 32) + start + np.arange(length, len(tokens))

    def places(self, tokens: list[int], hidden: Container[int]) -> list[Place]:
        """Occurrences of a suffix of `tokens`, latest first, except in `hidden` owners' answers.

        Entries are checked against the buffer, which rules out hash collisions and overwritten answers.
        """
        tail = np.array(([-2] * LONGEST_MATCH + tokens[-LONGEST_MATCH:])[-LONGEST_MATCH:]) + 1
        keys = tail.astype(np.uint64)
        entries = np.concatenate([table[_buckets(keys[-n:])] for table, n in zip(self._index, KEYS, strict=True)])
        positions = entries & 0xFFFFFFFF
        around = self._ring[positions[:, None] + _WINDOW]
        matched = (around[:, LONGEST_MATCH - 1 :: -1] == tail[::-1]).cumprod(1).sum(1)
        usable = (matched >= np.repeat(KEYS, SLOTS)) & (around[:, LONGEST_MATCH] > 0) & (entries > 0)
        found, owners = {}, self._owners[positions].tolist()
        for slot in (slot for slot in np.flatnonzero(usable).tolist() if owners[slot] not in hidden):
            following, entry = [*(around[slot, LONGEST_MATCH:] - 1).tolist(), -1], int(entries[slot])
            found[entry] = Place(entry >> 32, entry & 0xFFFFFFFF, int(matched[slot]), following[: following.index(-1)])
        return sorted(found.values(), reverse=True)


def _buckets(keys: np.ndarray) -> np.ndarray:
    """Hashes n-grams [..., n] to buckets [...]."""
    return (keys * _MIXERS[: keys.shape[-1]]).sum(-1) >> np.uint64(64 - BUCKET_BITS)


@dataclass
class Matches:
    own: Match | None
    voted: list[Match]  # one for each length of match

    def best(self, limit: int) -> Match | None:
        """The match to draft from. Only the first `limit` tokens' votes count, so `limit` can change which one wins."""
        voted = max(self.voted, key=lambda m: (Fraction(sum(m.votes[:limit]), m.voters), m.matched), default=None)
        return voted if voted and voted.matched > (self.own.matched if self.own else 0) else self.own


class Matcher:
    """One lane's search. Each call's tokens must extend the previous call's."""

    def __init__(self, corpus: Corpus, hidden: Container[int]) -> None:
        self._corpus, self._hidden = corpus, hidden
        self._text = ""  # one character for each token, so that `str.rfind` can do the search

    def matches(self, tokens: list[int]) -> Matches:
        places = self._corpus.places(tokens, self._hidden) if self._corpus.answers else []
        lengths = {place.matched for place in places}
        return Matches(self._own(tokens), [_vote([p for p in places if p.matched >= n], n) for n in lengths])

    def _own(self, tokens: list[int]) -> Match | None:
        text = self._text = self._text + "".join(map(chr, tokens[len(self._text) :]))
        matched, start = 0, len(text)
        # A longer match ends no later than a shorter one, so each search resumes from the previous match.
        while matched < LONGEST_MATCH and (at := text.rfind(text[-matched - 1 :], 0, min(start, len(text) - 1))) >= 0:
            matched += 1
            start = at + matched
        ids = tokens[start : start + MAX_DRAFT_LENGTH]
        return Match(ids, matched, [1] * len(ids), position=start) if matched else None


def _vote(places: list[Place], matched: int) -> Match:
    match = Match([], matched, [], len(places))
    for depth in range(MAX_DRAFT_LENGTH):
        backers = defaultdict(list)
        for place in places:
            if depth < len(place.following):
                backers[place.following[depth]].append(place)
        if not backers:
            break
        token, places = max(backers.items(), key=lambda item: len(item[1]))  # a tie goes to the latest answer
        match.ids.append(token)
        match.votes.append(len(places))
        match.answer = match.answer or places[0].answer
    return match
