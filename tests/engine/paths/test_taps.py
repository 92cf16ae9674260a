"""Every path gives the hidden states that transformers does, for each token of each pass, through a rollback."""

from contextlib import closing

import heads
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from specviz.engine.model import final_norm_tap
from specviz.engine.paths.cuda.static import StaticPath

IDS, TAPS = torch.arange(90) * 7 % 257, (0, 3, 7, 8, final_norm_tap(8))


def network(folder):
    return AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


def tapped(path, taps=TAPS):
    with closing(path.open(len(IDS), taps=taps)) as cache, closing(path.open(len(IDS))) as plain:
        found = []
        for ids, start, keep in ((IDS[:70], 0, 1), (IDS[:9], 70, 9), (IDS[70:], 70, 20)):
            torch.testing.assert_close(
                cache.forward(ids, start, keep), plain.forward(ids, start, keep), atol=1e-3, rtol=0
            )
            found.append(cache.hidden)
        assert not hasattr(plain, "hidden")
    return torch.cat([found[0], found[2]])


@pytest.mark.parametrize("taps", [TAPS, (7, 2), (8,), (final_norm_tap(8),)])
@pytest.mark.parametrize(
    ("kind", "quantization", "named"),
    [
        ("llama", "none", "Llama"),
        ("llama", "int8", "compiled"),
        ("granite", "none", "ordinary"),
        ("gpt_oss", "none", "ordinary"),
        ("llama", None, "static"),
    ],
)
@torch.inference_mode()
def test_a_path_taps_what_transformers_reports(kind, quantization, named, taps):
    experts = {"num_local_experts": 2, "num_experts_per_tok": 2, "head_dim": 16} if kind == "gpt_oss" else {}
    folder = heads.target(kind, initializer_range=0.05, **experts)
    path = tiny.model(folder, quantization=quantization).path if quantization else StaticPath(network(folder))
    body = network(folder).model(IDS[None], output_hidden_states=True, tie_last_hidden_states=False)
    states = (*body.hidden_states, body.last_hidden_state)
    expected = torch.stack([states[tap][0] for tap in taps], 1)
    errors = (tapped(path, taps) - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert named in path.name and errors.max() < (0.1 if quantization == "int8" else 1e-4)
    assert ((states[6][0] - states[7][0]).norm(dim=-1) / states[7][0].norm(dim=-1)).min() > 0.1, (
        "a wrong layer would pass"
    )
