"""Workbooks: which sheets are read, and that their cells come back as they were."""

import csv
import datetime
import zipfile

import openpyxl
import pytest
from conftest import assert_refused, run_command

from tcv_keras.data.answer_sheets import ReviewedFile, sheet_of_file, write_answers
from tcv_keras.data.user_files import Columns, read_dataset, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.taxonomy import open_taxonomy
from tcv_keras.tables.number_formats import shown
from tcv_keras.tables.text_files import Dialect

HEADER = ["text", "label"]
MONTHS = {"Jan": [HEADER, ["a", "x"], ["b", "y"]], "Feb": [["February"], ["Text", "Label"], ["c", "x"], ["d", None]]}
DAY = datetime.datetime(2026, 3, 4, 15, 7, 9)
SUGGESTED = ("x", 0.5, "y")


def save(path, sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return str(path)


def route(source, out, **said):
    write_answers(
        out, sheet_of_file(source, Columns(), False, Dialect(**said)), lambda rows: ({"label": "x"} for _ in rows)
    )


@pytest.fixture
def inbox(tmp_path):
    """The formulas of row 2 have stored values, and those of row 3 have none."""
    rows = [
        ["zip", "share", "double", "total", "link", "text"],
        [1234, 0.125, "=$A$2*2", "=SUM(A2:A3)", "ticket", "=not a formula"],
        [77, -0.5, "=A3*2", None, None, '=CONCAT("a","b")'],
    ]
    workbook = openpyxl.load_workbook(save(tmp_path / "draft.xlsx", {"Inbox": rows}))
    sheet = workbook.active
    sheet["A2"].number_format, sheet["B2"].number_format, sheet["B3"].number_format = "00000", "0.0%", "0%"
    sheet["E2"].hyperlink, sheet["F2"].data_type = "https://example.com/1", "s"
    workbook.save(tmp_path / "draft.xlsx")
    with zipfile.ZipFile(tmp_path / "draft.xlsx") as draft, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as stored:
        for name in draft.namelist():
            content = draft.read(name).replace(b"<v></v>", b"<v />")
            stored.writestr(name, content.replace(b"<v />", b"<v>2468</v>", 1).replace(b"<v />", b"<v>1311</v>", 1))
    return str(tmp_path / "in.xlsx")


def test_sheets_with_one_header_are_one_table_whose_rows_can_be_found(tmp_path, caplog):
    source = save(tmp_path / "a.xlsx", MONTHS | {"Empty": []})
    assert list(read_dataset(source, None, Columns()).train.texts) == ["a", "b", "c"]
    assert "the first at line 4 of the sheet 'Feb'" in caplog.text
    ReviewedFile.read(source, Columns()).write(tmp_path / "out.xlsx", {2: SUGGESTED, 0: SUGGESTED})
    (sheet,) = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [(row[0], row[5]) for row in sheet.values][1:] == [("c", "Feb!3"), ("a", "Jan!2")]


def test_sheets_with_their_columns_in_another_order_are_refused_for_that(tmp_path):
    source = save(tmp_path / "a.xlsx", {"Jan": MONTHS["Jan"], "Feb": [HEADER[::-1], ["x", "c"]]})
    with pytest.raises(InputError, match="'Feb' does not have the columns of 'Jan' in the same order"):
        read_examples(source, Columns())


def test_a_taxonomys_sheets_are_one_table(tmp_path):
    header = ["instance", "concept"]
    save(tmp_path / "a.xlsx", {"A": [header, ["Zephra", "phone"]], "B": [header, ["Vellix", "printer"]]})
    assert len(open_taxonomy(tmp_path / "a.xlsx", None, ColumnFlags()).rows) == 2


def test_other_sheets_need_the_flag_which_leaves_other_files_alone(tmp_path):
    source = save(tmp_path / "a.xlsx", MONTHS | {"Notes": [["Read me"]]})
    with pytest.raises(InputError, match=r"'Jan', 'Feb', 'Notes'.*--sheet"):
        read_examples(source, Columns())
    with pytest.raises(InputError, match="no sheet 'Mar'"):
        read_examples(source, Columns(), dialect=Dialect(sheet="Mar"))
    (tmp_path / "c.csv").write_text("text,label\nf,x\n")
    more = [save(tmp_path / "b.xlsx", {"Sheet": [HEADER, ["e", "y"]]}), str(tmp_path / "c.csv")]
    dataset = read_dataset(source, None, Columns(), more=more, dialect=Dialect(sheet="jan, Feb"))
    assert [*dataset.train.texts, *(file.examples.texts[0] for file in dataset.later_files)] == list("abcef")


@pytest.mark.parametrize(("flags", "wanted"), [([], "--sheet"), (["--sheet=Mar"], "no sheet 'Mar'")])
def test_the_command_asks_for_a_sheet_and_reads_the_flag(tmp_path, flags, wanted):
    source = save(tmp_path / "in.xlsx", {"Jan": MONTHS["Jan"], "Notes": [["Read me"]]})
    assert_refused(run_command("train", f"--data={source}", *flags, cwd=tmp_path, check=False), wanted)


def test_predicting_asks_which_sheet_and_copies_the_others(tmp_path):
    source = save(tmp_path / "a.xlsx", MONTHS)
    with pytest.raises(InputError, match=r"'Jan', 'Feb'.*--sheet"):
        list(stream_texts(source, Columns(), False))
    route(source, tmp_path / "out.xlsx", sheet="Feb")
    january, february = (list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "out.xlsx"))
    assert january == list(map(tuple, MONTHS["Jan"]))
    assert february[:3] == [("February", None, None), ("Text", "Label", "predicted_label"), ("c", "x", "x")]


