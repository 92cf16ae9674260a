"""Trained heads, which draft from the target's hidden states. They are run by `engine.drafters.heads`."""

from dataclasses import dataclass

from specviz.drafters.kind import DrafterKind
from specviz.drafters.serving import Serving, gguf_file

TITLES = {"eagle3": "EAGLE-3", "dflash": "DFlash", "mtp": "MTP"}


@dataclass(frozen=True)
class TrainedHead(DrafterKind):
    """It is named as a draft model is, and only its config tells them apart."""

    name: str
    method: str

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        chain = _chain(length) if self.method == "eagle3" else []
        return Serving(
            vllm={"method": self.method, "model": self.name},
            sglang=[self.method.upper(), "--speculative-draft-model-path", self.name, *chain],
            llama_cpp=["-md", gguf_file(self.name, precision, "draft-"), *_llama_cpp(self.method, length)],
        )


@dataclass(frozen=True)
class Mtp(DrafterKind):
    name = "mtp"
    title = "the target's MTP layers"
    source = "heads.source:HeadSource"

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        return Serving(
            vllm={"method": "mtp"},
            sglang=["EAGLE", *_chain(length)],
            llama_cpp=_llama_cpp("mtp", length),
            transformers='speculating = {"use_mtp": True}',
            notes={"transformers": "It drafts one token for each MTP layer, whatever length was measured."},
        )


def _chain(length: int) -> list[str]:
    return ["--speculative-num-steps", str(length), "--speculative-eagle-topk", "1"]


def _llama_cpp(method: str, length: int) -> list[str]:
    return ["--spec-type", f"draft-{method}", "--spec-draft-n-max", str(length), "--spec-draft-p-min", "0"]
