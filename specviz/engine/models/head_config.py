"""Tells a trained head from a model by its config, in any published layout, and whether it fits a target."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from specviz.drafters.heads import TITLES
from specviz.engine.model import Taps
from specviz.errors import SpecvizError, first_line, quoted

SUPPORTED = "specviz runs EAGLE-3 and DFlash heads, and a target's own MTP layers"
TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model", "*.tiktoken", "tekken*")


class IsHead(SpecvizError):
    def __str__(self) -> str:
        name, method = self.args
        return f"{name} is a trained head ({TITLES[method]}), which drafts for a model. Give it as the draft."


@dataclass
class HeadConfig:
    method: str
    layer: dict[str, Any]  # a transformers config for its layers
    options: dict[str, Any] = field(default_factory=dict)  # as speculators names them
    taps: Taps | None = None
    target: dict[str, Any] = field(default_factory=dict)  # what it says of its target

    def taps_in(self, name: str, target_name: str, config: Any) -> Taps:
        """Refuses a target that it was not made for, as far as a config tells."""
        text = config.get_text_config(decoder=True)
        layers, said = text.num_hidden_layers, self.target
        taps = self.taps or (2, layers // 2, layers - 3)
        sizes = {
            "a hidden size of": (said.get("hidden_size") or self.layer.get("hidden_size"), text.hidden_size),
            "a vocabulary of": (self.layer.get("vocab_size"), text.vocab_size),
            "a depth of": (said.get("layers"), layers),
        }
        faults = [f"{what} {wanted}, not {has}" for what, (wanted, has) in sizes.items() if wanted not in (None, has)]
        if not all(0 <= tap <= layers for tap in taps) or len(set(taps)) < len(taps):
            faults.append(f"the hidden states {list(taps)}, of {layers} layers")
        if said.get("architectures") and config.architectures and said["architectures"] != config.architectures:
            faults.append(f"a {quoted(said['architectures'][0])}")
        if faults:
            whose = quoted(said["name_or_path"], 200) if said.get("name_or_path") else "another target"
            raise SpecvizError(
                f"{name} is a trained head ({TITLES[self.method]}) for {whose}, and does not fit {target_name}: it "
                f"wants {'; '.join(faults)}."
            )
        return taps


def head_config(name: str, folder: Path) -> HeadConfig | None:
    """None for anything that is no head. A head of a kind that is not supported is refused."""
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):  # loading it as a model names the fault
        return None
    try:
        found = _layout(config, any(any(folder.glob(pattern)) for pattern in TOKENIZER_FILES))
    except (LookupError, TypeError, AttributeError) as error:
        raise SpecvizError(f"{name} is a trained head whose config is not whole: {first_line(error)}.") from None
    if isinstance(found, str):
        raise SpecvizError(f"{name} is a trained head of a kind that is not supported ({found[:60]}). {SUPPORTED}.")
    return found


def _layout(config: dict[str, Any], has_tokenizer: bool) -> HeadConfig | str | None:
    architecture, kind = " ".join(config.get("architectures") or []), str(config.get("model_type", ""))
    if method := config.get("speculators_model_type"):
        if method not in ("eagle3", "dflash"):
            return str(method)
        taps = config.get("eagle_aux_hidden_state_layer_ids") or config.get("aux_hidden_state_layer_ids")
        target = config.get("speculators_config", {}).get("verifier", {})
        target = {**target, "hidden_size": config.get("target_hidden_size")}
        return HeadConfig(method, config["transformer_layer_config"], config, taps and tuple(taps), target)
    if "dflash_config" in config or kind == "muse_glimmer_assistant":
        if "dflash_config" in config and architecture not in ("", "DFlashDraftModel"):
            return architecture
        options = config | config.get("dflash_config", {})
        taps = _after(options["target_layer_ids"])
        return HeadConfig("dflash", config, options, taps, {"layers": config.get("num_target_layers")})
    if "draft_vocab_size" in config or "eagle3" in architecture.lower():
        own = config.get("eagle_config") or {}
        if own.get("use_aux_hidden_state") is False:
            return "EAGLE-3 on the last hidden state alone"
        taps = config.get("eagle_aux_hidden_state_layer_ids") or _after(own.get("eagle_aux_hidden_state_layer_ids", []))
        return HeadConfig(
            "eagle3", config, config | own, tuple(taps), {"hidden_size": config.get("target_hidden_size")}
        )
    if "eagle" in (architecture + kind).lower() or (config.get("num_hidden_layers") == 1 and not has_tokenizer):
        return "EAGLE-1 or EAGLE-2"
    if "medusa_num_heads" in config or kind == "medusa":
        return "Medusa"
    return kind if kind == "mlp_speculator" or kind.endswith(("_assistant", "_mtp")) else None


def _after(layers: list[int]) -> Taps:
    """These layouts name the layers whose outputs they take."""
    return tuple(layer + 1 for layer in layers)
