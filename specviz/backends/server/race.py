"""A race between two servers, recorded as an ordinary run. The lanes run in sequence, as they may share a machine."""

import datetime
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from specviz.analysis import servers
from specviz.backends.server import steps, tags
from specviz.backends.server.address import Server, distinct_servers
from specviz.backends.server.background import run_in_background
from specviz.backends.server.connection import Stalled
from specviz.backends.server.engine import ServingEngine, compare_models, connect_to, other_software
from specviz.backends.server.load_generator import infrequent_gc
from specviz.backends.server.reply import DraftCounts, Reply
from specviz.backends.server.steps import StepBuilder
from specviz.record.events import Progress, RaceEvent, Stepped, Work
from specviz.record.run import Lane, LaneName, Run, Setup
from specviz.record.settings import SavedSettings
from specviz.request.request import Request
from specviz.version import __version__

WARM_UP_TOKENS = 8
CHARACTERS_A_TOKEN = 4  # an estimate, for servers that do not report prompt tokens
DRAFTER = "the server's drafter"

Detail = Literal["steps", "totals", "timings"]


def request_for_servers(prompt: str | None, **options: Any) -> Request:
    """A request with placeholder model names, since each server has its model loaded already."""
    return Request.of(prompt, "the server's model", DRAFTER, **options)


@dataclass(frozen=True)
class ServerBackend:
    plain: Server
    speculative: Server
    hardware: str = ""  # as given by the user, since servers do not report it

    def __post_init__(self) -> None:
        distinct_servers([self.plain, self.speculative])

    def race(self, request: Request) -> Generator[RaceEvent, None, None]:
        """Races the servers on the request's conversation, sampling and token limit. They fix the rest at start-up."""
        request = request.seeded()
        first, second = distinct_servers([self.plain, self.speculative])
        plain = _Lane("plain", (yield from connect_to(first)), request)
        speculative = _Lane("speculative", (yield from connect_to(second)), request)
        warnings = compare_models(plain.engine.described(), speculative.engine.described(), bool(second.model))
        yield from plain.warm_up()
        yield from speculative.warm_up()
        prompt_tokens = plain.warm_reply.prompt_tokens or request.conversation.characters // CHARACTERS_A_TOKEN
        settings = SavedSettings.of(request.changed(target=plain.engine.model.strip() or request.target, draft=DRAFTER))
        run = Run(settings, self._setup(plain.engine, speculative), min(max(prompt_tokens, 1), 10**7))
        run.plain.notes += warnings
        yield run
        yield from plain.race(run)
        run.prompt_tokens = min(plain.reply.prompt_tokens or run.prompt_tokens, 10**7)  # the warm-up's included a tag
        yield from speculative.race(run, plain_reply=plain.reply)
        run.setup.unfair = _unfair(plain, speculative)

    def _setup(self, plain: ServingEngine, speculative: "_Lane") -> Setup:
        return Setup(
            hardware=self.hardware.strip()[:200] or "unstated hardware",
            quantization="as served",
            target_path=f"{plain.software} ({plain.name})",
            drafter=DRAFTER,
            draft_path=f"{speculative.engine.software} ({speculative.engine.name})",
            software=f"specviz {__version__}",
            date=datetime.date.today().isoformat(),
            served=speculative.detail(speculative.warm_reply, speculative.warm_reply.draft_counts),
        )


