"""A comparison as plain data, saved as versioned JSON. See docs/formats.md."""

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

MOST_DRAFTERS = 6
MOST_NOTES = 8
MOST_DRAFT_COST = 100
MOST_PASS_COSTS = 100  # bounds the work of a report, which refits them for every row and category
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
    identity: str | None = None  # a digest of its weights, precision, execution path and any supplied history
    method: Literal["eagle3", "dflash", "dspark", "dflash2", "mtp", "gemma4_assistant"] | None = None  # of a head
    idle_costs: Items[PassCost] | None = None  # see `Setup.idle_draft_costs`
    quirks: Items[str] | None = None  # of a trained head: keys of `drafters.head_quirks.QUIRKS`


@dataclass
class Skipped:
    prompt: int
    reason: str


@dataclass
class Source:
    """Where the prompts were read from, as given on the command line."""

    name: str
    column: str | None = None
    encoding: str | None = None


@dataclass
class GivenHistory:
    """The earlier answers that suffix decoding started from."""

    answers: int
    digest: str
    name: str | None = None  # of the file that they came from

    @classmethod
    def of(cls, history: History) -> Self | None:
        return cls(len(history.given), history.digest, history.name) if history.given else None


@dataclass
class Comparison:
    settings: SavedSettings  # each race overrides the prompt, drafter and draft length
    prompts: Items[Prompt]
    candidates: Items[Candidate]
    setup: Setup | None = None
    answers: Items[Answer] = field(default_factory=list)
    scores: Items[Score] = field(default_factory=list)
    results: Items[Result] = field(default_factory=list)
    skipped: Items[Skipped] = field(default_factory=list)
    # Shown as caveats, such as what the target's chat template dropped from a prompt.
    notes: Items[str] = field(default_factory=list)
    finished: bool = False
    confirm: int = 0  # how many of the scored drafters are also raced
    best_length: bool = False  # rank each scored drafter at its best draft length, instead of the one in `settings`
    draft_costs: dict[str, StatedCost] | None = None  # by drafter, as the user stated them for a server
    # How many working drafters were removed. They still count in the multiple-comparison correction.
    removed: Removed | None = None
    # A digest of the target's weights, precision and execution path, the hardware and the software.
    identity: str | None = None
    busy: bool | None = None  # whether other programs were using the CPU while it was timed
    source: Source | None = None
    history: GivenHistory | None = None
    finished_for: Items[str] | None = None  # the drafters that it had when it last finished, before more were added

    @property
    def served(self) -> bool:
        """Whether the answers came from a server, in which case no drafter was timed on that hardware."""
        return bool(self.setup and self.setup.served)

    @property
    def working(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.error]

    @property
    def learns(self) -> bool:
        """Whether any drafter draws on the answers to earlier prompts."""
        return any(drafters.named(each.name).learns for each in self.working)

    def can_score(self, candidate: Candidate) -> bool:
        """Whether the drafter's races can be predicted from one fixed answer of the target.

        They cannot with lenience, which changes the text, or with a different tokenizer, whose draft tokens depend on
        where a pass begins.
        """
        return candidate.same_tokenizer and not self.settings.lenient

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
        working = sum(candidate.name in names for candidate in self.working)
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
    """Migrates version 1, which raced every drafter and scored none. Its plain lanes become the answers."""
    answers = []
    for result in document.get("results", []):
        if result.get("draft") is None and (steps := result["lane"].get("steps")):
            first, *later = (step["draft_seconds"] + step["target_seconds"] for step in steps)
            one_pass = sum(later) / len(later) if later else first
            ids = [token["id"] for step in steps for token in step["tokens"]]
            stop_reason, prefill = result["lane"].get("stop_reason", "stopped"), max(0.0, first - one_pass)
            answer = Answer(result["prompt_tokens"], len(ids), stop_reason, loops(ids), prefill, one_pass)
            answers.append(vars(answer) | {"prompt": result["prompt"]})
    return {**document, "answers": answers}


FORMAT = Format("comparison", Comparison, _fault, [_with_answers])
