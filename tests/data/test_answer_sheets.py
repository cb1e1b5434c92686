"""Answers written beside the user's own rows."""

import csv
import datetime
import json

import openpyxl
import polars as pl
import pytest
from conftest import assert_refused, call_command, run_command
from hypothesis import given, settings
from hypothesis import strategies as st

from tcv_keras.data.answer_sheets import ReviewedFile, sheet_of_file, sheet_of_texts, write_answers
from tcv_keras.data.user_files import Columns, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.tables.sheets import write_sheet

ROWS = [["id", " text ", "note"], ["007", " Très lent, hélas ", "1.50"], ["1e5", "", "two\nlines"], ["-3", 'a "b"', ""]]


def lengths(rows):
    return ({"text": text, "label": f"n{len(text)}", "probability": 0.5} for (text,) in rows)


def read_back(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    if path.suffix == ".jsonl":
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        return [list(records[0]), *(list(record.values()) for record in records)]
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def save(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def answered(source, out):
    write_answers(out, sheet_of_file(str(source), Columns(), pairs=False), lengths)
    return read_back(out)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_every_row_and_column_is_kept(tmp_path, suffix):
    rows = answered(save(tmp_path / "in.csv", ROWS), tmp_path / f"out{suffix}")
    assert [[cell or "" for cell in row[:3]] for row in rows] == ROWS
    assert [row[3] for row in rows] == ["label", "n16", "n0", "n5"]
    assert (rows[0][4], float(rows[1][4])) == ("probability", 0.5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text("ab 0,;\"'\né", max_size=6), min_size=2, max_size=2), min_size=1, max_size=5))
