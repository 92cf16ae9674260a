"""The latency that speculation saves, the memory that it costs, and the number of users at which the gain ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from specviz.analysis import theory
from specviz.analysis.figures import counted, gigabytes, span
from specviz.analysis.run import gain, idle, metrics
from specviz.record.results import Tally
from specviz.record.run import PassCost, Run

MANY_ANSWERS = 1000
# If the widest timed pass costs this many one-token passes, it is compute-bound, and can be extrapolated linearly.
COMPUTE_BOUND = 1.5
BATCH_SIZES = (*range(1, 17), 24, 32, 48, 64)  # the numbers of users to predict for when no batch was timed


@dataclass(frozen=True)
class Drafting:
    """The average speculative decode step."""

    tokens: float
    drafted: float
    cost: float  # of drafting those tokens, in plain passes


@dataclass(frozen=True)
class Saving:
    value: str
    caption: str
    basis: str  # "measured", "estimated" or "predicted", with any multiplier, or "unknown"
    tone: str = "neutral"  # or "good", "bad"


@dataclass(frozen=True)
class Savings:
    sentence: str
    figures: list[Saving]  # in order: time saved on one answer and on a thousand, extra memory, number of users
    gains: list[tuple[int, float]]  # (users at once, predicted speed-up)


def of_run(run: Run) -> Savings | None:
    """A race's savings, or None if it is unfinished or has no verdict. A busy race is retimed from idle timings."""
    run = idle.estimated(run) or run
    found = gain.of_run(run)
    if not found or "stopped" in (run.plain.stop_reason, run.speculative.stop_reason):
        return None
    if found.outcome == "unknown":
        return _not_known(run.setup.draft_bytes)
    if found.outcome == "same":
        return _none(run.setup.draft_bytes, "predicted" if run.reconstructed else "measured")
    decode, one_pass = metrics.after_prefill([run.speculative]), metrics.plain_pass_seconds([run.plain])
    gains = []
    if decode.drafted and one_pass:
        totals = (decode.tokens, decode.drafted, Tally.of(run.speculative.steps).writing_draft_seconds / one_pass)
        predicted = gains_by_users(_pass_costs(run), Drafting(*(total / decode.passes for total in totals)))
        # The gain for one user was measured. It caps the predictions for more users, since pass timings are noisy.
        alone = metrics.decode_speedup([run.plain], [run.speculative]) or found.speedup
        gains = [(users, alone if users == 1 else min(each, alone)) for users, each in predicted]
    basis = "predicted" if run.reconstructed else "measured" if found.equal_lengths else "estimated"
    return savings(found.plain_seconds, found.speedup, run.setup.draft_bytes, gains, basis, run.setup.pass_costs)


def _none(draft_bytes: int | None, basis: str) -> Savings:
    memory, memory_words = _memory(draft_bytes)
    waiting = Saving("No difference", "in waiting for one answer", basis)
    figures = [waiting, Saving("None", f"to count on over {MANY_ANSWERS:,} like it", basis), memory]
    verb = "makes" if basis == "measured" else "is predicted to make"
    sentence = f"Speculation {verb} no difference to the wait here{memory_words}."
    return Savings(sentence, [*figures, Saving("1 user", "and already no gain", basis)], [])


def _not_known(draft_bytes: int | None) -> Savings:
    memory, memory_words = _memory(draft_bytes)
    one, many, users = "waiting for one answer", f"waiting for {MANY_ANSWERS:,} like it", "how many users it pays for"
    waits = [Saving("Not known yet", caption, "unknown") for caption in (one, many, users)]
    sentence = f"Speculation may shorten the wait or lengthen it, which one such race cannot tell{memory_words}."
    return Savings(sentence, [*waits[:2], memory, waits[2]], [])


def _pass_costs(run: Run) -> list[PassCost]:
    """The timed passes, plus prefill if it is the widest and slowest: often no other pass is compute-bound."""
    costs, prefill = run.setup.pass_costs, PassCost(1, run.prompt_tokens, run.plain.steps[0].seconds)
    is_widest = all(prefill.width > cost.width and prefill.seconds > cost.seconds for cost in costs if cost.users == 1)
    return [*costs, prefill] if is_widest else costs


