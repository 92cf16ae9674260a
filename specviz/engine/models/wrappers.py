"""Extracts the text model from a multimodal one, such as Mistral 3 or Gemma 3, so that it can run on its own."""

import copy
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText


def loader(config: Any) -> Any | None:
    """The Auto class that loads this checkpoint as a causal language model, or None if there is none."""
    # BERT-style models have a causal LM class in transformers, but their checkpoints are bidirectional.
    bidirectional = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", 0)
    if bidirectional or config.is_encoder_decoder:
        return None
    # Emu3's causal LM class cannot find the LM head among the wrapper's weights.
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and config.model_type != "emu3":
        return AutoModelForCausalLM
    wraps_text = (
        type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and "text_config" in config.sub_configs
    )
    return AutoModelForImageTextToText if wraps_text else None


def text_model(network: Any) -> Any:
    """The text model inside `network`, or `network` itself if transformers has no class for the text model alone."""
    body = getattr(getattr(network, "model", None), "language_model", None)
    if body is None or type(body.config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return network
    with torch.device("meta"):
        alone = AutoModelForCausalLM.from_config(copy.deepcopy(body.config), trust_remote_code=False)
    parts = dict(alone.named_children())
    if parts.keys() != {"model", "lm_head"} or type(alone.model) is not type(body):
        return network
    alone.model, alone.lm_head = body, network.get_output_embeddings()
    alone.config, alone.generation_config = body.config, network.generation_config
    return alone
