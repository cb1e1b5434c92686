import gzip

import openpyxl
import pytest

from tcv_keras.errors import InputError
from tcv_keras.tables.cells import parse_number
from tcv_keras.tables.rows import has_more_rows, read_rows
from tcv_keras.tables.text_files import Dialect

ROWS = [["text", "label"], ["A café, “truly” good", "yes"], ["Bad", "no"]]
TSV = "".join("\t".join(row) + "\n" for row in ROWS)


def cells(tmp_path, name, content, **said):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.cells for row in read_rows(path, Dialect(**said))]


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


@pytest.mark.parametrize("damage", [b"\xc3", b"\xe2\x80", b"\xff", b"\x92"])
def test_damaged_utf8_is_never_silent_and_the_flag_reads_it(tmp_path, caplog, damage):
    content = "text,label\nIt’s a café,é\n".encode() + b"cut" + damage + b",x\n"
    cells(tmp_path, "a.csv", content)
    assert "utf-8 if it is only damaged" in caplog.text
    caplog.clear()
    rows = cells(tmp_path, "a.csv", content, encoding="utf-8")
    assert rows[1:] == [["It’s a café", "é"], ["cut\ufffd", "x"]]
    (warning,) = caplog.messages
    assert all(part in warning for part in ("line 3", "cut\ufffd,x", "--encoding"))


@pytest.mark.parametrize("text", ["Sonara™", "perché così", "¿qué?", "It’s"])
def test_windows_1252_is_read_with_a_warning_that_shows_the_line(tmp_path, caplog, text):
    assert cells(tmp_path, "a.csv", f"text,label\n{text},x\n".encode("cp1252"))[1] == [text, "x"]
    (warning,) = caplog.messages
    assert f"'{text},x'" in warning
    assert "--encoding" in warning


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1251", "Лампа горит"), ("cp1250", "Żółta łódź"), ("cp949", "고장 났어요"), ("sjis", "故障"), ("gbk", "坏了")],
)
def test_another_code_page_is_never_silent_and_the_flag_reads_it(tmp_path, caplog, encoding, text):
    content = f"text,label\n{text},x\n"
    try:
        cells(tmp_path, "a.csv", content.encode(encoding))
        said = caplog.text
    except InputError as error:
        said = str(error)
    assert "--encoding" in said
    caplog.clear()
    assert cells(tmp_path, "a.csv", content.encode(encoding), encoding=encoding)[1] == [text, "x"]
    assert cells(tmp_path, "beside.csv", content, encoding=encoding)[1] == [text, "x"]
    (warning,) = caplog.messages
    assert "beside.csv is valid UTF-8" in warning


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.csv", ["It costs 1,000 pounds", "We sold 20,000 of them"]),
        ("a.csv", ["Well, that was very fine", "Sorry, not today", "Yes, it is"]),
        ("a.csv", ["It was late, and cold,bad", "Fine, thanks a lot,good", "Very slow,bad"]),
        ("a.txt", ["A|B, or C", "Tea, or toast|jam"]),
    ],
)
def test_thin_evidence_of_a_separator_asks_for_the_flag(tmp_path, name, lines):
    with pytest.raises(InputError, match="--separator=none"):
        cells(tmp_path, name, "\n".join(lines))
    assert cells(tmp_path, name, "\n".join(lines), separator="none") == [[line] for line in lines]


@pytest.mark.parametrize(("given", "mark"), [("tab", "\t"), ("\\t", "\t"), ("~", "~"), (",", ",")])
def test_a_given_separator_is_obeyed(tmp_path, given, mark):
    assert cells(tmp_path, "a.txt", f"a;b{mark} c|d\n", separator=given) == [["a;b", "c|d"]]


@pytest.mark.parametrize("said", [{"encoding": "klingon"}, {"encoding": "hex"}, {"separator": "::"}, {"header": "no"}])
def test_a_dialect_that_cannot_be_is_refused(said):
    with pytest.raises(InputError, match=f"--{next(iter(said))} cannot be"):
        Dialect(**said)


def test_a_merged_cell_holds_for_all_its_rows_but_a_title_stays_one_cell(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Stock"], ["a", "lamp"], ["b"], ["c"], ["d"]):
        workbook.active.append(row)
    for merged in ("A1:B1", "B2:B4"):
        workbook.active.merge_cells(merged)
    workbook.save(tmp_path / "a.xlsx")
    assert [row.cells[1] for row in read_rows(tmp_path / "a.xlsx")] == ["", "lamp", "lamp", "lamp", ""]


def test_rows_are_counted_without_the_line_breaks_inside_cells(tmp_path):
    for name, row in (("a.csv", '"a\nb\nc",x\n'), ("a.jsonl", '{"text": "5\\" disk"}\n')):
        (tmp_path / name).write_text(row * 1000)
        assert (has_more_rows(tmp_path / name, 800), has_more_rows(tmp_path / name, 1000)) == (True, False)


def test_an_endless_line_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("tcv_keras.tables.text_files.MOST_LINE_CHARACTERS", 100)
    with pytest.raises(InputError, match="line 2: split this text"):
        cells(tmp_path, "a.txt", "short\n" + "long " * 100)


@pytest.mark.parametrize("text", ["“CAFÉ”", "„groß“"])
def test_windows_1252_that_is_partly_utf8_by_chance_is_read_whole(tmp_path, text):
    assert cells(tmp_path, "a.csv", f"text,label\n{text},x\n".encode("cp1252"))[1] == [text, "x"]


def test_an_encoding_that_does_not_fit_is_never_passed_over_in_silence(tmp_path, caplog):
    cells(tmp_path, "a.csv", "text,label\n谢谢,x\n".encode("gbk"), encoding="gbk")
    assert "is valid UTF-8, so it is not read as gbk" in caplog.text
    with pytest.raises(InputError, match="Correct --encoding"):
        cells(tmp_path, "b.csv", "text,label\nhello,x\n".encode("utf-16-le"), encoding="utf-16")