def savings(
    plain_seconds: float,
    speedup: float,
    draft_bytes: int | None,
    gains: Sequence[tuple[int, float]] = (),
    basis: str = "measured",
    costs: Sequence[PassCost] = (),
) -> Savings:
    """Words the time that `speedup` saves, the memory that it costs, and the number of users that it holds for.

    `plain_seconds` is one answer's latency without speculation. `basis` is "estimated" if the plain lane's answer had a
    different length. `costs` are the timed passes that `gains` were predicted from.
    """
    saved = plain_seconds - plain_seconds / speedup
    tone = "good" if saved > 0 else "bad"
    one, many, direction = wait(abs(saved)), wait(abs(saved) * MANY_ANSWERS), "less" if saved > 0 else "more"
    memory, memory_words = _memory(draft_bytes)
    users, users_words = _users(gains, saved > 0, basis, any(cost.users > 1 for cost in costs))
    figures = [
        Saving(one, f"{direction} waiting for one answer", basis, tone),
        Saving(many, f"{direction} waiting for {MANY_ANSWERS:,} like it", f"{basis} × {MANY_ANSWERS:,}", tone),
        memory,
        users,
    ]
    verb = "save" if saved > 0 else "add"
    verb = f"{verb}s" if basis == "measured" else f"is {basis} to {verb}"
    answer = "an answer of this length" if basis == "estimated" else "one answer"
    waiting = f"Speculation {verb} {one} of waiting on {answer} and {many} on a thousand like it"
    return Savings(f"{waiting}{memory_words}{users_words}.", figures, list(gains) if saved > 0 else [])


def wait(seconds: float) -> str:
    """A duration in ms, seconds, minutes or hours, whichever suits its size."""
    if seconds < 99.95:
        return span(seconds)
    return f"{seconds / 60:.0f} minutes" if seconds < 99.5 * 60 else f"{seconds / 3600:,.1f} hours"


def gains_by_users(costs: Sequence[PassCost], drafting: Drafting) -> list[tuple[int, float]]:
    """The predicted decode speed-up at each batch size that the timed passes cover.

    Assumes that acceptance and the relative draft cost are the same as for one user. If no batch was timed, a batched
    pass is assumed to cost the same as a single-user pass with the same total number of tokens.
    """
    curves = theory.curves(costs)
    alone, width = curves.get(1, {}), drafting.drafted + 1
    if len(curves) > 1:
        passes = {users: (_timed(curve, 1), _batched(curve, alone, users, width)) for users, curve in curves.items()}
    else:
        passes = {users: (_timed(alone, users), _timed(alone, users * width)) for users in BATCH_SIZES}
    gains: list[tuple[int, float]] = []
    for users, (plain, verify) in sorted(passes.items()):
        if plain is None or verify is None:
            break
        gains.append((users, drafting.tokens / (verify / plain + drafting.cost)))
    return gains


def _batched(curve: dict[int, float], alone: dict[int, float], users: int, width: float) -> float | None:
    """A batched pass's seconds. Past the widest timed, it grows like a one-user pass with the same total tokens."""
    widest = max(curve)
    if width <= widest:
        return _timed(curve, width)
    known, wanted = _timed(alone, users * widest), _timed(alone, users * width)
    return curve[widest] * wanted / known if known and wanted else None


def _timed(curve: dict[int, float], width: float) -> float | None:
    """Interpolates a pass's seconds, or gives None. Extrapolates only a curve that is already compute-bound."""
    widths = sorted(curve)
    if len(widths) < 2 or width < widths[0]:
        return None
    if width <= widths[-1]:
        return theory.pass_seconds(curve, width)
    low, high = widths[(len(widths) - 1) // 2], widths[-1]
    if curve[high] < COMPUTE_BOUND * curve[widths[0]] or curve[high] <= curve[low]:
        return None
    return curve[low] + (curve[high] - curve[low]) * (width - low) / (high - low)


def _memory(draft_bytes: int | None) -> tuple[Saving, str]:
    if draft_bytes is None:
        return Saving("Not recorded", "the small model’s memory", "unknown"), ""
    if not draft_bytes:
        return Saving("None", "extra memory: no small model", "measured"), ", with no second model in memory"
    size = gigabytes(draft_bytes) if draft_bytes >= 5e6 else "under 0.01 GB"
    return Saving(size, "more memory, for the small model’s weights", "measured"), f", and takes {size} more memory"


def _users(gains: Sequence[tuple[int, float]], pays: bool, basis: str, batched: bool) -> tuple[Saving, str]:
    if not pays:
        return Saving("1 user", "and already no gain", basis, "bad"), "; it does not pay even for one user"
    batches = [batch for batch in gains if batch[0] > 1]
    if not batches:
        unknown = Saving("Not known", "how many users it pays for", "unknown")
        return unknown, "; that is for one user, and whether it holds for more is not known"
    gone = next((users for users, speedup in batches if speedup <= 1), None)
    timed = "passes timed for several users" if batched else "one user’s passes alone"
    rests = f". From {timed}, this engine is predicted to"
    if gone is None:
        most = counted(batches[-1][0], "user", "users")
        holds = Saving(f"{batches[-1][0]}+ users", "at once, and it is still faster", f"predicted from {timed}")
        return holds, f"{rests} stay faster than plain decoding with {most} at once"
    first = counted(gone, "user", "users")
    ends = Saving(first, "at once, and it is no faster than plain", f"predicted from {timed}")
    return ends, f"{rests} be no faster than plain decoding with {first} at once"
