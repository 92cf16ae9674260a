"""Every number shown for a traffic measurement: a row for each server at each number of users."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from specviz.analysis.intervals import Outcome, log_interval, outcome
from specviz.analysis.traffic import margins
from specviz.analysis.traffic.level import (
    MOST_FAILED,
    MOST_UNEVEN,
    Level,
    Pair,
    answered,
    cached_share,
    client_bound,
    cuts_prompts,
    quicker_first_token,
    why_incomparable,
)
from specviz.record.results import ratio
from specviz.record.traffic import Call, Targets, Traffic, Wave

BRIEF = 0.02  # failed requests are negligible if they took at most this share of the answered requests' total time
PROMPT_BANDS = (64, 256, 1024, 4096, 16384)  # the boundaries between bands, in tokens
TOO_FEW = {unit: f"one {unit} gives no interval" for unit in ("round", "prompt")}

Estimate = tuple[float | None, list[float] | None]


@dataclass
class Band:
    """The requests whose prompts are of similar length. They are too few for an interval."""

    shortest: int
    longest: int
    requests: int
    speedup: float


@dataclass
class ServerRow:
    server: str
    plain: bool
    users: int
    speedup: float | None  # of end-to-end latency at equal length, on requests that both servers answered
    speedup_interval: list[float] | None  # simultaneous over all rows of the measurement
    not_judged: str | None  # why there is no interval
    tokens_per_second: float | None  # of all users together
    tokens_per_second_interval: list[float] | None
    user_tokens_per_second: float | None
    users_waiting: float  # mean concurrency, counting only requests that were answered
    first_token_seconds: float | None  # the median
    first_token_seconds_p95: float | None
    tpot_seconds: float | None  # the median
    tpot_seconds_p95: float | None
    acceptance_rate: float | None
    requests: int
    errors: int
    goodput: float | None  # the share of requests within the latency limits. A failed request counts as outside
    cost_per_million_tokens: float | None  # output tokens
    cached_share: float | None  # of the prompts' tokens
    by_prompt_length: list[Band]
    outcome: Outcome | None  # None for the plain server


def levels(traffic: Traffic) -> list[Level]:
    """A `Level` per load and server. The plain server keeps all its rounds, even if adding servers did not finish."""
    whole = traffic.before_sitting()
    reached = {round_.users for round_ in traffic.rounds}
    return [
        Level(traffic if place else whole, users, place)
        for users in sorted({round_.users for round_ in whole.rounds})
        for place in range(len(traffic.servers) if users in reached else 1)
    ]


def row(level: Level) -> ServerRow:
    waves = level.sides[1]
    calls, requests = answered(waves), sum(len(wave.calls) for wave in waves)
    counted, waited = all(call.tokens for call in calls), sum(call.seconds for call in calls)
    server, targets, speedup = level.traffic.servers[level.place], level.traffic.targets, speedup_of(level)
    total, interval = _throughput(level) if counted else (None, None)
    return ServerRow(
        server.name,
        level.place == 0,
        level.users,
        *speedup,
        total,
        interval,
        ratio(sum(call.tokens or 0 for call in calls), waited) if counted else None,
        waited / sum(wave.seconds for wave in waves),
        *_median_and_p95([call.first_token_seconds for call in calls]),
        *_median_and_p95([call.tpot_seconds for call in calls if call.tpot_seconds is not None]),
        ratio(sum(wave.accepted or 0 for wave in waves), sum(wave.drafted or 0 for wave in waves)),
        requests,
        requests - len(calls),
        None if cuts_prompts(server) else _goodput(calls, requests, targets),
        ratio(targets.cost_per_hour, total and total * 3600 / 1e6),
        cached_share(calls) or None,
        _by_prompt_length(level) if level.place and speedup[0] else [],
        outcome(speedup[1]) if level.place else None,
    )


def _median_and_p95(values: list[float]) -> tuple[float | None, float | None]:
    return (float(np.median(values)), float(np.percentile(values, 95))) if values else (None, None)


def _goodput(calls: list[Call], requests: int, targets: Targets) -> float | None:
    """The share of requests within the latency limits, or None if that is unknown for any request."""
    if not targets.limits_latency or (targets.max_tpot and calls and all(call.one_chunk for call in calls)):
        return None
    met = [_meets(call, targets) for call in calls]
    return None if None in met else met.count(True) / requests


def _meets(call: Call, targets: Targets) -> bool | None:
    if targets.max_ttft and call.first_token_seconds > targets.max_ttft / 1000:
        return False
    if not targets.max_tpot:
        return True
    if not call.tokens:
        return None
    allowed = (call.tokens - 1) * targets.max_tpot / 1000
    if call.tokens > 1 and call.seconds - call.first_token_seconds > allowed:
        return False
    # For a buffered answer, the total latency is only an upper bound on the decode time.
    return None if call.buffered and call.seconds > allowed else True


def _waits(level: Level, pairs: list[Pair]) -> np.ndarray:
    """[pairs, 2] latencies, scaled to the shorter answer's length so that a longer one cannot amortise its TTFT."""

    def wait(call: Call, length: int) -> float:
        unwanted = (level.length(call) - length) / max(level.length(call) - 1, 1)
        return max(call.seconds - unwanted * (call.seconds - call.first_token_seconds), 1e-9)

    both = [(pair.plain, pair.ours) for pair in pairs]
    return np.array([[wait(call, min(map(level.length, two))) for call in two] for two in both])


