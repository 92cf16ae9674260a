"""The saved form of a request. Its fields and defaults stay as released, even if the flags change.

A new setting is a new field that defaults to None. None is left out of the file, and means the behaviour from before
the setting existed, so no new format version is needed.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from specviz.request.request import Request

BEFORE_THEY_EXISTED: dict[str, Any] = {"draft_quantization": "none", "draft_sampling": "paper", "thinking": "auto"}


@dataclass(frozen=True)
class SavedSettings:
    prompt: str
    target: str
    draft: str
    raw: bool = False
    max_new_tokens: int = 128
    draft_length: int | Literal["auto"] = "auto"
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    repetition_penalty: float = 1.0
    lenience: float = 1.0
    seed: int | None = None
    quantization: str = "auto"
    device: str = "auto"
    draft_quantization: str | None = None
    draft_sampling: str | None = None
    thinking: str | None = None
    messages: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None  # `prompt` is their last user turn
    tools: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None

    def __post_init__(self) -> None:
        self.request()  # checks the ranges

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(**request.options())

    def request(self) -> Request:
        return Request.of(
            **BEFORE_THEY_EXISTED | {name: value for name, value in vars(self).items() if value is not None}
        )

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    @property
    def compares_picks(self) -> bool:
        """See `Sampling.compares_picks`. If true, both lanes should generate the same text unless lenience is on."""
        return self.greedy or self.draft_sampling not in (None, "paper")

    @property
    def lenient(self) -> bool:
        return self.lenience < 1
