"""The settings, grouped by the part of the engine that uses them. Each group validates its ranges when created.

The flags, the forms and Python's keywords are generated from these declarations. A new setting also needs a field in
the saved schema, record/settings.py, from which the parameters of `/race` are generated.
"""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from specviz.settings.checks import Choice, Number, Range, Switch, Text, Whole

QUANTIZATIONS = ("auto", "none", "nf4", "int8")
# Together these two keep the largest possible run under the size that `specviz.load` accepts.
MAX_NEW_TOKENS = 8192
MAX_DRAFT_LENGTH = 16

DraftLength = int | Literal["auto"]


@dataclass(frozen=True)
class Setting:
    default: Any
    range: Range
    label: str  # on a form
    hint: str  # under the label
    help: str  # for the flag
    per_request: bool  # a serving engine takes it with each request. The other settings are fixed at its launch


def setting(default: Any, range: Range, label: str, hint: str, help: str, per_request: bool = False) -> Any:
    return field(default=default, metadata={"setting": Setting(default, range, label, hint, help, per_request)})


def declared(*groups: Any) -> dict[str, Setting]:
    return {each.name: each.metadata["setting"] for group in groups for each in fields(group) if each.metadata}


class Checked:
    def __post_init__(self) -> None:
        for name, each in declared(self).items():
            each.range.check(name, getattr(self, name))


@dataclass(frozen=True)
class Decoding(Checked):
    """How a lane runs."""

    max_new_tokens: int = setting(
        128, Whole(1, MAX_NEW_TOKENS), "New tokens", "At most, in an answer", "in an answer, at most", per_request=True
    )
    draft_length: DraftLength = setting(
        "auto", Whole(1, MAX_DRAFT_LENGTH, "auto"), "Guesses a pass", "auto adapts", "draft tokens a pass; auto adapts"
    )
    lenience: float = setting(
        1.0,
        Number(1),
        "Lenience",
        "Below 1 alters text",
        "below 1, accepts close draft tokens and so changes the output",
    )

    @property
    def lenient(self) -> bool:
        return self.lenience < 1


@dataclass(frozen=True)
class Sampling(Checked):
    """How a token is picked from logits."""

    temperature: float = setting(
        0.0, Number(100, zero_allowed=True), "Temperature", "0 is greedy", "0 is greedy", per_request=True
    )
    top_p: float = setting(1.0, Number(1, step=0.05), "Top-p", "1 is off", "1 is off", per_request=True)
    top_k: int = setting(0, Whole(0, 1_000_000), "Top-k", "0 is off", "0 is off", per_request=True)
    repetition_penalty: float = setting(
        1.0, Number(100), "Repetition penalty", "1 is off", "1 is off", per_request=True
    )
    seed: int | None = setting(
        None, Whole(0, 2**53 - 1, None), "Seed", "Empty is random", "or a random one, which is saved", per_request=True
    )
    draft_sampling: str = setting(
        "shared",
        Choice(("shared", "greedy", "paper")),
        "Draft sampling",
        "paper: texts differ",
        "with a temperature, shared and greedy give the plain lane's text, and paper another sample",
    )

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    @property
    def compares_picks(self) -> bool:
        """Whether draft tokens are verified by exact match with the target's own pick, not by rejection sampling.

        That pick does not depend on the draft, so drafting cannot change the text unless lenience is on.
        """
        return self.greedy or self.draft_sampling != "paper"


@dataclass(frozen=True)
class Loading(Checked):
    """Where the models go, and at what precision."""

    quantization: str = setting(
        "auto", Choice(QUANTIZATIONS), "Precision", "", "of the target; auto is nf4 on CUDA and int8 on a CPU"
    )
    draft_quantization: str = setting(
        "auto",
        Choice(QUANTIZATIONS),
        "Draft precision",
        "auto suits the target",
        "of a draft model; auto is int8 on a CPU when the target is quantized, and otherwise none",
    )
    device: str = setting("auto", Text(40), "Device", "", "auto, cpu, mps, cuda or cuda:N")
    # Not a user setting. Maps a model's name to the revision that a running job is pinned to.
    revisions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Templating(Checked):
    """How a conversation becomes text."""

    thinking: str = setting(
        "auto",
        Choice(("auto", "on", "off")),
        "Thinking",
        "If the model can",
        "auto is off for a Qwen3 preset, and otherwise as the template has it",
        per_request=True,
    )
    raw: bool = setting(False, Switch(), "Raw prompt", "No chat template", "skip the chat template", per_request=True)


SETTINGS = declared(Decoding, Sampling, Loading, Templating)
DEFAULTS = {name: each.default for name, each in SETTINGS.items()}
