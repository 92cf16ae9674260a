"""Gemma 4's assistants: a few layers that have only queries, and attend to the target's keys and values."""

from typing import Any, Self

from specviz.drafters.heads import BuiltHead, HeadConfig, HeadSpec
from specviz.drafters.spec import Measured, Serving, from_pretrained, llama_cpp_draft, sglang_chain, sglang_draft

EARLIER = "It drafts from one position earlier than was measured, so its acceptance may differ a little."


class AssistantConfig(HeadConfig):
    layer: dict[str, Any]  # the whole config. The runtime refuses keys that transformers' classes would ignore

    @classmethod
    def from_flat(cls, raw: dict[str, Any]) -> Self | None:
        if raw.get("model_type") not in ("gemma4_assistant", "gemma4_unified_assistant"):
            return None
        return cls.of({}, layer=raw, target={})


class Gemma4Assistant(HeadSpec):
    method, label, config_class = "gemma4_assistant", "Gemma 4 assistant", AssistantConfig

    def build(self, target_name: str, target_config: Any) -> BuiltHead:
        from specviz.drafters.gemma4_assistant.runtime import AssistantHead

        return AssistantHead(self.name, self.config.layer, target_name, target_config.get_text_config())

    def serving(self, measured: Measured) -> Serving:
        model = str(self.model)
        lines = [
            f"assistant = {from_pretrained(model, 'none')}",
            f"assistant.generation_config.num_assistant_tokens = {measured.length}",
            'speculating = {"assistant_model": assistant}',
        ]
        return Serving(
            vllm={"method": "mtp", "model": model},
            sglang=["NEXTN", *sglang_draft(model), *sglang_chain(measured.length)],
            llama_cpp=llama_cpp_draft("draft-mtp", measured, model),
            transformers="\n".join(lines),
            notes={"vLLM": EARLIER, "SGLang": EARLIER},
        )
