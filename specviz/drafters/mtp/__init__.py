"""Multi-token prediction (MTP) layers. They are in the target's checkpoint, and described by the target's config."""

from typing import Any

from specviz.drafters.heads import BuiltHead, HeadSpec
from specviz.drafters.spec import Measured, Serving, llama_cpp_draft, sglang_chain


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
            transformers='speculating = {"use_mtp": True}',
            notes={"transformers": "It drafts one token for each MTP layer, whatever length was measured."},
        )
