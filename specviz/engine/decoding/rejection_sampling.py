"""Rejection sampling, the acceptance rule of Leviathan, Kalman and Matias (2023).

It holds no model and never waits for the device.
Accept draft token x with probability min(1, target(x) / draft(x)). At the first rejection, sample from the residual,
max(0, target - draft), normalised. If all are accepted, sample a bonus token from the target's last row.
Greedy decoding is the case of one-hot `target_probs`, and a deterministic drafter that of one-hot `draft_probs`.
Shared Gumbel noise is both at once: each side has sampled already, so a draft token is accepted if the two agree.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Verification:
    accepted: Tensor  # [1], the number of draft tokens before the first rejection
    next_probs: Tensor  # [1, vocab], to sample the correction or the bonus token from
    rolls: Tensor  # [k]
    chances: Tensor  # [k], acceptance probabilities
    exact_chances: Tensor  # [k], acceptance probabilities without lenience


def verify(
    target_probs: Tensor,  # [k + 1, vocab]
    draft_ids: Tensor,  # [k]
    draft_probs: Tensor | None,  # [k, vocab]; None if the drafter is deterministic
    rolls: Tensor,  # [k], uniform in [0, 1)
    lenience: float = 1.0,
    close_enough: Tensor | None = None,  # [k], draft tokens to accept regardless
) -> Verification:
    columns = draft_ids[:, None]
    proposed = torch.zeros_like(target_probs)  # the last row stays zero, so its residual is the target itself
    if draft_probs is None:
        proposed[:-1].scatter_(1, columns, 1.0)
    else:
        proposed[:-1] = draft_probs
    odds = (target_probs[:-1].gather(1, columns) / proposed[:-1].gather(1, columns))[:, 0].nan_to_num(0.0)
    chances = (odds / max(lenience, 1e-30)).clamp(max=1)
    if close_enough is not None:
        chances = chances.masked_fill(close_enough, 1.0)
    accepted = (rolls < chances).long().cumprod(0).sum(0, keepdim=True)

    target = target_probs.index_select(0, accepted)
    residual = (target - proposed.index_select(0, accepted)).clamp(min=0)
    mass = residual.sum()
    # Rounding can reject a token when the two distributions are equal, and then the residual is zero.
    return Verification(accepted, torch.where(mass > 0, residual / mass, target), rolls, chances, odds.clamp(max=1))


def within_lenience(gumbel_scores: Tensor, draft_ids: Tensor, lenience: float) -> Tensor:
    """Lenience for greedy or shared-noise sampling: which `draft_ids` [k] score at least `lenience` * the best."""
    rows = gumbel_scores[: len(draft_ids)]
    drafted = rows.gather(1, draft_ids[:, None])[:, 0]
    return (drafted >= lenience * rows.amax(1)) & (drafted > 0)
