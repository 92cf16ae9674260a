"""Prompts in tables: CSV and TSV with any usual delimiter, and spreadsheets. Title rows may precede the header."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from specviz.errors import SpecvizError, listed, quoted
from specviz.prompts import fields, threads
from specviz.prompts.decoding import filled_lines
from specviz.prompts.prompt import MAX_FILE_BYTES, MOST_NAMES, ChoiceNeeded, Prompt, PromptFile
from specviz.prompts.threads import Record

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # for one column, where an unquoted comma belongs to the prompt
HEADER_WITHIN = 20  # the header is looked for in this many non-blank rows
MOST_CELLS = 1_000_000
USUAL_NAMES = {"category", "id", "answer", "response", "output", "notes", "context", "system"}
NUMBERING = re.compile(r"[A-Za-z#]{0,4}[-_ ]?\d+[.)]?|[Ff]alse|FALSE|")  # a row number, an unticked box or nothing
# A tab-separated cell that starts with a quote. Group 1 is its content if the whole cell is quoted.
OPENS_QUOTE = re.compile(r'(?<![^\t\n])(?:"([^"]*(?:""[^"]*){0,100000})"(?![^\t\n])|"[^\t\n]*)')

csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))

Row = tuple[int, list[str]]  # the line on which it starts, and its cells


@dataclass
class Header:
    line: int
    names: list[str]
    above: list[Row]
    below: list[Row]  # only the first few rows under the header
    delimiter: str = NO_DELIMITER

    @property
    def width(self) -> int:
        return _filled(self.names)

    @property
    def fits(self) -> bool:
        return bool(self.below) and all(len(cells) == len(self.names) for _, cells in self.below)


def looks_like_table(text: str) -> bool:
    """Whether text with no CSV or TSV extension, such as Excel's "Unicode text" or pasted cells, is a table."""
    header = _text_header(text, None)
    if any(map(_holds_a_break, OPENS_QUOTE.finditer(text))):
        return True
    if header is None or not _are_names(header.names):
        return False
    if header.width == 1:
        return not header.above and fields.key(header.names[0]) in fields.TIERS[0]
    usual = header.delimiter == "\t" or "category" in map(fields.key, header.names)
    return header.fits or (usual and (not header.above or header.delimiter == "\t"))


def parse(text: str, tabs: bool, parsed: PromptFile) -> Iterator[Prompt]:
    header = _text_header(text, parsed.column)
    if header is None:
        return _headless_text(text, "\t" if tabs else DELIMITERS[:3], parsed)
    delimiter = header.delimiter if len(header.names) > 1 else NO_DELIMITER
    return _below(header, _rows(text, delimiter, after=header.line), parsed)


def parse_pasted(text: str, parsed: PromptFile) -> Iterator[Prompt]:
    """Parses pasted cells. Spreadsheets quote only cells with a tab or line break, so other quotes may be literal."""
    header = _text_header(text, parsed.column)
    has_breaks = any(map(_holds_a_break, OPENS_QUOTE.finditer(text)))
    is_wide = len(header.names) > 1 if header else "\t" in text and not has_breaks
    if (header and is_wide and header.delimiter != "\t") or not (header or is_wide or has_breaks):
        return parse(text, False, parsed)

    def requoted(cell: re.Match[str]) -> str:
        is_quoted = _holds_a_break(cell) or (is_wide and cell[1] is not None)  # as in a file that is saved with tabs
        return cell[0] if is_quoted else '"' + cell[0].replace('"', '""') + '"'

    check_cells(text.count("\t") + text.count("\n"))
    return parse(OPENS_QUOTE.sub(requoted, text), True, parsed)


def only_numbered(cells: Iterable[Any]) -> bool:
    """Whether a row is an unfilled template row: only row numbers, unticked boxes and blanks."""
    return all(cell is None or NUMBERING.fullmatch(str(cell).strip()) for cell in cells)


def _holds_a_break(cell: re.Match[str]) -> bool:
    return bool(re.search("[\t\n]", cell[1] or ""))


def parse_cells(rows: Iterable[tuple[int, Sequence[Any]]], parsed: PromptFile) -> Iterator[Prompt]:
    """Parses a table that is already split into cells, given as (row number, cells) pairs."""
    filled = _as_text(rows)
    first = list(itertools.islice(filled, HEADER_WITHIN))
    if header := _header(first, parsed.column):
        yield from _below(header, (row for row in itertools.chain(first, filled) if row[0] > header.line), parsed)
    elif first:
        yield from _headless(first, itertools.chain(first, filled), parsed)


