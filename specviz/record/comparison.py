"""A comparison as plain data, saved as versioned JSON. See docs/comparison-format.md."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import Field

from specviz import drafters
from specviz.conversation import Conversation, Turn
from specviz.drafters.history import History
from specviz.errors import SpecvizError, reason
from specviz.prompts import Prompt
from specviz.record.formats import Document, Format
from specviz.record.results import Result, result_fault
from specviz.record.run import Bytes, Items, PassCost, Setup
from specviz.record.scores import Answer, Score, answer_fault, loops, score_fault
from specviz.record.settings import SavedSettings
from specviz.request.request import Request

GROWING = ("answers", "scores", "results", "skipped")  # the lists that are only ever added to
MOST_DRAFTERS = 6
MOST_NOTES = 8
MOST_DRAFT_COST = 100
MOST_PASS_COSTS = 100  # each row and category reads them all
StatedCost = Annotated[float, Field(ge=0, le=MOST_DRAFT_COST)]
Removed = Annotated[int, Field(ge=0, le=1000)]


@dataclass
class Candidate:
    name: str
    drafter: str = "unknown"
    path: str = "unknown"
    weight_bytes: Bytes = 0
    same_tokenizer: bool = True
    same_vocab_size: bool = True
    error: str | None = None
    quantization: str | None = None
    identity: str | None = None  # a digest of its weights, precision and path, and of any history that it was given
    method: Literal["eagle3", "dflash", "dspark", "dflash2", "mtp"] | None = None  # of a trained head
    idle_costs: Items[PassCost] | None = None  # as a run's `idle_draft_costs`


@dataclass
class Skipped:
    prompt: int
    reason: str


@dataclass
class Source:
    """Where the prompts were read from, as a command would name it."""

    name: str
    column: str | None = None
    encoding: str | None = None


@dataclass
class GivenHistory:
    """The earlier answers that suffix decoding started from."""

    answers: int
    digest: str
    name: str | None = None  # of their file

    @classmethod
    def of(cls, history: History) -> Self | None:
        return cls(len(history.given), history.digest, history.name) if history.given else None


@dataclass
class Comparison:
    settings: SavedSettings  # each race replaces its prompt, draft and draft length
    prompts: Items[Prompt]
    candidates: Items[Candidate]
    setup: Setup | None = None
    answers: Items[Answer] = field(default_factory=list)
    scores: Items[Score] = field(default_factory=list)
    results: Items[Result] = field(default_factory=list)
    skipped: Items[Skipped] = field(default_factory=list)
    notes: Items[str] = field(default_factory=list)  # on what the target's template left out of the prompts
    finished: bool = False
    confirm: int = 0  # how many of the scored drafters are also raced
    best_length: bool = False  # whether a scored drafter stands at its best draft length, or at the settings'
    draft_costs: dict[str, StatedCost] | None = None  # by drafter, as the user stated them for a server
    removed: Removed | None = None  # working drafters that were tried and then taken out. Intervals allow for them
    identity: str | None = None  # a digest of the target's weights, precision and path, the hardware and the software
    busy: bool | None = None  # whether other programs took the processor while it was timed
    source: Source | None = None
    history: GivenHistory | None = None
    finished_for: Items[str] | None = None  # the drafters that it had when it last finished, before others were added

    @property
    def served(self) -> bool:
        """Whether the answers came from a server, where no draft was timed."""
        return bool(self.setup and self.setup.served)

    @property
    def learns(self) -> bool:
        """Whether any drafter draws on the answers to earlier prompts."""
        return any(drafters.named(each.name).learns for each in self.candidates if not each.error)

    def counts(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in GROWING}

    def candidate(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.name == name)

    def request(self, prompt: int) -> Request:
        asked = self.prompts[prompt]
        return self.settings.request().changed(prompt=asked.prompt, messages=asked.messages, tools=asked.tools)

    def dialogues(self) -> Iterator[list[Turn]]:
        """Each prompt with the target's answer to it."""
        for answer in self.answers:
            if answer.words:
                asked = self.prompts[answer.prompt].conversation()
                yield [*asked.messages, {"role": "assistant", "content": "".join(answer.words.texts)}]

    def without(self, names: Collection[str]) -> Self:
        working = sum(candidate.name in names and not candidate.error for candidate in self.candidates)
        left = {candidate.name for candidate in self.candidates} - set(names)
        return replace(
            self,
            finished=self.finished or left <= set(self.finished_for or ()),
            removed=(self.removed or 0) + working or None,
            candidates=[candidate for candidate in self.candidates if candidate.name not in names],
            scores=[score for score in self.scores if score.draft not in names],
            results=[result for result in self.results if result.draft not in names],
        )


def _fault(comparison: Comparison) -> str | None:
    names = {candidate.name for candidate in comparison.candidates}
    if not 1 <= len(names) == len(comparison.candidates) <= MOST_DRAFTERS:
        return "its list of drafters is empty, too long or has one twice."
    timed: list[Answer | Result] = [*comparison.answers, *comparison.results]
    used = {each.prompt for each in timed}
    if not all(0 <= prompt < len(comparison.prompts) for prompt in used | {s.prompt for s in comparison.skipped}):
        return "it refers to a prompt that it does not hold."
    if {each.draft for each in comparison.scores} - names or {r.draft for r in comparison.results} - {None, *names}:
        return "a result names an unknown drafter."
    if fault := _duplicate(comparison) or _bad_measurement(comparison, timed):
        return fault
    try:
        for name in names:
            drafters.named(name)
        for asked in (comparison.prompts[prompt] for prompt in used):
            Conversation.of(asked.prompt, asked.messages, asked.tools)
    except SpecvizError as error:
        return reason(error)
    return None


def _duplicate(comparison: Comparison) -> str | None:
    keys: list[Sequence[Hashable]] = [
        [(r.prompt, r.draft, r.draft_length if r.draft else r.heat) for r in comparison.results],
        [(score.prompt, score.draft) for score in comparison.scores],
        [answer.prompt for answer in comparison.answers],
    ]
    return "it holds the same result twice." if any(len(set(each)) < len(each) for each in keys) else None


def _bad_measurement(comparison: Comparison, timed: list[Answer | Result]) -> str | None:
    costs = [cost for candidate in comparison.candidates for cost in candidate.idle_costs or []]
    if len(costs + (comparison.setup.pass_costs if comparison.setup else [])) > MOST_PASS_COSTS:
        return "it has too many pass costs."
    if timed and not comparison.setup:
        return "a result has no set-up."
    answers = {answer.prompt: answer for answer in comparison.answers}
    faults = [
        *map(result_fault, comparison.results),
        *map(answer_fault, comparison.answers),
        *(score_fault(score, answers.get(score.prompt)) for score in comparison.scores),
    ]
    return next(filter(None, faults), None)


def _with_answers(document: Document) -> Document:
    """Version 1 raced every drafter and scored none. Its plain lanes are its answers."""
    answers = []
    for result in document.get("results", []):
        if result.get("draft") is None and (steps := result["lane"].get("steps")):
            first, *later = (step["draft_seconds"] + step["target_seconds"] for step in steps)
            one_pass = sum(later) / len(later) if later else first
            ids = [token["id"] for step in steps for token in step["tokens"]]
            stop_reason, reading = result["lane"].get("stop_reason", "stopped"), max(0.0, first - one_pass)
            answer = Answer(result["prompt_tokens"], len(ids), stop_reason, loops(ids), reading, one_pass)
            answers.append(vars(answer) | {"prompt": result["prompt"]})
    return {**document, "answers": answers}


FORMAT = Format("comparison", Comparison, _fault, [_with_answers])
