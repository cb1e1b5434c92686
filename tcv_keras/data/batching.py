"""Batches of texts whose size in memory is bounded."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_MOST_TEXTS = 256
_MOST_CHARACTERS = 200_000

Row = TypeVar("Row", str, tuple[str, ...])


def batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Groups texts, or tuples of them, in order."""
    batch: list[Row] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += len(row) if isinstance(row, str) else sum(map(len, row))
        if len(batch) == _MOST_TEXTS or characters >= _MOST_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
