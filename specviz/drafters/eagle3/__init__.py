"""EAGLE-3 (arXiv 2503.01840): a small decoder that drafts token by token from three of the target's hidden states."""

from typing import Any, Self

from specviz.drafters.head_config import EAGLE_IDS, DecoderConfig, default_taps, taps_after
from specviz.drafters.head_quirks import with_quirks
from specviz.drafters.heads import BuiltHead, HeadSpec, architecture_of
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft, sglang_chain, sglang_draft

SGLANG_CLASSES = {"LlamaForCausalLMEagle3"}
VLLM_CLASSES = SGLANG_CLASSES | {
    f"{prefix}{family}ForCausalLM"
    for prefix in ("", "Eagle3")
    for family in ("Llama", "Qwen3", "Qwen3vl", "Qwen2_5vl", "MiniMaxM2")
}


class Eagle3Config(DecoderConfig):
    norm_before_fc: bool = False  # one norm over the concatenated taps
    fc_norm: bool = False  # a norm for each tap
    norm_before_residual: bool = False  # the first layer's residual is its normed input
    norm_output: bool = False  # the state that feeds the next draft token is taken after the final norm
    top_level_ids: tuple[int, ...] = ()  # each is a tap. vLLM reads only these
    eagle_config_ids: tuple[int, ...] = ()  # each is the layer whose output is tapped. SGLang reads only these

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """The layouts of SpecForge, ModelOpt and the paper's authors."""
        if "draft_vocab_size" not in raw and "eagle3" not in architecture_of(raw).lower():
            return None
        top_level, nested = raw.get(EAGLE_IDS) or [], (raw.get("eagle_config") or {}).get(EAGLE_IDS) or []
        return cls.read(raw, taps=top_level or taps_after(nested), top_level_ids=top_level, eagle_config_ids=nested)

    def quirks(self, target_layers: int) -> list[str]:
        if self.from_speculators_layout:
            return ["sglang_layout"]
        default = default_taps(target_layers)
        taps, nested = sorted(self.taps or default), list(self.eagle_config_ids)
        sglang = nested if target_layers in nested else taps_after(nested)  # no layer has the target's depth as its id
        applies = {
            "vllm_class": VLLM_CLASSES.isdisjoint(self.architectures),
            "vllm_taps": sorted(self.top_level_ids or default) != taps,
            "sglang_class": SGLANG_CLASSES.isdisjoint(self.architectures),
            "sglang_taps": sorted(sglang or default) != taps,
            "sglang_unread": self.norm_before_residual,
        }
        return [quirk for quirk in applies if applies[quirk]]


class Eagle3(HeadSpec):
    method, label, config_class = "eagle3", "EAGLE-3", Eagle3Config

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.eagle3.runtime import Eagle3Head

        taps = self.taps_in(target_name, target_config)
        return Eagle3Head(self.config, taps, target_config.get_text_config().hidden_size)

    def serving(self, measured: Measured) -> Serving:
        serving = Serving(
            vllm={"method": "eagle3", "model": self.model},
            sglang=["EAGLE3", *sglang_draft(self.model), *sglang_chain(measured.length)],
            llama_cpp=llama_cpp_draft("draft-eagle3", measured, self.model),
        )
        return with_quirks(serving, measured.quirks)
