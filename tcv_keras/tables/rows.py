"""Streams the rows of a delimited file, a workbook or a Parquet file as lists of strings."""

import contextlib
import csv
import functools
import io
import itertools
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Cells, Row, as_cell
from tcv_keras.tables.mail_files import is_mail_source
from tcv_keras.tables.text_files import (
    ONE_COLUMN,
    UNSTATED,
    Dialect,
    format_suffix,
    open_bytes,
    open_text,
    read_lines,
    read_start,
)
from tcv_keras.tables.workbooks import WORKBOOK_SUFFIXES, has_more_filled_rows, workbook_rows

QUOTING_SUFFIXES = (".csv", ".tsv")
DECLARATION = re.compile(r'"?sep=(.)"?$', re.IGNORECASE)  # Excel takes the separator from such a first line.
_MARKS = "\t;|,"  # Commas come last, to lose ties: texts are full of them.
# A mark is punctuation before a space or a closing quote, within "1,000" or "29,99 euros", or alone at a line's end.
_PUNCTUATION = re.compile(r"""[,;|]["”]? |(?<=\d),(?=\d{3}\b|\d+ |\d\d,\d{3}\b)|^[^,;|\t]*[,;|]$""")
_QUOTED = re.compile(r'(?<![^\n\t;|, ])"(?:[^"]|"")*+"?')

if TYPE_CHECKING:
    import polars as pl

_OTHER_FORMATS = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".msg", ".pst"),
    *(".feather", ".arrow", ".pkl", ".pickle", ".sqlite", ".db", ".sav", ".dta"),
    *(".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"),
)
_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    b"PK\x03\x04": "a zip archive or a workbook",
    b"%PDF-": "a PDF file",
    b"PAR1\x15": "a Parquet file",
}
# Spreadsheets and `write_sheet` put this apostrophe before a text that looks like a formula.
_ESCAPED_FORMULA = re.compile(r"^'(?=[-=+@][^'])")
_BLOCK_CHARACTERS = 1 << 20
_ROWS_ABOVE = 100  # Titles and a header do not count as rows.
_WIDE_CUTS = 6  # Prose does not have this many marks on line after line.

csv.field_size_limit(2**31 - 1)  # The default refuses a text of more than 128 kB.


def find_separator(path: Path, dialect: Dialect) -> str | None:
    """Returns the mark between columns, or None for one column, and asks the user where the evidence is thin.

    The commonest mark is taken if a header shows it, or if the usual row has as many cells whether or not
    the marks that look like punctuation are counted.
    """
    if given := dialect.separator:
        return None if given == ONE_COLUMN else given
    start, is_table = read_start(path, dialect), format_suffix(path) in QUOTING_SUFFIXES
    if declared := DECLARATION.match(start.partition("\n")[0]):
        return declared[1]
    written, lines = (list(filter(str.strip, text.split("\n"))) or [""] for text in (start, _QUOTED.sub("_", start)))
    bare = [_PUNCTUATION.sub(" ", line) for line in lines]
    mark = max(_MARKS, key=lambda mark: sum(mark in line for line in lines + bare))
    cuts, bare_cuts = (statistics.median_high(line.count(mark) for line in each) for each in (lines, bare))
    if all("\t" in line for line in written) or (cuts and mark == "\t"):
        return "\t"
    if cuts and _has_header(lines, mark, is_table or lines[0] == bare[0]):
        return mark
    if is_table and cuts >= _WIDE_CUTS and sum(line.count(mark) == cuts for line in lines) >= 0.9 * len(lines):
        return mark
    # A few lines of prose may have equally many commas by chance. They count as prose if several words come first.
    is_even, is_few = sum(line.count(mark) == bare_cuts for line in bare) >= 0.8 * len(bare), len(lines) < 5
    is_prose = not (bare_cuts and is_even) or (is_few and " " in lines[0].partition(mark)[0].strip())
    if not cuts or (not bare_cuts and mark not in lines[0] if is_table else is_prose):
        return None
    if cuts == bare_cuts and (is_table or not is_few):
        return mark
    raise InputError(
        f"{path}: cannot tell whether {mark!r} separates columns in {next(x for x in written if mark in x)[:80]!r}. "
        f"Set {option('separator')} to {mark!r} if it does, "
        f"or give {option('separator', ONE_COLUMN)} if each line is one text."
    )


def _has_header(lines: list[str], mark: str, may_be_any: bool) -> bool:
    """Says whether the first line with the mark has "text" or "label". With `may_be_any`, any brief names will do."""
    names = [name.strip().lower() for name in next(line for line in lines if mark in line).split(mark)]
    are_brief = mark in lines[0] and all(len(name.split()) <= 2 and not name[:1].isdigit() for name in names)
    return (may_be_any and are_brief) or bool({"text", "label"} & set(names))


