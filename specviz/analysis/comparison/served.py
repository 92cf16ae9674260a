"""Advice for a comparison whose answers came from a server.

The drafters ran on other hardware, so their times do not apply. Rows are ranked by tokens per pass, and have a speed-up
only if the user stated the draft cost.
"""

from specviz import drafters
from specviz.analysis.comparison import advice, pricing
from specviz.analysis.comparison.advice import Advice
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.ranking import DrafterRow
from specviz.analysis.comparison.recipes import of_comparison
from specviz.analysis.figures import times

NO_COST = (
    "Tokens a pass is a ceiling on the speed-up, since drafting takes time too. For a speed-up, state what a draft "
    "token costs on your server with --draft-cost, or measure it with specviz traffic."
)
STATED_COST = (
    "The speed-up rests on the draft cost that you stated. It is for one user, leaves out reading the prompt, and "
    "takes checking a draft to cost one plain pass. Measure it with specviz traffic."
)
GREEDY_DRAFTS = "The server sampled its answers, and drafts were scored as drafting greedily."


def advise(evidence: Evidence, prompts: list[int], row: DrafterRow) -> Advice:
    comparison = evidence.comparison
    if cause := pricing.unfair(comparison):
        return Advice(f"No advice: the target's tokenizer or template is not the server's. {cause}")
    without_result = advice.advise(evidence, prompts, pricing.counts_alone(row))
    if row.speedup is None or row.tokens_per_pass is None:
        return without_result
    caveats = [*without_result.caveats, STATED_COST if comparison.draft_costs else NO_COST]
    caveats += [] if comparison.settings.greedy else [GREEDY_DRAFTS]
    name, bounds = drafters.named(row.draft).title, row.speedup_interval
    gives = f"{row.tokens_per_pass:.2f} tokens a pass at a draft length of {row.draft_length}"
    if comparison.draft_costs:
        cost = comparison.draft_costs.get(row.draft, 0)
        gives += f", which at a draft cost of {cost:g} predicts {times(row.speedup)} plain speed"
    elif bounds:
        gives += f" (95% interval {bounds[0]:.2f} to {bounds[1]:.2f})"
    if verdict := advice.no_advice(comparison, row):
        return Advice(verdict, caveats)
    found = of_comparison(comparison, row.draft, row.draft_length, "none")
    if row.outcome != "faster" and (comparison.draft_costs or not row.acceptance_rate):
        return advice.without_a_gain(comparison, row, caveats, found, "on this server")
    if row.outcome != "faster":
        return Advice(
            f"Not known yet: {name} gives {gives}, which may be chance. {advice.next_step(comparison, row)}", caveats
        )
    caveats.append("The server does not tell its precision: add its own flags to the commands.")
    return Advice(f"Try {name} first: it gives {gives}.", caveats, None, row.draft, row.draft_length, found, "use")
