"""The conversation that the target answers. `engine.text` tokenizes it with each model's own chat template."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from specviz.conversation import chat
from specviz.errors import SpecvizError, quoted
from specviz.settings import Templating
from specviz.settings.checks import check_text

MAX_PROMPT_CHARACTERS = 1_000_000  # applies to the whole conversation
MAX_MESSAGES = 10_000
MAX_DEPTH = 40  # of a tool's schema or a call's arguments; the parser of saved runs also limits depth
THINKING_SWITCHES = ("enable_thinking", "thinking")  # the two names that chat templates give this variable

Turn = dict[str, Any]


@dataclass(frozen=True)
class Conversation(Templating):
    """Validated on construction: it is plain JSON, ends on a user or tool turn, and each `content` is a string."""

    messages: tuple[Turn, ...]  # in OpenAI's shape, which is the one that chat templates take
    tools: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        turns = chat.messages(_listed("messages", self.messages))
        while turns and turns[-1]["role"] not in ("user", "tool"):  # drop a logged answer: the target generates it
            turns.pop()
        if not any(turn["role"] == "user" for turn in turns):
            raise SpecvizError('The messages have no turn with the role "user", so there is nothing to answer.')
        tools = _listed("tools", self.tools)
        if not all(isinstance(tool, dict) for tool in tools):
            raise SpecvizError("Each of the tools must be a JSON object that describes one.")
        object.__setattr__(self, "messages", tuple(turns))
        object.__setattr__(self, "tools", tuple(each for tool in tools for each in chat.functions(tool) or [tool]))
        check_text("prompt", self.prompt, MAX_PROMPT_CHARACTERS)
        if not self.lone:
            self._check_whole()

    @classmethod
    def asking(cls, prompt: str, raw: bool = False) -> Self:
        return cls.of(prompt, raw=raw)

    @classmethod
    def of(
        cls,
        prompt: str | None = None,
        messages: Any = None,
        tools: Any = None,
        system: str | None = None,
        **templating: Any,
    ) -> Self:
        """Takes `prompt`, `messages`, or both (as saved files do) if `prompt` equals the last user turn."""
        if messages is None:
            check_text("prompt", prompt, MAX_PROMPT_CHARACTERS)
            messages = [{"role": "user", "content": prompt}]
        if system is not None and not (isinstance(system, str) and not system.strip()):
            check_text("system prompt", system, MAX_PROMPT_CHARACTERS)
            messages = [{"role": "system", "content": system}, *_listed("messages", messages)]
        conversation = cls(messages, () if tools is None else tools, **templating)
        if prompt and prompt != conversation.prompt:
            raise SpecvizError("Give a prompt or messages, not both.")
        return conversation

    @property
    def prompt(self) -> str:
        """The last user turn."""
        return next(turn["content"] for turn in reversed(self.messages) if turn["role"] == "user")

    @property
    def lone(self) -> bool:
        """Whether it is a single user message, with no tools."""
        return not self.tools and self.messages == ({"role": "user", "content": self.prompt},)

    @property
    def characters(self) -> int:
        """The size that limits apply to: the total length of all keys and values, or a lone prompt's length."""
        return len(self.prompt) if self.lone else sum(_sizes([self.messages, self.tools]))

    def _check_whole(self) -> None:
        if self.characters > MAX_PROMPT_CHARACTERS:
            raise SpecvizError(
                f"The conversation is too long: {self.characters:,} characters, and the limit is "
                f"{MAX_PROMPT_CHARACTERS:,}."
            )
        for name in ("messages", "tools"):
            try:  # a JSON round trip matches what a saved file gives back, and copies the caller's data
                copy = json.loads(
                    json.dumps(getattr(self, name), ensure_ascii=False, allow_nan=False).encode().decode()
                )
            except (TypeError, ValueError):
                raise SpecvizError(
                    f"The {name} hold something that is not plain JSON, such as NaN, an object or broken Unicode."
                ) from None
            object.__setattr__(self, name, tuple(copy))


def _listed(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise SpecvizError(f"The {name} must be a list, not {quoted(value)}.")
    if len(value) > MAX_MESSAGES:
        raise SpecvizError(f"There are too many {name}: {len(value):,}, and the limit is {MAX_MESSAGES:,}.")
    return list(value)


def _sizes(value: Any, depth: int = 0) -> Iterator[int]:
    if depth > MAX_DEPTH:
        raise SpecvizError(f"The messages or tools are nested more than {MAX_DEPTH} deep.")
    if isinstance(value, dict | list | tuple):
        yield 1
        for held in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _sizes(held, depth + 1)
    elif isinstance(value, int):
        yield 1 + value.bit_length() // 3  # estimates the digits, since converting a huge int to text is slow
    else:
        yield max(len(str(value)), 1)
