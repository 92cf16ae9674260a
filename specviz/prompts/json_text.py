"""Parses JSON in files and cells. Objects and strings are counted first to bound memory: each "{}" takes 64 bytes."""

import ast
import json
import re
from typing import Any

from specviz.errors import SpecvizError
from specviz.prompts.prompt import MAX_FILE_BYTES, PromptFile

MOST_OBJECTS, MOST_TEXTS = 300_000, 1_000_000  # per MAX_FILE_BYTES; lists count as objects, and keys as texts
MOST_LITERAL = 200_000  # characters in a Python literal; parsing one takes hundreds of bytes per character
CHUNK = 100_000  # characters


def count(text: str, parsed: PromptFile) -> None:
    text, quotes = text.replace("\\\\", "").replace('\\"', ""), 0
    most_objects, most_texts = (most * parsed.most_bytes // MAX_FILE_BYTES for most in (MOST_OBJECTS, MOST_TEXTS))
    for start in range(0, len(text), CHUNK):
        pieces = text[start : start + CHUNK].split('"')
        outside = "".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        parsed.json_objects += outside.count("{") + outside.count("[")
        parsed.json_texts += len(pieces) // 2
        if parsed.json_objects > most_objects or parsed.json_texts > most_texts:
            raise SpecvizError(
                f"The JSON has too many pieces: the limit is {most_objects:,} objects and lists, and {most_texts:,} "
                "keys and texts."
            )


def starts(value: Any) -> bool:
    """Whether this is text that starts like an object, or like a list of objects or texts."""
    return isinstance(value, str) and bool(re.match(r"""\s*+(\[\s*+){0,2}[\[{]\s*+["']""", value))


def in_cell(value: Any, parsed: PromptFile) -> Any:
    """Parses a cell of JSON, or a Python literal from pandas. Prose is unchanged. Raises ValueError if broken."""
    if not starts(value):
        return value
    count(value, parsed)
    try:
        try:
            return json.loads(value, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                return value
            # NumPy arrays, as in a frame read from Parquet, print line breaks between items instead of commas.
            literal = ast.literal_eval(value[:MOST_LITERAL].strip().replace("}\n {", "}, {").replace("'\n '", "', '"))
            return json.loads(json.dumps(literal))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError from error
