"""A prompt, and the result of reading a file of prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from specviz.conversation import Conversation
from specviz.errors import SpecvizError, listed
from specviz.host import files

MAX_FILE_BYTES = 10 * files.MEGABYTE  # applies both before and after decompression
MAX_PROMPTS = 10_000
MOST_NAMES = 200  # the most field names that are remembered for display

Json = dict[str, Any]


class ChoiceNeeded(SpecvizError):
    """An error that the user can fix by choosing a "column", perhaps one of `columns`, or an "encoding"."""

    def __init__(self, message: str, columns: Sequence[str] = (), choice: str = "column") -> None:
        super().__init__(message)
        self.columns, self.choice = columns, choice


@dataclass(frozen=True)
class Prompt:
    prompt: str  # the last user turn
    category: str | None = None
    messages: tuple[Json, ...] | None = None  # in OpenAI's shape, with text for content. None for a lone user message
    tools: tuple[Json, ...] | None = None

    @property
    def turns(self) -> tuple[Json, ...]:
        return self.messages or ({"role": "user", "content": self.prompt},)

    def conversation(self, raw: bool = False) -> Conversation:
        return Conversation(self.turns, self.tools or (), raw=raw)

    def entry(self) -> Json:
        """The JSON that `specviz prompts` prints, which parses back to the same prompt."""
        whole = {"messages": self.messages, "tools": self.tools}
        return {"prompt": self.prompt, "category": self.category, **{k: list(v) for k, v in whole.items() if v}}


@dataclass
class PromptFile:
    """A file's prompts, with a record of what was used or left out. The parsers fill it in."""

    column: str | None = None  # the column that the user chose, if any
    most_bytes: int = MAX_FILE_BYTES
    most_prompts: int = MAX_PROMPTS
    prompts: list[Prompt] = field(default_factory=list)
    dialogues: list[list[Json]] = field(default_factory=list)  # messages with the logged answers, for a `History`
    fields: dict[str, bool] = field(default_factory=dict)  # each field name seen, and whether it was used
    remarks: dict[str, str] = field(default_factory=dict)  # each remark, with its first example
    left_out: dict[str, dict[str, None]] = field(default_factory=dict)  # each kind of omission, with the names omitted
    json_objects: int = 0  # objects and lists counted so far, against the limit in json_text.py
    json_texts: int = 0

    @property
    def used(self) -> list[str]:
        return [name for name, used in self.fields.items() if used]

    @property
    def ignored(self) -> list[str]:
        return [name for name, used in self.fields.items() if not used]

    @property
    def notes(self) -> list[str]:
        fields = {"used": self.used, "ignored": self.ignored}
        return [
            *(f"Fields {how}: {', '.join(name[:60] for name in names)}." for how, names in fields.items() if names),
            *(f"{what}: {listed(list(names))}." for what, names in self.left_out.items()),
            *(f"{what}{example}." for what, example in self.remarks.items()),
        ]

    def check_unpacked(self, size: int) -> None:
        if size > self.most_bytes:
            limit = self.most_bytes // files.MEGABYTE
            raise SpecvizError(f"The file is too large once unpacked: the limit is {limit} MB.")

    def met(self, name: str, used: bool) -> None:
        if name and (len(self.fields) < MOST_NAMES * (2 if used else 1) or name in self.fields):
            self.fields[name] = used or self.fields.get(name, False)

    def leave_out(self, what: str, name: str) -> None:
        if len(names := self.left_out.setdefault(what, {})) < MOST_NAMES:
            names[name] = None

    def remark(self, what: str, example: str = "") -> None:
        self.remarks.setdefault(what, example)
