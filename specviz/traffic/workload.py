"""The requests that a traffic measurement sends in each round. Every server gets the same ones."""

import json
import os
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Self

from specviz.backends.server import tags
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record.traffic import Load, Traffic

# A tag is moved back to a sentence boundary if that shortens the shared prefix by at most this many characters.
MOST_BACKTRACK = 120

Place = tuple[int, int]  # (index of a turn, character offset in its content)


def spread(listed: int, wanted: int, rounds: int) -> list[int]:
    """A stratified sample of `wanted` indices into `listed` prompts, ordered so that every round spans the file.

    Indices are random within each stratum, with a fixed seed. A constant stride could pick only one kind of prompt from
    a file that alternates between kinds.
    """
    whole, rest = divmod(wanted, listed)
    rng = random.Random(0)
    drawn = [rng.randrange(listed * part // rest, listed * (part + 1) // rest) for part in range(rest)]
    passes = [*[list(range(listed))] * whole, drawn]
    return [place for places in passes for first in range(rounds) for place in places[first::rounds]]


@dataclass
class Workload:
    conversations: list[Conversation]  # without duplicates
    rounds: list[tuple[int, list[int]]]  # (users, an index into `conversations` for each request)

    @classmethod
    def drawn(cls, listed: Sequence[Conversation], load: Load) -> Self:
        """Picks each round's prompts.

        Every number of users gets the same mix. The exception is when the prefix cache is on and `listed` has a prompt
        for every request, in which case none is drawn twice.
        """
        sizes = [(users, load.round_size(users)) for users in load.users for _ in range(load.rounds)]
        if load.prefix_cache and len(listed) >= load.calls(1):
            places = iter(random.Random(0).sample(spread(len(listed), load.calls(1), 1), load.calls(1)))
            chosen = [[next(places) for _ in range(size)] for _, size in sizes]
        else:
            mix = spread(len(listed), load.mix_size(), load.rounds)
            chosen = [
                [mix[(number % load.rounds * size + index) % len(mix)] for index in range(size)]
                for number, (_, size) in enumerate(sizes)
            ]
        texts = {place: repr(listed[place]) for place in dict.fromkeys(place for some in chosen for place in some)}
        distinct = {text: listed[place] for place, text in texts.items()}
        numbers = dict(zip(distinct, count()))
        rounds = [(users, [numbers[texts[p]] for p in some]) for (users, _), some in zip(sizes, chosen, strict=True)]
        return cls(list(distinct.values()), rounds)

    @classmethod
    def of(cls, earlier: Traffic) -> Self:
        if not earlier.conversations or not earlier.rounds or not all(round_.prompts for round_ in earlier.rounds):
            raise SpecvizError(
                "That measurement does not hold its requests. Measure the plain server alone, and use that file."
            )
        if any(one.users > other.users for one, other in pairwise(earlier.rounds)):  # each level costs a warm-up
            raise SpecvizError("That measurement's rounds are out of order. Measure the plain server again.")
        return cls(earlier.conversations, [(round_.users, round_.prompts or []) for round_ in earlier.rounds])

    def requests(self, tag_seed: int | None, prefix_cache: bool = True) -> list[list[Conversation]]:
        """Each round's requests, each with a unique tag. A saved measurement with no seed was sent without tags.

        With `prefix_cache`, the tag goes where a conversation diverges from all the others, so that only shared
        prefixes hit the cache. Otherwise it goes at the start, so that nothing does.
        """
        if tag_seed is None:
            return [[self.conversations[number] for number in numbers] for _, numbers in self.rounds]
        drawn = iter(random.Random(tag_seed).sample(tags.TAGS, sum(len(numbers) for _, numbers in self.rounds)))
        places = _divergence_points(self.conversations) if prefix_cache else None

        def tagged(number: int) -> Conversation:
            conversation, tag = self.conversations[number], next(drawn)
            return _tagged(conversation, places[number], tag) if places else tags.leading(conversation, tag)

        return [list(map(tagged, numbers)) for _, numbers in self.rounds]


def _divergence_points(conversations: Sequence[Conversation]) -> list[Place]:
    """Where each conversation diverges from all the others. If there is only one, that is after its system prompt."""
    if len(conversations) == 1:
        return [(tags.first_exchange(conversations[0]), 0)]
    texts = [
        [f"{json.dumps([each.tools, turn | {'content': None}])}\0{turn.get('content') or ''}" for turn in each.messages]
        for each in conversations
    ]
    places = [(0, 0)] * len(texts)
    # In sorted order, the longest common prefix is with a neighbour.
    for pair in pairwise(sorted(range(len(texts)), key=texts.__getitem__)):
        turns = zip(*(texts[number] for number in pair), strict=False)
        shared = [os.path.commonprefix(both) for both in turns]  # noqa: RUF071  (texts, and not paths)
        for number in pair:
            turn = next((at for at, text in enumerate(shared) if any(texts[n][at] != text for n in pair)), len(shared))
            text = shared[turn] if turn < len(shared) else ""
            if turn == len(texts[number]):  # this conversation is a prefix of the other
                turn, text = turn - 1, texts[number][-1]
            places[number] = max(places[number], (turn, len(text.partition("\0")[2])))
    return places


def _tagged(conversation: Conversation, place: Place, tag: int) -> Conversation:
    turn, shared = place
    text = conversation.messages[turn].get("content") or ""
    start = max(shared - MOST_BACKTRACK, 0)
    breaks = [found.end() for found in re.finditer(r"\n|[.:?!] |。", text[start:shared])]
    at = start + breaks[-1] if breaks else max(text.rfind(" ", start, shared) + 1, start) if start else 0
    return tags.inserted(conversation, tag, turn, at)
