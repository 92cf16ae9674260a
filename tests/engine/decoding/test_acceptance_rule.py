"""Sampled output follows the target's distribution, whatever the draft's is."""

from collections import Counter

import pytest
import scripted
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from specviz.engine.decoding.rejection_sampling import verify
from specviz.engine.decoding.sampling import Sampler
from specviz.settings import Sampling

TARGET, DRAFT = (0.5, 0.3, 0.2), (0.6, 0.3, 0.1)
CPU = torch.device("cpu")

distributions = (
    st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any).map(lambda w: torch.tensor(w) / float(sum(w)))
)


def assert_fits(counts, expected):
    total = sum(counts.values())
    for token, share in enumerate(expected):
        assert abs(counts[token] / total - share) <= 4 * (share * (1 - share) / total) ** 0.5, counts


def output_distribution(target, draft, lenience=1.0, deterministic=False):
    """Exact, by summing over every draft token and both outcomes."""
    total = torch.zeros(4)
    for id in draft.nonzero():
        drawn_from = None if deterministic else draft[None]
        rejected = verify(torch.stack([target, target]), id, drawn_from, torch.ones(1), lenience)
        total[id] += draft[id] * rejected.chances
        total += draft[id] * (1 - rejected.chances) * rejected.next_probs[0]
    return total


@given(distributions, distributions, st.booleans())
def test_the_rule_gives_exactly_the_targets_distribution(target, draft, deterministic):
    torch.testing.assert_close(output_distribution(target, draft, deterministic=deterministic), target)


@given(distributions, distributions, st.floats(0.05, 1))
def test_lenience_bounds_how_much_more_often_a_token_comes_out(target, draft, lenience):
    output = output_distribution(target, draft, lenience)
    assert output.sum() == pytest.approx(1, abs=1e-5)
    assert (output <= target / lenience + 1e-6).all()


@given(st.lists(st.tuples(distributions, distributions, st.floats(0, 0.999)), min_size=1, max_size=5), distributions)
def test_draft_tokens_are_accepted_up_to_the_first_rejection_and_never_at_zero_probability(rows, last):
    targets, drafts, rolls = zip(*rows, strict=True)
    draft_ids = torch.stack(drafts).argmax(1)
    verified = verify(torch.stack([*targets, last]), draft_ids, torch.stack(drafts), torch.tensor(rolls))
    passed = [
        torch.tensor(roll) < target[id] / draft[id] for (target, draft, roll), id in zip(rows, draft_ids, strict=True)
    ]
    accepted = [*map(bool, passed), False].index(False)
    assert verified.accepted == accepted
    assert verified.next_probs.sum() == pytest.approx(1, abs=1e-5)
    assert not verified.next_probs[0][[*targets, last][accepted] == 0].any()


def frequencies(draws, deterministic=False, **options):
    """Of the first and second token of steps of the real loop, with a draft that is biased."""
    target, draft = (
        scripted.model(lambda tokens, width, probs=probs: torch.tensor(probs).log(), vocab_size=3, context=10**6)
        for probs in (TARGET, DRAFT)
    )
    draft.weight_bytes = draft.layers = 0  # or `auto` would find it too dear to use
    first, second = Counter(), Counter()
    for seed in range(draws // 500):
        settings = {"temperature": 1.0, "seed": seed, "draft_length": 2, "max_new_tokens": 2000}
        settings |= {"draft_sampling": "paper", **options}
        decoder = scripted.decoder([0, 1, 2, 0, 1], target, None if deterministic else draft, **settings)
        for _ in range(500):
            ids = [token.id for token in decoder.step().step.tokens if token.in_text]
            first.update(ids[:1])
            second.update(ids[1:2])
    return first, second


@pytest.mark.parametrize(
    ("draws", "options", "expected"),
    [
        pytest.param(20_000, {}, TARGET, marks=pytest.mark.long),
        (5000, {"deterministic": True}, TARGET),
        (3000, {"top_k": 2}, (0.625, 0.375, 0)),
        (3000, {"top_p": 0.7}, (0.625, 0.375, 0)),
        (3000, {"temperature": 0.5}, (25 / 38, 9 / 38, 4 / 38)),
        (3000, {"draft_length": "auto", "max_new_tokens": 8000}, TARGET),
        pytest.param(20_000, {"draft_sampling": "shared"}, TARGET, marks=pytest.mark.long),
        pytest.param(20_000, {"draft_sampling": "greedy"}, TARGET, marks=pytest.mark.long),
        (1500, {"draft_sampling": "shared", "temperature": 0.5}, (25 / 38, 9 / 38, 4 / 38)),
        (1500, {"draft_sampling": "shared", "top_p": 0.7, "deterministic": True}, (0.625, 0.375, 0)),
        (1500, {"draft_sampling": "greedy", "top_k": 2}, (0.625, 0.375, 0)),
    ],
)
def test_frequencies_fit_the_target_at_both_positions(draws, options, expected):
    for counts in frequencies(draws, **options):
        assert counts.total() > draws / 10
        assert_fits(counts, expected)


def test_lenience_has_the_same_bound_where_picks_are_compared():
    """A greedy draft always drafts token 0, which then wins as if it were 1 / 0.8 times as likely: under 0.5 / 0.8."""
    first, _ = frequencies(3000, draft_sampling="greedy", lenience=0.8)
    assert_fits(first, [0.625 / 1.125])


@given(st.integers(0, 1000), st.floats(0.2, 3), st.integers(0, 40), st.floats(0.05, 1))
def test_temperature_top_k_and_top_p_match_transformers(seed, temperature, top_k, top_p):
    logits = 3 * torch.randn(3, 30, generator=torch.Generator().manual_seed(seed))
    expected = TemperatureLogitsWarper(temperature)(None, logits)
    expected = TopKLogitsWarper(top_k)(None, expected) if top_k else expected
    expected = TopPLogitsWarper(top_p)(None, expected).softmax(1)
    sampler = Sampler(Sampling(temperature, top_p, top_k), CPU)
    torch.testing.assert_close(sampler.distribution(logits), expected)
