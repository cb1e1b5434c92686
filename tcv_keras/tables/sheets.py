"""Writes rows as CSV, a workbook or JSON Lines, in which every text stays a text."""

import codecs
import csv
import datetime
import decimal
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tcv_keras.errors import InputError, option
from tcv_keras.files.json_lines import json_line
from tcv_keras.files.writing import staged
from tcv_keras.tables.cells import as_cell, parse_number, plain

_LOG = logging.getLogger(__name__)

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
# Without a letter, what follows a sign is an amount or a phone number, and can call no function.
_FORMULA = re.compile(r"\s*(?:[=@].|[-+].*[^\W\d])", re.DOTALL)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# These are the characters that XML would lose, and an underscore that would be taken for the start of an escape.
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_MOST_WORKBOOK_ROWS, _MOST_CELL_CHARACTERS, _MOST_EXACT_NUMBER = 1_048_576, 32_767, 10**15


class Choices(NamedTuple):
    """The `values` that a workbook offers in a drop-down list for this `column`, counted from 0."""

    column: int
    values: Sequence[str]


def check_sheet_path(path: Path, overwrite: bool, source: object = None) -> None:
    """Refuses a path to which a sheet cannot safely be written. Call it before the work that reads `source`."""
    if isinstance(source, str | Path) and Path(source).expanduser().resolve() == path.resolve():
        raise InputError(
            f"{option('out')} is the same file as {option('data')}. Choose another name, so that nothing is lost."
        )
    if path.suffix.lower() not in SHEET_SUFFIXES or path.is_dir():
        raise InputError(f"{option('out')} takes a file whose name ends in {', '.join(SHEET_SUFFIXES)}, unlike {path}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another {option('out')}, or add {option('overwrite', True)}.")
    if not os.access(folder := next(filter(Path.exists, path.absolute().parents)), os.W_OK):
        raise InputError(f"{folder} cannot be written to. Choose another {option('out')}.")


def check_fits_workbook(line: int, values: Iterable[Any]) -> None:
    """Refuses a row that a workbook cannot hold in this line."""
    if line > _MOST_WORKBOOK_ROWS:
        raise InputError(f"A workbook holds only {_MOST_WORKBOOK_ROWS:,} rows. Write a .csv or .jsonl file.")
    if any(isinstance(value, str) and len(value) > _MOST_CELL_CHARACTERS for value in values):
        raise InputError(
            f"Row {line:,} does not fit a workbook, which holds {_MOST_CELL_CHARACTERS:,} characters a cell. "
            "Write a .csv or .jsonl file."
        )


def write_sheet(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    separator: str = ",",
    encoding: str | None = None,
    choices: Choices | None = None,
) -> None:
    """Writes the format that the path's ending names, whole or not at all. `encoding` is for CSV and TSV."""
    suffix = path.suffix.lower()
    values = ([_without_half_characters(plain(value)) for value in row] for each in ([header], rows) for row in each)
    with staged(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(draft, values, choices)
        elif suffix == ".jsonl":
            _write_json_lines(draft, values)
        else:
            _write_delimited(draft, values, "\t" if suffix == ".tsv" else separator, encoding or "utf-8")


def _without_half_characters(value: Any) -> Any:
    return _HALF_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else value


def _write_json_lines(path: Path, rows: Iterator[list[Any]]) -> None:
    names: list[str] = []
    for number, name in enumerate(next(rows), start=1):  # Keys cannot be blank or repeat, as headers can.
        names.append(name if name and name not in names else f"{name or 'column'} {number}")
    with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.writelines(json_line(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def _write_delimited(path: Path, rows: Iterator[list[Any]], separator: str, encoding: str) -> None:
    escaped = 0
    with path.open("w", encoding=encoding, newline="") as stream:
        # Excel recognises Unicode only by a byte order mark, which these codecs do not write themselves.
        if re.fullmatch(r"utf-(8|\d+-[lb]e)", codecs.lookup(encoding).name):
            stream.write("\ufeff")
        writer = csv.writer(stream, delimiter=separator)
        for row in rows:
            cells = [value if isinstance(value, str) else as_cell(value) for value in row]
            safe = [f"'{cell}" if _FORMULA.match(cell) and parse_number(cell) is None else cell for cell in cells]
            escaped += safe != cells
            try:
                writer.writerow(safe)
            except UnicodeEncodeError as error:
                raise InputError(
                    f"{error.object[error.start]!r} cannot be written in {encoding}, the encoding of your file. "
                    f"Give {option('out')} an .xlsx or .jsonl file, or save your file as UTF-8 first."
                ) from error
    if escaped:
        _LOG.warning(
            "%s: in %d rows an apostrophe was put before a text that a spreadsheet would run as a formula. "
            "An .xlsx or .jsonl file needs none.",
            path.name,
            escaped,
        )


def _write_workbook(path: Path, rows: Iterator[list[Any]], choices: Choices | None) -> None:
    import openpyxl  # It is slow to import, and seldom needed.

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    try:
        for number, row in enumerate(rows, start=1):
            cells = [openpyxl.cell.WriteOnlyCell(sheet) for _ in row]
            for cell, value in zip(cells, row, strict=True):
                cell.row = number
                fill_cell(cell, value)
            sheet.append(cells)
        if choices:
            add_choices(sheet, choices)
    finally:
        workbook.save(path)  # It is saved after an error too, since saving removes openpyxl's temporary file.


def add_choices(sheet: Any, choices: Choices) -> None:
    """The values lie on a hidden sheet, since the rule itself holds only 255 characters. Others can be typed."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter, quote_sheetname
    from openpyxl.worksheet.datavalidation import DataValidation

    listing, letter = sheet.parent.create_sheet("classes"), get_column_letter(choices.column + 1)
    listing.sheet_state = "hidden"
    for value in choices.values:
        fill_cell(cell := WriteOnlyCell(listing), value)
        listing.append([cell])
    source = f"{quote_sheetname(listing.title)}!$A$1:$A${len(choices.values)}"
    cells = f"{letter}2:{letter}{_MOST_WORKBOOK_ROWS}"
    sheet.data_validations.append(DataValidation("list", source, allowBlank=True, sqref=cells))


def fill_cell(cell: Any, value: Any) -> None:
    """Puts a value into a workbook's cell, where a text is never a formula or an error, whatever it starts with."""
    value = _workbook_value(_without_half_characters(plain(value)))
    check_fits_workbook(cell.row, [value])
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"


def _workbook_value(value: Any) -> Any:
    """Keeps a number or date that Excel can hold (15 digits, no time zone), and turns anything else into text."""
    if isinstance(value, int | float | decimal.Decimal) and abs(float(value)) < _MOST_EXACT_NUMBER:
        return value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta) and not getattr(value, "tzinfo", None):
        return value
    text = value if isinstance(value, str) else as_cell(value)
    # Excel escapes these characters in the same way.
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text) or None
