"""Answers lie inside a workbook's table and filter, in columns that can be seen."""

import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from tcv_keras.data import answer_sheets, user_files
from tcv_keras.data.answer_sheets import ReviewedFile, sheet_of_file, write_answers
from tcv_keras.data.user_files import Columns, read_examples
from tcv_keras.errors import InputError
from tcv_keras.tables import sheets, workbooks

ROWS = [["id", "text", "amount"], *([f"0{at}", f"The kettle leaks {at} times", at] for at in range(3))]


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet = openpyxl.Workbook().active
    for row in ROWS:
        sheet.append(row)
    return sheet


def answers(rows):
    return ({"label": "x", "probability": 1} for _ in rows)


def routed(sheet=None):
    if sheet:
        sheet.parent.save("in.xlsx")
    write_answers(Path("out.xlsx"), sheet_of_file("in.xlsx", Columns(), False), answers)
    return openpyxl.load_workbook("out.xlsx").active


def reviewed(sheet, name="out.xlsx"):
    sheet.parent.save("in.xlsx")
    ReviewedFile.read("in.xlsx", Columns()).write(Path(name), {2: ("x", 1, "y"), 0: ("x", 1, "y")})


def hidden(sheet):
    spans = [range(each.min, each.max + 1) for each in sheet.column_dimensions.values() if each.hidden]
    return [column for column in range(1, 9) if any(column in span for span in spans)]


@pytest.mark.parametrize("reference", ["A1:C4", "A1:B4", "B1:C4"])
def test_the_table_covers_the_answers_and_the_columns_before_them(sheet, reference):
    sheet.add_table(Table(displayName="Inbox", ref=reference))
    out = routed(sheet)
    table = out.tables["Inbox"]
    assert table.ref == table.autoFilter.ref == f"{reference[:2]}:E4"
    assert table.column_names == [cell.value for cell in out[table.ref][0]]
    assert len({column.id for column in table.tableColumns}) == len(table.column_names)


@pytest.mark.parametrize(("before", "after"), [("A1:C4", "A1:E4"), ("A:B", "A:E"), ("A1:H4", "A1:H4")])
def test_the_filter_covers_the_answers(sheet, before, after):
    sheet.auto_filter.ref = before
    assert routed(sheet).auto_filter.ref == after


@pytest.mark.parametrize(("place", "has_room"), [("H2", True), ("E2", False)])
def test_a_note_beside_the_table_is_never_overwritten(sheet, caplog, place, has_room):
    sheet.add_table(Table(displayName="Inbox", ref="A1:C4"))
    sheet[place] = 7
    out = routed(sheet)
    assert out[place].value == 7
    assert [table.ref for table in out.tables.values()] == ["A1:E4"] * has_room
    assert ("no room" in caplog.text) != has_room
    assert next(column for column in out.iter_cols(values_only=True) if column[0] == "label") == ("label", *"xxx")


def test_hidden_columns_stay_hidden_and_new_ones_are_visible(sheet):
    sheet.column_dimensions.group("C", "XFD", hidden=True)
    assert hidden(routed(sheet)) == [3, 6, 7, 8]
    reviewed(sheet)
    assert hidden(openpyxl.load_workbook("out.xlsx").active) == [3]


def test_a_format_that_cannot_hide_a_column_says_so(sheet, caplog):
    sheet.column_dimensions["A"].hidden = True
    reviewed(sheet, "out.csv")
    assert "hides: 'id'." in caplog.text


@pytest.mark.parametrize(
    ("amount", "is_table", "label"),
    [
        (3, True, None),
        ("=SUM(C2:C4)", False, None),
        ("=SUBTOTAL(109,$C$2:$C$4)", False, None),
        ("=SUM(A2:A4)", False, "x"),
    ],
)
def test_a_row_of_totals_gets_no_label(sheet, amount, is_table, label):
    sheet.append([None, "Total", amount])
    if is_table:
        sheet.add_table(Table(displayName="Inbox", ref="A1:C5", totalsRowCount=1))
    assert list(routed(sheet).values)[-1][1:4] == ("Total", amount, label)
    assert ("Total" in ReviewedFile.read("in.xlsx", Columns()).texts) == bool(label)


def test_a_drop_down_list_is_copied_or_named_as_lost(sheet, caplog):
    sheet.add_data_validation(DataValidation(type="list", formula1='"1,2"', sqref="C2:C4"))
    routed(sheet)
    reviewed(sheet)
    (copied,) = openpyxl.load_workbook("out.xlsx").active.data_validations.dataValidation
    assert (copied.formula1, copied.sqref, caplog.text.count("cannot be copied")) == ('"1,2"', "C2:C3", 0)
    extension = (
        b'<extLst><ext uri="{CCE6A557}" xmlns:x14="x"><x14:dataValidation type="list"/></ext></extLst></worksheet>'
    )
    with zipfile.ZipFile("in.xlsx") as archive:
        members = {name: archive.read(name).replace(b"</worksheet>", extension) for name in archive.namelist()}
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    routed()
    assert "cannot be copied: drop-down lists" in caplog.text


@pytest.mark.parametrize(
    ("last", "wanted"), [("a\nb", "holds only 3 rows"), ("a " * 20_000, "Row 3 does not fit")], ids=["rows", "cell"]
)
def test_what_cannot_fit_a_workbook_is_refused_before_any_answer(tmp_path, monkeypatch, last, wanted):
    monkeypatch.setattr(sheets, "_MOST_WORKBOOK_ROWS", 3)
    (tmp_path / "in.csv").write_text(f"text\nIt leaks\n{last}\n")
    with pytest.raises(InputError, match=wanted):
        write_answers(tmp_path / "out.xlsx", sheet_of_file(str(tmp_path / "in.csv"), Columns(), False), pytest.fail)


def test_a_workbook_of_too_many_rows_is_refused_before_its_cells_are_read(sheet, monkeypatch):
    for row in ROWS[1:] * 50:
        sheet.append(row)
    sheet.parent.save("in.xlsx")
    monkeypatch.setattr(workbooks, "_filled", pytest.fail)
    monkeypatch.setattr(user_files, "MOST_ROWS", 20)
    monkeypatch.setattr(answer_sheets, "MOST_REVIEWED_ROWS", 20)
    for read in (read_examples, ReviewedFile.read):
        with pytest.raises(InputError, match="20 rows"):
            read("in.xlsx", Columns())
