"""What the specs of trained heads share. A head drafts from the target's hidden states.

The other modules in this folder are the heads' shared runtime, and import torch.
"""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from specviz.drafters.head_config import HeadConfig, default_taps
from specviz.drafters.spec import DrafterSpec, SourceClass
from specviz.errors import SpecvizError, quoted

if TYPE_CHECKING:
    from specviz.drafters.heads.head import Head

BuiltHead: TypeAlias = "Head"
TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model", "*.tiktoken", "tekken*")


class UnsupportedHead(Exception):
    """Raised for a kind of head that specviz cannot run. The message names the method or the variant."""


class HeadSpec(DrafterSpec):
    method: str  # as speculators, vLLM and saved comparisons name it
    label: str  # as its authors write it
    config_class: type[HeadConfig]

    def __init__(self, checkpoint: str | None = None, config: Any = None) -> None:
        """`config` is a `config_class`. It is None for MTP, and for a head that a saved result names."""
        super().__init__(checkpoint)
        self.config = config

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> HeadConfig | None:
        """Parses `raw`, a config.json. Returns None if it belongs to another method."""
        if method := raw.get("speculators_model_type"):
            return cls.config_class.from_speculators(raw) if method == cls.method else None
        return cls.config_class.from_flat(raw)

    @abstractmethod
    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        """The head for that target, without weights. Import its class inside this method, since it imports torch."""

    def source(self) -> SourceClass:
        from specviz.drafters.heads.runtime import HeadSource

        return HeadSource

    def taps_in(self, target_name: str, target_config: Any) -> tuple[int, ...]:
        """The hidden states to read from that target. Refuses a target whose shape the config rules out."""
        config: HeadConfig = self.config
        text, wanted = target_config.get_text_config(decoder=True), config.target
        layers = text.num_hidden_layers
        taps = config.taps or default_taps(layers)
        sizes = {
            "a hidden size of": (wanted.hidden_size, text.hidden_size),
            "a vocabulary of": (wanted.vocab_size, text.vocab_size),
            "a depth of": (wanted.layers, layers),
        }
        faults = [f"{what} {needs}, not {has}" for what, (needs, has) in sizes.items() if needs not in (None, has)]
        if not all(0 <= tap <= layers for tap in taps) or len(set(taps)) < len(taps):
            faults.append(f"the hidden states {list(taps)}, of {layers} layers")
        if faults:
            whose = quoted(wanted.name_or_path, 200) if wanted.name_or_path else "another target"
            raise SpecvizError(
                f"{self.name} is a trained head ({self.label}) for {whose}, and does not fit {target_name}: it wants "
                f"{'; '.join(faults)}."
            )
        return taps


def architecture_of(raw: dict[str, Any]) -> str:
    return " ".join(raw.get("architectures") or [])


def refuse_other_heads(raw: dict[str, Any], folder: Path) -> None:
    """Raises `UnsupportedHead` for a head that no method recognised, which would otherwise load as a draft model."""
    model_type = str(raw.get("model_type", ""))
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in TOKENIZER_FILES)
    if method := raw.get("speculators_model_type"):
        raise UnsupportedHead(method)
    if "eagle" in (architecture_of(raw) + model_type).lower() or (
        raw.get("num_hidden_layers") == 1 and not has_tokenizer
    ):
        raise UnsupportedHead("EAGLE-1 or EAGLE-2")
    if "medusa_num_heads" in raw or model_type == "medusa":
        raise UnsupportedHead("Medusa")
    if model_type == "mlp_speculator" or model_type.endswith(("_assistant", "_mtp")):
        raise UnsupportedHead(model_type)
