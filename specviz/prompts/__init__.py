"""Prompts to compare drafters on: the built-in suites, and users' files in many formats."""

import contextlib
import functools
import itertools
import json
import os
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from specviz.errors import SpecvizError, quoted
from specviz.host import files
from specviz.prompts import decoding, packed, records, tables, workbooks
from specviz.prompts.decoding import ENCODINGS
from specviz.prompts.prompt import MAX_FILE_BYTES, MAX_PROMPTS, MOST_NAMES, ChoiceNeeded, Prompt, PromptFile

__all__ = [
    "ENCODINGS",
    "MAX_FILE_BYTES",
    "MAX_PROMPTS",
    "MOST_NAMES",
    "ChoiceNeeded",
    "Prompt",
    "PromptFile",
    "load",
    "load_messages",
    "parse_data",
    "parse_file",
    "parse_pasted",
    "spread",
    "suites",
]


NOT_JSON = "The prompts hold something that JSON cannot: give texts, or lists and dictionaries of them."


@functools.cache
def suites() -> dict[str, list[Prompt]]:
    written = tomllib.loads(Path(__file__).with_name("suites.toml").read_text(encoding="utf-8"))
    repetitive = written.pop("tickets")
    system = {"role": "system", "content": repetitive["system"]}
    tickets = [Prompt(text, "tickets", (system, {"role": "user", "content": text})) for text in repetitive["prompts"]]
    own = {name: [Prompt(text, name) for text in texts] for name, texts in written.items()}
    in_turn = [prompt for row in zip(*own.values(), strict=True) for prompt in row]
    return {"varied": in_turn[: 2 * len(own)], "quick": in_turn[: len(own)], **own, "all": in_turn, "tickets": tickets}


def load(source: str, column: str | None = None, encoding: str | None = None, flags: bool = False) -> PromptFile:
    """Loads a file, or else the suite of that name. Errors suggest a CLI flag if `flags`, else a Python keyword."""
    if not os.path.isfile(source) and source.lower() in suites():
        return PromptFile(prompts=suites()[source.lower()])
    if not os.path.exists(source):
        raise SpecvizError(f"There is no file {quoted(source, 200)}, and the suites are: {', '.join(list(suites()))}.")
    with _naming_the_choice("--{} NAME" if flags else '{}="NAME"', "column", "encoding"):
        return parse_file(files.read_bytes(source, MAX_FILE_BYTES), source, column, encoding)


def load_messages(path: files.FilePath, encoding: str | None = None) -> PromptFile:
    """Loads a file that must hold exactly one conversation."""
    with _naming_the_choice("--{} NAME", "encoding"):
        parsed = parse_file(files.read_bytes(path, MAX_FILE_BYTES), "messages.json", encoding=encoding)
    if len(parsed.prompts) > 1:
        raise SpecvizError(
            f"The file has {len(parsed.prompts)} prompts, and a race takes one conversation. Compare takes many."
        )
    return parsed


def parse_data(data: Any) -> PromptFile:
    """Parses Python data, in any layout that a JSON prompt file may have."""
    try:
        text = json.dumps(data)
    except (TypeError, ValueError, RecursionError):
        raise SpecvizError(NOT_JSON) from None
    parsed = PromptFile()
    return _filled(parsed, records.parse(text, parsed))


def parse_pasted(text: str, column: str | None = None) -> PromptFile:
    files.check_size(len(text), MAX_FILE_BYTES)
    parsed = PromptFile(column)
    return _filled(parsed, _from_text(text, "", parsed))


def parse_file(
    data: bytes,
    file_name: str,
    column: str | None = None,
    encoding: str | None = None,
    most_bytes: int = MAX_FILE_BYTES,
    most_prompts: int = MAX_PROMPTS,
) -> PromptFile:
    files.check_size(len(data), most_bytes)
    parsed = PromptFile(column, most_bytes, most_prompts)
    if data.startswith(packed.GZIP):
        data = packed.gunzip(data, parsed)
    if data.startswith(packed.ZIP):
        return _filled(parsed, workbooks.parse(data, parsed))
    if data.startswith(packed.PARQUET) and (data.endswith(packed.PARQUET) or b"\0" in data[:100]):
        return _filled(parsed, packed.parse_parquet(data, parsed))
    for start, kind in packed.UNREADABLE.items():
        if data.startswith(start):
            raise SpecvizError(f"The file is {kind}. Save it as CSV, JSON, xlsx, Parquet or plain text.")
    text = decoding.decode(data, encoding)
    return _filled(parsed, _from_text(text, PurePath(file_name.lower().removesuffix(".gz")).suffix, parsed))


def spread(prompts: Sequence[Prompt], limit: int | None) -> list[Prompt]:
    """Picks up to `limit` prompts round-robin by category, in file order. A higher limit gives a superset."""
    groups: dict[str | None, list[int]] = {}
    for index, prompt in enumerate(prompts):
        groups.setdefault(prompt.category, []).append(index)
    in_turn = sorted((turn, index) for group in groups.values() for turn, index in enumerate(group))
    return [prompts[index] for index in sorted(index for _, index in in_turn[:limit])]


@contextlib.contextmanager
def _naming_the_choice(spelt: str, *choices: str) -> Iterator[None]:
    try:
        yield
    except ChoiceNeeded as error:
        if error.choice in choices:
            raise SpecvizError(f"{error} ({spelt.format(error.choice)})") from None
        raise


def _from_text(text: str, suffix: str, parsed: PromptFile) -> Iterator[Prompt]:
    text = decoding.tidy(text)
    if suffix in (".json", ".jsonl", ".ndjson") or records.looks_like_json(text):
        return records.parse(text, parsed)
    if suffix in (".csv", ".tsv"):
        return tables.parse(text, suffix == ".tsv", parsed)
    if parsed.column is not None or tables.looks_like_table(text):
        return tables.parse_pasted(text, parsed)
    return (Prompt(line.strip()) for _, line in decoding.filled_lines(text))


def _filled(parsed: PromptFile, prompts: Iterable[Prompt]) -> PromptFile:
    size = 0
    spellings: dict[str, str] = {}
    for number, prompt in enumerate(itertools.islice(prompts, parsed.most_prompts + 1), 1):
        try:
            whole = [prompt.messages or prompt.prompt, prompt.category, prompt.tools]
            text = json.dumps(whole, ensure_ascii=False, allow_nan=False)
            text.encode()
        except UnicodeEncodeError:
            raise SpecvizError(f"Prompt {number} has half of a Unicode surrogate pair.") from None
        except (ValueError, RecursionError):
            raise SpecvizError(NOT_JSON) from None
        # Shared text counts once per prompt that uses it. Halving allows for the roles and brackets that JSON adds.
        parsed.check_unpacked((size := size + len(text)) // 2)
        if prompt.category:
            plainly = unicodedata.normalize("NFKC", prompt.category).casefold().rstrip(".")
            if (first := spellings.setdefault(plainly, prompt.category)) != prompt.category:
                example = f", such as {quoted(first)} and {quoted(prompt.category)}, are one"
                parsed.remark("Categories that differ only in spelling", example)
                prompt = replace(prompt, category=first)
        parsed.prompts.append(prompt)
    if len(parsed.prompts) > parsed.most_prompts:
        raise SpecvizError(f"There are too many prompts: the limit is {parsed.most_prompts:,}.")
    if not parsed.prompts:
        raise SpecvizError("There are no prompts in it.")
    return parsed
