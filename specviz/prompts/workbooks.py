"""Prompts in an xlsx workbook. Hidden sheets and rows are left out."""

import bisect
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from specviz.errors import SpecvizError, first_line
from specviz.prompts import tables
from specviz.prompts.prompt import Prompt, PromptFile

MOST_ELEMENTS = 500_000  # XML elements, each of which takes hundreds of bytes to parse

Rows = list[tuple[int, list[Any]]]


def parse(data: bytes, parsed: PromptFile) -> Iterator[Prompt]:
    """Reads every visible sheet that has a prompt column or, if none has, the first visible sheet."""
    import openpyxl  # imported late, as it takes a fifth of a second

    try:
        _check_archive(data, parsed)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions that it drops
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            size = _Size(parsed)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets = {sheet.title: rows for sheet in visible if (rows := _rows(sheet, size, parsed))}
    except SpecvizError:
        raise
    except Exception as error:  # openpyxl lets its zip, XML and type errors through
        raise SpecvizError(f"The workbook is damaged: {first_line(error)}.") from None
    chosen = [name for name, rows in sheets.items() if tables.has_header(rows, parsed.column)] or list(sheets)[:1]
    for sheet in book.worksheets:
        if sheet.title not in chosen and (sheet.title in sheets or sheet.sheet_state != "visible"):
            parsed.leave_out("Sheets left out", sheet.title)
    for name in chosen:
        yield from tables.parse_cells(sheets[name], parsed)


class _Size:
    """Enforces size limits across sheets. Shared strings and far-right cells let a small file expand greatly."""

    def __init__(self, parsed: PromptFile) -> None:
        self._parsed, self.cells, self.characters = parsed, 0, 0

    def add(self, cells: int, *values: Any) -> None:
        self.cells += cells
        self.characters += sum(len(str(value)) for value in values)
        tables.check_cells(self.cells)
        self._parsed.check_unpacked(self.characters)


def _check_archive(data: bytes, parsed: PromptFile) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise SpecvizError(
                "The file is a zip archive, and no xlsx workbook. Save it as CSV, JSON, xlsx, Parquet or plain text."
            )
        parts, elements = archive.infolist(), 0
        parsed.check_unpacked(sum(part.file_size for part in parts))  # zipfile reads no more than a part declares
        for part in parts:
            with archive.open(part) as file:
                xml = file.read(parsed.most_bytes).replace(b"\0", b"")
            if b"<!ENTITY" in xml:  # entities can expand far past the size limit
                raise SpecvizError("The workbook is damaged: it defines XML entities.")
            if (elements := elements + xml.count(b"<") - xml.count(b"</")) > MOST_ELEMENTS:
                raise SpecvizError(
                    f"The workbook has too many cells, texts and styles: the limit is {MOST_ELEMENTS:,}."
                )


def _rows(sheet: Any, size: _Size, parsed: PromptFile) -> Rows:
    # openpyxl's read-only mode omits merged cells and hidden rows, and its normal mode allocates every cell in a range.
    from openpyxl.worksheet._reader import WorkSheetParser

    book, rows = sheet.parent, []
    with sheet._get_source() as source:
        parser = WorkSheetParser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        for number, cells in parser.parse():
            if filled := {cell["column"]: cell["value"] for cell in cells if cell["value"] is not None}:
                size.add(max(filled), *filled.values())
                rows.append((number, [filled.get(column) for column in range(1, max(filled) + 1)]))
    _fill_merged(rows, parser.merged_cells.mergeCell if parser.merged_cells else [], size)
    hidden = {int(number) for number, row in parser.row_dimensions.items() if row.get("hidden") in ("1", "true")}
    if left_out := [number for number, _ in rows if number in hidden]:
        parsed.remark("Hidden rows are left out", f", such as row {left_out[0]}")
    return [row for row in rows if row[0] not in hidden]


def _fill_merged(rows: Rows, ranges: list[Any], size: _Size) -> None:
    """Copies a vertically merged cell's value into each row that it spans, apart from unfilled rows."""
    numbers = [number for number, _ in rows]
    in_use = [not tables.only_numbered(cells) for _, cells in rows]
    for merged in ranges:
        first, column = bisect.bisect_left(numbers, merged.min_row), merged.min_col - 1
        if numbers[first : first + 1] == [merged.min_row] and column < len(rows[first][1]):
            value = rows[first][1][column]
            for at in range(first + 1, bisect.bisect_right(numbers, merged.max_row)):
                cells = rows[at][1]
                size.add(max(1, column + 1 - len(cells)), value)
                if in_use[at]:
                    cells += [None] * (column + 1 - len(cells))
                    cells[column] = value
