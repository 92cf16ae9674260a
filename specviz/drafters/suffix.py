"""Suffix decoding, alone or with a model behind it. Its rule is in `suffix_matching`."""

from dataclasses import dataclass

from specviz.drafters.kind import DrafterKind
from specviz.drafters.serving import Serving


@dataclass(frozen=True)
class Suffix(DrafterKind):
    name = "suffix"
    title = "suffix decoding"
    source = "suffix:SuffixSource"
    learns = True

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        note = (
            "It pads a short draft to the full length, so its acceptance rate is lower at the same acceptance length."
        )
        return Serving(vllm={"method": "suffix"}, notes={"vLLM": note})


@dataclass(frozen=True)
class Hybrid(DrafterKind):
    """`suffix+M`: M drafts wherever there is no good match."""

    fallback: DrafterKind
    source = "suffix:HybridSource"
    learns = True
    PREFIX = "suffix+"

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.PREFIX + self.fallback.name)
        object.__setattr__(self, "title", f"suffix decoding backed by {self.fallback.title}")
        object.__setattr__(self, "model", self.fallback.model)
