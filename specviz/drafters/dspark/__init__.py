"""DSpark: DFlash, plus a low-rank bias on each draft token's logits from the token before it (the Markov head)."""

from typing import Any, ClassVar, Literal, Self

from pydantic import PositiveInt

from specviz.drafters.dflash import DFlash, DFlashConfig
from specviz.drafters.heads import BuiltHead, architecture_of
from specviz.drafters.spec import Measured, Serving


class DSparkConfig(DFlashConfig):
    engine_classes: ClassVar = {"Qwen3DSparkModel", "DSparkDraftModel"}
    sglang_samples_from_anchor: ClassVar = True

    vocab_size: PositiveInt
    markov_rank: PositiveInt
    markov_head_type: Literal["vanilla"] = "vanilla"
    # The confidence head lets an engine verify fewer tokens under load. It changes no draft token, and is not run.
    enable_confidence_head: bool = False
    confidence_head_with_markov: bool = False

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        """DeepSeek's layout and SpecForge's. Unlike speculators', they predict from the anchor by default."""
        if (raw | (raw.get("dflash_config") or {})).get("markov_rank") or "dspark" in architecture_of(raw).lower():
            return cls.read({"sample_from_anchor": True} | raw)
        return None

    def quirks(self, target_layers: int) -> list[str]:
        if not self.from_speculators_layout:
            return super().quirks(target_layers)
        # SGLang translates speculators' format for one variant only. Neither engine reads `sliding_window_non_causal`.
        translated = self.architectures == ["DSparkDraftModel"] and self.model_type == "qwen3"
        translated &= self.draft_vocab_size in (None, self.vocab_size)
        return ["sglang_layout"] * (not translated) + ["vllm_causal", "sglang_unread"] * self.sglang_attends_otherwise()


class DSpark(DFlash):
    method, label, config_class = "dspark", "DSpark", DSparkConfig

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.dspark.runtime import DSparkHead

        return DSparkHead(*self.fitted(target_name, target_config))

    def serving(self, measured: Measured) -> Serving:
        # Without this flag, SGLang refuses any draft length but the config's.
        return self.serving_as("dspark", ["--speculative-dspark-block-size", str(measured.length)], measured)