class _Lane:
    def __init__(self, name: LaneName, engine: ServingEngine, request: Request) -> None:
        self.engine, self.warm_reply, self.reply = engine, Reply(), Reply()
        self._name, self._request = name, request

    def warm_up(self) -> Work[None]:
        """Sends the prompt with a tag in front, so that the race cannot hit the prefix cache that this fills."""
        request, warming = self._request, Progress(f"Warming up {self.engine.name}")
        work = self.engine.answer(tags.leading(request.conversation), request.sampling, WARM_UP_TOKENS, self.warm_reply)
        yield from run_in_background(work, lambda: [warming])
        if (failure := self.warm_reply.failure) and (isinstance(failure, Stalled) or not self.warm_reply.pieces):
            raise failure

    def detail(self, reply: Reply, draft_counts: DraftCounts | None) -> Detail:
        if any(piece.draft_counts for piece in reply.pieces) or steps.placeable(reply):
            return "steps"
        if draft_counts:
            return "totals" if draft_counts.drafted else "steps"
        speculates = self.engine.facts.speculates
        return "timings" if speculates or (speculates is None and self._name == "speculative") else "steps"

    def race(self, run: Run, plain_reply: Reply | None = None) -> Generator[RaceEvent, None, None]:
        """Streams this lane. Notes that are known only at its end are written straight into `run`, not sent as events.

        That is safe because `run` never leaves this process. If the final steps cannot be built until the stream ends,
        provisional ones are written into `run` too, so that a stopped race still has steps.
        """
        reply, lane, placed = self.reply, getattr(run, self._name), 0
        counts_in_each_chunk = any(piece.draft_counts for piece in self.warm_reply.pieces)
        never_drafts = self.engine.facts.speculates is False and not self.warm_reply.draft_counts
        live = steps.has_running_count(self.warm_reply) and (counts_in_each_chunk or never_drafts)
        builder, provisional = StepBuilder(), _Provisional(self._name, plain_reply)
        if self._name == "speculative" and not live:
            run.setup.served = "timings"

        def arrived() -> Iterator[RaceEvent]:
            nonlocal placed
            if live:
                for piece in reply.pieces[placed:]:
                    builder.add(piece)
                    placed += 1
                yield from (Stepped(self._name, step) for step in builder.take())
            else:
                provisional.update(lane, reply, self.engine.name)
            yield Progress(f"{self.engine.name} is writing" if reply.pieces else f"Waiting for {self.engine.name}")

        draft_counts, token_texts = yield from run_in_background(self._answer(), arrived)
        detail, pieces = self.detail(reply, draft_counts), reply.pieces[placed:]
        if not live:
            provisional.withdraw(lane)
            builder = StepBuilder(detail != "steps", reply.passes or () if detail == "steps" else (), token_texts)
            if pieces and not steps.has_running_count(reply):
                pieces = steps.spread(reply, reply.tokens or _estimated_tokens(reply, plain_reply))
        for piece in pieces:
            builder.add(piece)
        last = builder.finish(draft_counts)
        lane.notes += self._notes(detail, draft_counts)
        if self._name == "speculative" and reply.pieces:
            run.setup.served = detail
        for step in last:
            yield Stepped(self._name, step, reply.stop_reason if step is last[-1] and not reply.failure else None)
        if reply.failure:
            raise reply.failure

    async def _answer(self) -> tuple[DraftCounts | None, dict[int, str]]:
        engine, request, reply = self.engine, self._request, self.reply
        counted = await engine.counters()
        with infrequent_gc():
            await engine.answer(request.conversation, request.sampling, request.decoding.max_new_tokens, reply)
        if reply.failure:
            return reply.draft_counts, {}
        draft_counts = await engine.draft_counts([reply], counted)
        ids = [id for piece in reply.pieces for id in piece.ids[:-1]] if steps.placeable(reply) else []
        return draft_counts, await engine.dialect.detokenize(engine.connection, engine.model_id, ids)

    def _notes(self, detail: Detail, draft_counts: DraftCounts | None) -> Iterator[str]:
        reply, server = self.reply, self.engine.name
        drafted, speculates = draft_counts and draft_counts.drafted, self.engine.facts.speculates
        if reply.failure:
            yield str(reply.failure)
        elif self._name == "plain":
            if drafted or speculates:
                yield servers.plain_speculates(server)
        elif detail == "totals" and reply.draft_counts:
            yield f"{server} gives its counts for a whole answer, so its tokens are not coloured."
        elif detail == "totals":
            yield (
                f"{server} gives counts only for the whole server, so its tokens are not coloured, and anyone else's "
                "requests are counted too."
            )
        elif detail == "timings":
            yield servers.no_counts(server)
        elif not drafted:
            yield servers.nothing_drafted(server, speculates)
        if reply.reasoning and not reply.failure:
            yield (
                f"{server} ended while the model was still thinking, so its figures are for reasoning and not an "
                "answer. Turn thinking off, or allow more tokens."
            )
        if reply.cached_tokens:
            yield servers.cached(server)
        if not reply.tokens and not reply.failure:
            yield f"{server} does not count tokens. They are estimated from the length of its text."


class _Provisional:
    """Placeholder steps while a stream is in progress: one per chunk, with no draft outcomes."""

    def __init__(self, name: LaneName, plain: Reply | None) -> None:
        self._builder = StepBuilder(unreported=name == "speculative")
        self._tokens_a_character = _tokens_a_character(plain)
        self._placed = self._written = self._characters = 0
        self._notes: list[str] = []

    def update(self, lane: Lane, reply: Reply, server: str) -> None:
        for piece in reply.pieces[self._placed :]:
            self._placed, self._characters = self._placed + 1, self._characters + len(piece.text)
            estimate = max(self._written + 1, round(self._characters * self._tokens_a_character))
            self._written = piece.written or estimate
            self._builder.add(replace(piece, written=self._written, draft_counts=None))
            if not piece.written and not self._notes:
                self._notes = [f"{server} counts no tokens as it writes, so those so far are estimated."]
                lane.notes += self._notes
        lane.steps = list(self._builder.steps)

    def withdraw(self, lane: Lane) -> None:
        lane.steps, lane.notes = [], [note for note in lane.notes if note not in self._notes]


def _unfair(plain: _Lane, speculative: _Lane) -> str | None:
    """Why the race is unfair, if it is, for causes that cannot be seen in the lanes' steps."""
    causes = [servers.plain_speculates(plain.engine.name)] if plain.engine.facts.speculates else []
    causes += other_software(plain.engine.described(), speculative.engine.described())
    causes += [
        f"{lane.engine.name} cut the prompt to {length:,} tokens. Start it with a longer context."
        for lane in (plain, speculative)
        if (length := tags.cut_to(lane.reply, lane.warm_reply))
    ]
    cached = [lane.engine.name for lane in (plain, speculative) if lane.reply.cached_tokens]
    if len(cached) == 1:
        causes.append(f"Only {cached[0]} read the prompt from its cache, so the two did different work.")
    return causes[0] if causes else None


def _tokens_a_character(plain: Reply | None) -> float:
    """Tokens per character of the plain server's reply, or 0. If it has no token count, each chunk is one token."""
    return (plain.tokens or len(plain.pieces)) / len(plain.text) if plain and plain.text else 0.0


def _estimated_tokens(reply: Reply, plain: Reply | None) -> int:
    return round(len(reply.text) * _tokens_a_character(plain)) or len(reply.pieces)
