"""Whether an answer ended inside a reasoning model's preamble."""

from collections.abc import Iterable

# What opens it, and what closes it. ui/static/js/page/link.js must keep a prompt that ends with any opening.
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
    """`prompt` is as rendered, and `answer` its pieces with special tokens spelt out.

    Thinking opens at the prompt's very end or the answer's very start. Elsewhere the tag is only being mentioned.
    """
    prompt, text = prompt.rstrip(), "".join(answer).lstrip()
    return any((prompt.endswith(opens) or text.startswith(opens)) and end not in text for opens, end in MARKERS.items())
