"""How a checkpoint was quantized before it was saved, and whether that can be loaded here."""

import importlib.util
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError, first_line

BITSANDBYTES = ("nf4", "fp4", "int8")
# transformers runs these with kernels from the Hub, which are remote code. So they are dequantized to 16 bits.
DEQUANTIZED = ("fp8", "mxfp4")
PACKAGES = {"awq": ["gptqmodel"], "gptq": ["optimum", "gptqmodel"]}


@dataclass(frozen=True)
class QuantizationConfig:
    """A config's `quantization_config`."""

    fields: dict[str, Any]

    @classmethod
    def of(cls, config: Any) -> "QuantizationConfig | None":
        holders = (config, config.get_text_config(decoder=True))
        fields = next(filter(None, (getattr(holder, "quantization_config", None) for holder in holders)), None)
        return cls(dict(fields)) if fields else None

    @property
    def method(self) -> str:
        if self.fields.get("load_in_4bit"):
            return self.fields.get("bnb_4bit_quant_type", "fp4")
        return (
            "int8" if self.fields.get("load_in_8bit") else str(self.fields.get("quant_method") or "an unnamed method")
        )

    @property
    def spared(self) -> list[str]:
        """Name patterns of the layers that were left unquantized."""
        keys = ("llm_int8_skip_modules", "modules_to_not_convert", "ignore")
        return [pattern.removeprefix("re:") for key in keys for pattern in self.fields.get(key) or []]

    @property
    def bytes_a_weight(self) -> float:
        """Bytes per weight in a quantized layer, including scales. 2 if the config does not say."""
        if self.method in ("nf4", "fp4"):
            return 0.5 + (1 if self.fields.get("bnb_4bit_use_double_quant") else 4) / 64
        if self.method not in PACKAGES:
            return 1 if self.method == "int8" else 2
        size, group = self.fields.get("bits", 4) / 8, self.fields.get("group_size", 128)
        return size + ((2 + size) / group if group > 0 else 0)  # a group has a 16-bit scale and a zero point

    def require_loadable(self, model: str) -> None:
        if self.method in (*BITSANDBYTES, *DEQUANTIZED):
            return
        if missing := [name for name in PACKAGES.get(self.method, []) if not importlib.util.find_spec(name)]:
            raise SpecvizError(
                f"{model} is quantized with {self.method}, which needs more than is installed. Run `pip install "
                f"{' '.join(missing)}`, or choose the unquantized model, which specviz can quantize itself."
            )
        from transformers.quantizers import AutoHfQuantizer

        try:  # `from_pretrained` would ignore an unknown method, and read the quantized values as weights
            quantizer = AutoHfQuantizer.from_config(dict(self.fields), pre_quantized=True)
            quantizer.validate_environment(device_map=None, weights_only=True)
        except Exception as error:
            raise SpecvizError(
                f"{model} is quantized with {self.method}, which cannot be loaded here: {first_line(error)}"
            ) from None

    def widening(self) -> Any:
        """The `quantization_config` that dequantizes a DEQUANTIZED format to 16 bits on load."""
        from transformers.quantizers import AutoQuantizationConfig

        return AutoQuantizationConfig.from_dict({**self.fields, "dequantize": True})
