"""Multi-token prediction (MTP) layers. They are in the target's checkpoint, and described by the target's config."""

from typing import Any

from specviz.drafters.heads import BuiltHead, HeadSpec
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft, sglang_chain
from specviz.errors import SpecvizError, quoted

# transformers runs these models, but their configs do not describe the MTP layer. These are the missing config keys.
_QWEN = {"mtp_layer_types": ["full_attention"]}
_MOE = {"mtp_mlp_layer_types": ["sparse"]}
_SPARSE = {**_MOE, "mtp_layer_types": ["indexed_attention"], "indexer_types": ["full"]}
ONE_LAYER = {
    "qwen3_5_text": _QWEN,
    "qwen3_5_moe_text": _QWEN,
    "qwen3_next": _QWEN,
    "glm4_moe_lite": _MOE,
    "glm_moe_dsa": _SPARSE,
    "deepseek_v32": _SPARSE,
}
COUNTS = ("num_mtp_layers", "mtp_num_hidden_layers", "num_nextn_predict_layers")
SHARES_INDICES = "index_share_for_mtp_iteration"  # later draft tokens attend to the keys picked for the first

TRANSFORMERS = """\
config = model.config
if not hasattr(config.get_text_config(), "num_mtp_layers"):  # Qwen's and GLM's configs lack transformers' keys for it
    config.num_mtp_layers, config.mtp_mlp_layer_types = 1, ["sparse"]
    config.mtp_layer_types = getattr(config, "layer_types", [])[-1:]
    model._weight_conversions = None  # the layer's experts may be saved in another layout than the model's
speculating = {"use_mtp": True}"""


class Mtp(HeadSpec):
    name, title = "mtp", "the target's MTP layers"
    method, label = "mtp", "MTP"

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.mtp.runtime import MtpHead

        return MtpHead(target_name, target_config)

    def serving(self, measured: Measured) -> Serving:
        return Serving(
            vllm={"method": "mtp"},
            sglang=["EAGLE", *sglang_chain(measured.length)],
            llama_cpp=llama_cpp_draft("draft-mtp", measured, None),
            transformers=TRANSFORMERS,
            notes={
                "transformers": "It drafts one token for each MTP layer, whatever length was measured. It does not "
                "run a layer correctly that is in FP8, or that has sparse attention, as in GLM-5 and DeepSeek-V3.2."
            },
        )


def layer_keys(name: str, text: Any) -> dict[str, Any]:
    """What to set on the target's text config for `MtpModel`. Refuses any MTP key that would not be honoured."""
    given = {key: value for key, value in text.to_dict().items() if value is not None}
    counts = {key: count for key in COUNTS if (count := getattr(text, key, None)) is not None}
    keys: dict[str, Any] | None = ONE_LAYER.get(text.model_type)
    if not (all(counts.values()) and (counts or keys)):  # Qwen3-Next has a layer, and no key that counts it
        raise SpecvizError(f"{name} has no MTP layers.")
    if not keys and "num_mtp_layers" not in counts:
        raise SpecvizError(f"{name} has MTP layers of a kind that is not supported ({text.model_type}).")
    allowed: dict[str, list[Any]] = {key: [value] for key, value in (keys or {}).items()}
    allowed |= {key: [1 if keys else counts["num_mtp_layers"]] for key in COUNTS}
    allowed |= {"mtp_use_dedicated_embeddings": [False], SHARES_INDICES: [False, keys is _SPARSE]}
    for key, value in given.items():
        for_mtp = ("mtp" in key or "nextn" in key) and "loss" not in key  # a loss's weight is only for training
        read_by_transformers = hasattr(type(text), key)
        if for_mtp and not read_by_transformers and value not in allowed.get(key, []):
            raise SpecvizError(f"{name} has MTP layers with {quoted(f'{key}: {value}', 100)}, which is not supported.")
    return {"num_mtp_layers": 1, **keys} if keys else {}
