"""From a row to a decision, and to what its reader should know before acting on it."""

from dataclasses import dataclass, field

from specviz.analysis import savings
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.ranking import AtLength, DrafterRow
from specviz.analysis.comparison.recipes import ServingRecipe, of_comparison
from specviz.analysis.figures import counted, times
from specviz.record.comparison import MOST_NOTES, Comparison
from specviz.request import drafters

NOTABLE = 0.1  # a gap between two speed-ups, as a share of one
MOST_NAMED, MOST_SKIPS, LONGEST_REASON = 5, 20, 400
ONE_USER = "One user was measured. With several at once, a pass has less spare arithmetic and any gain is smaller."


@dataclass
class Advice:
    verdict: str
    caveats: list[str] = field(default_factory=list)
    savings: str | None = None
    draft: str | None = None
    draft_length: int | None = None
    recipes: list[ServingRecipe] = field(default_factory=list)


def by_preference(rows: list[DrafterRow]) -> list[DrafterRow]:
    """The decision is about the first. A gain that is sure comes before a larger one that may be chance."""

    def standing(row: DrafterRow) -> tuple[bool, ...]:
        return row.gains_without_loops and row.outcome == "faster", bool(_gains(row)), bool(row.speedup), not row.error

    return sorted(rows, key=standing, reverse=True)


def advise(evidence: Evidence, prompts: list[int], row: DrafterRow) -> Advice:
    """The decision if no drafter that is preferred to `row` is left. Its figure is the row's own."""
    comparison = evidence.comparison
    caveats = _about_the_prompts(evidence, prompts, row)
    if verdict := no_advice(comparison, row):
        return Advice(verdict, caveats)
    assert row.speedup
    caveats += [*_about_the_figure(row), ONE_USER]
    name, speed = drafters.named(row.draft).title, times(row.speedup)
    at, basis = f"a draft length of {row.draft_length}", "" if row.raced else ", predicted"
    if comparison.settings.lenient:
        caveats.insert(0, "Lenience was on, so the text is not the target's own.")
    length = max(row.predicted, key=row.predicted.__getitem__, default=4)
    length = length if row.draft_length == "auto" else row.draft_length
    assert comparison.setup
    commands = of_comparison(comparison, row.draft, length, comparison.setup.quantization)
    if row.outcome != "faster":  # another engine or machine may still gain
        return Advice(without_a_gain(row), caveats, recipes=commands)
    if row.loses_on:
        caveats.insert(0, f"It is slower than plain decoding on {_listed(row.loses_on)}.")
    basis += ", by changing the output with lenience" if comparison.settings.lenient else ""
    verdict = f"Use {name} with {at}: {speed} as fast as plain decoding{basis}."
    return Advice(verdict, caveats, _savings(row), row.draft, length, commands)


def no_advice(comparison: Comparison, row: DrafterRow) -> str | None:
    name = drafters.named(row.draft).title
    if row.error:
        return f"No advice: {name} failed, so nothing was measured. {row.error[:LONGEST_REASON]}"
    if row.speedup is None:
        return "No drafter has a result yet."
    if comparison.busy and not comparison.served:
        return "No advice: the machine was too busy to time. Compare again when it is idle."
    if not row.speedup_interval:
        repeated = ", however often it is repeated," if row.prompts > 1 else ""
        return f"No advice yet: one prompt{repeated} gives no interval. Compare on more."
    if row.outcome == "faster" and not row.gains_without_loops:
        return f"No advice: the gain of {name} rests on answers that loop. Compare on more prompts, or on others."
    return None


def _gains(row: DrafterRow) -> list[AtLength]:
    return [figures for figures in (row, *row.by_length.values()) if figures.outcome == "faster"]


