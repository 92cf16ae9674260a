"""How serving engines are asked for a drafter, and for a model at a precision."""

from dataclasses import dataclass, field
from typing import Any

GGUF_TYPES = {"int8": "Q8_0", "nf4": "Q4_K_M"}
BITSANDBYTES = {
    "int8": "load_in_8bit=True, llm_int8_threshold=0.0",
    "nf4": 'load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="bfloat16"',
}


@dataclass(frozen=True)
class Serving:
    """None where an engine has nothing like the drafter."""

    vllm: dict[str, Any] | None = None  # for --speculative-config, less the number of tokens
    sglang: list[str] | None = None  # what follows --speculative-algorithm, likewise
    llama_cpp: list[str] | None = None  # flags of llama-server
    transformers: str | None = None  # code that sets `speculating` to the arguments for `generate`
    notes: dict[str, str] = field(default_factory=dict)  # by engine


def gguf_file(model: str, precision: str, prefix: str = "") -> str:
    return f"{prefix}{model.rstrip('/').rpartition('/')[2]}-{GGUF_TYPES.get(precision, 'F16')}.gguf"


def from_pretrained(model: str, precision: str) -> str:
    config = f", quantization_config=BitsAndBytesConfig({BITSANDBYTES[precision]})" if precision in BITSANDBYTES else ""
    return f'AutoModelForCausalLM.from_pretrained({model!r}, device_map="auto"{config})'
