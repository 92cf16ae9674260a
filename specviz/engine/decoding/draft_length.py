"""`--draft-length auto`: how many guesses are worth making at this step."""

from dataclasses import dataclass

import numpy as np

from specviz.analysis import theory
from specviz.engine.decoding.drafter import DraftSource
from specviz.engine.model import Model
from specviz.record.run import Step
from specviz.settings import Decoding, Sampling

LONGEST_DRAFT = 10
MEMORY = 0.92  # weight that a step's evidence keeps, for each later step with a draft
FIRST_PROBE, LAST_PROBE = 4, 64  # undrafted steps between probes: the wait doubles while they fail
CONFIDENCE_BANDS = 5
# What each further token adds to a pass, where timings may not be used. NF4 has the least reading to hide it behind.
NOMINAL_CPU_TOKEN_COST = {"int8": 0.04, "nf4": 0.1}


@dataclass
class Rate:
    """An acceptance rate that starts from a prior worth a few guesses."""

    kept: float
    judged: float

    def add(self, kept: float, judged: float, memory: float = 1.0) -> None:
        self.kept, self.judged = self.kept * memory + kept, self.judged * memory + judged

    @property
    def value(self) -> float:
        return self.kept / self.judged


class Costs:
    """What a guess costs, and a pass over each number of guesses, all relative to a one-token pass."""

    def __init__(self, guess: float, passes: list[float]) -> None:
        self.guess, self.passes = guess, _never_falling(passes)

    def learn(self, step: Step) -> None:
        """Fixed costs learn nothing."""


class MeasuredCosts(Costs):
    """Corrected by the lane's own steps, since a long text or a busy machine changes what was timed at load.

    A step that is slower than expected mostly means that the whole machine is. So its error goes first to the
    seconds that all costs share, and only what keeps coming back at one width is put down to that width.
    """

    SHARED_RATE, OWN_RATE = 0.3, 0.15
    MOST_SURPRISE = 1.5  # a stall must not condemn a width, which would then never be tried again

    def __init__(self, guess: float, passes: list[float], unit_seconds: float) -> None:
        super().__init__(guess, passes)
        self._own = list(self.passes)
        self._unit_seconds = unit_seconds
        self._prefilled = False

    def learn(self, step: Step) -> None:
        if not self._prefilled:
            self._prefilled = True
            return
        guesses, unit = step.drafted, self._unit_seconds
        surprise = self._bounded(step.target_seconds / (unit * self._own[guesses]))
        self._own[guesses] *= surprise**self.OWN_RATE
        self._unit_seconds = unit * surprise**self.SHARED_RATE
        fitted = _never_falling(self._own)
        self.passes = [cost / fitted[0] for cost in fitted]
        if guesses and self.guess and not step.copied:
            self.guess *= self._bounded(step.draft_seconds / guesses / (unit * fitted[0] * self.guess)) ** self.OWN_RATE

    def _bounded(self, surprise: float) -> float:
        return min(max(surprise, 1 / self.MOST_SURPRISE), self.MOST_SURPRISE)


def _never_falling(costs: list[float]) -> list[float]:
    """A wider pass that timed faster is noise. Not SciPy's isotonic fit, as the engine runs without SciPy."""
    return ((np.maximum.accumulate(costs) + np.minimum.accumulate(costs[::-1])[::-1]) / 2).tolist()


class AutoLength:
    """Picks the draft length with the best predicted speed-up, which may be none.

    Where reading the drafter's confidence costs no sync, it also decides guess by guess: it goes on while some
    number of further guesses is likely to yield more tokens than the time that they take would yield anyway.
    """

    def __init__(self, costs: Costs, reads_confidence: bool) -> None:
        self._costs = costs
        self.reads_confidence = reads_confidence
        self._alpha = Rate(1.4, 2)
        self._by_confidence = [Rate(3 * (0.3 + 0.65 * b / (CONFIDENCE_BANDS - 1)), 3) for b in range(CONFIDENCE_BANDS)]
        self._wait, self._waited = FIRST_PROBE, 0
        self._speedup = 1.0
        self._bands: list[Rate] = []  # of this step's guesses
        self._all_kept = 1.0  # the chance that they all will be

    def limit(self) -> int:
        self._bands, self._all_kept = [], 1.0
        speedups = [
            theory.speedup(self._alpha.value, length, self._costs.guess, self._costs.passes[length])
            for length in range(LONGEST_DRAFT + 1)
        ]
        self._speedup = max(speedups)
        if best := speedups.index(self._speedup):
            self._wait, self._waited = FIRST_PROBE, 0
            return LONGEST_DRAFT if self.reads_confidence else best
        self._waited += 1
        if self._waited <= self._wait:
            return 0
        self._wait, self._waited = min(2 * self._wait, LAST_PROBE), 0
        return 1

    def go_on(self, confidence: float) -> bool:
        band = min(int(confidence * CONFIDENCE_BANDS), CONFIDENCE_BANDS - 1) if confidence > 0 else 0
        self._bands.append(self._by_confidence[band])
        self._all_kept *= self._bands[-1].value
        made, costs = len(self._bands), self._costs
        return any(
            self._all_kept * (theory.tokens_per_pass(self._alpha.value, more) - 1)
            > self._speedup * (more * costs.guess + costs.passes[made + more] - costs.passes[made])
            for more in range(1, LONGEST_DRAFT - made + 1)
        )

    def learn(self, step: Step) -> None:
        self._costs.learn(step)
        accepted, judged = step.count("accepted"), step.count("accepted", "rejected")
        if judged:
            self._alpha.add(accepted, judged, MEMORY)
        for position, band in enumerate(self._bands[:judged]):
            band.add(position < accepted, 1, memory=0.98)


def make_auto_length(decoding: Decoding, sampling: Sampling, target: Model, source: DraftSource) -> AutoLength:
    on_cpu, draft = target.device.type == "cpu", source.model
    nominal = (_nominal_cost(draft) if draft else source.weight_bytes) / _nominal_cost(target)
    costs: Costs
    if sampling.compares_picks and not decoding.lenient:
        unit = target.pass_costs[0].seconds
        guess = draft.pass_costs[0].seconds / unit if draft else nominal
        costs = MeasuredCosts(guess, theory.relative_pass_costs(target.pass_costs, LONGEST_DRAFT + 1), unit)
    else:
        # Here the draft length changes which tokens come out, so a seed reproduces only if no timing steers it.
        per_token = NOMINAL_CPU_TOKEN_COST.get(target.quantization, 0.07) if on_cpu else 0.02
        costs = Costs(nominal, [1 + per_token * length for length in range(LONGEST_DRAFT + 1)])
    return AutoLength(costs, reads_confidence=source.guesses_in_turn and on_cpu)


def _nominal_cost(model: Model) -> float:
    """A pass reads every weight once, and pays a fixed overhead for each layer, here in bytes' worth of time."""
    on_cpu = 5e6 if model.quantization == "none" else 0.5e6
    return model.weight_bytes + model.layers * (on_cpu if model.device.type == "cpu" else 60e6)
