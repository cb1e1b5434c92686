"""Rows of cells, and the values that cells hold."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_NULLS = ("nan", "<NA>", "NaT", "NaN")  # NumPy, pandas and decimal print a missing value in these ways.

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,\s'’]\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+),\d+")


Record = tuple[int, Mapping[str, Any]]  # A record is a line number, and the values by column name.


class Cells(list[str]):
    """Tidied cells that remember the values as the file had them, so that a row can be written back unchanged."""

    __slots__ = ("originals",)

    def __init__(self, cells: list[str], originals: Sequence[Any] | Mapping[str, Any]) -> None:
        super().__init__(cells)
        self.originals = originals


class Row(NamedTuple):
    line: int
    cells: list[str]
    sheet: str = ""  # Only a workbook's rows have a sheet.
    uncomputed: Sequence[int] = ()  # The cells in these columns are formulas with no stored value.
    is_total: bool = False  # A workbook's row of totals has empty cells, and its values only among their originals.

    @property
    def place(self) -> str:
        return f"line {self.line} of the sheet {self.sheet!r}" if self.sheet else f"line {self.line}"

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def plain(value: Any) -> Any:
    """Unwraps the types of NumPy, pandas and Arrow, decodes bytes, and gives None for every kind of missing value."""
    if value is None or isinstance(value, str | int):
        return value
    if hasattr(value, "as_py"):
        return plain(value.as_py())
    if hasattr(value, "numpy"):
        return plain(value.numpy())
    if isinstance(value, np.generic | np.ndarray):
        # A float is converted by way of its digits, or a float32 of 0.1 would become 0.10000000149.
        return plain(float(str(value)) if isinstance(value, np.floating) else value.tolist())
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    return None if str(value) in _NULLS else value


def as_cell(value: object) -> str:
    """Returns any value as the text of a cell. A list or a dict is written as JSON."""
    value = plain(value)
    if isinstance(value, str):
        # JSON can spell half of an emoji, which UTF-8 cannot.
        return value.strip() if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value.strip())
    if isinstance(value, bool | int | float | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def parse_number(cell: str, decimal_comma: bool = False) -> float | None:
    """Returns the cell's finite value, or None. `decimal_comma` settles whether 1,234 is near 1 or 1000."""
    cell = cell.replace("−", "-")
    if _DECIMAL_COMMA.fullmatch(cell) and (decimal_comma or not _GROUPED.fullmatch(cell)):
        cell = re.sub(r"[.\s]", "", cell).replace(",", ".")
    elif _GROUPED.fullmatch(cell):
        cell = re.sub(r"[,\s'’]", "", cell)
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None
