"""Detects an answer that ended inside a reasoning model's thinking block."""

from collections.abc import Iterable

# Opening marker -> closing marker. OPENS_THINKING in ui/static/js/page/link.js must match every opening marker.
MARKERS = {
    "<think>": "</think>",
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis": "<|end|>",  # gpt-oss
    "[THINK]": "[/THINK]",  # Mistral
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "◁think▷": "◁/think▷",  # Kimi
    **{f"<{tag}>": f"</{tag}>" for tag in ("thinking", "thought", "seed:think", "mm:think", "longcat_think")},
}


def ends_thinking(prompt: str, answer: Iterable[str]) -> bool:
    """Whether the answer ends inside a thinking block.

    `prompt` is the templated prompt, and `answer` is the text of each token, special tokens included.
    An opening marker counts only at the very end of the prompt or the very start of the answer.
    """
    prompt, text = prompt.rstrip(), "".join(answer).lstrip()
    return any((prompt.endswith(opens) or text.startswith(opens)) and end not in text for opens, end in MARKERS.items())
