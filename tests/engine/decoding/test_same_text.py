"""With `shared` or `greedy` draft sampling, a sampled race writes one text."""

from dataclasses import replace

import pytest
import scripted
import tiny
import torch

from specviz.engine.decoding.sampling import Sampler
from specviz.settings import Sampling

SAMPLED = {"temperature": 0.8, "seed": 3, "max_new_tokens": 40, "draft_sampling": "shared"}


def race(**options):
    return tiny.collect(tiny.race_events(**{**SAMPLED, **options}))


def tokens_of(run, *outcomes):
    return [token for step in run.speculative.steps for token in step.tokens if token.outcome in outcomes]


@pytest.mark.parametrize("shaping", [{}, {"top_k": 3, "top_p": 0.8, "repetition_penalty": 1.3}])
def test_every_drafter_length_and_rule_writes_the_plain_lanes_text(shaping):
    options = {"prompt": "the the the the the", **shaping}
    text = race(**options).summary()["plain"]["token_ids"]
    assert text != race(**options, seed=4).summary()["plain"]["token_ids"]
    assert text != race(**options, temperature=0).summary()["plain"]["token_ids"]
    blurred, other = tiny.folder(noise=0.012), tiny.folder(words="merged")
    drafts = [(blurred, 1), (blurred, 16), (blurred, "auto"), (other, 3), ("lookup", 4)]
    for draft, length in drafts:
        for rule in ("shared", "greedy"):
            summary = race(**options, draft=draft, draft_length=length, draft_sampling=rule).summary()
            assert summary["speculative"]["token_ids"] == text and summary["identical"]
            assert summary["speculative"]["drafted"] or length == "auto"


def test_a_draft_meets_the_targets_own_noise():
    options = {"draft": tiny.folder(), "temperature": 2.0, "top_p": 0.9, "repetition_penalty": 1.3}
    assert race(**options).summary()["speculative"]["acceptance_rate"] == 1
    assert race(**options, draft_sampling="greedy").summary()["speculative"]["acceptance_rate"] < 0.5


def test_a_draft_token_records_the_targets_pick_and_no_roll():
    run = race(temperature=1.5)
    assert all(token.pick == (token.label or token.text) for token in tokens_of(run, "accepted"))
    assert (
        [t.pick for t in tokens_of(run, "rejected")] == [t.label or t.text for t in tokens_of(run, "correction")] != []
    )
    assert any(token.pick != token.target_top[0][0] for token in tokens_of(run, "accepted"))
    tokens = [token for step in run.speculative.steps for token in step.tokens]
    assert {(token.chance, token.roll, token.leftover_top) for token in tokens} == {(None, None, None)}
    by_the_paper = tokens_of(race(draft_sampling="paper"), "accepted")
    assert by_the_paper and all(token.pick is None and token.roll < token.chance for token in by_the_paper)


def test_noise_depends_on_the_seed_and_the_position_alone():
    flat = torch.ones(60, 500)

    def picks(seed, position, rows=60):
        return Sampler(Sampling(1.0, seed=seed), torch.device("cpu")).pick(flat[:rows], position).tolist()

    assert picks(1, 0)[40:] == picks(1, 40, 20)
    assert len(set(picks(1, 0))) > 50
    assert picks(2, 0) not in (picks(1, 0), picks(1, 1)) and picks(2**32 + 1, 0) != picks(1, 0)


def test_lenience_accepts_near_picks_but_nothing_that_top_k_rules_out():
    run = race(temperature=1.5, top_k=3, lenience=1e-300, draft=tiny.folder(noise=0.03))
    forgiven = [token for token in tokens_of(run, "accepted") if token.forgiven]
    assert forgiven and all(token.target_prob > 0 and token.pick != (token.label or token.text) for token in forgiven)
    assert {token.target_prob for token in tokens_of(run, "rejected")} == {0}


@pytest.mark.parametrize("draft", ["model", "other tokenizer", "lookup"])
def test_suppressed_tokens_are_as_in_transformers_and_never_drafted(draft):
    free = tiny.generate(tiny.folder())
    never, not_first = (free[1], *tiny.tokenizer().encode("b")), (free[0],)
    expected = tiny.generate(tiny.folder(), suppress_tokens=list(never), begin_suppress_tokens=list(not_first))
    target = replace(tiny.model(tiny.folder()), suppress_tokens=never, begin_suppress_tokens=not_first)
    drafts = {"model": tiny.model(tiny.folder()), "other tokenizer": tiny.model(tiny.folder(words="merged"))}
    summary = scripted.race(target, drafts.get(draft)).summary()
    assert summary["speculative"]["token_ids"] == summary["plain"]["token_ids"] == expected != free
    assert summary["speculative"]["acceptance_rate"] == 1 or draft != "model"
    run = scripted.race(target, drafts.get(draft), prompt="a c b a c b a ", **SAMPLED)
    assert not {token.id for step in run.speculative.steps for token in step.tokens} & set(never)
