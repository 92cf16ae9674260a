"""A connected server, with its dialect and model identified, to which completion requests can be sent."""

import secrets
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from specviz.backends.server import tags
from specviz.backends.server.address import Server, last_part
from specviz.backends.server.background import run_in_background
from specviz.backends.server.connection import Connection, NotFound, broke
from specviz.backends.server.dialect import Dialect, Facts
from specviz.backends.server.llama_cpp import LlamaCpp
from specviz.backends.server.reply import DraftCounts, Piece, PromptError, Reply, inside, words
from specviz.backends.server.sglang import Sglang
from specviz.backends.server.vllm import Vllm
from specviz.conversation import THINKING_SWITCHES, Conversation, fitting
from specviz.errors import SpecvizError, listed, quoted
from specviz.record.events import Progress, Work
from specviz.record.traffic import Served, software_differs
from specviz.settings import Sampling

DIALECTS = (LlamaCpp(), Vllm(), Sglang())
LOADING = Conversation.asking("Hello", raw=True)
SHORT_PROMPT = 2000  # characters, which any server has room for


@dataclass
class ServingEngine:
    connection: Connection
    dialect: Dialect
    facts: Facts
    model_id: str  # as requests name it
    model: str  # for display: without its directory, which may be private
    api: str  # the path of its API
    salt: str | None = None  # the prefix cache salt; None prevents prefix caching

    @classmethod
    async def connect(cls, server: Server, likely: str | None = None) -> Self:
        """Identifies the server's dialect and model. If `server` names no model, `likely` is preferred when listed."""
        connection = Connection(server)
        api, cards = await _listing(connection, server.api_paths)
        card = _chosen(server, cards, likely)
        dialect = next((dialect for dialect in DIALECTS if dialect.owner == card.get("owned_by")), Dialect())
        engine = cls(
            connection, dialect, Facts(), card["id"], _shown(server, words(card.get("root")) or card["id"]), api
        )
        if "status" in card:  # a router, which has no details of a model until a request has loaded it
            if (failure := (await engine.answer(LOADING, Sampling(), 1)).failure) and type(failure) is not PromptError:
                raise failure
            card = next((new for new in (await _listing(connection, [api]))[1] if new["id"] == card["id"]), card)
        engine.facts = await dialect.facts(connection, card)
        engine.facts.version = _shown(server, engine.facts.version)
        return engine

    def described(self) -> Served:
        facts, checksum = self.facts, zlib.crc32(self.model_id.encode(errors="replace"))
        weights = list(facts.weights) if facts.weights else None
        return Served(self.name, self.software, self.model, facts.speculates, facts.slots, weights, checksum)

    @property
    def name(self) -> str:
        return self.connection.server.name

    @property
    def software(self) -> str:
        return f"{self.dialect.engine} {self.facts.version}".strip()

    async def answer(
        self, conversation: Conversation, sampling: Sampling, max_tokens: int, reply: Reply | None = None
    ) -> Reply:
        """Streams a completion into `reply`. An error is stored in `reply.failure`, and the output so far is kept."""
        reply = reply or Reply()
        path, question = _question(conversation)
        body = {"model": self.model_id, **question, "max_tokens": max_tokens, "stream": True}
        body |= self.dialect.options(sampling) | self.dialect.caching(self.salt)
        body |= self.dialect.with_tools if "tools" in question else {}
        most = 4 * max_tokens + 256  # a cap, in case the server ignores `max_tokens` and never stops

        def receive(chunk: dict[str, Any]) -> bool:
            piece, before = Piece(time.perf_counter() - sent), reply.tokens or 0
            self.dialect.parse_chunk(chunk, piece, reply)
            piece.text.encode()  # raises on a lone surrogate, which JSON allows
            if not piece.text and (piece.written or 0) <= before:
                return False
            if max(len(reply.pieces), piece.written or 0) > most:
                raise SpecvizError(f"{self.name} ignored the limit of {max_tokens} tokens, so its stream was closed.")
            reply.tokens = max(before, piece.written or 0) or None
            reply.pieces.append(piece)
            return True

        sent = time.perf_counter()
        try:
            await self.connection.stream(self.api + path, body, receive)
            if reply.stop_reason is None:
                raise SpecvizError(broke(self.name))
            if not reply.pieces:
                raise PromptError(f"{self.name} finished without writing anything.")
        except SpecvizError as error:
            reply.failure = type(error)(*error.args)  # drops the traceback, which keeps the stream in memory
        reply.seconds = reply.pieces[-1].seconds if reply.pieces else time.perf_counter() - sent
        return reply

    async def cuts(self, conversation: Conversation) -> int | None:
        """The token count to which the server silently truncates this prompt, as Ollama does. None if it does not."""
        if conversation.characters < SHORT_PROMPT:
            return None
        asked = tags.leading(conversation)
        # If the server truncates, by dropping turns or tokens, a longer prompt gets the same token count.
        longer = tags.inserted(asked, secrets.choice(tags.TAGS), tags.first_exchange(asked))
        return tags.cut_to(await self.answer(asked, Sampling(), 1), await self.answer(longer, Sampling(), 1))

    async def counters(self) -> DraftCounts | None:
        return await self.dialect.counters(self.connection)

    async def draft_counts(self, replies: Sequence[Reply], before: DraftCounts | None) -> DraftCounts | None:
        """The sum of the replies' draft counts or, if they have none, the rise in `counters` since `before`."""
        if reported := [reply.draft_counts for reply in replies if reply.draft_counts]:
            return DraftCounts(*map(sum, zip(*reported, strict=True)))
        after = await self.counters() if before else None
        return after.since(before) if before and after else None


