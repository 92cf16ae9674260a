"""A small model as the drafter. It needs torch to guess, so that part is in `engine.drafters`."""

import os
from dataclasses import dataclass

from specviz.drafters.kind import DrafterKind
from specviz.drafters.serving import Serving, from_pretrained, gguf_file
from specviz.settings import QUANTIZATIONS


@dataclass(frozen=True)
class DraftModel(DrafterKind):
    """`NAME@int8` is NAME at that precision. No Hub id has an "@", and a folder of the whole name comes first."""

    name: str
    source = "draft_model:DraftModelSource"

    def __post_init__(self) -> None:
        model, _, precision = self.name.rpartition("@")
        split = model and precision in QUANTIZATIONS and not os.path.isdir(os.path.expanduser(self.name))
        object.__setattr__(self, "title", self.name)
        object.__setattr__(self, "model", model if split else self.name)
        object.__setattr__(self, "quantization", precision if split else None)

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        model = str(self.model)
        steps = ["--speculative-num-steps", str(length), "--speculative-eagle-topk", "1"]
        # Left alone, SGLang gives a draft the target's precision.
        as_published = ["--speculative-draft-model-quantization", "unquant", "--speculative-draft-load-format", "auto"]
        # Left alone, some builds of llama.cpp end a draft at its first unsure guess.
        whole_drafts = ["--spec-draft-n-max", str(length), "--spec-draft-p-min", "0"]
        lines = [
            f"assistant = {from_pretrained(model, precision)}",
            f"assistant.generation_config.num_assistant_tokens = {length}",
            'assistant.generation_config.num_assistant_tokens_schedule = "constant"',
            "assistant.generation_config.assistant_confidence_threshold = 0",
            'speculating = {"assistant_model": assistant}',
        ]
        notes = {"vLLM": "It drafts greedily by default, so acceptance differs when sampling."}
        if not same_tokenizer:
            own = f"AutoTokenizer.from_pretrained({model!r})"
            lines.append(f'speculating |= {{"tokenizer": tokenizer, "assistant_tokenizer": {own}}}')
            lines.append("write = assistant.generate")
            lines.append('assistant.generate = lambda **given: write(**given | {"cache": None})')
            notes["transformers"] = (
                "With two tokenizers it cuts the draft's cache by the wrong count, and can crash. So here the draft "
                "keeps none and reads the text afresh for each pass, which is slower than was measured."
            )
        elif not same_vocab_size:
            lines.append("assistant.resize_token_embeddings(model.config.vocab_size, mean_resizing=False)")
            notes |= dict.fromkeys(
                ("vLLM", "SGLang"), "It needs a draft with the target's vocab_size, and these two differ."
            )
            notes["llama.cpp"] = "The two vocab_size differ, and it allows a difference of up to 128."
        sglang = ["STANDALONE", "--speculative-draft-model-path", model, *steps]
        return Serving(
            vllm={"method": "draft_model", "model": model} if same_vocab_size else None,
            sglang=sglang + (as_published if precision == "none" else []) if same_vocab_size else None,
            llama_cpp=["-md", gguf_file(model, precision, "draft-"), "--spec-type", "draft-simple", *whole_drafts],
            transformers="\n".join(lines),
            notes=notes,
        )
