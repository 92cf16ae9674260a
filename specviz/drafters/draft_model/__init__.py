"""A small language model as the drafter, with the target's tokenizer or another."""

from pathlib import Path

from specviz.drafters.spec import (
    DrafterSpec,
    Measured,
    Serving,
    SourceClass,
    from_pretrained,
    llama_cpp_draft,
    sglang_chain,
    sglang_draft,
)


class DraftModel(DrafterSpec):
    def __init__(self, checkpoint: str, folder: Path | None = None) -> None:
        """`folder` has its config and tokenizer, if those have been fetched."""
        super().__init__(checkpoint)
        self.folder = folder

    def source(self) -> SourceClass:
        from specviz.drafters.draft_model.runtime import DraftModelSource

        return DraftModelSource

    def serving(self, measured: Measured) -> Serving:
        model, length, precision = str(self.model), measured.length, measured.precision
        lines = [
            f"assistant = {from_pretrained(model, precision)}",
            f"assistant.generation_config.num_assistant_tokens = {length}",
            'assistant.generation_config.num_assistant_tokens_schedule = "constant"',
            "assistant.generation_config.assistant_confidence_threshold = 0",
            'speculating = {"assistant_model": assistant}',
        ]
        notes = {"vLLM": "It drafts greedily by default, so acceptance differs when sampling."}
        if not measured.same_tokenizer:
            own = f"AutoTokenizer.from_pretrained({model!r})"
            lines.append(f'speculating |= {{"tokenizer": tokenizer, "assistant_tokenizer": {own}}}')
            lines.append("write = assistant.generate")
            lines.append('assistant.generate = lambda **given: write(**given | {"cache": None})')
            notes["transformers"] = (
                "With two tokenizers it cuts the draft's cache by the wrong count, and can crash. So here the draft "
                "keeps none and reads the text afresh for each pass, which is slower than was measured."
            )
        elif not measured.same_vocab_size:
            lines.append("assistant.resize_token_embeddings(model.config.vocab_size, mean_resizing=False)")
            notes |= dict.fromkeys(
                ("vLLM", "SGLang"), "It needs a draft with the target's vocab_size, and these two differ."
            )
            notes["llama.cpp"] = "The two vocab_size differ, and it allows a difference of up to 128."
        sglang = ["STANDALONE", *sglang_draft(model, precision == "none"), *sglang_chain(length)]
        return Serving(
            vllm={"method": "draft_model", "model": model} if measured.same_vocab_size else None,
            sglang=sglang if measured.same_vocab_size else None,
            llama_cpp=llama_cpp_draft("draft-simple", measured, model),
            transformers="\n".join(lines),
            notes=notes,
        )
