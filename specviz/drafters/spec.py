"""What is known about a drafter without loading it: its name, its checkpoint and its serving commands."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from specviz.settings import QUANTIZATIONS, Loading

if TYPE_CHECKING:
    from specviz.engine.decoding.drafter import DraftSource

SourceClass: TypeAlias = "type[DraftSource]"
# (the tokens so far, limit) to at most `limit` draft tokens. Each call's tokens extend the previous call's. A lower
# limit must give a prefix of the same draft, so that one replay can score every draft length.
Propose = Callable[[list[int], int], list[int]]

SGLANG_DRAFT = "--speculative-draft-model-path"
GGUF_TYPES = {"int8": "Q8_0", "nf4": "Q4_K_M"}
BITSANDBYTES = {
    "int8": "load_in_8bit=True, llm_int8_threshold=0.0",
    "nf4": 'load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="bfloat16"',
}


@dataclass(frozen=True)
class Measured:
    """How a drafter was measured, which its serving commands should reproduce."""

    length: int  # draft tokens per step
    precision: str  # of the drafter's weights
    same_vocab_size: bool  # as the target
    same_tokenizer: bool
    quirks: Sequence[str] | None = None  # of a trained head: keys of `head_quirks.QUIRKS`. None if they were not saved


@dataclass(frozen=True)
class Serving:
    """How to ask each serving engine for a drafter. None where the engine has no equivalent."""

    vllm: dict[str, Any] | None = None  # --speculative-config, without num_speculative_tokens
    sglang: list[str] | None = None  # what follows --speculative-algorithm, without --speculative-num-draft-tokens
    llama_cpp: list[str] | None = None  # flags of llama-server
    transformers: str | None = None  # code that sets `speculating` to the arguments for `generate`
    sglang_learns: bool = False  # whether SGLang's drafter remembers earlier requests, though the measured one does not
    notes: dict[str, str] = field(default_factory=dict)  # by engine


@dataclass(init=False)
class DrafterSpec(ABC):
    name: str  # as users type it and files save it
    title: str  # as it reads in a sentence
    model: str | None = None  # the Hub id or folder to load
    quantization: str | None = None  # of that checkpoint, if the name gives one
    learns = False  # whether it drafts from earlier requests' answers

    def __init__(self, checkpoint: str | None = None) -> None:
        """`NAME@int8` is NAME at that precision, unless a folder has the whole name. No Hub id has an "@"."""
        if checkpoint is not None:
            model, _, precision = checkpoint.rpartition("@")
            split = model and precision in QUANTIZATIONS and not os.path.isdir(os.path.expanduser(checkpoint))
            self.name = self.title = checkpoint
            self.model, self.quantization = (model, precision) if split else (checkpoint, None)

    @abstractmethod
    def source(self) -> SourceClass:
        """The class that loads and runs it. Import that inside this method, since it imports torch."""

    def loading(self, asked: Loading) -> Loading:
        return replace(asked, draft_quantization=self.quantization or asked.draft_quantization)

    def serving(self, measured: Measured) -> Serving:
        return Serving()


class ModelFree(DrafterSpec):
    """Drafts from the token ids alone, so it needs no runtime of its own."""

    @abstractmethod
    def start(self) -> Propose:
        """Called once for each lane."""

    def source(self) -> SourceClass:
        from specviz.drafters.runtime import ModelFreeSource

        return ModelFreeSource


def sglang_draft(model: str | None, as_published: bool = True) -> list[str]:
    """SGLang's flags for a draft checkpoint. Without `as_published`, SGLang quantizes it as it does the target."""
    unquantized = ["--speculative-draft-model-quantization", "unquant", "--speculative-draft-load-format", "auto"]
    return [SGLANG_DRAFT, str(model), *(unquantized if as_published else [])]


def sglang_chain(length: int) -> list[str]:
    """SGLang's flags to draft one chain of `length` tokens, not a tree."""
    return ["--speculative-num-steps", str(length), "--speculative-eagle-topk", "1"]


def llama_cpp_draft(spec_type: str, measured: Measured, model: str | None) -> list[str]:
    draft = ["-md", gguf_file(model, measured.precision, "draft-")] if model else []
    # Without p-min 0, some builds end a draft at its first low-confidence token.
    return [*draft, "--spec-type", spec_type, "--spec-draft-n-max", str(measured.length), "--spec-draft-p-min", "0"]


def gguf_file(model: str, precision: str, prefix: str = "") -> str:
    return f"{prefix}{model.rstrip('/').rpartition('/')[2]}-{GGUF_TYPES.get(precision, 'F16')}.gguf"


def from_pretrained(model: str, precision: str) -> str:
    config = f", quantization_config=BitsAndBytesConfig({BITSANDBYTES[precision]})" if precision in BITSANDBYTES else ""
    return f'AutoModelForCausalLM.from_pretrained({model!r}, device_map="auto"{config})'