def has_header(rows: Iterable[tuple[int, Sequence[Any]]], column: str | None) -> bool:
    return _header(list(itertools.islice(_as_text(rows), HEADER_WITHIN)), column) is not None


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise SpecvizError(f"There are too many cells: the limit is {MOST_CELLS:,}.")


def _below(header: Header, rows: Iterable[Row], parsed: PromptFile) -> Iterator[Prompt]:
    return threads.prompts_of(_records(header, rows, parsed), parsed)


def _records(header: Header, rows: Iterable[Row], parsed: PromptFile) -> Iterator[Record]:
    titles = [" ".join(filter(None, cells)) for _, cells in header.above if not cells[0].startswith("sep=")]
    if titles:
        parsed.remark("Left out, as above the header", f": {listed(titles)}")
    count, asking = 0, fields.prompt_fields(header.names, parsed.column)
    for line, cells in rows:
        check_cells(count := count + len(header.names))
        if any(cells[len(header.names) :]):
            if header.delimiter != NO_DELIMITER:
                raise SpecvizError(
                    f"Line {line} has more cells than the header has columns ({listed(header.names)}). Put double "
                    f"quotes around a prompt that contains {quoted(header.delimiter)}."
                )
            parsed.remark("Cells in columns with no name are left out", f", as on row {line}")
        cells = [*cells, *[""] * len(header.names)][: len(header.names)]
        if any(cell and not name for name, cell in zip(header.names, cells, strict=True)):
            parsed.remark("Cells in columns with no name are left out", f", as on row {line}")
        if not any(cells[at] for at in asking) and only_numbered(cells):
            parsed.remark("Rows that hold only a number are left out", f", such as row {line}")
        elif [cell.strip() for cell in cells] != header.names:  # concatenated files repeat the header
            where = f"Row {line}" if header.delimiter == NO_DELIMITER else f"Line {line}"
            yield Record(where, list(zip(header.names, cells, strict=True)))


def _text_header(text: str, column: str | None) -> Header | None:
    found = []
    for delimiter in DELIMITERS:
        if header := _header(_first_rows(text, delimiter), column):
            header.delimiter = delimiter
            found.append(header)
    best = max(found, key=lambda header: (header.width, -header.line, len(header.names)), default=None)
    if best and best.width == 1 and not column:  # the match may be data in a wider table whose header is unknown
        for delimiter in DELIMITERS[:3]:
            above = [cells for line, cells in _first_rows(text, delimiter) if line < best.line]
            if above and _filled(above[-1]) > 1 and _are_names(above[-1]) and best.above[-1][0] == best.line - 1:
                return None
    return best


def _header(rows: list[Row], column: str | None) -> Header | None:
    """The first row that names a prompt column and is not data. A lone "Prompts" may be a title above the header."""
    found = []
    for at, (line, cells) in enumerate(rows):
        names = [cell.strip() for cell in cells]
        header = Header(line, names, rows[:at], rows[at + 1 :])
        if not fields.prompt_fields(names, column) or not (column or _are_names(names) or header.fits):
            continue
        if at and column in [str(n + 1) for n in range(len(names))]:  # a row number matched the chosen column number
            continue
        # A row under an equally wide row may be data, such as "Tell a joke,question" under "User message,Type".
        under_a_row = any(_filled(cells) >= max(2, header.width) for _, cells in header.above)
        if column or not under_a_row or (_are_names(names) and USUAL_NAMES & set(map(fields.key, names))):
            found.append(header)
    if not found or found[0].width > 1 or column or found[0].names in (["prompt"], ["Prompt"], ["PROMPT"]):
        return found[0] if found else None
    titled = (header for header in found[1:] if header.width > 1 or fields.key(header.names[0]) == "prompt")
    return max(titled, key=lambda header: header.width, default=found[0])


