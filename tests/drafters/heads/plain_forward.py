"""Each method's forward pass, in plain torch on the whole text with no cache, as the serving engines run it.

It reads no config: a layout states its facts. It shares no code with specviz's heads.
"""

from dataclasses import dataclass, field

import torch
from torch.nn.functional import linear, silu
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

FULL = (None, False)


@dataclass
class Facts:
    taps: tuple  # in layer order
    attention: tuple = ()  # a block head's (window, causal) for each layer
    rope: dict = field(default_factory=lambda: {"rope_type": "default", "rope_theta": 1e6})
    eps: float = 1e-6
    norm_before_residual: bool = False
    norm_output: bool = False
    from_anchor: bool = False
    interleaved: bool = False
    value_scale: float = 1.0
    embedding_scale: float = 1.0
    logit_scale: float = 1.0
    soft_cap: float | None = None


class Forward:
    def __init__(self, facts, weights, target):
        self.facts, self.target = facts, target
        shared = {"embed_tokens.weight": target.model.embed_tokens.weight, "lm_head.weight": target.lm_head.weight}
        self.weights = shared | weights
        shape = LlamaConfig(head_dim=16, max_position_embeddings=131072, rope_parameters=dict(facts.rope))
        self.rotary = LlamaRotaryEmbedding(shape)

    def logits(self, text, draft_ids):
        """[len(draft_ids), vocab]"""
        report = {"output_hidden_states": True, "tie_last_hidden_states": False}
        states = self.target.model(torch.tensor([text[:-1]]), **report).hidden_states
        taps = [self.norm(f"fc_norm.{index}", states[tap][0]) for index, tap in enumerate(self.facts.taps)]
        context = self.linear("fc", self.norm("input_norm", torch.cat(taps, 1)))
        logits = (self.block if self.facts.attention else self.eagle3)(context, text, draft_ids)
        if (offsets := self.weights.get("d2t")) is None:
            return logits
        whole = torch.full((len(logits), self.target.config.vocab_size), -torch.inf)
        whole[:, offsets + torch.arange(len(offsets))] = logits
        return whole

    def eagle3(self, states, text, draft_ids):
        rows = []
        for made in range(len(draft_ids)):
            embedded = self.weights["embed_tokens.weight"][text[1:] + draft_ids[:made]]
            normed = self.norm("layers.0.hidden_norm", states)
            both = torch.cat([self.norm("layers.0.input_layernorm", embedded), normed], 1)
            x = (normed if self.facts.norm_before_residual else states) + self.attend(0, both, both, None, True)
            last = (x + self.mlp(0, self.norm("layers.0.post_attention_layernorm", x)))[-1:]
            rows.append(self.linear("lm_head", self.norm("norm", last)))
            states = torch.cat([states, self.norm("norm", last) if self.facts.norm_output else last])
        return torch.cat(rows)

    def block(self, context, text, draft_ids):
        facts, weights, context = self.facts, self.weights, self.norm("hidden_norm", context)
        table = weights["embed_tokens.weight"]
        masks = [weights.get("mask_embedding", table[3])] * (len(draft_ids) - facts.from_anchor)
        x = torch.stack([table[text[-1]], *masks]) * facts.embedding_scale
        for index, (window, causal) in enumerate(facts.attention):
            normed, conv = self.norm(f"layers.{index}.input_layernorm", x), f"layers.{index}.attention_conv"
            rows = self.convolve(conv, 0, normed, normed)
            x = x + self.convolve(conv, 1, normed, self.attend(index, rows, torch.cat([context, rows]), window, causal))
            normed, conv = self.norm(f"layers.{index}.post_attention_layernorm", x), f"layers.{index}.mlp_conv"
            x = x + self.convolve(conv, 1, normed, self.mlp(index, self.convolve(conv, 0, normed, normed)))
        states, previous = self.norm("norm", x)[-len(draft_ids) :], text[-1:] + draft_ids[:-1]
        logits = self.linear("lm_head", states) * facts.logit_scale
        logits = facts.soft_cap * torch.tanh(logits / facts.soft_cap) if facts.soft_cap else logits
        if "markov_head.markov_w1.weight" in weights:
            return logits + self.linear("markov_head.markov_w2", weights["markov_head.markov_w1.weight"][previous])
        if "candidate_selector.successor_codebook" in weights:
            before = weights["candidate_selector.predecessor_codebook"][previous]
            before = before * self.linear("candidate_selector.hidden_projection", states)
            rescored = logits + before @ weights["candidate_selector.successor_codebook"].T
            return rescored.masked_fill(logits < logits.topk(16).values[:, -1:], -torch.inf)
        return logits

    def convolve(self, name, side, source, x):
        if f"{name}.base_kernel" not in self.weights:
            return x
        dynamic = self.linear(f"{name}.kernel_projection", source).view(len(x), 2, 2, -1)[:, side]
        kernel = self.weights[f"{name}.base_kernel"][side] + dynamic.repeat_interleave(16, -1)
        return kernel[:, 0] * x + kernel[:, 1] * torch.cat([0 * x[:1], x[:-1]])

    def attend(self, index, rows, everything, window, causal):
        """`rows` are the last of `everything`."""
        name, keys_at = f"layers.{index}.self_attn", torch.arange(len(everything))
        queries_at = keys_at[-len(rows) :]
        q, k, v = (
            self.norm(f"{name}.{part}_norm", self.linear(f"{name}.{part}_proj", x).view(len(x), -1, 16))
            for part, x in zip("qkv", (rows, everything, everything), strict=True)
        )
        q, k = self.rotate(q, queries_at), self.rotate(k, keys_at)
        distance = queries_at[:, None] - keys_at
        hidden = (distance < 0) & causal | (distance.abs() >= (window or len(everything)))
        scores = (torch.einsum("qhd,khd->hqk", q, k.repeat_interleave(2, 1)) / 4).masked_fill(hidden, -torch.inf)
        mixed = torch.einsum("hqk,khd->qhd", scores.softmax(2), v.repeat_interleave(2, 1) * self.facts.value_scale)
        return self.linear(f"{name}.o_proj", mixed.flatten(1))

    def rotate(self, x, positions):
        cos, sin = (each[0, :, None, :8] for each in self.rotary(x, positions[None]))
        a, b = (x[..., 0::2], x[..., 1::2]) if self.facts.interleaved else (x[..., :8], x[..., 8:])
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def mlp(self, index, x):
        gate, up = (self.linear(f"layers.{index}.mlp.{part}_proj", x) for part in ("gate", "up"))
        return self.linear(f"layers.{index}.mlp.down_proj", silu(gate) * up)

    def linear(self, name, x):
        return linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name, x):
        """Does nothing if the head has no such norm."""
        weight = self.weights.get(f"{name}.weight")
        return x if weight is None else weight * x / (x.square().mean(-1, keepdim=True) + self.facts.eps).sqrt()
