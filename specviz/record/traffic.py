"""A load test of servers as plain data. Servers are saved by name, and API keys never are. See docs/servers.md."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import Field

from specviz.conversation import Conversation
from specviz.errors import SpecvizError, quoted
from specviz.record.formats import Format
from specviz.record.run import Count, Duration, Items, Seconds
from specviz.settings import MAX_NEW_TOKENS, Sampling
from specviz.settings.checks import Number, Switch, Whole, whole_or_text

MOST_USERS = 1024
MOST_LEVELS = 12
MOST_ROUNDS = 20
MOST_SERVERS = 5
MOST_CALLS = 100_000  # keeps the file under the size limit, even if every request has an error message
UNKNOWN_ENGINE = "an OpenAI-compatible server"
LEAST_TPOT = 2e-4  # seconds. Tokens that arrive closer together were buffered by the server


@dataclass(frozen=True)
class Load:
    """The load to send. At each number of users, every server gets the same requests in each of several rounds."""

    users: Items[int] = field(default_factory=lambda: [1, 2, 4, 8, 16])
    rounds: int = 4
    requests: int | None = None  # per round, rounded up by `round_size` to at least one per user
    max_new_tokens: int = 128
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    repetition_penalty: float = 1.0
    seed: int | None = None
    prefix_cache: bool = False

    def __post_init__(self) -> None:
        for users in self.users:
            Whole(1, MOST_USERS).check("users", users)
        if not 1 <= len(self.users) <= MOST_LEVELS or self.users != sorted(set(self.users)):
            raise SpecvizError(
                f"Users must be from 1 to {MOST_LEVELS} different whole numbers, such as 1,4,16, not "
                f"{quoted(self.users)}."
            )
        Whole(2, MOST_ROUNDS).check("rounds", self.rounds)
        if self.requests is not None:
            Whole(1, MOST_CALLS).check("requests", self.requests)
        Whole(1, MAX_NEW_TOKENS).check("max_new_tokens", self.max_new_tokens)
        Switch().check("prefix_cache", self.prefix_cache)
        self.sampling()

    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_p, self.top_k, self.repetition_penalty, self.seed)

    def round_size(self, users: int) -> int:
        return self.requests * math.ceil(users / self.requests) if self.requests else max(2 * users, 4)

    def mix_size(self) -> int:
        """The number of requests in the repeating mix: the GCD of the request totals at each number of users."""
        return self.rounds * math.gcd(*map(self.round_size, self.users))

    def calls(self, servers: int) -> int:
        return servers * self.rounds * sum(map(self.round_size, self.users))


@dataclass(frozen=True)
class Targets:
    """Latency limits and a price. They affect only the analysis, never the requests."""

    max_ttft: float | None = None  # in milliseconds
    max_tpot: float | None = None
    cost_per_hour: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                Number(10**7).check(name, value)

    @property
    def limits_latency(self) -> bool:
        return self.max_ttft is not None or self.max_tpot is not None

    def overridden(self, by: "Targets") -> Self:
        return replace(self, **{name: value for name, value in vars(by).items() if value is not None})


def user_counts(text: str) -> list[Any]:
    """Parses text such as "1,4,16". Items that are not numbers are passed on for `Load` to reject."""
    counts = [whole_or_text(word) for word in text.replace(",", " ").split()]
    return sorted(set(counts)) if all(isinstance(count, int) for count in counts) else counts


@dataclass
class Served:
    """A server, as it described itself."""

    name: Annotated[str, Field(max_length=400)]  # limited, since every row of a report repeats it
    software: str = ""
    model: str = ""
    speculates: bool | None = None
    slots: int | None = None
    weights: Items[int] | None = None  # a fingerprint that is equal for the same model at the same precision
    model_checksum: int | None = None  # of the model id sent in requests, which may be a private path
    added: str | None = None  # the date, if the server was added to an earlier measurement
    cuts_prompts_to: int | None = None  # the token count that it truncated the longest prompt to, if it did


def software_differs(one: str, other: str) -> bool:
    """True only for a known difference, since a gateway may hide the engine's name or its version."""
    shorter, longer = sorted((one, other), key=len)
    return UNKNOWN_ENGINE not in (one, other) and not f"{longer} ".startswith(f"{shorter} ".lstrip())


