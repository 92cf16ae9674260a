"""Turns a step's tensors into `Token`s. Its one transfer from the device is the step's one host sync."""

import math

import torch
from torch import Tensor

from specviz.engine.decoding.drafter import Draft
from specviz.engine.decoding.rejection_sampling import Verification
from specviz.engine.hardware import download
from specviz.engine.model import Model
from specviz.engine.text import TextStream
from specviz.errors import SpecvizError
from specviz.record.run import Outcome, Token
from specviz.settings import Sampling

TOP_CHOICES = 4


def not_finite(role: str) -> SpecvizError:
    return SpecvizError(
        f"The {role} model produced NaN or infinite logits. Its weights may be damaged, or it may overflow at this "
        "precision."
    )


class Recorder:
    def __init__(self, target: Model, sampling: Sampling, stream: TextStream) -> None:
        self._target, self._stream = target, stream
        self._temperature, self._rolled = sampling.temperature, not sampling.compares_picks

    def tokens(
        self,
        scores: Tensor,  # [k + 1, vocab]
        shown_probs: Tensor,  # [k + 1, vocab], the target's probabilities as they are to be shown
        gumbel_scores: Tensor | None,  # [k + 1, vocab], the same under the noise that it picked with, if it did
        choice: Tensor,  # [1], the target's own token
        draft: Draft | None,
        verification: Verification | None,
        room: int,  # tokens until the lane must stop
    ) -> list[Token]:
        wanted = self._wanted(scores, shown_probs, choice, draft, verification)
        if gumbel_scores is not None:
            wanted["gumbel_scores"], wanted["picks"] = gumbel_scores.topk(2)
        seen = download(wanted)
        self._check_finite(seen)
        guesses, kept = seen.get("guesses", []), seen.get("kept", [0])[0]
        tokens = []
        for row in range(kept):
            tokens.append(self._guess(seen, row, "accepted", self._stream, last=row + 1 == room))
            if guesses[row] in self._target.end_ids:
                return tokens
        aside = self._stream.fork()
        for row in range(kept, len(guesses)):
            tokens.append(self._guess(seen, row, "rejected" if row == kept else "discarded", aside))
        outcome: Outcome = "plain" if not guesses else "bonus" if kept == len(guesses) else "correction"
        own = self._token(seen, kept, seen["choice"][0], outcome, self._stream, last=kept + 1 == room)
        own.target_prob = _rounded(seen["choice_prob"][kept])
        if outcome == "correction" and self._rolled:
            own.leftover_top = self._choices(seen, "residual", 0)
        return [*tokens, own]

    def _wanted(
        self,
        scores: Tensor,
        shown_probs: Tensor,
        choice: Tensor,
        draft: Draft | None,
        verification: Verification | None,
    ) -> dict[str, Tensor]:
        count = min(TOP_CHOICES, scores.shape[1])
        best = scores.topk(count)
        wanted = {"choice": choice, "choice_prob": shown_probs.index_select(1, choice)[:, 0], "best": best.values}
        wanted["target_ids"], wanted["target_top"] = best.indices, shown_probs.gather(1, best.indices)
        if draft is None or verification is None:
            return wanted
        columns = draft.ids[:, None]
        wanted |= {
            "guesses": draft.ids,
            "kept": verification.kept,
            "target_prob": shown_probs[:-1].gather(1, columns)[:, 0],
        }
        wanted |= {"rolls": verification.rolls, "chances": verification.chances, "exact": verification.exact_chances}
        if self._rolled:
            wanted["residual_top"], wanted["residual_ids"] = verification.next_probs.topk(count)
        if draft.shown_probs is not None:
            wanted["draft_top"], wanted["draft_ids"] = torch.topk(draft.shown_probs, count)
            wanted["draft_prob"] = draft.shown_probs.gather(1, columns)[:, 0]
        return wanted

    def _check_finite(self, seen: dict[str, list]) -> None:
        for role, rows in (("target", seen["best"]), ("draft", seen.get("draft_top", []))):
            if not all(math.isfinite(row[0]) for row in rows):  # topk ranks NaN first
                raise not_finite(role)

    def _guess(
        self, seen: dict[str, list], row: int, outcome: Outcome, stream: TextStream, last: bool = False
    ) -> Token:
        token = self._token(seen, row, seen["guesses"][row], outcome, stream, last)
        token.target_prob = _rounded(seen["target_prob"][row])
        if "draft_prob" in seen:
            token.draft_prob, token.draft_top = _rounded(seen["draft_prob"][row]), self._choices(seen, "draft", row)
        if self._rolled and outcome != "discarded":
            token.chance, token.roll = _rounded(seen["chances"][row]), _rounded(seen["rolls"][row])
        if "picks" in seen:
            token.pick = self._target.vocabulary.label(seen["picks"][row][0])
        if outcome == "accepted" and seen["rolls"][row] >= seen["exact"][row]:
            token.forgiven = True
        return token

    def _token(
        self, seen: dict[str, list], row: int, id: int, outcome: Outcome, stream: TextStream, last: bool
    ) -> Token:
        text, label = stream.add(id, last or id in self._target.end_ids), self._target.vocabulary.label(id)
        gap = self._gap(seen, row)
        return Token(
            id,
            text,
            outcome,
            label=None if label == text else label,
            target_top=self._choices(seen, "target", row),
            gap=_rounded(gap) if gap < 1e29 else None,
        )

    def _gap(self, seen: dict[str, list], row: int) -> float:
        """By how many logits the target's pick won."""
        if "gumbel_scores" not in seen:
            return seen["best"][row][0] - seen["best"][row][1]
        first, second = seen["gumbel_scores"][row]
        return self._temperature * math.log(first / second) if second > 0 else math.inf

    def _choices(self, seen: dict[str, list], whose: str, row: int) -> list[tuple[str, float]]:
        pairs = zip(seen[f"{whose}_ids"][row], seen[f"{whose}_top"][row], strict=True)
        return [(self._target.vocabulary.label(id), _rounded(prob)) for id, prob in pairs if prob > 0]


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
