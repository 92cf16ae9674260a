"""Between text and token ids: prompts, labels, and decoding a token at a time."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from specviz.conversation import Conversation
from specviz.engine.text import template
from specviz.engine.text.controls import BREAK, Controls

UNFINISHED = "\ufffd"  # what a decoder shows for part of a character
LONGEST_PART = 3  # the most bytes, and so tokens, in an incomplete UTF-8 character
BYTE_OF = {letter: byte for byte, letter in bytes_to_unicode().items()}  # for byte-level BPE vocabularies


@dataclass(frozen=True)
class Rendered:
    """A conversation as the text that one model expects."""

    text: str  # with a `BREAK` inside each special token that appears in a message
    templated: bool  # if so, the text already includes any BOS token
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class TokenizedPrompt:
    """A conversation and its token ids for the target. All lanes and drafters share one instance."""

    conversation: Conversation
    ids: list[int]
    text: str = ""  # the text that the ids encode
    notes: Sequence[str] = ()  # on what the chat template changed or left out


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._size = len(tokenizer)
        self._labels: dict[int, str] = {}
        self._anchor = self.encode("a")[-1:]

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def decode(self, ids: Sequence[int], special: bool = False) -> str:
        known = [token for token in ids if token < self._size]  # ids in the vocabulary's padding have no text
        return self.tokenizer.decode(known, skip_special_tokens=not special, clean_up_tokenization_spaces=False)

    def decode_continuation(self, ids: Sequence[int], special: bool = False) -> str:
        """The text of `ids` in mid-sentence. Decoded alone, SentencePiece would drop a leading space."""
        return self.decode([*self._anchor, *ids], special)[len(self.decode(self._anchor, special)) :]

    def encode_continuation(self, before: str, text: str) -> list[int]:
        """Ids for `text` as a continuation of `before`, without retokenizing `before`."""
        for anchor in (before[-16:] or "\n", "\n"):  # at the very start, SentencePiece would add a space
            head, whole = self.encode(anchor), self.encode(anchor + text)
            if whole[: len(head)] == head:
                return whole[len(head) :]
        return self.encode(text)

    def whole_characters(self, ids: list[int]) -> list[int]:
        """`ids` without a trailing incomplete character, whose bytes can corrupt the decoding of earlier ones."""
        for end in range(len(ids), max(len(ids) - LONGEST_PART, 0) - 1, -1):
            if not self.decode_continuation(ids[:end]).endswith(UNFINISHED):
                return ids[:end]
        return ids

    def uses_template(self, conversation: Conversation) -> bool:
        return not conversation.raw and bool(self.tokenizer.chat_template)

    def render(self, conversation: Conversation) -> Rendered:
        if not self.uses_template(conversation):
            text, notes = template.transcript(conversation)
            return Rendered(text, False, notes)
        text, notes = template.apply(self.tokenizer, self._controls, conversation)
        return Rendered(text, True, notes)

    def tokenize(self, conversation: Conversation) -> TokenizedPrompt:
        rendered = self.render(conversation)
        return TokenizedPrompt(
            conversation, self.encode_rendered(rendered), rendered.text.replace(BREAK, ""), rendered.notes
        )

    def encode_rendered(self, rendered: Rendered, answer: str = "") -> list[int]:
        """Encodes the rendered prompt, followed by the `answer` so far."""
        if rendered.templated and BREAK in rendered.text:
            return self._controls.encode(rendered.text + answer)
        return self.tokenizer.encode(rendered.text + answer, add_special_tokens=not rendered.templated, verbose=False)

    def label(self, token: int) -> str:
        """A token's display text, with a partial character shown as bytes. Never empty."""
        if token not in self._labels:
            text = self.decode_continuation([token], special=True)
            self._labels[token] = (UNFINISHED in text and self._spelt_in_bytes(token)) or text or f"<id {token}>"
        return self._labels[token]

    def stream(self, conversation: Conversation) -> "TextStream":
        """An incremental detokenizer for the answer. With no chat template, the answer keeps its leading space."""
        return TextStream(self, () if self.uses_template(conversation) else self._anchor)

    def same_as(self, other: "Vocabulary") -> bool:
        """Whether ids mean the same in both. One may have extra tokens at the end, or rename the added tokens."""
        smaller, larger = sorted((self._ids, other._ids), key=len)
        spare = self._spare_ids & other._spare_ids
        return all(id in spare for name, id in smaller.items() if larger.get(name) != id)

    def _spelt_in_bytes(self, token: int) -> str | None:
        piece = self.tokenizer.convert_ids_to_tokens(token)
        if re.fullmatch("<0x[0-9A-F]{2}>", piece):
            return piece
        if not BYTE_OF.keys() >= set(piece):
            return None
        text = bytes(map(BYTE_OF.__getitem__, piece)).decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda stray: f"<0x{ord(stray[0]) - 0xDC00:02X}>", text)

    @functools.cached_property
    def _controls(self) -> Controls:
        return Controls(self.tokenizer)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    @functools.cached_property
    def _spare_ids(self) -> set[int]:
        """The ids of added tokens other than BOS and EOS. Fine-tunes often rename these."""
        tokenizer = self.tokenizer
        return tokenizer.added_tokens_decoder.keys() - {tokenizer.bos_token_id, tokenizer.eos_token_id}


class TextStream:
    """An incremental detokenizer. The text returned for each token concatenates to a decode of all the ids."""

    def __init__(self, vocabulary: Vocabulary, shown: Sequence[int] = (), waiting: Sequence[int] = ()) -> None:
        self._vocabulary = vocabulary
        self._shown = list(shown)  # the last ids whose text was returned, as context for the next
        self._waiting = list(waiting)

    def add(self, token: int, last: bool = False) -> str:
        self._waiting.append(token)
        decode = self._vocabulary.decode
        text = decode(self._shown + self._waiting)[len(decode(self._shown)) :]
        if not text or (text.endswith(UNFINISHED) and not last):
            return ""
        self._shown, self._waiting = self._waiting, []
        return text

    def fork(self) -> "TextStream":
        """A copy, for decoding draft tokens that will not be part of the output."""
        return TextStream(self._vocabulary, self._shown, self._waiting)
