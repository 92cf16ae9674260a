"""`--draft-length auto`: chooses the number of draft tokens at each step."""

from dataclasses import dataclass

from specviz.analysis import theory
from specviz.engine.decoding.drafter import DraftSource
from specviz.engine.model import Model
from specviz.record.run import Step
from specviz.settings import Decoding, Sampling

LONGEST_DRAFT = 10
DECAY = 0.92  # decay of the acceptance counts at each step that has a draft
FIRST_PROBE, LAST_PROBE = (
    4,
    64,
)  # while drafting is slower, the gap between one-token probes (in steps) doubles over this range
CONFIDENCE_BANDS = 5
# The relative cost of each extra token in a pass, for when timings may not be used. NF4 is the least memory-bound.
NOMINAL_CPU_TOKEN_COST = {"int8": 0.04, "nf4": 0.1}


@dataclass
class Rate:
    """A running acceptance rate. The initial counts are its prior."""

    accepted: float
    verified: float

    def add(self, accepted: float, verified: float, decay: float = 1.0) -> None:
        self.accepted, self.verified = self.accepted * decay + accepted, self.verified * decay + verified

    @property
    def value(self) -> float:
        return self.accepted / self.verified


class Costs:
    """Costs relative to a one-token target pass: `draft_pass` of one drafter pass, `passes[k]` of verifying k tokens.

    A `parallel` drafter makes one pass for the whole draft, and any other makes one for each token.
    """

    def __init__(self, draft_pass: float, passes: list[float], parallel: bool = False) -> None:
        self.draft_pass, self.passes, self._parallel = draft_pass, theory.isotonic(passes), parallel

    def per_draft_token(self, length: int) -> float:
        return self.draft_pass / max(length, 1) if self._parallel else self.draft_pass

    def learn(self, step: Step) -> None:
        """Does nothing, since these costs are fixed. `MeasuredCosts` overrides it."""


class MeasuredCosts(Costs):
    """Costs that are updated from the lane's steps, since a long context or a busy machine outdates load-time ones.

    A slow step usually means that the whole machine is slow. So a timing error mostly updates the unit that all costs
    share (SHARED_RATE), and updates the cost of that step's width more slowly (OWN_RATE).
    """

    SHARED_RATE, OWN_RATE = 0.3, 0.15
    MAX_RATIO = 1.5  # clips measured / expected time, or one stall could stop a width from being tried again

    def __init__(self, draft_pass: float, passes: list[float], unit_seconds: float, parallel: bool = False) -> None:
        super().__init__(draft_pass, passes, parallel)
        self._own = list(self.passes)
        self._unit_seconds = unit_seconds
        self._prefilled = False

    def learn(self, step: Step) -> None:
        if not self._prefilled:
            self._prefilled = True
            return
        drafted, unit = step.drafted, self._unit_seconds
        ratio = self._bounded(step.target_seconds / (unit * self._own[drafted]))
        self._own[drafted] *= ratio**self.OWN_RATE
        self._unit_seconds = unit * ratio**self.SHARED_RATE
        fitted = theory.isotonic(self._own)
        self.passes = [cost / fitted[0] for cost in fitted]
        if drafted and self.draft_pass and not step.copied:
            expected = unit * fitted[0] * self.per_draft_token(drafted)
            self.draft_pass *= self._bounded(step.draft_seconds / drafted / expected) ** self.OWN_RATE

    def _bounded(self, ratio: float) -> float:
        return min(max(ratio, 1 / self.MAX_RATIO), self.MAX_RATIO)


class AutoLength:
    """Picks the draft length with the best predicted speed-up, which may be zero.

    Where reading the drafter's confidence needs no device sync, it also decides after each draft token. It continues
    if, for some number of further tokens, the expected accepted tokens per unit of added cost beat its best speed-up.
    """

    def __init__(self, costs: Costs, reads_confidence: bool, longest: int = LONGEST_DRAFT) -> None:
        self._costs, self._longest = costs, min(longest, LONGEST_DRAFT)
        self.reads_confidence = reads_confidence
        self._alpha = Rate(1.4, 2)
        self._by_confidence = [Rate(3 * (0.3 + 0.65 * b / (CONFIDENCE_BANDS - 1)), 3) for b in range(CONFIDENCE_BANDS)]
        self._wait, self._waited = FIRST_PROBE, 0
        self._speedup = 1.0
        self._bands: list[Rate] = []  # the confidence band of each draft token in this step
        self._all_accepted = 1.0  # the probability that all of them are accepted

    def limit(self) -> int:
        self._bands, self._all_accepted = [], 1.0
        speedups = [
            theory.speedup(self._alpha.value, length, self._costs.per_draft_token(length), self._costs.passes[length])
            for length in range(self._longest + 1)
        ]
        self._speedup = max(speedups)
        if best := speedups.index(self._speedup):
            self._wait, self._waited = FIRST_PROBE, 0
            return self._longest if self.reads_confidence else best
        self._waited += 1
        if self._waited <= self._wait:
            return 0
        self._wait, self._waited = min(2 * self._wait, LAST_PROBE), 0
        return 1

    def should_continue(self, confidence: float) -> bool:
        band = min(int(confidence * CONFIDENCE_BANDS), CONFIDENCE_BANDS - 1) if confidence > 0 else 0
        self._bands.append(self._by_confidence[band])
        self._all_accepted *= self._bands[-1].value
        drafted, costs = len(self._bands), self._costs
        return any(
            self._all_accepted * (theory.tokens_per_pass(self._alpha.value, more) - 1)
            > self._speedup * (more * costs.draft_pass + costs.passes[drafted + more] - costs.passes[drafted])
            for more in range(1, self._longest - drafted + 1)
        )

    def learn(self, step: Step) -> None:
        self._costs.learn(step)
        accepted, verified = step.count("accepted"), step.count("accepted", "rejected")
        if verified:
            self._alpha.add(accepted, verified, DECAY)
        for position, band in enumerate(self._bands[:verified]):
            band.add(position < accepted, 1, decay=0.98)


def make_auto_length(decoding: Decoding, sampling: Sampling, target: Model, source: DraftSource) -> AutoLength:
    on_cpu, draft = target.device.type == "cpu", source.model
    nominal = (_nominal_cost(draft) if draft else source.weight_bytes) / _nominal_cost(target)
    costs: Costs
    if sampling.compares_picks and not decoding.lenient:
        unit = target.pass_costs[0].seconds
        draft_pass = draft.pass_costs[0].seconds / unit if draft else nominal
        passes = theory.relative_pass_costs(target.pass_costs, LONGEST_DRAFT + 1)
        costs = MeasuredCosts(draft_pass, passes, unit, source.parallel)
    else:
        # Here the draft length affects the output, so it must not depend on timings, or a seed would not reproduce.
        per_token = NOMINAL_CPU_TOKEN_COST.get(target.quantization, 0.07) if on_cpu else 0.02
        costs = Costs(nominal, [1 + per_token * length for length in range(LONGEST_DRAFT + 1)], source.parallel)
    return AutoLength(costs, source.autoregressive and on_cpu, source.longest)


def _nominal_cost(model: Model) -> float:
    """A pass's estimated cost in bytes read: every weight once, plus a fixed overhead for each layer."""
    on_cpu = 5e6 if model.quantization == "none" else 0.5e6
    return model.weight_bytes + model.layers * (on_cpu if model.device.type == "cpu" else 60e6)