def speedup_of(level: Level) -> tuple[float | None, list[float] | None, str | None]:
    """(speed-up, interval, the reason if there is no interval)."""
    traffic = level.traffic
    if level.place == 0:
        return (1.0, [1.0, 1.0], None) if level.pairs else (None, None, None)
    if (
        cause := why_incomparable(traffic, level.place)
        or level.why_unfair()
        or quicker_first_token(traffic, level.place)
    ):
        return None, None, cause
    pairs = [pair for pair in level.pairs if not pair.loops]
    parts = _waits(level, pairs)
    speedup = float(parts[:, 0].sum() / parts[:, 1].sum())
    if level.failing:
        return speedup, None, "too many requests failed"
    rounds, prompts = np.array([(pair.round, pair.prompt) for pair in pairs]).T
    # The planned number of intervals, so that stopping early does not narrow them.
    claims = len(traffic.load.users) * (len(traffic.servers) - 1)
    margin = margins.by_rounds_and_prompts(parts, rounds, prompts, claims)
    if margin is None:
        return speedup, None, TOO_FEW["round" if rounds.min() == rounds.max() else "prompt"]
    return speedup, log_interval(speedup, margin + level.spillover), None


def _by_prompt_length(level: Level) -> list[Band]:
    bands = defaultdict(list)
    for pair in level.pairs:
        if pair.plain.prompt_tokens and not pair.loops:
            bands[bisect(PROMPT_BANDS, pair.plain.prompt_tokens)].append(pair)

    def band(pairs: list[Pair]) -> Band:
        lengths, (plain, ours) = [pair.plain.prompt_tokens or 0 for pair in pairs], _waits(level, pairs).sum(0)
        return Band(min(lengths), max(lengths), len(pairs), float(plain / ours))

    return [band(bands[place]) for place in sorted(bands)]


def _throughput(level: Level) -> Estimate:
    """Total tok/s and its interval. None if the client was the bottleneck, or the servers' work differed too much."""
    other_work = level.place and level.uneven > MOST_UNEVEN and not level.failing
    if other_work or any(map(client_bound, level.sides[1])):
        return None, None
    timed = [(wave, _answering_seconds(wave, level.users)) for wave in level.sides[1]]
    parts = np.array([[sum(c.tokens or 0 for c in answered([wave])), seconds] for wave, seconds in timed if seconds])
    if not len(parts):
        return None, None
    total, margin = float(parts[:, 0].sum() / parts[:, 1].sum()), margins.by_rounds(parts)
    return total, log_interval(total, margin) if margin else None


def _answering_seconds(wave: Wave, users: int) -> float | None:
    """The wave's time spent on answered requests, or None if the time lost to failures cannot be separated out."""
    failed = [call.seconds for call in wave.calls if call.error is not None]
    waited = sum(call.seconds for call in answered([wave]))
    if failed and users == 1:
        return waited
    return wave.seconds if len(failed) <= MOST_FAILED * len(wave.calls) and sum(failed) <= BRIEF * waited else None
