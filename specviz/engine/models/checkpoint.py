"""What can be learned about a model before its weights are downloaded."""

import copy
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
import transformers.modeling_layers  # slow to import, so done now, while garbage collection is paused
from transformers import AutoConfig, AutoTokenizer

from specviz import drafters
from specviz.engine.models import hub, hub_kernels, wrappers
from specviz.engine.models.footprint import Footprint
from specviz.engine.models.quantized import QuantizationConfig
from specviz.engine.text import Vocabulary
from specviz.errors import SpecvizError, first_line
from specviz.record.events import Work

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", module="bitsandbytes")
hub_kernels.forbid()


@dataclass
class Checkpoint:
    name: str
    config: Any
    vocabulary: Vocabulary
    quant_config: QuantizationConfig | None
    footprint: Footprint
    folder: Path  # with its config and tokenizer, and perhaps no weights yet

    @property
    def parameters(self) -> int:
        return self.footprint.total

    @property
    def own_quantization(self) -> str | None:
        """How the checkpoint was quantized before it was saved, if it was."""
        return self.quant_config.method if self.quant_config else None

    def weight_bytes(self, quantization: str, device: torch.device) -> int:
        """The memory that its weights will take once loaded."""
        return self.footprint.loaded_bytes(quantization, device)


def inspect(name: str, folder: Path | None = None) -> Work[Checkpoint]:
    """Reads a model's config and tokenizer, but no weights. Pass `folder` if they have been fetched already."""
    folder = folder or (yield from hub.fetch(name, weights=False))
    if head := drafters.head_in(name, folder):
        raise SpecvizError(f"{name} is a trained head ({head.label}), which drafts for a model. Give it as the draft.")
    config = _load_config(name, folder)
    loader = wrappers.loader(config)
    if loader is None:
        raise SpecvizError(f"{name} is not a causal language model (its type is {config.model_type}).")
    if quant_config := QuantizationConfig.of(config):
        quant_config.require_loadable(name)
    vocabulary = load_vocabulary(name, folder)
    try:
        with torch.device("meta"):
            outline = loader.from_config(copy.deepcopy(config), trust_remote_code=False, dtype=config.dtype)
        footprint = Footprint.of(wrappers.text_model(outline), quant_config)
    except Exception as error:
        raise SpecvizError(f"Cannot build {name} from its config: {first_line(error)}") from None
    return Checkpoint(name, config, vocabulary, quant_config, footprint, folder)


def _load_config(name: str, folder: Path) -> Any:
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise SpecvizError(f"{name} needs its own remote code to run, and specviz never runs that.") from None
        raise SpecvizError(f"Cannot read the config of {name}: {first_line(error)}") from None


def load_vocabulary(name: str, folder: Path) -> Vocabulary:
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        processors_template = folder / "chat_template.json"  # which transformers reads only for a multimodal processor
        if not tokenizer.chat_template and processors_template.exists():
            tokenizer.chat_template = json.loads(processors_template.read_bytes())["chat_template"]
        vocabulary = Vocabulary(tokenizer)
        if not vocabulary.encode("a"):
            raise ValueError("it has no vocabulary files")
    except Exception as error:
        raise SpecvizError(f"Cannot load the tokenizer of {name}: {first_line(error)}") from None
    return vocabulary
