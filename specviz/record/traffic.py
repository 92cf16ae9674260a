"""Servers under load, as plain data. It holds no address but a server's name, and no key. See docs/servers.md."""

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
MOST_CALLS = 100_000  # even if all fail, the file stays under the size that can be opened
UNKNOWN_ENGINE = "an OpenAI-compatible server"
LEAST_TPOT = 2e-4  # seconds. Tokens that come closer together were written earlier, and held back


@dataclass(frozen=True)
class Load:
    """What is sent. At each number of users, every server gets the same requests in each of several rounds."""

    users: Items[int] = field(default_factory=lambda: [1, 2, 4, 8, 16])
    rounds: int = 4
    requests: int | None = None  # in a round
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
        """The most requests that every number of users can be sent a whole number of times over."""
        return self.rounds * math.gcd(*map(self.round_size, self.users))

    def calls(self, servers: int) -> int:
        return servers * self.rounds * sum(map(self.round_size, self.users))


@dataclass(frozen=True)
class Targets:
    """What a measurement is judged by. They change nothing that is sent."""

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
    """As typed: "1,4,16". What is no number is left for `Load` to refuse."""
    counts = [whole_or_text(word) for word in text.replace(",", " ").split()]
    return sorted(set(counts)) if all(isinstance(count, int) for count in counts) else counts


@dataclass
class Served:
    """A server, as it described itself."""

    name: Annotated[str, Field(max_length=400)]  # each row repeats it
    software: str = ""
    model: str = ""
    speculates: bool | None = None
    slots: int | None = None
    weights: Items[int] | None = None  # equal for one model at one precision
    model_checksum: int | None = None  # of the id that requests name, which may be a path
    added: str | None = None  # the date, if it was measured later, against the file
    cuts_prompts_to: int | None = None  # tokens, if it dropped the rest of the longest prompt


def software_differs(one: str, other: str) -> bool:
    """As far as is known: a gateway may hide an engine's name, or only its version."""
    shorter, longer = sorted((one, other), key=len)
    return UNKNOWN_ENGINE not in (one, other) and not f"{longer} ".startswith(f"{shorter} ".lstrip())


@dataclass
class Call:
    """One request. A failed one has an `error`, and its time enters no figure."""

    seconds: Duration
    first_token_seconds: Seconds = 0.0
    tokens: Count | None = None  # not every server counts them
    characters: Count = 0
    checksum: int = 0  # of the answer, which is not kept
    cached_tokens: Count | None = None
    error: str | None = None
    loops: bool | None = None  # the answer ends by going round
    prompt_tokens: Count | None = None
    accepted: Count | None = None  # guesses, where a server counts them for each request
    one_chunk: bool | None = None  # several tokens, all sent together, as a parsed tool call often is

    @property
    def buffered(self) -> bool:
        """Whether the answer came all at once, so that its times do not show when its tokens were written."""
        later = (self.tokens or 1) - 1
        return bool(self.one_chunk) or self.seconds - self.first_token_seconds < later * LEAST_TPOT

    @property
    def tpot_seconds(self) -> float | None:
        """The time for each token after the first."""
        later = (self.tokens or 1) - 1
        return (self.seconds - self.first_token_seconds) / later if later > 0 and not self.buffered else None


@dataclass
class Wave:
    """One server's turn in a round."""

    calls: Annotated[Items[Call], Field(min_length=1)]
    seconds: Duration
    client_seconds: Seconds  # of those, how many the client spent computing
    drafted: Count | None = None
    accepted: Count | None = None


@dataclass
class Round:
    users: int
    waves: Items[Wave]  # in the order of the servers, whichever went first. Their calls pair up by position
    prompts: Items[int] | None = None  # for each call, a number that equal prompts share


@dataclass
class Sitting:
    """What undoes a sitting that added servers to an earlier measurement. It is kept until that sitting finishes."""

    servers: int  # how many the earlier measurement had
    unreached: Items[Round]  # those of its rounds that the sitting has not come to
    notes: Items[str]
    hardware: str
    finished: bool


@dataclass
class Traffic:
    load: Load
    servers: Items[Served]  # the plain one first
    prompt_count: int
    first_prompt: str
    hardware: str  # as the user stated it: a server does not tell
    software: str
    date: str
    rounds: Items[Round] = field(default_factory=list)
    notes: Items[str] = field(default_factory=list)
    finished: bool = False
    targets: Targets = field(default_factory=Targets)
    # By the numbers in the rounds. Kept only where servers are measured one at a time, which needs them again.
    conversations: Items[Conversation] | None = None
    tag_seed: int | None = None  # of the tags that keep requests from repeating
    sitting: Sitting | None = None

    def before_sitting(self) -> Self:
        """Without the servers of a sitting that did not finish, and so with all the rounds that there were before."""
        if not (held := self.sitting):
            return self
        rounds = [*(replace(each, waves=each.waves[: held.servers]) for each in self.rounds), *held.unreached]
        restored = replace(self, servers=self.servers[: held.servers], rounds=rounds, sitting=None)
        return replace(restored, notes=held.notes, hardware=held.hardware, finished=held.finished)


def _fault(traffic: Traffic) -> str | None:
    if not 1 <= len({server.name for server in traffic.servers}) == len(traffic.servers) <= MOST_SERVERS:
        return "its list of servers is empty, too long or repeats one."
    known = MOST_CALLS if traffic.conversations is None else len(traffic.conversations)
    for number, held in enumerate(traffic.rounds, 1):
        paired = len(held.waves) == len(traffic.servers) and len({len(wave.calls) for wave in held.waves}) == 1
        planned = held.users in traffic.load.users and number <= traffic.load.rounds * len(traffic.load.users)
        if paired and held.prompts is not None:
            paired = len(held.prompts) == len(held.waves[0].calls) and all(0 <= p < known for p in held.prompts)
        if not (paired and planned and all(map(_sound, held.waves))):
            return f"round {number} is not one that the measurement could have given."
    if traffic.sitting and not 1 <= traffic.sitting.servers < len(traffic.servers):
        return "its unfinished sitting added no server."
    return _fault(traffic.before_sitting()) if traffic.sitting else None


def _sound(wave: Wave) -> bool:
    in_order = all(call.first_token_seconds <= call.seconds for call in wave.calls)
    return in_order and (wave.accepted or 0) <= (wave.drafted or 0)


FORMAT = Format("traffic", Traffic, _fault)