def test_predicting_keeps_formats_formulas_and_links(inbox, tmp_path, caplog):
    route(inbox, tmp_path / "out.xlsx")
    before, after = (openpyxl.load_workbook(path).active for path in (inbox, tmp_path / "out.xlsx"))
    for old in (cell for row in before.rows for cell in row):
        new = after[old.coordinate]
        assert (new.value, new.data_type, new.number_format) == (old.value, old.data_type, old.number_format)
    assert after["E2"].hyperlink.target == "https://example.com/1"
    assert [cell.value for cell in after["G"]] == ["label", "x", None]
    assert openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active["D2"].value == 1311
    assert "no stored value in the sheet 'Inbox', such as C3, F3" in caplog.text


def test_reviewing_moves_a_formula_with_its_row_or_writes_its_value(inbox, tmp_path):
    ReviewedFile.read(inbox, Columns()).write(tmp_path / "out.xlsx", {1: SUGGESTED, 0: SUGGESTED})
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet[3]][:6] == [1234, 0.125, "=$A$3*2", 1311, "ticket", "=not a formula"]
    assert (sheet["C2"].value, sheet["A3"].number_format, sheet["F3"].data_type) == ("=A2*2", "00000", "s")
    assert sheet["E3"].hyperlink.target == "https://example.com/1"
    assert openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active["C3"].value == 2468


def test_other_formats_get_what_the_owner_saw(inbox, tmp_path):
    route(inbox, tmp_path / "out.csv")
    _, first, second = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert first == ["01234", "12.5%", "2468", "1311", "ticket", "'=not a formula", "x"]
    assert second[1:3] == ["-50%", "'=A3*2"]


def test_training_stops_at_a_label_that_was_never_computed(tmp_path):
    source = save(tmp_path / "a.xlsx", {"A": [HEADER, ["a", "x"], ["b", "=B2"]]})
    with pytest.raises(InputError, match="line 3 of the sheet 'A': 'label' is a formula with no stored value"):
        read_examples(source, Columns())


def test_an_escaped_line_break_is_a_line_break(tmp_path):
    source = save(tmp_path / "a.xlsx", {"A": [["text"], ["Hi,_x000D_\nit broke_x000D_Bye"]]})
    assert list(stream_texts(source, Columns(), False)) == [("Hi,\nit broke\nBye",)]


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (0.1, "General", 0.1),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (1234.5, '#,##0.00\\ "€"', "1,234.50 €"),
        (-3.2, "[$£-809]#,##0.00", "-£3.20"),
        (-1200, "#,##0_);[Red](#,##0)", "(1,200)"),
        (0, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$-"),
        (2125550100, "(000) 000-0000", "(212) 555-0100"),
        (1_250_000, '0.0,,"M"', "1.3M"),
        (12345, "0.00E+00", "1.23E+04"),
        (1.5, "# ?/?", 1.5),
        (7, ";;;", 7),
        (True, "General", "TRUE"),
        (DAY, "mm-dd-yy", "2026-03-04"),
        (DAY, "dd.mm.yyyy hh:mm", "04.03.2026 15:07"),
        (DAY, "[$-409]ddd, mmm d, yy h:mm AM/PM;@", "Wed, Mar 4, 26 3:07 PM"),
        (DAY.time(), "mm:ss.0", "07:09.0"),
        (datetime.timedelta(hours=30), "[hh]:mm:ss", "30:00:00"),
    ],
)
def test_a_value_is_spelled_as_its_cell_shows_it(value, number_format, seen):
    assert shown(value, number_format) == seen
