"""Numbers as people write them in tables."""

import math
import re

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,\s'’]\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+),\d+")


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
