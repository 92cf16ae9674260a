"""Trains a small EAGLE-3 head on SmolLM2-360M's own answers, to show on real weights that a head is accepted.

    python tests/drafters/heads/train_eagle3.py FOLDER

It is saved in SpecForge's layout. None of the built-in suites' prompts is trained on.
"""

import itertools
import json
import random
import sys
from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from specviz.drafters.eagle3 import Eagle3Config
from specviz.drafters.eagle3.runtime import Eagle3Head

TARGET, NEW_TOKENS, WORDS, STEPS, EPOCHS, BATCH = "HuggingFaceTB/SmolLM2-360M-Instruct", 64, 3072, 2, 4, 8
TOPICS = (
    "tides, volcanoes, bread, chess, sleep, gardening, electricity, savings, trains, vaccines, photography, rivers, "
    "recycling, jazz, databases, running, coffee, the moon, libraries, insurance, painting, cats, bridges, passwords, "
    "camping, inflation, maps, teamwork, batteries, forests, poetry, bicycles, online shopping, deliveries, refunds, "
    "tyres, repairs, holidays, networks, fractions"
)
ASKS = [
    "Explain {} simply.",
    "Give me two tips about {}.",
    "Write a short email about {}.",
    "Why do people care about {}?",
    "Write a Python function about {}.",
    "Tell a short story about {}.",
    "Summarise the history of {}.",
    "Reply to a customer asking about {}.",
    "What can go wrong with {}?",
    "Solve a sum about {}, stepwise.",
    "How do I start with {}?",
    "List three facts about {}.",
    "Apologise for a problem with {}.",
    "Can you help me with {}?",
]


@torch.no_grad()
def answered(target, tokenizer, taps):
    """Batches of (ids [batch, n + 1], tapped states [batch, n, taps + 1, size], the prompts' length)."""
    by_length = defaultdict(list)
    for ask, topic in itertools.product(ASKS, TOPICS.split(", ")):
        chat = [{"role": "system", "content": "Be helpful."}, {"role": "user", "content": ask.format(topic)}]
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        by_length[len(ids)].append(ids)
    for length, prompts in by_length.items():
        if len(prompts) < 2 * BATCH:
            continue
        ids = new = torch.tensor(prompts)
        cache, states = DynamicCache(), []
        for _ in range(NEW_TOKENS):
            output = target.model(new, cache=cache, output_hidden_states=True)
            states.append(torch.stack([output.hidden_states[tap] for tap in (*taps, -1)], 2))
            # As a plain matrix: for a strided batch, torch copies the head's weights once for each row.
            new = target.lm_head(output.last_hidden_state[:, -1].contiguous()).argmax(-1, keepdim=True)
            ids = torch.cat([ids, new], 1)
        print(f"Answered {len(prompts)} prompts", flush=True)
        yield from zip(ids.split(BATCH), torch.cat(states, 1).split(BATCH), itertools.repeat(length))


def loss_of(head, teacher, ids, hidden, start):
    """Training-time test: at step k a row sees the true rows up to its own, and its own earlier steps."""
    rows = hidden.shape[1] - STEPS
    positions, cache, total = torch.arange(rows), DynamicCache(), 0
    states, visible = head.mixed(hidden[:, :rows, :-1]), positions <= positions[:, None]
    for step in range(STEPS):
        states = head.step(states, ids[:, 1 + step :][:, :rows], positions + step, visible, cache)
        visible = torch.cat([visible, torch.eye(rows, dtype=torch.bool)], 1)
        logits = head.network.lm_head(head.normed(states[:, start - 1 :].contiguous())).float()
        wanted = (hidden[:, 1 + step :][:, start - 1 : rows, -1].contiguous() @ teacher.t()).float().softmax(-1)
        total += 0.8**step * torch.nn.functional.cross_entropy(logits.flatten(0, 1), wanted.flatten(0, 1))
    return total


def main(folder):
    torch.manual_seed(0)
    target = AutoModelForCausalLM.from_pretrained(TARGET, dtype=torch.bfloat16).requires_grad_(False)
    shape, layers = target.config.to_dict(), target.config.num_hidden_layers
    taps = (2, layers // 2, layers - 3)
    batches = list(answered(target, AutoTokenizer.from_pretrained(TARGET), taps))
    counts = torch.cat([ids.flatten() for ids, _, _ in batches]).bincount(minlength=shape["vocab_size"])
    chosen = counts.topk(WORDS).indices.sort().values

    same = ("model_type", "hidden_size", "num_attention_heads", "num_key_value_heads", "vocab_size", "rope_parameters")
    config = {name: shape[name] for name in same} | {"intermediate_size": 1536, "num_hidden_layers": 1}
    config |= {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": WORDS, "fc_norm": True}
    head = Eagle3Head(Eagle3Config.from_flat(config), taps, shape["hidden_size"])
    body, head.target, head.dtype, teacher = head.network, target, torch.float32, target.lm_head.weight[chosen]
    body.embed_tokens = None
    body.to_empty(device="cpu").rotary_emb = type(body.rotary_emb)(body.config)
    for parameter in body.parameters():
        parameter.data = torch.randn(parameter.shape) * 0.02 if parameter.ndim > 1 else torch.ones(parameter.shape)
    body.lm_head.weight.data = teacher.float()

    optimizer = torch.optim.AdamW(body.parameters(), betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-3, EPOCHS * len(batches), pct_start=0.1, cycle_momentum=False
    )
    for epoch in range(EPOCHS):
        for batch in random.Random(epoch).sample(batches, len(batches)):
            with torch.autocast("cpu", torch.bfloat16):
                loss = loss_of(head, teacher, *batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(body.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        print(f"Epoch {epoch + 1}: loss {loss.item():.2f}", flush=True)

    weights = {name.replace("layers.0.", "midlayer."): held.bfloat16() for name, held in body.state_dict().items()}
    weights["d2t"], weights["t2d"] = chosen - torch.arange(WORDS), torch.isin(torch.arange(len(counts)), chosen)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
