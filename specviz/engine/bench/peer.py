"""transformers' own `generate`, as the benchmark's baseline."""

from typing import Any

import torch

from specviz.engine import hardware
from specviz.engine.model import Model
from specviz.engine.models import checkpoint, hub, load, sizing
from specviz.record.events import Progress, Work
from specviz.request.request import Request
from specviz.settings import Loading


def precision(loading: Loading) -> str:
    """Our precision on CUDA, and unquantized elsewhere, where bitsandbytes is too slow to be a fair baseline."""
    device = hardware.pick_device(loading.device, loading.quantization)
    return sizing.target_quantization(loading, device) if device.type == "cuda" else "none"


def load_pair(request: Request) -> Work[tuple[Model, Model | None]]:
    """The same checkpoints, loaded as stock transformers models with none of our packing or tuning."""
    device = hardware.pick_device(request.loading.device, request.loading.quantization)
    target = yield from _load(request.target, precision(request.loading), device)
    draft = request.drafter.model
    return target, None if draft is None else (yield from _load(draft, "none", target.device))


@torch.no_grad()
def generate(request: Request, target: Model, draft: Model | None, assisted: bool) -> tuple[list[int], float]:
    """The new tokens and the seconds that they took, prefill included."""
    settings = request.sampling
    options: dict[str, Any] = {
        "max_new_tokens": request.decoding.max_new_tokens,
        "do_sample": not settings.greedy,
        "repetition_penalty": float(settings.repetition_penalty),
    }
    if not settings.greedy:
        options |= {"temperature": float(settings.temperature), "top_p": settings.top_p, "top_k": settings.top_k}
    if assisted and draft is None:
        options["prompt_lookup_num_tokens"] = 10  # its only way to draft without a model
    elif assisted and draft:
        options["assistant_model"] = draft.network
        if draft.vocab_size != target.vocab_size:
            options |= {"tokenizer": target.vocabulary.tokenizer, "assistant_tokenizer": draft.vocabulary.tokenizer}
    prompt = torch.tensor([target.tokenize(request.conversation).ids], device=target.device)
    network: Any = target.network
    output = []
    seconds = hardware.time_call(
        lambda: output.append(network.generate(prompt, attention_mask=torch.ones_like(prompt), **options)),
        target.device,
    )
    return output[0][0, prompt.shape[1] :].tolist(), seconds


def _load(name: str, quantization: str, device: torch.device) -> Work[Model]:
    found = yield from checkpoint.inspect(name)
    folder = yield from hub.fetch(name)
    yield Progress(f"Loading {name} for transformers")
    network = load.load_network(found, folder, quantization, device)
    return load.as_model(name, network, found.vocabulary, quantization, found.weight_bytes(quantization, device))