def test_any_cells_come_back_unchanged(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("sheets")
    rows = [["id", "text", "note"], *([f"0{at}", *row] for at, row in enumerate(cells))]
    assert [row[:3] for row in answered(save(folder / "in.csv", rows), folder / "out.csv")] == rows


def test_numbers_and_dates_keep_their_types_unless_excel_would_round_them(tmp_path):
    day = datetime.datetime(2024, 5, 6, 7, 8)
    pl.DataFrame({"text": ["a"], "n": [3], "day": [day], "id": [2**60]}).write_parquet(tmp_path / "in.parquet")
    assert answered(tmp_path / "in.parquet", tmp_path / "a.xlsx")[1][:4] == ["a", 3, day, str(2**60)]
    assert answered(tmp_path / "a.xlsx", tmp_path / "b.jsonl")[1][:3] == ["a", 3, "2024-05-06 7:08:00"]


def test_a_key_that_first_appears_late_is_kept(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n' * 1001 + '{"text": "b", "more": {"n": [1]}}\n')
    assert answered(tmp_path / "in.jsonl", tmp_path / "out.jsonl")[-1][:2] == ["b", {"n": [1]}]


def test_an_existing_column_is_not_replaced(tmp_path):
    rows = answered(save(tmp_path / "in.csv", [["text", "Label"], ["a", "mine"]]), tmp_path / "out.csv")
    assert rows == [["text", "Label", "predicted_label", "predicted_probability"], ["a", "mine", "n1", "0.5"]]


def test_semicolons_stay_semicolons(tmp_path):
    (tmp_path / "in.csv").write_text("id;text\n1;a\n")
    assert answered(tmp_path / "in.csv", tmp_path / "out.csv")[1] == ["1;a;n1;0.5"]


def test_a_text_that_looks_like_a_formula_stays_a_text(tmp_path, caplog):
    texts = ["=SUM(A1:A9)", "+44 20 call me", "@support help", "- first point", "#N/A", "+44 20 7946", "-3%"]
    for name in ("a.xlsx", "a.csv"):
        write_sheet(tmp_path / name, ["text"], [[text] for text in texts])
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {"s"}
    assert [row[0][0] for row in read_back(tmp_path / "a.csv")[1:]] == ["'", "'", "'", "'", "#", "+", "-"]
    assert "apostrophe" in caplog.text
    for name in ("a.xlsx", "a.csv"):
        assert [text for (text,) in stream_texts(str(tmp_path / name), Columns(), False)] == texts


def test_a_text_too_long_for_a_workbook_is_refused_and_not_cut(tmp_path):
    with pytest.raises(InputError, match="Row 3 does not fit"):
        write_sheet(tmp_path / "a.xlsx", ["text"], [["bell \a"], ["a" * 40_000]])
    assert not list(tmp_path.iterdir())


def test_predict_writes_a_sheet_and_never_over_a_file(classifier_run, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.xlsx"
    source.write_bytes("№~a~b\n007~Please refund~my invoice\n008~~\n".encode("cp1251"))
    flags = [f"--run={classifier_run}", f"--data={source}", "--encoding=cp1251", "--separator=~", "--header=yes"]
    printed = call_command("predict", *flags, "--text_column=a", "--text_column=b", "--top=2", f"--out={out}")
    assert not printed
    header, first, empty = rows = read_back(out)
    assert header == [
        "№",
        "a",
        "b",
        "label",
        "probability",
        "label_2",
        "probability_2",
        *("entity_names", "entity_codes", "entity_concepts", "entity_guessed"),
        *("reason", "truncated", "unfamiliar"),
    ]
    assert first[:4] == ["007", "Please refund", "my invoice", "billing"]
    assert first[4] > first[6]
    assert empty[0] == "008"
    assert_refused(run_command("predict", *flags, f"--out={out}", check=False), "--overwrite")
    assert_refused(run_command("predict", *flags, f"--out={source}", "--overwrite", check=False), "same file")
    assert read_back(out) == rows


POLISH = "Grzegorz Wróbel,Głośnik przestał działać i proszę o wymianę"


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1250", POLISH),
        ("cp1251", "Сергей Кузнецов,The lamp flickers"),
        ("cp932", "山田,プリンターが動きません"),
        ("utf-16", POLISH),
        ("utf-8-sig", POLISH),
    ],
)
def test_a_file_is_read_and_written_back_in_its_encoding(tmp_path, encoding, row):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes(f"name,text\r\n{row}\r\n".encode(encoding))
    text = row.split(",")[1]
    assert ",".join(answered(source, tmp_path / "out.xlsx")[1][:2]) == row
    write_answers(out, sheet_of_file(str(source), Columns(), False), lengths)
    assert out.read_bytes() == f"name,text,label,probability\r\n{row},n{len(text)},0.5\r\n".encode(encoding)


@pytest.mark.parametrize("cell", [b"Wa\xb3\xeasa", b"\xa35", b"na\xefve", b'"two\r\nlines"', b"caf\xc3\xa9 \xff"])
def test_bytes_come_back_even_where_their_encoding_cannot_be_told(tmp_path, cell):
    (tmp_path / "in.csv").write_bytes(b"name|text\r\n" + cell + b"|abc\r\n")
    write_answers(tmp_path / "out.csv", sheet_of_file(str(tmp_path / "in.csv"), Columns(), False), lengths)
    assert (tmp_path / "out.csv").read_bytes().endswith(b"\r\n" + cell + b"|abc|n3|0.5\r\n")


def test_ascii_becomes_utf8_for_excel_and_a_label_that_an_encoding_lacks_is_refused(tmp_path):
    def route(content):
        (tmp_path / "in.csv").write_bytes(content)
        sheet = sheet_of_file(str(tmp_path / "in.csv"), Columns(), False)
        write_answers(tmp_path / "out.csv", sheet, lambda rows: ({"label": "請求"} for _ in rows))

    with pytest.raises(InputError, match=r"'請' cannot be written in cp1250.*xlsx"):
        route(f"name,text\n{POLISH}\n".encode("cp1250"))
    assert not (tmp_path / "out.csv").exists()
    route(b"text\nabc\n")
    assert (tmp_path / "out.csv").read_bytes() == "text,label\r\nabc,請求\r\n".encode("utf-8-sig")


KETTLE = {"name": "Boil 2", "codes": ["KT-9"], "concepts": ["Kettles", "Kitchen"], "guessed": False}
ANSWER = {"text": "a", "label": "x", "probability": 0.5, "reason": None, "labels": None, "entities": None}
ANSWER |= {"truncated": False, "paragraph": {"start": 0, "end": 1, "text": "a", "quoted": False}, "new": 1}
ENTITY = {"entity_names": "Boil 2", "entity_codes": "KT-9", "entity_concepts": "Kettles", "entity_guessed": ""}


@pytest.mark.parametrize(
    ("fields", "added"),
    [
        ({}, {}),
        ({"labels": {"x": 0.9, "y": 0.8}}, {"labels": ["x", "y"]}),
        ({"entities": []}, dict.fromkeys(ENTITY, "")),
        ({"entities": [KETTLE]}, ENTITY),
        ({"entities": [KETTLE | {"guessed": True}]}, ENTITY | {"entity_guessed": "Boil 2"}),
    ],
)
def test_only_the_known_fields_that_the_model_has_get_columns(tmp_path, fields, added):
    write_answers(tmp_path / "out.jsonl", sheet_of_texts([("a",)], pairs=False), lambda _: iter([ANSWER | fields]))
    wanted = {"text": "a", "label": "x", "probability": 0.5, **added, "reason": None, "truncated": False}
    assert list(zip(*read_back(tmp_path / "out.jsonl"), strict=True)) == list(wanted.items())


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(("label", "added"), [(None, []), ("none", ["checked_label"])])
def test_a_review_of_a_routed_file_or_of_a_review_has_plain_columns(tmp_path, suffix, label, added):
    routed, first, second = (tmp_path / f"{name}{suffix}" for name in ("routed", "first", "second"))
    answered(save(tmp_path / "in.csv", [["text"], ["It leaks"]]), routed)
    ReviewedFile.read(str(routed), Columns(label=label)).write(first, {0: ("x", 0.9, "y")})
    ReviewedFile.read(str(first), Columns()).write(second, {0: ("z", 0.9, "y")})
    review = ["suggestion", "suggestion_probability", "suggestion_2", "row", "label_was"]
    assert read_back(first)[0] == read_back(second)[0] == ["text", "label", "probability", *added, *review]
    assert read_back(second)[1][-5] == "z"
