"""A back end for comparisons whose target is too big to load: a server generates, and drafters are scored locally."""

import datetime
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from specviz.backends.local import LocalBackend
from specviz.backends.server.address import Server
from specviz.backends.server.background import run_in_background
from specviz.backends.server.engine import ServingEngine, connect_to
from specviz.backends.server.reply import PromptError, Reply
from specviz.errors import quoted
from specviz.record.events import (
    Advanced,
    Described,
    DescribeEvent,
    Progress,
    Refused,
    ScoreEvent,
    Scoring,
    Tokenized,
    Work,
)
from specviz.record.run import Setup
from specviz.record.scores import Answer, loops
from specviz.record.thinking import ends_thinking
from specviz.request.request import Request
from specviz.version import __version__

if TYPE_CHECKING:
    from specviz.engine.jobs.served import TargetText

# Text on which tokenizers differ most: digits, indentation and non-Latin scripts.
PROBE = "Is 1234567 prime?\n\n        def naïve_test(): 大きな鯨, Привет!"
INSTANT = 1e-7


class ServedTarget(LocalBackend):
    """For comparisons that only score, and run no races. `describe` must be called first."""

    _served: ServingEngine
    _target: "TargetText"

    def __init__(self, server: Server, hardware: str = "") -> None:
        super().__init__()
        self._server, self._hardware = server, hardware.strip()[:200] or "unstated hardware"

    def describe(self, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
        served = self._served = yield from connect_to(self._server, request.target)
        engine = self.engine
        from specviz.engine.jobs.served import TargetText, describe_events

        self._target = yield from engine.run(TargetText.of(request.target))
        unfair = yield from self._tokenizes_differently(request)
        setup = Setup(
            hardware=self._hardware,
            quantization="as served",
            target_path=f"{served.model} in {served.software} ({served.name})",
            drafter="none",
            draft_path="no model",
            software=f"specviz {__version__}",
            date=datetime.date.today().isoformat(),
            served="timings",
            unfair=unfair,
        )
        identity = (self._server.root, served.software, served.model_id, served.facts.weights, request.target)
        yield Described(repr(identity), setup)
        yield from engine.run(describe_events(engine.store, self._target, request, drafts, setup))

    def tokenize(self, request: Request) -> Work[Tokenized]:
        yield from ()
        prompt = self._target.vocabulary.tokenize(request.conversation)
        return Tokenized(prompt.ids, tuple(prompt.notes))

    def score(self, request: Request, scoring: Scoring) -> Generator[ScoreEvent, None, None]:
        from specviz.engine.jobs.served import score_events

        answer, engine = scoring.answer, self.engine
        if answer is None:
            try:
                answer = yield from self._answer(request)
            except PromptError as error:
                yield Refused(str(error))
                return
            yield answer
        assert answer.words
        yield from engine.run(score_events(engine.store, self._target, request, scoring.drafts, answer.words))

    def _tokenizes_differently(self, request: Request) -> Work[str | None]:
        served, probe = self._served, request.changed(prompt=PROBE).conversation
        asking = Progress(f"Warming up {served.name}")
        reply = yield from run_in_background(served.answer(probe, request.sampling, 1), lambda: [asking])
        if reply.failure and not isinstance(reply.failure, PromptError):  # one token may be half a character
            raise reply.failure
        ours = len(self._target.vocabulary.tokenize(probe).ids)
        if reply.prompt_tokens in (None, ours):
            return None
        return (
            f"{served.name} read a test prompt as {reply.prompt_tokens} tokens, and the tokenizer of {request.target} "
            f"as {ours}. Give --target the tokenizer and template of {quoted(served.model)}."
        )

    def _answer(self, request: Request) -> Generator[Advanced, None, Answer]:
        reply, conversation, limit = Reply(), request.conversation, request.decoding.max_new_tokens
        work = self._served.answer(conversation, request.sampling, limit, reply)
        yield from run_in_background(work, lambda: [Advanced(0.5 * min((reply.tokens or 0) / limit, 1))])
        if reply.failure:
            raise reply.failure
        assert reply.stop_reason
        ids = [id for piece in reply.pieces for id in piece.ids]
        # `reply.tokens` may have been counted from the ids, so also check that each chunk with text has ids.
        whole = len(ids) == reply.tokens and all(piece.ids for piece in reply.pieces if piece.text)
        ended = reply.stop_reason == "end_of_text"
        if reply.calls_tools and not whole:
            raise PromptError(
                f"{self._served.name} left the markup of a tool call out of its answer, so what the model wrote is "
                "not known."
            )
        words = self._target.words(conversation, reply.text, ids if whole else [], ended)
        if not words.ids:
            raise PromptError(f"{self._served.name} finished without writing anything.")
        first, tokens = reply.pieces[0].seconds, len(words.ids)
        each = max((reply.seconds - first) / max(tokens - 1, 1), INSTANT)
        prompt, times = self._target.vocabulary.tokenize(conversation), (max(first - each, 0), each)
        thinking = ends_thinking(prompt.text, [reply.text]) if reply.reasoning is None else reply.reasoning
        return Answer(
            len(prompt.ids), tokens, reply.stop_reason, loops(words.ids), *times, words, thinking=thinking or None
        )
