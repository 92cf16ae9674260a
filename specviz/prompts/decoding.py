"""From a file's bytes to text with Unix line ends."""

import io
import re
from collections.abc import Iterator

import webencodings

from specviz.errors import quoted
from specviz.prompts.prompt import ChoiceNeeded

# The encodings that are offered as choices. Any other label in the WHATWG Encoding standard is accepted too.
ENCODINGS = [
    *(f"windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 1258, 874)),
    *("gb18030", "big5", "shift_jis", "euc-jp", "euc-kr", "iso-8859-2", "koi8-r", "macintosh", "utf-16le", "utf-16be"),
]


def decode(data: bytes, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    try:
        return webencodings.decode(data, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        tried = error.encoding if error.encoding.startswith("utf") else encoding  # a BOM overrides `encoding`
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = (
            f"Line {line} is not {tried} text. Save the file as UTF-8, or choose its encoding, such as windows-1252 "
            "(Western), windows-1250 (Central European) or gb18030 (Chinese)."
        )
    except (LookupError, UnicodeEncodeError):
        fault = f"There is no encoding named {quoted(encoding)}. Usual ones are utf-8, {', '.join(ENCODINGS)}."
    raise ChoiceNeeded(fault, choice="encoding")


def tidy(text: str) -> str:
    if "\0" in text:
        raise ChoiceNeeded(
            "The file has NUL bytes. If it is text, save it as UTF-8, or choose its encoding, such as utf-16le.",
            choice="encoding",
        )
    # Concatenated files have a BOM at each join, and old DOS tools end a file with Ctrl-Z.
    text = ("\n" + text.replace("\r\n", "\n").replace("\r", "\n")).replace("\n\ufeff", "\n")[1:].removesuffix("\x1a")
    # Text copied from a chat may be wrapped in a code fence. The fence's line is blanked, to preserve line numbers.
    fenced = re.fullmatch(r"```(?:csv|tsv|jsonl?|te?xt)?(\n.*\n)```", text.rstrip(), re.DOTALL)
    return fenced[1] if fenced and "\n```" not in fenced[1] else text


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines that are not blank, with their numbers. Unlike `splitlines`, this breaks only at a newline."""
    return ((number, line) for number, line in enumerate(io.StringIO(text), 1) if not line.isspace())
