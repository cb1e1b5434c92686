"""Spells rows as lines of JSON."""

import json
from collections.abc import Iterator

# These three characters end a line for some readers, and `json.dumps` does not escape them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_ITEMS_A_PIECE = 1000


def json_line(row: object) -> str:
    return json.dumps(row, ensure_ascii=False, default=str).translate(_LINE_ENDS)


def json_pieces(row: object) -> Iterator[str]:
    """Yields `json_line(row)` in pieces, since a dict that ends in a long list can spell out to gigabytes."""
    key, items = next(reversed(row.items()), (None, None)) if isinstance(row, dict) else (None, None)
    if not isinstance(row, dict) or not isinstance(items, list) or len(items) <= _ITEMS_A_PIECE:
        yield json_line(row)
        return
    yield json_line(row | {key: []}).removesuffix("]}")
    for start in range(0, len(items), _ITEMS_A_PIECE):
        yield (", " if start else "") + json_line(items[start : start + _ITEMS_A_PIECE])[1:-1]
    yield "]}"