def without_a_gain(row: DrafterRow, where: str = "on this machine") -> str:
    assert row.speedup
    name = drafters.named(row.draft).title
    ran = f"{'ran' if row.raced else 'is predicted to run'} at {times(row.speedup)} plain speed"
    ran += f" with a draft length of {row.draft_length}"
    if better := max(_gains(row), key=lambda figures: figures.speedup or 0, default=None):
        gains = "gained" if better.raced else "is predicted to gain"
        return f"No advice yet: {name} {ran}, but {gains} at {better.draft_length}. Compare at that length."
    do_not = f"Do not speculate {where}, with these drafters: the best, {name},"
    if row.acceptance_rate is None:
        return f"{do_not} made no guess, and so no difference."
    if not row.acceptance_rate:
        return f"{do_not} had no guess accepted."
    if row.outcome == "slower":
        return f"{do_not} {ran}."
    verdict = f"{do_not} {ran}: no difference beyond chance."
    could_pay = row.speedup_interval and row.speedup > 1 and row.speedup_interval[1] > 1 + NOTABLE
    return f"{verdict} More prompts may show a gain." if could_pay else verdict


def about_ties(row: DrafterRow) -> list[str]:
    return [f"These prompts cannot tell it apart from {' or '.join(row.tied_with)}."] if row.tied_with else []


def _about_the_prompts(evidence: Evidence, prompts: list[int], row: DrafterRow) -> list[str]:
    comparison, caveats = evidence.comparison, []
    if not comparison.finished:
        done, asked = len(evidence.prompts), len(comparison.prompts)
        racing = ", and its races did not finish" if done and done + len(comparison.skipped) == asked else ""
        caveats.append(f"The comparison is unfinished: this rests on {done:,} of {asked:,} prompts{racing}.")
    if len(prompts) == len(evidence.prompts):
        for skip in comparison.skipped[:MOST_SKIPS]:
            caveats.append(f"Prompt {skip.prompt + 1} was skipped. {skip.reason[:LONGEST_REASON]}")
        if len(comparison.skipped) > MOST_SKIPS:
            caveats.append(f"{len(comparison.skipped) - MOST_SKIPS:,} more were skipped.")
    caveats += [note[:LONGEST_REASON] for note in comparison.notes[:MOST_NOTES]]
    if looping := evidence.looping(prompts):
        which = f"{'prompt' if len(looping) == 1 else 'prompts'} {_listed([str(prompt + 1) for prompt in looping])}"
        rest = (
            f" Without that, the speed-up is {times(row.speedup_without_loops)}." if row.speedup_without_loops else ""
        )
        caveats.append(f"The target's answer loops on {which}, and a loop is easy to guess.{rest}")
    if thinking := len(evidence.thinking(prompts)):
        caveats.insert(
            0,
            f"{thinking:,} of {counted(len(prompts), 'answer', 'answers')} ended while the model was still thinking, "
            "so there the drafters were compared on its reasoning. Turn thinking off, or allow more tokens.",
        )
    if cut := len(evidence.cut_off(prompts)):
        caveats.append(
            f"{cut:,} of {counted(len(prompts), 'answer', 'answers')} {'was' if cut == 1 else 'were'} cut off by the "
            "token limit, so the gain on whole answers may differ."
        )
    return caveats


def _about_the_figure(row: DrafterRow) -> list[str]:
    assert row.speedup
    caveats = []
    if not row.raced:
        raced = f"was raced on only {row.raced_prompts:,} of these prompts" if row.raced_prompts else "was not raced"
        caveats.append(f"It {raced}, so its times are predicted from its score.")
    if drafters.named(row.draft).learns:
        caveats.append(
            f"It learns from earlier answers, so its figure is for these {row.prompts:,} prompts in turn. After more "
            "like them it should gain more."
        )
    if row.suggested_length:
        caveats.append(f"A draft length of {row.suggested_length} may do better: compare at that length to race it.")
    if row.acceptance_rate and row.decode_speedup and row.decode_speedup > max(1, row.speedup * (1 + NOTABLE)):
        caveats.append(f"Decoding alone is {times(row.decode_speedup)} as fast: no draft shortens reading the prompt.")
    return caveats


def _savings(row: DrafterRow) -> str:
    """It predicts nothing for more users: a comparison times no batch, and `specviz traffic` measures that."""
    assert row.speedup and row.plain_seconds
    basis = "measured" if row.raced else "predicted"
    return savings.savings(row.plain_seconds, row.speedup, row.extra_bytes, basis=basis).sentence


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
