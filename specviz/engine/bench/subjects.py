"""The synthetic models that `specviz check` tests, and how it races them."""

import tempfile
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GraniteConfig

from specviz.drafters.draft_model.runtime import DraftModelSource
from specviz.engine import hardware
from specviz.engine.jobs.race import race_models
from specviz.engine.model import Model
from specviz.engine.models import synthetic
from specviz.engine.models.store import ModelStore
from specviz.engine.text import Vocabulary
from specviz.record import events
from specviz.record.run import Run
from specviz.request.request import Request
from specviz.settings import Loading

SIZE = "tiny"
AGREEMENT = 0.75
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Subject:
    """A model format to test. Each model is saved as a checkpoint and loaded from it, as real models are."""

    device: str
    quantization: str
    ready_quantized: bool = False  # saved in NF4 with nested scales, as the GPU presets are
    llama_shaped: bool = True

    def pair(self, store: ModelStore) -> tuple[Model, Model]:
        """A target with no near-tied logits, and a draft model that matches it on AGREEMENT of the tokens."""
        target, draft = events.finish(synthetic.untuned_pair(SIZE, AGREEMENT, "none", CPU))
        plain = Subject(self.device, "none", llama_shaped=self.llama_shaped)
        return self._load(store, target.network, target.vocabulary), plain._load(store, draft.network, draft.vocabulary)

    def near_tied(self, store: ModelStore, like: Model) -> Model:
        """A model that exposes small errors: its logits depend on every earlier token, and come in near-tied pairs."""
        network = synthetic.build(SIZE, "none", CPU)
        head = network.lm_head.weight
        blur = torch.randn(head[1::2].shape, generator=torch.Generator().manual_seed(0))
        head[1::2] = head[::2] * (1 + 4 * torch.finfo(hardware.compute_dtype(like.device)).eps * blur)
        return self._load(store, network, like.vocabulary)

    def _load(self, store: ModelStore, network: Any, vocabulary: Vocabulary) -> Model:
        with tempfile.TemporaryDirectory(prefix="specviz-check-", ignore_cleanup_errors=True) as folder:
            (network if self.llama_shaped else _as_granite(network)).bfloat16().save_pretrained(folder)
            vocabulary.tokenizer.save_pretrained(folder)
            name = save_ready_quantized(folder, self.device) if self.ready_quantized else folder
            return events.finish(store.target(name, Loading(quantization=self.quantization, device=self.device)))


def save_ready_quantized(folder: str, device: str) -> str:
    """A copy of the checkpoint, inside its folder, in the format of Unsloth's `bnb-4bit` ones."""
    nested = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.bfloat16,
    )
    options = {"dtype": torch.bfloat16, "quantization_config": nested, "device_map": device, "use_kernels": False}
    copy = f"{folder}/bnb-4bit"
    AutoModelForCausalLM.from_pretrained(folder, **options).save_pretrained(copy)
    AutoTokenizer.from_pretrained(folder).save_pretrained(copy)
    return copy


def race(target: Model, draft: Model, tokens: int) -> Run:
    request = Request.of(synthetic.prompt(24), target.name, draft.name, max_new_tokens=tokens, draft_length=3)
    source = DraftModelSource(request.drafter, draft)
    return events.collect(race_models(request, target.tokenize(request.conversation), target, source))


def _as_granite(network: Any) -> Any:
    """The same weights as a Granite model, an architecture that the fused kernels do not cover."""
    shared = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    config = GraniteConfig(
        **{name: getattr(network.config, name) for name in (*shared, "num_key_value_heads")},
        head_dim=network.config.head_dim,
        attention_multiplier=network.model.layers[0].self_attn.scaling,
        tie_word_embeddings=False,
    )
    other = AutoModelForCausalLM.from_config(config, dtype=network.dtype)
    other.load_state_dict(network.state_dict(), strict=False)  # Granite has no QK norm
    return other
