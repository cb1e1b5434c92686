"""Batches of texts whose size in memory is bounded."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Row = TypeVar("Row", str, tuple[str, ...])


def batches(rows: Iterable[Row], most_texts: int = 256, most_characters: int = 200_000) -> Iterator[list[Row]]:
    """Groups texts, or tuples of them, in order."""
    batch: list[Row] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, row)) if isinstance(row, tuple) else len(row)
        if len(batch) == most_texts or characters >= most_characters:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
