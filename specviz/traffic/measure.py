"""Runs a load test: at each number of users, a warm-up and then rounds in which the servers are measured in turn."""

import datetime
import secrets
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, groupby
from typing import Self

from specviz.backends.server import load_generator, tags
from specviz.backends.server.address import Server, distinct_servers
from specviz.backends.server.background import run_in_background
from specviz.backends.server.engine import ServingEngine, compare_models, connect_to
from specviz.backends.server.reply import PromptError
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record.events import Progress, Work
from specviz.record.traffic import MOST_CALLS, MOST_SERVERS, Load, Round, Served, Sitting, Traffic, Wave
from specviz.traffic.workload import Workload
from specviz.version import __version__

WARM_UP = "Count from one to twenty."
WARM_UP_TOKENS = 8
MOST_SAVED_CHARACTERS = 8_000_000  # of conversations, so that the saved file stays under the size limit
ENDED_EARLY = "The measurement ended early."
THEN = ", and then "


class TrafficMeasurement:
    """`traffic` is valid whenever `run` yields, so stopping keeps every finished round."""

    def __init__(self, traffic: Traffic, servers: list[Server], workload: Workload) -> None:
        """Measures only `servers`, the tail of `traffic.servers`. Earlier servers' rounds are in `traffic.sitting`."""
        self._calls = len(servers) * sum(len(prompts) for _, prompts in workload.rounds)
        if (calls := self._calls // len(servers) * len(traffic.servers)) > MOST_CALLS:
            raise _too_many(calls)
        self.traffic, self.workload, self._servers = traffic, workload, servers
        self._answered = 0

    @classmethod
    def of(cls, servers: Sequence[Server], listed: Sequence[Conversation], load: Load, hardware: str = "") -> Self:
        """`servers` starts with the plain one. If it is the only one, the requests are saved for `against` to use."""
        servers = distinct_servers(servers)
        if load.temperature and load.seed is None:
            load = replace(load, seed=secrets.randbelow(2**31))
        if (calls := load.calls(len(servers))) > MOST_CALLS:  # checked before building the workload
            raise _too_many(calls)
        workload, described = Workload.drawn(listed, load), [Served(server.name) for server in servers]
        first, version = workload.conversations[0].prompt[:200], f"specviz {__version__}"
        traffic = Traffic(load, described, len(listed), first, hardware.strip()[:200], version, _today())
        traffic.tag_seed = secrets.randbelow(2**31)
        if len(servers) == 1:
            traffic.conversations = workload.conversations
            if (size := sum(each.characters for each in workload.conversations)) > MOST_SAVED_CHARACTERS:
                raise SpecvizError(
                    f"The prompts to be sent have {size:,} characters, and a file keeps up to "
                    f"{MOST_SAVED_CHARACTERS:,}. Use fewer requests."
                )
        return cls(traffic, servers, workload)

    @classmethod
    def against(cls, earlier: Traffic, servers: Sequence[Server], hardware: str = "") -> Self:
        """Adds speculating servers to an `earlier` measurement, by sending them the same requests.

        Servers from an earlier attempt that did not finish are dropped.
        """
        earlier, hardware = earlier.before_sitting(), hardware.strip()[:200]
        if not 1 <= len(servers) <= MOST_SERVERS - len(earlier.servers):
            raise SpecvizError(f"Name a speculating server. A measurement holds up to {MOST_SERVERS - 1} of them.")
        names, named = [server.name for server in earlier.servers], []
        for server in distinct_servers(servers):  # a restarted server has the same address, so it needs another name
            others = (f"{server.name} (speculating{f' {number}' if number > 1 else ''})" for number in count(1))
            names.append(server.name if server.name not in names else next(n for n in others if n not in names))
            named.append(replace(server, name=names[-1]))
        described = [*earlier.servers, *(Served(server.name, added=_today()) for server in named)]
        traffic = replace(earlier, servers=described, rounds=[], notes=list(earlier.notes), finished=False)
        traffic.sitting = Sitting(
            len(earlier.servers), list(earlier.rounds), earlier.notes, earlier.hardware, earlier.finished
        )
        if hardware and hardware != earlier.hardware.rpartition(THEN)[2]:
            traffic.hardware = THEN.join(filter(None, [earlier.hardware, hardware]))
        return cls(traffic, named, Workload.of(earlier))

    def run(self) -> Work[None]:
        traffic = self.traffic
        try:
            load_generator.allow_connections(traffic.load.users[-1])
            engines = yield from self._connect()
            requests = self.workload.requests(traffic.tag_seed, traffic.load.prefix_cache)
            planned = zip(self.workload.rounds, requests, strict=True)
            for users, rounds in groupby(planned, key=lambda each: each[0][0]):
                yield from self._level(engines, users, [(prompts, asked) for (_, prompts), asked in rounds])
        except SpecvizError as error:
            traffic.notes.append(f"{ENDED_EARLY} {error}")
            raise
        traffic.finished, traffic.sitting = traffic.sitting is None or traffic.sitting.finished, None

    def _connect(self) -> Work[list[ServingEngine]]:
        traffic, engines = self.traffic, []
        for place, server in enumerate(self._servers, len(traffic.servers) - len(self._servers)):
            engines.append(engine := (yield from connect_to(server)))
            engine.salt = secrets.token_hex(16) if traffic.load.prefix_cache else None
            traffic.servers[place] = replace(engine.described(), added=traffic.servers[place].added)
            doubts = compare_models(traffic.servers[0], traffic.servers[place], bool(server.model))
            traffic.notes += [doubt for doubt in doubts if doubt not in traffic.notes]
            traffic.servers[place].cuts_prompts_to = yield from self._truncation(engine)
        return engines

    def _truncation(self, engine: ServingEngine) -> Work[int | None]:
        longest = max(self.workload.conversations, key=lambda each: each.characters)
        checking = Progress(f"Checking that {engine.name} reads the longest prompt whole")
        return run_in_background(engine.cuts(longest), lambda: [checking])

    def _level(
        self, engines: list[ServingEngine], users: int, rounds: list[tuple[list[int], list[Conversation]]]
    ) -> Work[None]:
        every_failure, turns = [], list(enumerate(engines))
        for engine in engines:
            yield from self._warm_up(engine, users)
        for number, (prompts, asked) in enumerate(rounds):
            waves, fatal = {}, None
            for place, engine in reversed(turns) if number % 2 else turns:
                waves[place], failures = yield from self._wave(engine, users, asked, number)
                every_failure += failures
                if len(failures) == len(asked):
                    fatal = fatal or next((each for each in failures if not isinstance(each, PromptError)), None)
            before = self.traffic.sitting.unreached.pop(0).waves if self.traffic.sitting else []
            self.traffic.rounds.append(Round(users, [*before, *(waves[place] for place, _ in turns)], prompts))
            yield self._progress(engine, users, number)
            if fatal:
                raise fatal
        if len(every_failure) == len(engines) * sum(len(prompts) for prompts, _ in rounds):
            raise every_failure[0]

    def _warm_up(self, engine: ServingEngine, users: int) -> Work[None]:
        """Sends short untimed requests at this concurrency, since engines do one-off work for each new batch size."""
        load, raw = self.traffic.load, self.workload.conversations[0].raw
        asked = [tags.leading(Conversation.asking(WARM_UP, raw)) for _ in range(max(users, 2))]
        work = load_generator.wave(engine, users, asked, load.sampling(), WARM_UP_TOKENS)
        warming = Progress(f"Warming up {engine.name}", self._answered / self._calls)
        _, failures = yield from run_in_background(work, lambda: [warming])
        if len(failures) == len(asked):
            raise failures[0]

    def _wave(
        self, engine: ServingEngine, users: int, asked: list[Conversation], number: int
    ) -> Work[tuple[Wave, list[SpecvizError]]]:
        load = self.traffic.load
        work = load_generator.wave(engine, users, asked, load.sampling(), load.max_new_tokens, self._count_answer)
        return run_in_background(work, lambda: [self._progress(engine, users, number)])

    def _count_answer(self) -> None:
        self._answered += 1

    def _progress(self, engine: ServingEngine, users: int, number: int) -> Progress:
        where = f"{users}. Round {number + 1} of {self.traffic.load.rounds}, on {engine.name}"
        return Progress("Users: ", self._answered / self._calls, where)


def _too_many(calls: int) -> SpecvizError:
    return SpecvizError(
        f"That is {calls:,} requests, and the limit is {MOST_CALLS:,}. Use fewer users, rounds or servers."
    )


def _today() -> str:
    return datetime.date.today().isoformat()
