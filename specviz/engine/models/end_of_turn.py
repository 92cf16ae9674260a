"""Finds the stop tokens in a tokenizer. Fine-tunes often change them without updating the generation config."""

from typing import Any

ANSWER = "Quite so"
EXCHANGE = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": ANSWER}]


def named_by(tokenizer: Any) -> list[int]:
    named = (tokenizer.eos_token_id, getattr(tokenizer, "eot_token_id", None), _after_an_answer(tokenizer))
    return [token for token in named if token is not None]


def _after_an_answer(tokenizer: Any) -> int | None:
    """The special token, if any, with which the chat template ends the assistant's turn."""
    try:
        _, answered, after = tokenizer.apply_chat_template(EXCHANGE, tokenize=False).rpartition(ANSWER)
    except Exception:  # there is no chat template, or it rejects this exchange
        return None
    for token in tokenizer.encode(after.lstrip(), add_special_tokens=False)[:1] if answered else []:
        added = tokenizer.added_tokens_decoder.get(token)
        if added and added.special:
            return token
    return None
