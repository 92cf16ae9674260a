"""One server against the plain one at one number of users, and whether their difference is due to speculation."""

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
MOST_CACHE_GAP = 0.2  # the largest allowed difference between two servers' prefix cache hit rates
MOST_REPEAT_GAIN = 0.15  # on repeated prompts, the largest allowed rise in accepted draft tokens per output token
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


def client_bound(wave: Wave) -> bool:
    return wave.seconds > 1 and wave.client_seconds > BUSY_CLIENT * wave.seconds


def why_incomparable(traffic: Traffic, place: int) -> str | None:
    """Why comparing this server with the plain one does not measure speculation at any load, or None if it does."""
    plain, ours = traffic.servers[0], traffic.servers[place]
    counts = [[round_.waves[at].drafted for round_ in traffic.rounds] for at in (0, place)]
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
    """Compares TTFT on requests that reached an idle server: those at one user, or else the first of each round.

    Speculation can legitimately lower the TTFT of any other request, since the requests ahead of it finish sooner.
    """
    rounds = []
    for round_ in [round_ for round_ in traffic.rounds if round_.users == 1] or traffic.rounds:
        idle = slice(None if round_.users == 1 else 1)
        pairs = zip(round_.waves[0].calls[idle], round_.waves[place].calls[idle], strict=True)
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
    place: int  # the server's index in `traffic.servers`
    base: int = 0  # the index of the baseline server

    @cached_property
    def rounds(self) -> list[Round]:
        return [round_ for round_ in self.traffic.rounds if round_.users == self.users]

    @cached_property
    def sides(self) -> list[list[Wave]]:
        """The baseline server's waves, and this server's."""
        return [[round_.waves[place] for round_ in self.rounds] for place in (self.base, self.place)]

    @cached_property
    def prompts(self) -> list[list[int]]:
        """The prompt ids of each round. If a file does not list them, its prompts were sent in order."""
        size, count = len(self.rounds[0].waves[0].calls), max(self.traffic.prompt_count, 1)
        return [
            round_.prompts or [(number * size + index) % count for index in range(len(round_.waves[0].calls))]
            for number, round_ in enumerate(self.rounds)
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
        """In tokens or, if a server does not count them, in characters. Only ratios of lengths are used."""
        return max((call.tokens or 0) if self._counts_tokens else call.characters, 1)

    @cached_property
    def _written(self) -> list[int]:
        return [sum(map(self.length, answered(waves))) for waves in self.sides]

    @cached_property
    def uneven(self) -> float:
        """How much the servers' work differed, on a log scale: in total output length, plus the share that looped."""
        looped = sum(self.length(call) for waves in self.sides for call in answered(waves) if call.loops)
        plain, ours = self._written
        if not plain or not ours or looped == plain + ours:
            return math.inf
        return abs(math.log(ours / plain)) - math.log1p(-looped / (plain + ours))

    @property
    def spillover(self) -> float:
        """How much of the log speed-up uneven work could explain. Zero for one user, whose requests do not overlap."""
        return self.uneven if self.users > 1 else 0.0

    @cached_property
    def failing(self) -> bool:
        sent = sum(len(wave.calls) for wave in self.sides[0])
        return any(sent - len(answered(waves)) > MOST_FAILED * sent for waves in self.sides)

    def _cached_unevenly(self) -> str | None:
        plain, ours = (cached_share(answered(waves)) for waves in self.sides)
        uneven = abs(plain - ours) > MOST_CACHE_GAP
        return f"the servers read {percent(plain)} and {percent(ours)} of the prompts from cache" if uneven else None

    def _drafts_from_history(self) -> bool:
        """Whether the server drafts from its own earlier answers to the same prompts, as suffix decoding does.

        Tags do not prevent that, and it would inflate the speed-up. It is detected by comparing the rise in accepted
        draft tokens per output token with the rise in the share of repeated prompts. If a server counts only per wave,
        each request gets the wave's shares.
        """
        first: dict[int, np.ndarray] = {}
        seen: set[int] = set()
        rise = np.zeros(2)
        for round_ in self.traffic.rounds:
            wave, prompts, repeated = round_.waves[self.place], round_.prompts or [], []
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
                rise += (shares - first[prompt]) * (round_.users == self.users)
        return bool(rise[1] > 0 and rise[0] > MOST_REPEAT_GAIN * rise[1])

    def why_unfair(self) -> str | None:
        """Why the two servers' times are not comparable at this number of users, or None if they are."""
        pairs, slots = self.pairs, [self.traffic.servers[place].slots for place in (self.base, self.place)]
        if not pairs or (self.failing and self.spillover > MOST_UNEVEN):
            return "too many requests failed"
        if all(wave.drafted == 0 for wave in self.sides[1]):
            return "nothing was drafted"
        if any(client_bound(wave) for waves in self.sides for wave in waves):
            return "the client could not keep up"
        if slots[0] and slots[1] and slots[0] != slots[1] and self.users > min(slots[0], slots[1]):
            return f"the servers take different numbers of requests at a time, {slots[0]:,} and {slots[1]:,}"
        if cause := self._cached_unevenly():
            return cause
        if self._drafts_from_history():
            return "its drafter remembers earlier answers, and these prompts had been sent before"
        loops = sum(pair.loops for pair in pairs)
        if loops == len(pairs) or (loops and self.spillover > MOST_UNEVEN):
            return "too many answers loop, and a loop is easy to guess"
        if self.spillover > MOST_UNEVEN:
            more = times(max(self._written) / min(self._written))
            return f"one server wrote {more} as much as the other, so they bore different loads"
        return None
