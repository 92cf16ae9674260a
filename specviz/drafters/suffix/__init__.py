"""Suffix decoding, alone or with a fallback drafter. The matching rule is in `matching.py`."""

from specviz.drafters.spec import DrafterSpec, Measured, Serving, SourceClass


class Suffix(DrafterSpec):
    name, title = "suffix", "suffix decoding"
    learns = True

    def source(self) -> SourceClass:
        from specviz.drafters.suffix.runtime import SuffixSource

        return SuffixSource

    def serving(self, measured: Measured) -> Serving:
        note = (
            "It pads a short draft to the full length, so its acceptance rate is lower at the same acceptance length."
        )
        return Serving(vllm={"method": "suffix"}, notes={"vLLM": note})


class Hybrid(DrafterSpec):
    """`suffix+M`: the draft model or head M drafts wherever suffix decoding has no good match."""

    PREFIX = "suffix+"
    learns = True

    def __init__(self, fallback: DrafterSpec) -> None:
        self.fallback, self.model = fallback, fallback.model
        self.name, self.title = self.PREFIX + fallback.name, f"suffix decoding backed by {fallback.title}"

    def source(self) -> SourceClass:
        from specviz.drafters.suffix.runtime import HybridSource

        return HybridSource
