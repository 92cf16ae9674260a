"""The earlier answers that suffix decoding drafts from: reading them, identifying their prompts, and the corpus."""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, Self

from specviz import prompts
from specviz.conversation import MAX_PROMPT_CHARACTERS, Conversation, Turn
from specviz.drafters.suffix.matching import PROMPT_TAIL, Corpus, Matcher
from specviz.errors import SpecvizError, quoted
from specviz.prompts import ChoiceNeeded
from specviz.settings.checks import check_text

MOST_ANSWERS = 10_000  # the latest are used
BYTES_FOR_A_RECORD = 320  # a log's record limit is its byte limit divided by this


class Answered(NamedTuple):
    asked: int | None  # the `prompt_id` of what it answers, if that is known
    text: str

    @property
    def owner(self) -> int:
        """The key by which a matcher hides this answer from its own prompt."""
        return zlib.crc32(self.text.encode()) if self.asked is None else self.asked


class _Written(NamedTuple):
    answer: Answered
    ids: list[int]  # the prompt's last PROMPT_TAIL tokens, and then the answer's


class History:
    """Answers that the user supplied, then those generated in a comparison. Never shared between jobs or visitors."""

    def __init__(self, given: Iterable[Answered] = (), name: str | None = None) -> None:
        self.given = list(given)[-MOST_ANSWERS:]
        self.name = name and PureWindowsPath(name).name  # the file's base name, from a POSIX or Windows path
        self._written: dict[int, _Written] = {}  # by the prompt's index
        self._prompt = 0  # the index of the prompt being drafted for
        self._corpus: Corpus | None = None  # built on first use, as only the engine has a tokenizer
        self._indexed = 0  # the corpus holds the written answers before this index

    @classmethod
    def of_dialogues(cls, dialogues: Iterable[Sequence[Turn]], name: str | None = None) -> Self:
        """Each assistant turn is an answer to the turns before it."""
        return cls(dict.fromkeys(answer for turns in dialogues for answer in _answers(turns)), name)

    @classmethod
    def of_list(cls, items: Any) -> Self:
        """Each item is an answer or a [prompt, answer] pair. A prompt is a text or a list of messages."""
        given = items if isinstance(items, list | tuple) else [None]
        pairs: list[Any] = [(None, each) if isinstance(each, str) else each for each in given[-MOST_ANSWERS:]]
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise SpecvizError("A history is a list of answers, or of [prompt, answer] pairs.")
        for _, answer in pairs:
            check_text("answer in the history", answer, MAX_PROMPT_CHARACTERS)
        return cls(Answered(prompt_id(_messages(asked)) if asked else None, answer) for asked, answer in pairs)

    @classmethod
    def of_log(cls, data: bytes, name: str, column: str | None, encoding: str | None, most_bytes: int) -> Self:
        """Reads a log. `column` and `encoding` may be meant for the prompts' file, so each is used only if it fits."""

        def read(column: str | None, codec: str | None = None) -> list[list[Turn]]:
            try:
                log = prompts.parse_file(data, name, column, codec, most_bytes, most_bytes // BYTES_FOR_A_RECORD)
            except ChoiceNeeded as error:
                if error.choice == "encoding" and encoding and not codec:
                    return read(column, encoding)
                raise
            return log.dialogues

        with contextlib.suppress(SpecvizError):
            if column is not None and (history := cls.of_dialogues(read(column), name)).given:
                return history
        return cls.of_dialogues(read(None), name)

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.given).encode()).hexdigest()

    @property
    def characters(self) -> int:
        return sum(len(each.text) for each in self.given)

    def __contains__(self, prompt: int) -> bool:
        return prompt in self._written

    def add(self, prompt: int, asked: Conversation, prompt_ids: list[int], answer_ids: list[int], text: str) -> None:
        """Records the target's answer to the comparison's prompt at index `prompt`."""
        answer = Answered(prompt_id(asked.messages), text)
        self._written[prompt] = _Written(answer, prompt_ids[-PROMPT_TAIL:] + answer_ids)

    def before(self, prompt: int) -> Self:
        """Limits the corpus to answers before index `prompt`, so that racing and scoring it see the same ones."""
        self._prompt = prompt
        return self

    def matcher(
        self,
        asked: Conversation,
        encode: Callable[[str], list[int]],
        template_ids: Callable[[], list[int]],
        answer: str | None = None,
    ) -> Matcher:
        """A matcher for one lane, which cannot see answers to `asked` itself. `answer` is the target's, if known.

        `template_ids` returns any chat-templated prompt. Its last tokens are stored before each supplied answer.
        """
        if self._corpus is None or self._prompt < self._indexed:
            self._corpus, self._indexed = Corpus(), 0
            tail = template_ids()[-PROMPT_TAIL:] if self.given else []
            for each in self.given:
                self._corpus.add(tail + encode(each.text), each.owner)
        for written in filter(None, map(self._written.get, range(self._indexed, self._prompt))):
            self._corpus.add(written.ids, written.answer.owner)
        self._indexed = self._prompt
        if answer is None and self._prompt in self:
            answer = self._written[self._prompt].answer.text
        # A [prompt, answer] pair may name a conversation by its last user turn alone.
        own = {prompt_id(asked.messages), prompt_id(_messages(asked.prompt))}
        own |= {each.owner for each in self.given if answer and each.asked is None and _same_answer(each.text, answer)}
        return Matcher(self._corpus, own)


def started_from(answers: int, name: str | None) -> str:
    """The note that a result carries when it used a supplied history."""
    where = f" in {quoted(name, 200)}" if name else ""
    return f"Suffix decoding started from {answers:,} earlier answer{'s' * (answers != 1)}{where}."


def prompt_id(messages: Sequence[Turn]) -> int:
    """A checksum of a whole conversation, ignoring case, spacing, reasoning and the ids of tool calls."""
    return list(_prefix_ids(messages))[-1]


def _prefix_ids(turns: Sequence[Turn]) -> Iterator[int]:
    """The `prompt_id` of the first n turns, for n from 0."""
    said = (f"\0{turn['role']}\0{' '.join(_text(turn).casefold().split())}".encode() for turn in turns)
    return accumulate(said, lambda checksum, turn: zlib.crc32(turn, checksum), initial=0)


def _answers(turns: Sequence[Turn]) -> Iterator[Answered]:
    for position, (asked, turn) in enumerate(zip(_prefix_ids(turns), turns, strict=False)):
        if turn["role"] == "assistant" and (text := _text(turn)).strip():
            yield Answered(asked if position else None, text)


def _text(turn: Turn) -> str:
    """A turn's content, with each tool call as {"name": ..., "arguments": ...}, as most models write it."""
    parts = [turn["content"]] if turn["content"] else []
    for function in (call["function"] for call in turn.get("tool_calls", [])):
        arguments = function["arguments"]
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
        parts.append(json.dumps({"name": function["name"], "arguments": arguments}, ensure_ascii=False))
    return "\n".join(parts).encode(errors="replace").decode()


def _messages(asked: Any) -> Sequence[Turn]:
    if isinstance(asked, list | tuple):
        return Conversation.of(messages=asked).messages
    check_text("prompt in the history", asked, MAX_PROMPT_CHARACTERS)
    return [{"role": "user", "content": asked}]


def _same_answer(one: str, other: str) -> bool:
    """Whether one is a prefix of the other: a token limit may have cut either short, even within a character."""
    one, other = (text.strip().rstrip("\ufffd") for text in (one, other))
    return one.startswith(other) or other.startswith(one)
