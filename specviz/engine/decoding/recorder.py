"""Turns a step's tensors into `Token`s. Its single device-to-host transfer is the step's only sync."""

import math

import torch
from torch import Tensor

from specviz.engine.decoding.drafter import Draft
from specviz.engine.decoding.rejection_sampling import Verification
from specviz.engine.decoding.sampling import not_finite
from specviz.engine.hardware import download
from specviz.engine.model import Model
from specviz.engine.text import TextStream
from specviz.record.run import Outcome, Token
from specviz.settings import Sampling

TOP_CHOICES = 4


class Recorder:
    def __init__(self, target: Model, sampling: Sampling, stream: TextStream) -> None:
        self._target, self._stream = target, stream
        self._temperature, self._rolled = sampling.temperature, not sampling.compares_picks

    def tokens(
        self,
        scores: Tensor,  # [k + 1, vocab]
        shown_probs: Tensor,  # [k + 1, vocab], the target's probabilities, for display
        gumbel_scores: Tensor
        | None,  # [k + 1, vocab], its probabilities under the shared Gumbel noise, if that is used
        choice: Tensor,  # [1], the target's own token
        draft: Draft | None,
        verification: Verification | None,
        room: int,  # tokens until the lane must stop
    ) -> list[Token]:
        tensors = self._to_download(scores, shown_probs, choice, draft, verification)
        if gumbel_scores is not None:
            tensors["gumbel_scores"], tensors["picks"] = gumbel_scores.topk(2)
        host = download(tensors)
        self._check_finite(host)
        draft_ids, accepted = host.get("draft_ids", []), host.get("accepted", [0])[0]
        tokens = []
        for row in range(accepted):
            tokens.append(self._draft_token(host, row, "accepted", self._stream, last=row + 1 == room))
            if draft_ids[row] in self._target.end_ids:
                return tokens
        rejected_text = self._stream.fork()
        for row in range(accepted, len(draft_ids)):
            tokens.append(self._draft_token(host, row, "rejected" if row == accepted else "discarded", rejected_text))
        outcome: Outcome = "plain" if not draft_ids else "bonus" if accepted == len(draft_ids) else "correction"
        own = self._token(host, accepted, host["choice"][0], outcome, self._stream, last=accepted + 1 == room)
        own.target_prob = _rounded(host["choice_prob"][accepted])
        if outcome == "correction" and self._rolled:
            own.leftover_top = self._choices(host, "residual", 0)
        return [*tokens, own]

    def _to_download(
        self,
        scores: Tensor,
        shown_probs: Tensor,
        choice: Tensor,
        draft: Draft | None,
        verification: Verification | None,
    ) -> dict[str, Tensor]:
        count = min(TOP_CHOICES, scores.shape[1])
        best = scores.topk(count)
        tensors = {"choice": choice, "choice_prob": shown_probs.index_select(1, choice)[:, 0], "best": best.values}
        tensors["target_top_ids"], tensors["target_top"] = best.indices, shown_probs.gather(1, best.indices)
        if draft is None or verification is None:
            return tensors
        columns = draft.ids[:, None]
        tensors |= {
            "draft_ids": draft.ids,
            "accepted": verification.accepted,
            "target_prob": shown_probs[:-1].gather(1, columns)[:, 0],
        }
        tensors |= {"rolls": verification.rolls, "chances": verification.chances, "exact": verification.exact_chances}
        if self._rolled:
            tensors["residual_top"], tensors["residual_top_ids"] = verification.next_probs.topk(count)
        if draft.shown_probs is not None:
            tensors["draft_top"], tensors["draft_top_ids"] = torch.topk(draft.shown_probs, count)
            tensors["draft_prob"] = draft.shown_probs.gather(1, columns)[:, 0]
        return tensors

    def _check_finite(self, host: dict[str, list]) -> None:
        for role, rows in (("target", host["best"]), ("draft", host.get("draft_top", []))):
            if not all(math.isfinite(row[0]) for row in rows):  # topk ranks NaN first
                raise not_finite(role)

    def _draft_token(
        self, host: dict[str, list], row: int, outcome: Outcome, stream: TextStream, last: bool = False
    ) -> Token:
        token = self._token(host, row, host["draft_ids"][row], outcome, stream, last)
        token.target_prob = _rounded(host["target_prob"][row])
        if "draft_prob" in host:
            token.draft_prob, token.draft_top = _rounded(host["draft_prob"][row]), self._choices(host, "draft", row)
        if self._rolled and outcome != "discarded":
            token.chance, token.roll = _rounded(host["chances"][row]), _rounded(host["rolls"][row])
        if "picks" in host:
            token.pick = self._target.vocabulary.label(host["picks"][row][0])
        if outcome == "accepted" and host["rolls"][row] >= host["exact"][row]:
            token.forgiven = True
        return token

    def _token(
        self, host: dict[str, list], row: int, id: int, outcome: Outcome, stream: TextStream, last: bool
    ) -> Token:
        text, label = stream.add(id, last or id in self._target.end_ids), self._target.vocabulary.label(id)
        gap = self._gap(host, row)
        return Token(
            id,
            text,
            outcome,
            label=None if label == text else label,
            target_top=self._choices(host, "target", row),
            gap=_rounded(gap) if gap < 1e29 else None,
        )

    def _gap(self, host: dict[str, list], row: int) -> float:
        """The logit margin between the target's token and the runner-up."""
        if "gumbel_scores" not in host:
            return host["best"][row][0] - host["best"][row][1]
        first, second = host["gumbel_scores"][row]
        return self._temperature * math.log(first / second) if second > 0 else math.inf

    def _choices(self, host: dict[str, list], whose: str, row: int) -> list[tuple[str, float]]:
        pairs = zip(host[f"{whose}_top_ids"][row], host[f"{whose}_top"][row], strict=True)
        return [(self._target.vocabulary.label(id), _rounded(prob)) for id, prob in pairs if prob > 0]


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
