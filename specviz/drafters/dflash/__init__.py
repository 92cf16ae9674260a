"""DFlash: one forward pass drafts a block of tokens, from the last verified token (the anchor) and mask tokens."""

from typing import Any, Self

from specviz.drafters.heads import BuiltHead, HeadConfig, HeadSpec, UnsupportedHead, architecture_of, taps_after
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft


class DFlashConfig(HeadConfig):
    block_size: int  # the anchor and the masks
    mask_token_id: int
    sample_from_anchor: bool = False  # the anchor's row gives a draft token too
    sliding_window_non_causal: bool = False  # sliding layers attend to the whole block

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """z-lab's layout, which has a `dflash_config`, and transformers'."""
        if "dflash_config" not in raw and raw.get("model_type") != "muse_glimmer_assistant":
            return None
        if "dflash_config" in raw and architecture_of(raw) not in ("", "DFlashDraftModel"):
            raise UnsupportedHead(architecture_of(raw))
        options = raw | raw.get("dflash_config", {})
        taps = taps_after(options["target_layer_ids"])
        return cls.of(options, layer=raw, taps=taps, target={"layers": raw.get("num_target_layers")})


class DFlash(HeadSpec):
    method, label, config_class = "dflash", "DFlash", DFlashConfig

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.dflash.runtime import DFlashHead

        return DFlashHead(self.config, self.taps_in(target_name, target_config))

    def serving(self, measured: Measured) -> Serving:
        return Serving(
            vllm={"method": "dflash", "model": self.model},
            sglang=["DFLASH", "--speculative-draft-model-path", str(self.model)],
            llama_cpp=llama_cpp_draft("draft-dflash", measured, self.model),
        )
