"""Streams the rows of a delimited file or a workbook as lists of strings."""

import collections
import csv
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tcv_keras.errors import InputError
from tcv_keras.files.text import format_suffix, open_bytes, open_text

logger = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".ods", ".numbers", ".parquet", ".zip", ".tar", ".tgz", ".pdf", ".docx")
_QUOTING_SUFFIXES = (".csv", ".tsv")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_SEPARATORS = "\t;|,"  # Commas come last, to lose ties: texts are full of them.
_SAMPLE_CHARACTERS = 1 << 18
# A mark before a space, a closing quotation mark or the line's end, or within "1,000" and "29,99 euros".
_PUNCTUATION = re.compile(r"""[,;|](?:["”]? |$)|(?<=\d),(?=\d{3}\b|\d+[ ,])""")
_QUOTED = re.compile('"[^"]*"')
_FEWEST_TELLING_LINES = 5  # Fewer may all cut evenly by chance.

csv.field_size_limit(2**31 - 1)  # The default refuses a text of more than 128 kB.


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(path: Path) -> Iterator[Row]:
    """Yields every row, empty ones included, without the space around its cells."""
    suffix = format_suffix(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV or xlsx.")
    rows = _workbook_rows(path) if suffix in WORKBOOK_SUFFIXES else _delimited_rows(path)
    return (Row(line, [cell.strip() for cell in cells]) for line, cells in rows)


def find_separator(path: Path) -> str | None:
    """Returns the separator that cuts most rows into the same number of cells, or None for one column."""
    with open_text(path) as stream:
        lines = [line for line in stream.readlines(_SAMPLE_CHARACTERS) if line.strip()]
    if len(_CONTROL_CHARACTER.findall("".join(lines))) > 0.05 * sum(map(len, lines)):
        raise InputError(f"{path} is not a text file: save it as CSV in UTF-8, or name a workbook .xlsx.")
    shares = {separator: _share_of_even_rows(lines, separator) for separator in _SEPARATORS}
    unquoted = [_QUOTED.sub("_", line) for line in lines]
    best = max(shares, key=lambda separator: (shares[separator], any(separator in line for line in unquoted)))
    if best == "\t" or not shares[best]:
        return best if shares[best] >= 0.5 else None
    # Taking punctuation for a separator would cut every text short, so the weaker the sign, the more rows must agree.
    is_punctuation = _is_punctuation(best, [line for line in lines if best in line])
    if format_suffix(path) in _QUOTING_SUFFIXES:
        cuts = shares[best] >= 0.9 and best in lines[0] if is_punctuation else shares[best] >= 0.5
    else:
        has_keys = len(lines) > 1 and not any(" " in line.partition(best)[0].strip() for line in lines)
        by_chance = len(lines) < _FEWEST_TELLING_LINES and not has_keys and all(map(_PUNCTUATION.search, unquoted))
        cuts = shares[best] >= 0.8 and not is_punctuation and not by_chance
    return best if cuts else None


def _is_punctuation(mark: str, lines: list[str]) -> bool:
    """Whether the lines that have the mark use it as prose does. The first counts most, since it may be a header."""
    if {"text", "label"} & {cell.strip().lower() for cell in lines[0].split(mark)}:
        return False
    separates = [mark in _PUNCTUATION.sub("", line) for line in lines]
    return not separates[0] and 2 * sum(separates) < len(lines)


def _share_of_even_rows(lines: list[str], separator: str) -> float:
    if separator == "\t" and all("\t" in line for line in lines):
        return 1.0
    widths = [len(cells) for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    counts = collections.Counter(width for width in widths if width > 1)
    if not counts:
        return 0.0
    # Rows may leave off their last cell, so the two commonest widths both count, the second for less.
    (_, commonest), *others = counts.most_common(2)
    return (commonest + sum(count for _, count in others) / 2) / len(widths)


def _delimited_rows(path: Path) -> Iterator[Row]:
    separator = find_separator(path)
    if separator is None:
        # A lone column is quoted in a CSV file, and not in plain text.
        quoted = format_suffix(path) in _QUOTING_SUFFIXES and _quotes_pair_up(path, "\0")
    else:
        quoted = separator != "\t" or _quotes_pair_up(path, separator)
    line = 1
    with open_text(path) as stream:
        reader = csv.reader(
            _without_nuls(stream),
            delimiter=separator or "\0",
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quotation mark is not closed at the end of its cell. "
                'Put the whole cell in quotes, and double those inside it ("").'
            ) from error


def _quotes_pair_up(path: Path, separator: str) -> bool:
    """Tells a spreadsheet's TSV, which quotes cells, from a program's, where a quote is just a character."""
    with open_text(path) as stream:
        rows = csv.reader(_without_nuls(stream), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return not any("\n" in cell and separator in cell for cells in rows for cell in cells)
        except csv.Error:
            return False


def _without_nuls(lines: Iterable[str]) -> Iterator[str]:
    """Fixed-width exports pad with NUL. Without it, NUL can stand for the separator of a lone column."""
    return (line.replace("\0", "") for line in lines)


def _workbook_rows(path: Path) -> Iterator[Row]:
    import openpyxl  # Slow to import, and seldom needed.

    with open_bytes(path) as stream, warnings.catch_warnings(action="ignore"):  # About styles, not values.
        try:
            workbook = openpyxl.load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
            sheets = {}
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some writers record a wrong size, which would cut the sheet.
                    sheets[sheet.title] = {
                        line: values
                        for line, values in enumerate(sheet.values, start=1)
                        if any(value is not None for value in values)
                    }
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(f"{path} is not a readable workbook: save it again as xlsx or CSV.") from error
    title, filled = max(sheets.items(), key=lambda sheet: len(sheet[1]))
    if sum(map(bool, sheets.values())) > 1:
        logger.warning("%s has several sheets: reading only the longest, %r.", path, title)
    width = max(map(len, filled.values()), default=0)
    for line in range(min(filled, default=1), max(filled, default=0) + 1):
        cells = ["" if value is None else str(value) for value in filled.get(line, ())]
        yield Row(line, cells + [""] * (width - len(cells)))