def read_rows(path: Path, dialect: Dialect = UNSTATED, exactly: bool = False) -> Iterator[Row]:
    """Yields every row, empty ones included, without the space around its cells.

    With `exactly`, the cells of a delimited file are `Cells`, as those of the other formats always are.
    """
    refuse_other_format(path)
    suffix = format_suffix(path)
    if suffix == ".parquet":
        return _parquet_rows(path)
    return (
        workbook_rows(path, dialect.sheet) if suffix in WORKBOOK_SUFFIXES else _delimited_rows(path, dialect, exactly)
    )


def refuse_other_format(path: Path) -> None:
    suffix = format_suffix(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV or xlsx.")
    with open_bytes(path) as stream:
        start = stream.read(8)
    kind = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    if kind and suffix not in (*WORKBOOK_SUFFIXES, ".parquet"):
        raise InputError(f"{path} is {kind}, whatever its name says: give it the right ending, or save it as CSV.")


def has_more_rows(path: Path, most: int, dialect: Dialect = UNSTATED) -> bool:
    """Says quickly whether a file has over `most` rows. It may miss some, and never counts mails or a JSON array."""
    refuse_other_format(path)
    suffix = format_suffix(path)
    if suffix == ".parquet":
        import polars as pl

        with contextlib.suppress(pl.exceptions.PolarsError):  # Reading the rows will say what is wrong.
            return bool(_scan_parquet(path).select(pl.len()).collect().item() > most)
        return False
    if suffix in WORKBOOK_SUFFIXES:
        return has_more_filled_rows(path, most + _ROWS_ABOVE, dialect.sheet)
    if is_mail_source(path):
        return False
    rows, in_quotes = 0, 0
    with open_text(path, dialect) as stream:
        for index, block in enumerate(iter(functools.partial(stream.read, _BLOCK_CHARACTERS), "")):
            if not index and re.match(r"\s*\[\s*\{", block):
                break
            parts = block.split('"') if suffix in QUOTING_SUFFIXES else [block]
            rows += "".join(parts[in_quotes::2]).count("\n")
            in_quotes = (in_quotes + len(parts) - 1) % 2
            if rows > most + _ROWS_ABOVE:
                return True
    return False


def _delimited_rows(path: Path, dialect: Dialect, exactly: bool) -> Iterator[Row]:
    separator = find_separator(path, dialect)
    if separator is None:
        # A lone column is quoted in a CSV file, and not in plain text.
        quoted = format_suffix(path) in QUOTING_SUFFIXES and _quotes_pair_up(path, dialect, "\0")
    else:
        quoted = separator != "\t" or _quotes_pair_up(path, dialect, separator)
    parse = functools.partial(
        csv.reader, delimiter=separator or "\0", quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )
    lines, again = itertools.tee(_lines(path, dialect, exactly))
    reader = parse(lines, skipinitialspace=True, strict=True)
    line = 1
    try:
        for values in reader:
            written = list(itertools.islice(again, reader.line_num + 1 - line))
            cells = [value.strip() for value in values]
            if quoted and any("'" in text for text in written):
                cells = [_ESCAPED_FORMULA.sub("", cell) for cell in cells]
            if exactly:
                cells = [re.sub(r"\r\n?", "\n", cell) for cell in cells]
                # The space after a separator belongs to the cell, unless quotes follow it.
                spaced = next(parse(written), [])
                cells = Cells(cells, spaced if [*map(str.strip, spaced)] == [*map(str.strip, values)] else values)
            if line > 1 or not DECLARATION.match(written[0].rstrip("\r\n")):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quotation mark is not closed at the end of its cell. "
            'Put the whole cell in quotes, and double those inside it ("").'
        ) from error


def _quotes_pair_up(path: Path, dialect: Dialect, separator: str) -> bool:
    """Tells a spreadsheet's TSV, which quotes cells, from a program's, where a quote is just a character."""
    rows = csv.reader(_lines(path, dialect), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return not any("\n" in cell and separator in cell for cells in rows for cell in cells)
    except csv.Error:
        return False


def _lines(path: Path, dialect: Dialect, exactly: bool = False) -> Iterator[str]:
    """Drops the NULs with which some exports pad, so that NUL can stand for the separator of a lone column."""
    return (line.replace("\0", "") for line in read_lines(path, dialect, exactly))


def _parquet_rows(path: Path) -> Iterator[Row]:
    """Yields the names of the columns as row 0, and then the rows of data."""
    import polars as pl

    try:
        frame = _scan_parquet(path)
        names = frame.collect_schema().names()
        yield Row(0, Cells([name.strip() for name in names], names))
        rows = (row for batch in frame.collect_batches() for row in batch.iter_rows())
        for line, values in enumerate(rows, start=1):
            yield Row(line, Cells([as_cell(value) for value in values], values))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not a readable Parquet file: copy it again, or save it as CSV.") from error


def _scan_parquet(path: Path) -> "pl.LazyFrame":
    import polars as pl  # Polars is slow to import.

    with open_bytes(path) as stream:
        source = path.absolute() if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read())
    return pl.scan_parquet(source, glob=False)
