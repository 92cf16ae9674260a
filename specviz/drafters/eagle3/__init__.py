"""EAGLE-3 (arXiv 2503.01840): a small decoder that drafts token by token from three of the target's hidden states."""

from typing import Any, Self

from specviz.drafters.heads import BuiltHead, HeadConfig, HeadSpec, UnsupportedHead, architecture_of, taps_after
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft, sglang_chain


class Eagle3Config(HeadConfig):
    norm_before_fc: bool = False  # one norm over the concatenated taps
    fc_norm: bool = False  # a norm for each tap
    norm_before_residual: bool = False  # the first layer's residual is its normed input
    norm_output: bool = False  # the state that feeds the next draft token is taken after the final norm

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """SpecForge's layout, and the paper's authors'."""
        if "draft_vocab_size" not in raw and "eagle3" not in architecture_of(raw).lower():
            return None
        nested, key = raw.get("eagle_config") or {}, "eagle_aux_hidden_state_layer_ids"
        if nested.get("use_aux_hidden_state") is False:
            raise UnsupportedHead("EAGLE-3 on the last hidden state alone")
        taps = raw.get(key) or taps_after(nested.get(key, []))
        return cls.of(raw | nested, layer=raw, taps=taps, target={"hidden_size": raw.get("target_hidden_size")})


class Eagle3(HeadSpec):
    method, label, config_class = "eagle3", "EAGLE-3", Eagle3Config

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.eagle3.runtime import Eagle3Head

        taps = self.taps_in(target_name, target_config)
        return Eagle3Head(self.config, taps, target_config.get_text_config().hidden_size)

    def serving(self, measured: Measured) -> Serving:
        return Serving(
            vllm={"method": "eagle3", "model": self.model},
            sglang=["EAGLE3", "--speculative-draft-model-path", str(self.model), *sglang_chain(measured.length)],
            llama_cpp=llama_cpp_draft("draft-eagle3", measured, self.model),
        )
