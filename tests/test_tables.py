import gzip

import openpyxl
import pytest

from tcv_keras.errors import InputError
from tcv_keras.files.numbers import parse_number
from tcv_keras.files.rows import read_rows

ROWS = [["text", "label"], ["A café, “truly” good", "yes"], ["Bad", "no"]]
TSV = "".join("\t".join(row) + "\n" for row in ROWS)


def cells(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.cells for row in read_rows(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(("separator", "line_end"), [("\t", "\n"), (";", "\r\n"), ("|", "\r")])
def test_encodings_separators_and_line_ends(tmp_path, encoding, separator, line_end):
    content = TSV.replace("\t", separator).replace("\n", line_end).encode(encoding)
    assert cells(tmp_path, "a.csv", content) == ROWS


@pytest.mark.parametrize("cell", ["唬绩晶晾唬绩晶晾", "ǅ", "Ωμέγα", "Ã©"])
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, cell):
    path = tmp_path / "products.csv"
    path.write_text(f"product,category\n{cell},phone\n" + "Nimbus Mini,speaker\n" * 15, encoding="utf-8")
    assert list(read_rows(path))[1].cells == [cell, "phone"]


def test_the_encoding_is_found_after_megabytes_of_ascii(tmp_path):
    content = (b"a" * 1000 + b",b\n") * 1200 + "the café,b\n".encode("cp1252")
    assert cells(tmp_path, "a.csv", content)[-1] == ["the café", "b"]


def test_gzip_is_unpacked_and_refused_when_cut_short(tmp_path):
    packed = gzip.compress(TSV.encode())
    assert cells(tmp_path, "a.tsv.gz", packed) == ROWS
    with pytest.raises(InputError, match="cut short"):
        cells(tmp_path, "b.tsv.gz", packed[:-12])


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    assert cells(tmp_path, "a.tsv", '"big\t1\nsmall\t2\n12"\t3\n') == [
        ['"big', "1"],
        ["small", "2"],
        ['12"', "3"],
    ]


def test_a_spreadsheets_tsv_is_unquoted(tmp_path):
    assert cells(tmp_path, "a.tsv", 'a\t1\n"b\n""c"""\t2\n') == [["a", "1"], ['b\n"c"', "2"]]


def test_an_unclosed_quote_in_a_csv_names_its_line(tmp_path):
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        cells(tmp_path, "a.csv", 'a,1\nb,2\n"c,3\nd,4\n')


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_commas_in_one_column_of_prose_do_not_cut_it(tmp_path, name):
    lines = ["text", "Good, really", "Bad, sadly", "Fine, thanks"]
    assert cells(tmp_path, name, "\n".join(lines)) == [[line] for line in lines]


def test_a_workbook_gives_its_longest_sheet(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Data")
    for row in (["a", 1], [], ["b"]):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert [row.cells for row in read_rows(tmp_path / "a.xlsx")] == [["a", "1"], ["", ""], ["b", ""]]
    assert "'Data'" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.xls"])
def test_other_bytes_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="save it"):
        cells(tmp_path, name, bytes(range(256)) * 4)


@pytest.mark.parametrize(
    ("cell", "value"),
    [("1,234", 1234), ("1 234", 1234), ("0,125", 0.125), ("1.234,5", 1234.5), ("1e3", 1000), ("nan", None)],
)
def test_numbers(cell, value):
    assert parse_number(cell) == value
