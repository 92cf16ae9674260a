"""CSV that spreadsheets open with the right encoding, and without evaluating any cell as a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # without it Excel reads the file as Windows-1252
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _inert(value: object) -> object:
    """Rounds floats, and escapes text that starts like a formula, which a spreadsheet would run even in quotes."""
    if isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@")) or value.startswith(tuple("\t\r\n"))):
        return "'" + value
    return round(value, 4) if isinstance(value, float) else value
