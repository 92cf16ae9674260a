"""Makes a special token that appears in a message, such as <|im_end|>, tokenize as ordinary text.

A tokenizer matches special tokens before it normalises. So `BREAK` is inserted into each occurrence, and the text is
encoded by a copy of the tokenizer whose normaliser removes `BREAK`. All other text is tokenized as usual.
"""

import functools
import json
from typing import Any

from tokenizers import Tokenizer

BREAK = "Zq7breakQz"  # only letters and digits, so that no template filter escapes it


class Controls:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._names = sorted(name for name in {*added, *tokenizer.all_special_tokens} if len(name.strip()) > 1)

    def broken(self, value: Any) -> Any:
        """A copy of the JSON `value`, with `BREAK` inserted into every special token in its strings."""
        if isinstance(value, dict):
            return {self.broken(key): self.broken(held) for key, held in value.items()}
        if isinstance(value, list | tuple):
            return [self.broken(held) for held in value]
        if isinstance(value, str):
            for name in self._names:
                value = value.replace(name, name[0] + BREAK + name[1:])
        return value

    def encode(self, text: str) -> list[int]:
        """Encodes a chat template's output, with each `BREAK` removed."""
        if self._tokenizer.is_fast:
            return self._break_remover.encode(text, add_special_tokens=False).ids
        return [id for part in text.split(BREAK) for id in self._tokenizer.encode(part, add_special_tokens=False)]

    @functools.cached_property
    def _break_remover(self) -> Tokenizer:
        saved = json.loads(self._tokenizer.backend_tokenizer.to_str())
        steps = [{"type": "Replace", "pattern": {"String": BREAK}, "content": ""}, saved["normalizer"]]
        for token in saved["added_tokens"]:
            token["normalized"] &= token["content"] not in self._names  # or it would match after `BREAK` is removed
        normalizer = {"type": "Sequence", "normalizers": [step for step in steps if step]}
        return Tokenizer.from_str(json.dumps({**saved, "normalizer": normalizer, "truncation": None, "padding": None}))