@dataclass
class Call:
    """One request. A failed request has an `error`, and is left out of all latency figures."""

    seconds: Duration
    first_token_seconds: Seconds = 0.0
    tokens: Count | None = None  # not every server counts them
    characters: Count = 0
    checksum: int = 0  # of the answer, which is not saved
    cached_tokens: Count | None = None
    error: str | None = None
    loops: bool | None = None  # the answer ends in a repetition loop
    prompt_tokens: Count | None = None
    accepted: Count | None = None  # draft tokens, if the server counts them per request
    one_chunk: bool | None = None  # the whole answer arrived in one chunk, as a parsed tool call often does

    @property
    def buffered(self) -> bool:
        """Whether the answer arrived all at once, so that its timings do not show when its tokens were generated."""
        later = (self.tokens or 1) - 1
        return bool(self.one_chunk) or self.seconds - self.first_token_seconds < later * LEAST_TPOT

    @property
    def tpot_seconds(self) -> float | None:
        """The mean time per output token after the first (TPOT). None if it cannot be measured."""
        later = (self.tokens or 1) - 1
        return (self.seconds - self.first_token_seconds) / later if later > 0 and not self.buffered else None


@dataclass
class Wave:
    """The requests that one server was sent in one round."""

    calls: Annotated[Items[Call], Field(min_length=1)]
    seconds: Duration
    client_seconds: Seconds  # the client's CPU time during the wave
    drafted: Count | None = None
    accepted: Count | None = None


@dataclass
class Round:
    users: int
    waves: Items[Wave]  # in the order of `Traffic.servers`, whichever ran first. Calls pair up by index
    prompts: Items[int] | None = None  # for each call, an id that identical prompts share


@dataclass
class Sitting:
    """The state needed to undo a run that is adding servers to an earlier measurement. Dropped when that run ends."""

    servers: int  # how many the earlier measurement had
    unreached: Items[Round]  # the earlier measurement's rounds that this run has not reached yet
    notes: Items[str]
    hardware: str
    finished: bool


@dataclass
class Traffic:
    load: Load
    servers: Items[Served]  # the plain server first
    prompt_count: int
    first_prompt: str
    hardware: str  # as the user stated it, since servers do not report it
    software: str
    date: str
    rounds: Items[Round] = field(default_factory=list)
    notes: Items[str] = field(default_factory=list)
    finished: bool = False
    targets: Targets = field(default_factory=Targets)
    # Indexed by `Round.prompts`. Saved only if the plain server was measured alone, to resend to servers added later.
    conversations: Items[Conversation] | None = None
    tag_seed: int | None = None  # seeds the random tags that make each request unique
    sitting: Sitting | None = None

    def before_sitting(self) -> Self:
        """The measurement as it was before an unfinished run began adding servers, with all of its rounds."""
        if not (sitting := self.sitting):
            return self
        rounds = [*(replace(each, waves=each.waves[: sitting.servers]) for each in self.rounds), *sitting.unreached]
        restored = replace(self, servers=self.servers[: sitting.servers], rounds=rounds, sitting=None)
        return replace(restored, notes=sitting.notes, hardware=sitting.hardware, finished=sitting.finished)


def _fault(traffic: Traffic) -> str | None:
    if not 1 <= len({server.name for server in traffic.servers}) == len(traffic.servers) <= MOST_SERVERS:
        return "its list of servers is empty, too long or repeats one."
    known = MOST_CALLS if traffic.conversations is None else len(traffic.conversations)
    for number, round_ in enumerate(traffic.rounds, 1):
        paired = len(round_.waves) == len(traffic.servers) and len({len(wave.calls) for wave in round_.waves}) == 1
        planned = round_.users in traffic.load.users and number <= traffic.load.rounds * len(traffic.load.users)
        if paired and round_.prompts is not None:
            paired = len(round_.prompts) == len(round_.waves[0].calls) and all(0 <= p < known for p in round_.prompts)
        if not (paired and planned and all(map(_consistent, round_.waves))):
            return f"round {number} is not one that the measurement could have given."
    if traffic.sitting and not 1 <= traffic.sitting.servers < len(traffic.servers):
        return "its unfinished sitting added no server."
    return _fault(traffic.before_sitting()) if traffic.sitting else None


def _consistent(wave: Wave) -> bool:
    in_order = all(call.first_token_seconds <= call.seconds for call in wave.calls)
    return in_order and (wave.accepted or 0) <= (wave.drafted or 0)


FORMAT = Format("traffic", Traffic, _fault)
