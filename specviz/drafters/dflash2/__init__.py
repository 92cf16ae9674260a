"""DFlash2: DFlash, plus dynamic convolutions along the block, and a selector that reranks the top tokens."""

from typing import Any, ClassVar, Self

from pydantic import PositiveInt

from specviz.drafters.dflash import DFlash, DFlashConfig
from specviz.drafters.heads import BuiltHead


class DFlash2Config(DFlashConfig):
    engine_classes: ClassVar = {"DFlash2DraftModel"}

    vocab_size: PositiveInt
    conv_kernel_size: PositiveInt
    conv_group_size: PositiveInt  # the channels that share a dynamic kernel
    selector_rank: PositiveInt
    selector_top_k: PositiveInt

    @classmethod
    def from_speculators(cls, raw: dict[str, Any]) -> Self:
        return super().from_speculators({"sliding_window_non_causal": True} | raw)

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        return cls.read(raw) if (raw.get("dflash_config") or {}).get("selector_rank") else None


class DFlash2(DFlash):
    """Engines serve it as DFlash, and tell the two apart by the checkpoint."""

    method, label, config_class = "dflash2", "DFlash2", DFlash2Config

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.dflash2.runtime import DFlash2Head

        return DFlash2Head(*self.fitted(target_name, target_config))
