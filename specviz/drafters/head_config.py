"""A trained head's config.json as a typed model that accounts for every key.

A miswired head still gives the right text, so a key that nobody reads would only make a good head look useless. Each
key is therefore a field, or inert, or at a neutral value. Any other fails validation, and the head is refused.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from specviz.errors import quoted

# Keys that cannot change a draft token, whatever their value.
_BOOKKEEPING = (
    "_name_or_path _attn_implementation _attn_implementation_autoset attn_implementation auto_map dtype torch_dtype "
    "transformers_version speculators_version speculators_model_type has_no_defaults_at_init trust_remote_code "
    "use_cache return_dict output_attentions output_hidden_states chunk_size_feed_forward id2label label2id "
    "problem_type torchscript use_bfloat16 tf_legacy_loss tie_encoder_decoder is_decoder target_model_type "
    "target_text_model_type target_model_name_or_path mask_token bos_token_id eos_token_id pad_token_id unk_token_id "
    "sep_token_id decoder_start_token_id image_token_id video_token_id vision_token_id vision_start_token_id "
    "vision_end_token_id"
)
_GENERATION = (
    "max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature top_k "
    "top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
    "num_return_sequences output_scores return_dict_in_generate remove_invalid_values"
)
_TRAINING = (
    "initializer_range attention_dropout pretraining_tp embed_requires_grad max_anchors num_anchors loss_decay_gamma "
    "training_block_size attention_backend lm_head_key embed_weight_key confidence_head_alpha "
    "parallel_draft_heads_num_layers"
)
_SETTLED_BY_THE_TENSORS = (
    "attention_bias mlp_bias bias tie_word_embeddings has_embed_tokens has_lm_head has_own_lm_head "
    "num_aux_hidden_states"
)
_FOR_IMAGES = "mrope_section mrope_interleaved"  # a text token has the same position on all three axes
INERT = frozenset(" ".join([_BOOKKEEPING, _GENERATION, _TRAINING, _SETTLED_BY_THE_TENSORS, _FOR_IMAGES]).split())

# Keys that change the forward pass, each with the one value that is implemented.
NEUTRAL = {
    "use_aux_hidden_state": True,
    "use_input_layernorm_in_first_layer": True,
    "use_last_layernorm": True,
    "use_mtp_layernorm": False,
    "next_layer_regular": True,
    "parallel_draft_step": 1,
    "attention_mode": "gqa",
    "attention_sink_bias": False,
    "add_swa_attention_sink_bias": False,
    "partial_rotary_factor": 1,
    "logit_scale": 1,
    "is_encoder_decoder": False,
    "add_cross_attention": False,
    "pruned_heads": {},
}
SECTIONS = ("eagle_config", "dflash_config", "dspark_config")  # their keys override those at the top level
EAGLE_IDS = "eagle_aux_hidden_state_layer_ids"


class Strict(BaseModel, extra="forbid", defer_build=True):
    @classmethod
    def of(cls, keys: dict[str, Any], **fields: Any) -> Self:
        """Validates config.json's `keys`, overridden by `fields`. Null, inert and neutral keys are dropped first."""
        present = _present(keys | fields).items()
        return cls.model_validate({key: held for key, held in present if key not in INERT and held != NEUTRAL.get(key)})


class TrainedFor(Strict):
    """What a head's config says about its target."""

    name_or_path: str | None = None
    hidden_size: int | None = None
    vocab_size: int | None = None
    layers: int | None = None


class HeadConfig(Strict):
    """A head's config.json, whichever layout it was published in. Each method adds its options as fields."""

    architectures: list[str] = []
    taps: tuple[int, ...] = ()  # the target's hidden states that it reads, where i is the output of the first i layers
    target: TrainedFor

    @field_validator("taps")
    @classmethod
    def _in_layer_order(cls, taps: tuple[int, ...]) -> tuple[int, ...]:
        """Trainers and engines collect hidden states as the layers run, however the config lists them."""
        return tuple(sorted(taps))

    @classmethod
    def from_speculators(cls, raw: dict[str, Any]) -> Self | None:
        """Parses a config in speculators' layout. None if this method has no such layout."""
        return None

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """Parses a config in any layout but speculators'. None if `raw` belongs to another method."""
        return None

    def quirks(self, target_layers: int) -> list[str]:
        """Where serving engines treat this head otherwise than specviz does, as keys of `head_quirks.QUIRKS`."""
        return []


