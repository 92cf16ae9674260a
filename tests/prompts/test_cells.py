"""Cells come out as they were typed, and a workbook as it looks."""

import io

import openpyxl
import pytest
from openpyxl.styles import Font
from written import parsed

from specviz import SpecvizError, prompts
from specviz.prompts import Prompt

CODE = '    return "a"\n'


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read(sheet, **choices):
    sheet.parent.save(file := io.BytesIO())
    return prompts.parse_file(file.getvalue(), "a.xlsx", **choices)


def test_spaces_inside_quotes_or_a_sheets_cell_stay_and_padding_goes():
    expected = [Prompt(CODE, "code"), Prompt('5" nails', "diy"), Prompt("  Hi ", "chat")]
    text = 'category, prompt \n" code ", "    return ""a""\n"\ndiy ,  5" nails  \nchat,"  Hi "\n'
    assert parsed(text.encode(), "a.csv") == expected
    assert parsed(b'"  Hi "\nHo ', "a.csv") == [Prompt("  Hi "), Prompt("Ho")]
    assert read(sheet_of([" prompt ", "category"], *([p.prompt, p.category] for p in expected))).prompts == expected


TYPED = ["Two\nlines", "a\tb", '"Hi" means?', 'Say "no"\n\n  twice', "One, two"]


def copied(*rows):
    """As a spreadsheet puts them on the clipboard."""

    def cell(text):
        return '"' + text.replace('"', '""') + '"' if {"\t", "\n"} & set(text) else text

    return "".join("\t".join(map(cell, row)) + "\r\n" for row in rows)


@pytest.mark.parametrize("typed", [TYPED, TYPED[:1], TYPED[1:2], TYPED[2:3]])
def test_pasted_cells_keep_their_tabs_line_breaks_and_quotes(typed):
    column, beside = [[text] for text in typed], [["c", text] for text in typed]
    for text in (copied(*column), copied(["Prompt"], *column), copied(["category", "prompt"], *beside)):
        assert [prompt.prompt for prompt in prompts.parse_pasted(text).prompts] == typed
    assert [prompt.prompt for prompt in prompts.parse_pasted(copied(*beside), "2").prompts] == typed


def test_a_merged_cell_belongs_to_each_of_its_rows():
    sheet = sheet_of(["no", "category", "prompt"], [1, "a", "A"], [2, None, "B"], [3], [4, None, "C"], [5, "b", "D"])
    sheet.merge_cells("B2:B4")
    assert read(sheet).prompts == [Prompt("A", "a"), Prompt("B", "a"), Prompt("C"), Prompt("D", "b")]


def test_what_a_workbook_does_not_show_is_not_run():
    sheet = sheet_of(["prompt"], ["A"], ["Filtered out"], ["B"])
    sheet.row_dimensions[3].hidden = True
    sheet["A1048576"].font = sheet["XFD2"].font = Font(bold=True)
    for state in ("hidden", "veryHidden"):
        old = sheet.parent.create_sheet(state, 0)
        old.append(["prompt"])
        old.append(["Old"])
        old.sheet_state = state
    sheet.parent.active = sheet
    reading = read(sheet)
    assert reading.prompts == [Prompt("A"), Prompt("B")]
    assert "'veryHidden', 'hidden'" in str(reading.notes[1]) and "Hidden rows" in str(reading.notes[2])


def test_a_numbered_row_that_was_never_filled_in_is_no_prompt():
    rows = [["1", "A"], ["2", "42"], ["3", ""], ["4.", " "], ["Q5", ""]]
    text, expected = "\n".join(map(",".join, [["No", "Prompt"], *rows])), [Prompt("A"), Prompt("42")]
    assert parsed(text.encode(), "a.csv") == prompts.parse_pasted(text.replace(",", "\t")).prompts == expected
    assert read(sheet_of(["No", "Prompt"], *rows, [6])).prompts == read(sheet_of(*rows), column="2").prompts == expected
    with pytest.raises(SpecvizError, match="Row 2 has nothing"):
        read(sheet_of(["No", "Prompt", "Notes"], [1, None, "Ask about tax"]))