def _are_names(cells: list[str]) -> bool:
    return all(len(cell.split()) <= 4 and re.fullmatch(r"[\w\s.#/()%-]{0,40}(:\s*\d*)?", cell) for cell in cells)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _headless_text(text: str, delimiters: str, parsed: PromptFile) -> Iterator[Prompt]:
    """Parses a table with no header, first deciding whether delimiters separate columns or are part of the prompts."""
    for delimiter in delimiters:
        rows = _first_rows(text, delimiter)
        wide = [at for at, (_, cells) in enumerate(rows) if len(cells) > 1]
        if not wide:
            continue
        all_wide = len(wide) == len(rows) - wide[0] and (len(wide) > 1 or len(rows) == 1)
        even = len({len(rows[at][1]) for at in wide}) == 1
        first_line = next(line for at, line in filled_lines(text) if at == rows[wide[0]][0])
        as_prose = delimiter != "\t" and f"{delimiter} " in first_line
        if parsed.column or (all_wide and (even or not as_prose)) or (_are_names(rows[wide[0]][1]) and not as_prose):
            return _headless(rows, _rows(text, delimiter), parsed)
    return _headless(_first_rows(text, NO_DELIMITER), _rows(text, NO_DELIMITER), parsed)


def _headless(first: list[Row], rows: Iterable[Row], parsed: PromptFile) -> Iterator[Prompt]:
    """Reads prompts from a table with no header. If it has several columns, the user must choose one by number."""
    filled = sorted({at for _, cells in first for at, cell in enumerate(cells) if cell})
    line, widest = max(first, key=lambda row: _filled(row[1]), default=(1, []))
    column = parsed.column
    if column is not None and not (column.isdecimal() and len(column) < 6 and int(column) - 1 in filled):
        raise ChoiceNeeded(f"Line {line} has no column {quoted(column)}, only {listed(widest)}.", widest)
    if column is None and len(filled) > 1:
        raise ChoiceNeeded(
            f"No column is named prompt or question: line {line} has {listed(widest)}. Choose the column that holds "
            "the prompts, by its name or, if there is no header, its number.",
            [*widest, *(str(at + 1) for at in range(min(len(widest), MOST_NAMES)))],
        )
    if column is None and first and [fields.key(cell) for cell in first[0][1] if cell] == ["category"]:
        raise SpecvizError("No column is named prompt or question: the only one is 'category'.")
    chosen = int(column) - 1 if column else min(filled, default=0)
    for line, cells in rows:
        for at, cell in enumerate(cells):
            if cell and (column or at != chosen):
                parsed.met(str(at + 1), at == chosen)
        if "".join(cells[chosen : chosen + 1]):
            yield Prompt(cells[chosen])
        elif only_numbered(cells):
            parsed.remark("Rows that hold only a number are left out", f", such as row {line}")
        else:
            raise SpecvizError(f"Row {line} has nothing in its {quoted(str(chosen + 1))} column.")


def _as_text(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
    count = 0
    for number, values in rows:
        check_cells(count := count + max(1, len(values)))
        if any(cells := ["" if value is None or str(value).isspace() else str(value) for value in values]):
            yield number, cells


def _first_rows(text: str, delimiter: str) -> list[Row]:
    """The first non-blank rows, parsed leniently. A bad quote is reported later, by the strict parse of all rows."""
    return list(itertools.islice(_rows(text[:200_000], delimiter, strict=False), HEADER_WITHIN))


def _rows(text: str, delimiter: str, after: int = 0, strict: bool = True) -> Iterator[Row]:
    """Rows that are not blank. Spaces around a cell are padding, unless they are inside its quotes."""
    typed: list[str] = []  # the lines of the row that is being read

    def lines() -> Iterator[str]:
        pieces = 0
        for each in itertools.islice(io.StringIO(text), after, None):
            check_cells(pieces := (pieces if typed else 0) + 1 + each.count(delimiter))
            typed.append(each)
            yield each

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = after + 1
    try:
        for cells in reader:
            if "".join(cells).strip(DELIMITERS if delimiter == NO_DELIMITER else "").strip():
                yield line, list(_without_padding(cells, "".join(typed)))
            line = after + reader.line_num + 1
            typed.clear()
    except csv.Error:
        raise SpecvizError(
            f"The row on line {line} has a double quote that does not close its cell. Quote the whole cell, and "
            "double any quotes inside it."
        ) from None


def _without_padding(cells: list[str], typed: str) -> Iterator[str]:
    at = 0
    for cell in cells:
        while typed.startswith(" ", at):
            at += 1
        in_quotes = typed.startswith('"', at)
        at += len(cell) + 1 + (cell.count('"') + 2 if in_quotes else 0)
        yield cell if in_quotes and not cell.isspace() else cell.strip()
