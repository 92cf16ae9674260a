"""Puts a checkpoint's weights on a device, at the precision asked for."""

import logging
from pathlib import Path
from typing import Any

import torch
from transformers import BitsAndBytesConfig

from specviz.engine import hardware
from specviz.engine.model import Model
from specviz.engine.models import end_of_turn, wrappers
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.quantized import DEQUANTIZED
from specviz.engine.paths import rope
from specviz.engine.paths.transformers_forward import TransformersPath
from specviz.engine.text import Vocabulary
from specviz.errors import SpecvizError, first_line
from specviz.host import machine

UNLIMITED_CONTEXT = 1 << 20
CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "max_target_positions")

# Otherwise every int8 matmul of every pass warns that its input is not float16.
logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)


def load_network(
    checkpoint: Checkpoint, folder: Path, quantization: str, device: torch.device, as_saved: bool = False
) -> Any:
    """The transformers model. `as_saved` keeps the checkpoint's own dtype, for the CPU paths to pack from."""
    dtype = hardware.compute_dtype(device)
    options: dict[str, Any] = {"dtype": "auto" if as_saved else dtype}
    if checkpoint.quant_config and checkpoint.own_quantization in DEQUANTIZED:
        options["quantization_config"] = checkpoint.quant_config.widening()
    elif not checkpoint.own_quantization and quantization == "nf4":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    elif not checkpoint.own_quantization and quantization == "int8":
        # An outlier threshold makes a token's logits depend on the rest of its pass, and every layer sync the host.
        options["quantization_config"] = BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)
    quantized = checkpoint.own_quantization or quantization != "none"
    # ZeroGPU intercepts `.to("cuda")`, but a quantized model can only be placed as it loads.
    if quantized or (device.type == "cuda" and not machine.on_zero_gpu()):
        options["device_map"] = _device_map(checkpoint.weight_bytes(quantization, device), device)
    loader: Any = wrappers.loader(checkpoint.config)
    try:
        # By default transformers fetches and runs kernels from the Hub on a GPU, and fails where it cannot.
        network, report = loader.from_pretrained(
            folder, trust_remote_code=False, use_kernels=False, output_loading_info=True, **options
        )
    except Exception as error:
        if hardware.is_out_of_memory(error):
            raise
        raise SpecvizError(f"Cannot load the weights of {checkpoint.name}: {first_line(error)}") from None
    if report["missing_keys"]:
        raise SpecvizError(
            f"{checkpoint.name} is not a whole causal language model: it has no {min(report['missing_keys'])}."
        )
    network = wrappers.text_model(network)
    if checkpoint.own_quantization and not as_saved:
        _override_saved_choices(network, dtype)
    return (network if "device_map" in options else network.to(device)).eval().requires_grad_(False)


def as_model(name: str, network: Any, vocabulary: Vocabulary, quantization: str, weight_bytes: int) -> Model:
    hardware.disable_cudnn_attention()
    config = network.config.get_text_config()
    embeddings = network.get_input_embeddings().weight
    generation, vocab_size = network.generation_config, min(len(embeddings), config.vocab_size)
    contexts = (getattr(config, key, None) for key in CONTEXT_KEYS)
    context = next((context for context in contexts if context and context > 0), UNLIMITED_CONTEXT)
    end_ids = _token_ids(generation.eos_token_id, vocab_size)
    return Model(
        name=name,
        network=network,
        vocabulary=vocabulary,
        device=embeddings.device,
        quantization=quantization,
        context=max(context, rope.stretched_context(config)),
        vocab_size=vocab_size,
        layers=getattr(config, "num_hidden_layers", 1),
        end_ids=frozenset(end_ids + _token_ids(end_of_turn.named_by(vocabulary.tokenizer), vocab_size)),
        weight_bytes=weight_bytes,
        path=TransformersPath(network),
        suppress_tokens=_token_ids(generation.suppress_tokens, vocab_size),
        begin_suppress_tokens=_token_ids(generation.begin_suppress_tokens, vocab_size),
    )


def _token_ids(given: int | list[int] | None, vocab_size: int) -> tuple[int, ...]:
    """`given` as a tuple, without ids outside the vocabulary, which transformers also ignores."""
    return tuple(token for token in ([given] if isinstance(given, int) else given or []) if 0 <= token < vocab_size)


def _override_saved_choices(network: Any, dtype: torch.dtype) -> None:
    """Overrides the outlier threshold and dtypes that were saved in a bitsandbytes checkpoint.

    transformers ignores the requested dtype for its unquantized weights. They are often bfloat16, which a T4 lacks.
    """
    layers = [module for module in network.modules() if type(module).__name__ in ("Linear4bit", "Linear8bitLt")]
    for layer in layers:
        if type(layer).__name__ == "Linear8bitLt":
            layer.state.threshold = 0.0
        else:
            layer.compute_dtype, layer.compute_type_is_set = dtype, True
            layer.weight.quant_state.dtype = dtype
    for parameter in network.parameters() if layers else ():
        # Packed 4-bit codes may be stored under a floating type, and must not be converted as numbers.
        if parameter.is_floating_point() and not hasattr(parameter, "quant_state"):
            parameter.data = parameter.data.to(dtype)


def _device_map(weight_bytes: int, device: torch.device) -> str | dict[str, str]:
    """One device if the model fits there, since only then can a pass be one CUDA graph; otherwise every GPU."""
    if device.type == "cuda" and device.index is None:
        spread = torch.cuda.device_count() > 1 and weight_bytes > 0.85 * torch.cuda.mem_get_info(0)[0]
        return "balanced_low_0" if spread else {"": "cuda:0"}
    return {"": str(device)}
