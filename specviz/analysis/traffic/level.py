"""One server beside the plain one at one number of users, and whether the gap between them can be speculation's."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specviz.analysis import servers
from specviz.analysis.figures import percent, times
from specviz.analysis.intervals import student
from specviz.record.traffic import Call, Round, Served, Traffic, Wave, software_differs

MOST_FAILED = 0.1  # failed requests lighten the load, so past this share a gain proves nothing
MOST_CACHE_GAP = 0.2  # between the shares of their prompts that two servers read from their caches
MOST_LEARNT = 0.15  # a rise in the share of tokens that were guessed, once prompts have been sent before
MOST_UNEVEN = math.log(1.5)
BUSY_CLIENT = 0.9
FIRST_TOKEN_TAIL = 0.05


class Pair(NamedTuple):
    """A request that both servers answered."""

    round: int
    prompt: int
    plain: Call
    ours: Call

    @property
    def loops(self) -> bool:
        return bool(self.plain.loops or self.ours.loops)


def answered(waves: list[Wave]) -> list[Call]:
    return [call for wave in waves for call in wave.calls if call.error is None]


def cached_share(calls: list[Call]) -> float:
    cached = sum(call.cached_tokens or 0 for call in calls)
    return cached / max(sum(call.prompt_tokens or 0 for call in calls), cached, 1)


def held_back(wave: Wave) -> bool:
    return wave.seconds > 1 and wave.client_seconds > BUSY_CLIENT * wave.seconds


def no_rival(traffic: Traffic, place: int) -> str | None:
    """Why this server beside the plain one is no measure of speculation at any number of users."""
    plain, ours = traffic.servers[0], traffic.servers[place]
    counts = [[held.waves[at].drafted for held in traffic.rounds] for at in (0, place)]
    plain_drafts = plain.speculates or any(counts[0])
    idle = not any(counts[1]) and (0 in counts[1] or ours.speculates is False)
    if plain_drafts and idle:
        return f"the addresses look swapped, since {plain.name} speculates and {ours.name} does not"
    if plain_drafts:
        return "the plain server speculates too"
    if idle:
        return f"{ours.name} drafted nothing"
    if software_differs(plain.software, ours.software):
        return "the servers run different software"
    return cuts_prompts(plain) or cuts_prompts(ours)


def cuts_prompts(server: Served) -> str | None:
    return f"{server.name} cuts long prompts to {server.cuts_prompts_to:,} tokens" if server.cuts_prompts_to else None


def _times_first_token(call: Call) -> bool:
    return call.error is None and call.first_token_seconds > 0 and not call.buffered


def quicker_first_token(traffic: Traffic, place: int) -> str | None:
    """By requests that met an idle server: a lone user's or, failing that, the first of each round.

    Any other may rightly start sooner, since those ahead of it end sooner.
    """
    rounds = []
    for held in [held for held in traffic.rounds if held.users == 1] or traffic.rounds:
        idle = slice(None if held.users == 1 else 1)
        pairs = zip(held.waves[0].calls[idle], held.waves[place].calls[idle], strict=True)
        if timed := [two for two in pairs if all(map(_times_first_token, two))]:
            rounds.append(np.mean([[call.first_token_seconds for call in two] for two in timed], 0))
    if len(rounds) < 2:
        return None
    leads, (plain, ours) = np.array([servers.first_token_lead(*two) for two in rounds]), np.mean(rounds, 0)
    margin = student(len(leads) - 1, FIRST_TOKEN_TAIL) * leads.std(ddof=1) / math.sqrt(len(leads))
    return servers.quicker_first_token(traffic.servers[place].name, plain, ours, leads.mean(), margin)


@dataclass
class Level:
    traffic: Traffic
    users: int
    place: int  # of the server
    base: int = 0  # of the one that it is set beside

    @cached_property
    def rounds(self) -> list[Round]:
        return [held for held in self.traffic.rounds if held.users == self.users]

    @cached_property
    def sides(self) -> list[list[Wave]]:
        """The plain server's waves, and this one's."""
        return [[held.waves[place] for held in self.rounds] for place in (self.base, self.place)]

    @cached_property
    def prompts(self) -> list[list[int]]:
        """For each round. A file that does not list them was sent its prompts in turn, from the first."""
        size, count = len(self.rounds[0].waves[0].calls), max(self.traffic.prompt_count, 1)
        return [
            held.prompts or [(number * size + index) % count for index in range(len(held.waves[0].calls))]
            for number, held in enumerate(self.rounds)
        ]

    @cached_property
    def pairs(self) -> list[Pair]:
        return [
            Pair(number, prompt, plain, ours)
            for number, (prompts, *waves) in enumerate(zip(self.prompts, *self.sides, strict=True))
            for prompt, plain, ours in zip(prompts, *(wave.calls for wave in waves), strict=True)
            if plain.error is None and ours.error is None
        ]

    @cached_property
    def _counts_tokens(self) -> bool:
        return all(call.tokens for waves in self.sides for call in answered(waves))

    def length(self, call: Call) -> int:
        """Where a server counts no tokens, characters serve as well: only ratios are wanted."""
        return max((call.tokens or 0) if self._counts_tokens else call.characters, 1)

    @cached_property
    def _written(self) -> list[int]:
        return [sum(map(self.length, answered(waves))) for waves in self.sides]

    @cached_property
    def uneven(self) -> float:
        """How far the servers' work differed, as a logarithm: by the amount written, and by the share that looped."""
        looped = sum(self.length(call) for waves in self.sides for call in answered(waves) if call.loops)
        plain, ours = self._written
        if not plain or not ours or looped == plain + ours:
            return math.inf
        return abs(math.log(ours / plain)) - math.log1p(-looped / (plain + ours))

    @property
    def spillover(self) -> float:
        """How much of a speed-up uneven work could explain. A lone user's request waits for no other."""
        return self.uneven if self.users > 1 else 0.0

    @cached_property
    def failing(self) -> bool:
        sent = sum(len(wave.calls) for wave in self.sides[0])
        return any(sent - len(answered(waves)) > MOST_FAILED * sent for waves in self.sides)

    def _cached_unevenly(self) -> str | None:
        plain, ours = (cached_share(answered(waves)) for waves in self.sides)
        uneven = abs(plain - ours) > MOST_CACHE_GAP
        return f"the servers read {percent(plain)} and {percent(ours)} of the prompts from cache" if uneven else None

    def _remembers(self) -> bool:
        """As suffix decoding does. It would then be timed on copying its own answer, which no tag hides from it.

        The rise in the share of tokens that were accepted is set against the rise in the share of prompts that had
        been sent before. A server that counts only for a whole wave gives each request the wave's shares.
        """
        first: dict[int, np.ndarray] = {}
        seen: set[int] = set()
        rise = np.zeros(2)
        for held in self.traffic.rounds:
            wave, prompts, repeated = held.waves[self.place], held.prompts or [], []
            for prompt in prompts:
                repeated.append(prompt in seen)
                seen.add(prompt)
            written = sum(call.tokens or 0 for call in wave.calls)
            for prompt, call, again in zip(prompts, wave.calls, repeated, strict=False):
                if call.tokens and call.accepted is not None:
                    shares = np.array([call.accepted / call.tokens, again])
                elif call.tokens and wave.accepted is not None:
                    shares = np.array([wave.accepted / written, sum(repeated) / len(repeated)])
                else:
                    continue
                first.setdefault(prompt, shares)
                rise += (shares - first[prompt]) * (held.users == self.users)
        return bool(rise[1] > 0 and rise[0] > MOST_LEARNT * rise[1])

    def unlike(self) -> str | None:
        """Why the two servers' times cannot be set side by side here."""
        pairs, slots = self.pairs, [self.traffic.servers[place].slots for place in (self.base, self.place)]
        if not pairs or (self.failing and self.spillover > MOST_UNEVEN):
            return "too many requests failed"
        if all(wave.drafted == 0 for wave in self.sides[1]):
            return "nothing was drafted"
        if any(held_back(wave) for waves in self.sides for wave in waves):
            return "the client could not keep up"
        if slots[0] and slots[1] and slots[0] != slots[1] and self.users > min(slots[0], slots[1]):
            return f"the servers take different numbers of requests at a time, {slots[0]:,} and {slots[1]:,}"
        if cause := self._cached_unevenly():
            return cause
        if self._remembers():
            return "its drafter remembers earlier answers, and these prompts had been sent before"
        loops = sum(pair.loops for pair in pairs)
        if loops == len(pairs) or (loops and self.spillover > MOST_UNEVEN):
            return "too many answers loop, and a loop is easy to guess"
        if self.spillover > MOST_UNEVEN:
            more = times(max(self._written) / min(self._written))
            return f"one server wrote {more} as much as the other, so they bore different loads"
        return None