class Rope(Strict):
    rope_type: Literal["default", "linear", "dynamic", "llama3", "yarn", "longrope"] = "default"
    rope_theta: PositiveFloat = 10000.0
    factor: float | None = None
    original_max_position_embeddings: int | None = None
    low_freq_factor: float | None = None
    high_freq_factor: float | None = None
    beta_fast: float | None = None
    beta_slow: float | None = None
    truncate: bool | None = None
    attention_factor: float | None = None
    mscale: float | None = None
    mscale_all_dim: float | None = None
    short_factor: list[float] | None = None
    long_factor: list[float] | None = None


class DecoderConfig(HeadConfig):
    """For a head that is a stack of Llama's or Qwen3's decoder layers."""

    from_speculators_layout: bool = False
    model_type: Literal["llama", "mistral", "qwen2", "qwen3", "muse_glimmer_assistant"] = "qwen3"
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: int = Field(gt=0, le=256)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    hidden_act: str = "silu"
    rms_norm_eps: float = 1e-6
    max_position_embeddings: PositiveInt = 32768
    rope_parameters: Rope
    vocab_size: PositiveInt | None = None
    draft_vocab_size: PositiveInt | None = None
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    sliding_window: PositiveInt | None = None
    use_sliding_window: bool = False  # this and the next stand in for a missing `layer_types`, as in Qwen3
    max_window_layers: int = 28

    @classmethod
    def from_speculators(cls, raw: dict[str, Any]) -> Self:
        """Parses speculators' layout. Ignores `verifier.architectures`, which some versions always set to Llama's."""
        own = _present(raw | {"model_type": None})
        layers, about = own.pop("transformer_layer_config"), own.pop("speculators_config", {})
        return cls.read(layers | own, about.get("verifier", {}).get("name_or_path"), from_speculators_layout=True)

    @classmethod
    def read(cls, raw: dict[str, Any], trained_for: str | None = None, **fields: Any) -> Self:
        """Parses a config that has its decoder layers' keys at the top level."""
        keys = _present(raw)
        for section in SECTIONS:
            keys |= _present(keys.pop(section, {}))
        named = [keys.pop(key, None) for key in (EAGLE_IDS, "aux_hidden_state_layer_ids")]
        named.append(taps_after(keys.pop("target_layer_ids", [])))
        target = TrainedFor(
            name_or_path=trained_for,
            hidden_size=keys.pop("target_hidden_size", keys.get("hidden_size")),
            vocab_size=keys.get("vocab_size"),
            layers=keys.pop("num_target_layers", None),
        )
        rope = {"rope_theta": keys.pop("rope_theta", None)} | keys.pop("rope_scaling", {})
        rope |= _present(keys.pop("rope_parameters", {}))
        rope.setdefault("rope_type", rope.pop("type", None))
        found = {"taps": next(filter(None, named), None), "target": target, "rope_parameters": Rope.of(rope)}
        return cls.of(keys, **found | fields)

    def sliding(self) -> list[bool]:
        """Whether each layer is listed as having sliding-window attention."""
        if self.layer_types:
            return [kind == "sliding_attention" for kind in self.layer_types]
        slides = self.use_sliding_window and self.sliding_window is not None
        return [slides and layer >= self.max_window_layers for layer in range(self.num_hidden_layers)]

    def windows(self) -> list[int | None]:
        """Each layer's window, which counts the token itself. None for full attention."""
        return [self.sliding_window if slides else None for slides in self.sliding()]


def default_taps(layers: int) -> tuple[int, ...]:
    """The taps that serving engines use for a head whose config names no layers."""
    return 2, layers // 2, layers - 3


def taps_after(layer_ids: list[int]) -> list[int]:
    """Converts layer ids to the taps that hold those layers' outputs."""
    return [layer + 1 for layer in layer_ids]


def unsupported_settings(error: ValidationError) -> str:
    """The keys that were unknown or had a value that is not implemented. Empty if the config has only other faults."""
    settings = [
        f"{quoted(each['loc'][0], 40)} = {quoted(each['input'], 30)}"
        for each in error.errors()
        if each["type"] in ("extra_forbidden", "literal_error")
    ]
    return ", ".join(settings[:6]) + (f" and {len(settings) - 6} more" if len(settings) > 6 else "")


def _present(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: held for key, held in keys.items() if held is not None}