async def _listing(connection: Connection, paths: list[str]) -> tuple[str, list[dict[str, Any]]]:
    """The first of `paths` that serves /models, and the model cards that it lists."""
    try:
        listing = await connection.fetch(f"{paths[0]}/models")
    except NotFound:
        if len(paths) == 1:
            raise
        return await _listing(connection, paths[1:])
    data = listing if isinstance(listing, list) else inside(listing, "data")
    cards = [{"id": card} if isinstance(card, str) else card for card in (data if isinstance(data, list) else [])]
    if not (cards := [card for card in cards if words(inside(card, "id"))]):
        raise SpecvizError(
            f"{connection.server.name} lists no model at {paths[0]}/models. Is that the address of its "
            "OpenAI-compatible API?"
        )
    return paths[0], cards


def _chosen(server: Server, cards: list[dict[str, Any]], likely: str | None) -> dict[str, Any]:
    wanted = server.model or likely
    named = [card for card in cards if card["id"] == wanted] or [c for c in cards if last_part(c["id"]) == wanted]
    if len(found := named or ([] if server.model else cards)) == 1:
        return found[0]
    served = listed([_shown(server, card["id"]) for card in cards])
    if not found:
        raise SpecvizError(f"{server.name} does not serve {quoted(server.model)}. It serves {served}.")
    raise SpecvizError(
        f"{server.name} serves several models: {served}. Which one? Give --plain-model and --speculative-model or, on "
        "the page, name them under More settings."
    )


def connect_to(server: Server, likely: str | None = None) -> Work[ServingEngine]:
    asking = Progress(f"Asking {server.name} what it serves")
    return run_in_background(ServingEngine.connect(server, likely), lambda: [asking])


def compare_models(plain: Served, other: Served, named: bool = False) -> list[str]:
    """Raises if the servers' models differ, and returns warnings. With `named`, the model names may differ."""
    ours, theirs = (f"{server.name} has {quoted(server.model)}" for server in (plain, other))
    same_name = plain.model.lower() == other.model.lower()
    if plain.weights and other.weights:
        if plain.weights != other.weights:
            raise SpecvizError(
                f"The servers do not serve the same model at the same precision: {ours}, and {theirs} with weights of "
                "another size."
            )
    elif not (same_name or named or plain.model_checksum == other.model_checksum):
        raise SpecvizError(
            f"The servers do not serve the same model: {ours} and {theirs}. If it is one model, serve it under one "
            "name, or give the second as --speculative-model."
        )
    names = f"{plain.name} calls its model {quoted(plain.model)} and {other.name} calls it {quoted(other.model)}."
    return [*([] if same_name else [f"{names} Make sure that they are the same."]), *other_software(plain, other)]


def other_software(plain: Served, other: Served) -> list[str]:
    if not software_differs(plain.software, other.software):
        return []
    both = f"{plain.software}, and {other.software}"
    return [f"The servers run different software ({both}), so a gap between them is no measure of speculation."]


def _question(conversation: Conversation) -> tuple[str, dict[str, Any]]:
    if conversation.raw:
        return "/completions", {"prompt": conversation.prompt}
    # The server's chat template cannot be probed from here, so send messages that the strictest templates accept.
    question: dict[str, Any] = {"messages": fitting.short_ids(fitting.joined(conversation.messages, ["system"]))}
    if conversation.tools:
        question["tools"] = [tool if "function" in tool else _function(tool) for tool in conversation.tools]
    if conversation.thinking != "auto":
        question["chat_template_kwargs"] = dict.fromkeys(THINKING_SWITCHES, conversation.thinking == "on")
    return "/chat/completions", question


def _function(body: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": body}


def _shown(server: Server, text: str) -> str:
    return last_part(server.without_secrets(text))[:120].encode(errors="replace").decode()
