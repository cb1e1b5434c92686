"""Reads the values of an Excel workbook."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.files.cells import Cells, Row
from tcv_keras.files.text import open_bytes

logger = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def workbook_rows(path: Path) -> Iterator[Row]:
    """Yields the rows of the longest visible sheet, all of one width."""
    import openpyxl  # Slow to import, and seldom needed.

    with open_bytes(path) as stream, warnings.catch_warnings(action="ignore"):  # About styles, not values.
        try:
            workbook = openpyxl.load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
            sheets = {sheet.title: _filled(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(f"{path} is not a readable workbook: save it again as xlsx or CSV.") from error
    title, filled = max(sheets.items(), key=lambda sheet: len(sheet[1]))
    if sum(map(bool, sheets.values())) > 1:
        logger.warning("%s has several sheets: reading only the longest, %r.", path, title)
    width = max(map(len, filled.values()), default=0)
    for line in range(min(filled, default=1), max(filled, default=0) + 1):
        values = _padded(filled.get(line, []), width)
        yield Row(line, Cells(["" if value is None else str(value).strip() for value in values], values))


def _filled(sheet: Any) -> dict[int, list[Any]]:
    """The rows that hold anything, by number. A merged cell's value is repeated down its rows.

    It is not repeated across its columns, since a title would then pass for a header.
    """
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Some writers record a wrong size, which would cut the sheet.
    rows = {line: list(row) for line, row in enumerate(sheet.values, 1) if any(value is not None for value in row)}
    # openpyxl lists merged cells only outside its streaming mode, where a large workbook takes gigabytes.
    with sheet._get_source() as source:
        ranges = _MERGED_RANGE.findall(source.read())
    for column, top, _, bottom in (range_boundaries(cells.decode()) for cells in ranges):
        for line in filter(rows.__contains__, range(top + 1, bottom + 1)):
            rows[line] = _padded(rows[line], column)
            rows[line][column - 1] = _padded(rows.get(top, []), column)[column - 1]
    return rows


def _padded(values: list[Any], width: int) -> list[Any]:
    return values + [None] * (width - len(values))
