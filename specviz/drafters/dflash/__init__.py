"""DFlash: one forward pass drafts a block of tokens, from the last verified token (the anchor) and mask tokens."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from specviz.drafters.head_config import DecoderConfig
from specviz.drafters.head_quirks import with_quirks
from specviz.drafters.heads import BuiltHead, HeadSpec
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft, sglang_draft
from specviz.errors import SpecvizError

MUSE = "muse_glimmer_assistant"  # transformers' layout


class Attention(NamedTuple):
    window: int | None  # None for full attention
    causal: bool  # within the block


class DFlashConfig(DecoderConfig):
    engine_classes: ClassVar = {"DFlashDraftModel", "MuseGlimmerAssistantModel"}  # that vLLM and SGLang both load
    sglang_samples_from_anchor: ClassVar = False

    taps: tuple[int, ...] = Field(min_length=1)
    projector_type: Literal["dflash", "dspark", "dflash2"] | None = None
    block_size: int = Field(ge=2)  # the anchor and the masks
    mask_token_id: NonNegativeInt
    sample_from_anchor: bool = False  # the anchor's row gives a draft token too
    is_causal: bool | None = None  # for every layer; overrides `causal`
    causal: bool | None = None  # for every layer
    sliding_window_non_causal: bool = False
    use_swa: bool = False  # every layer slides, if `layer_types` lists none that does
    swa_window_size: PositiveInt | None = None  # overrides `sliding_window`
    attention_value_scale: float = 1.0
    is_neox_style: bool = True  # RoPE pairs channel i with channel i + head_dim / 2, and not with its neighbour
    input_embedding_scale: float = 1.0
    output_multiplier: PositiveFloat = 1.0
    final_logit_softcapping: float | None = None

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """The layouts with a `dflash_config` (z-lab's, ModelOpt's and AngelSlim's), and transformers'."""
        if raw.get("model_type") == MUSE:
            return cls.read({"is_causal": False} | raw)
        return cls.read(raw) if "dflash_config" in raw else None

    def attention(self) -> list[Attention]:
        """Each layer's window and causality. By default, only layers that are listed as sliding are causal."""
        listed, window = self.sliding(), self.swa_window_size or self.sliding_window
        everywhere = self.use_swa and not any(listed)
        causal = self.causal if self.is_causal is None else self.is_causal
        return [
            Attention(
                window if slides or everywhere else None,
                slides and not self.sliding_window_non_causal if causal is None else causal,
            )
            for slides in listed
        ]

    def quirks(self, target_layers: int) -> list[str]:
        if self.from_speculators_layout:
            # vLLM applies `sliding_window_non_causal` to the full-attention layers too.
            made_causal = not self.sliding_window_non_causal and not all(self.sliding())
            return ["sglang_layout", *["vllm_causal"] * made_causal]
        if self.engine_classes.isdisjoint(self.architectures):
            return ["vllm_class", "sglang_class"]
        ignores_anchor = self.sample_from_anchor and not self.sglang_samples_from_anchor
        return ["sglang_unread"] * (ignores_anchor or self.sglang_attends_otherwise())

    def sglang_attends_otherwise(self) -> bool:
        unread = self.model_copy(update={"causal": None, "use_swa": False, "sliding_window_non_causal": False})
        return unread.attention() != self.attention()


class DFlash(HeadSpec):
    method, label = "dflash", "DFlash"
    config_class: type[DFlashConfig] = DFlashConfig

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.dflash.runtime import DFlashHead

        return DFlashHead(*self.fitted(target_name, target_config))

    def fitted(self, target_name: str, target_config: Any) -> tuple[Any, tuple[int, ...], int]:
        """The config, the taps and the target's hidden size. Refuses a target that the head does not fit."""
        taps, text = self.taps_in(target_name, target_config), target_config.get_text_config()
        if self.config.mask_token_id >= text.vocab_size:
            raise SpecvizError(f"{self.name} masks with token {self.config.mask_token_id}, which {target_name} lacks.")
        return self.config, taps, text.hidden_size

    def serving(self, measured: Measured) -> Serving:
        return self.serving_as("dflash", [], measured)

    def serving_as(self, method: str, sglang_flags: list[str], measured: Measured) -> Serving:
        """The serving commands, where `method` is the serving engines' name for this kind of head."""
        serving = Serving(
            vllm={"method": method, "model": self.model},
            sglang=[method.upper(), *sglang_draft(self.model), *sglang_flags],
            llama_cpp=llama_cpp_draft(f"draft-{method}", measured, self.model),
            notes={"llama.cpp": f"Older builds have no {self.label}: update if yours refuses the type or the file."},
        )
        return with_quirks(serving, measured.quirks)
