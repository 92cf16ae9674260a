"""A whole request, and its translation to and from the flat options that forms, flags and files use."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any, Self

from specviz import drafters
from specviz.conversation import Conversation
from specviz.drafters.history import History
from specviz.drafters.spec import DrafterSpec
from specviz.settings import Decoding, Loading, Sampling, Templating, declared
from specviz.settings.checks import check_text

PARTS = ("decoding", "sampling", "loading")
TEMPLATING = tuple(declared(Templating))
CONTENT = ("prompt", "messages", "tools", "system")


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    target: str
    drafter: DrafterSpec
    decoding: Decoding = field(default_factory=Decoding)
    sampling: Sampling = field(default_factory=Sampling)
    loading: Loading = field(default_factory=Loading)
    history: History = field(default_factory=History, compare=False)

    def __post_init__(self) -> None:
        check_text("target", self.target, 1000)

    @classmethod
    def of(cls, prompt: str | None, target: str, draft: str, **options: Any) -> Self:
        """`options` are any of the settings, and the other arguments of `Conversation.of`."""
        conversation = Conversation.of(prompt, **_pop(options, *CONTENT, *TEMPLATING))
        return cls(conversation, target, drafters.named(draft)).changed(**options)

    def options(self) -> dict[str, Any]:
        """The arguments of `of`. `messages` and `tools` are included only if there is more than a single prompt."""
        conversation = self.conversation
        asked: dict[str, Any] = {"prompt": conversation.prompt, "target": self.target, "draft": self.drafter.name}
        if not conversation.lone:
            asked |= {"messages": list(conversation.messages), "tools": list(conversation.tools) or None}
        parts = (conversation, self.decoding, self.sampling, self.loading)
        return asked | {name: getattr(part, name) for part in parts for name in declared(part)}

    def changed(self, **options: Any) -> Self:
        """A copy with any arguments of `of` changed. A `prompt` or `messages` replaces all the messages and tools."""
        changes: dict[str, Any] = {}
        if asked := _pop(options, *CONTENT, *TEMPLATING):
            now = self.conversation
            content: dict[str, Any] = (
                {} if asked.keys() & {"prompt", "messages"} else {"messages": now.messages, "tools": now.tools}
            )
            changes["conversation"] = Conversation.of(
                **{name: getattr(now, name) for name in TEMPLATING} | content | asked
            )
        if "draft" in options:
            changes["drafter"] = drafters.named(options.pop("draft"))
        for name in PARTS:
            part = getattr(self, name)
            changes[name] = replace(part, **_pop(options, *vars(part)))
        return replace(self, **changes, **options)

    def seeded(self) -> Self:
        """This request, with a random seed if it samples and has none, so that its saved run can be reproduced."""
        settled = self.sampling.greedy or self.sampling.seed is not None
        return self if settled else self.changed(seed=secrets.randbelow(2**31))


def _pop(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
