"""Batches of texts whose size in memory is bounded."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

Row = TypeVar("Row", str, tuple[str, ...])

# A graph takes several hundred bytes of memory for each byte of text, so it reads no more of one text than this.
MOST_TEXT_BYTES = 2_000_000

_MOST_TEXTS, _MOST_CHARACTERS = 256, 200_000
_ENCODED_CHARACTERS = 3_000  # An encoder is fastest while the states of a batch fit in the processor's cache.
_BATCHES_PER_STRETCH = 16
_FREE_PADDING = 5_000  # Padding by this many characters costs less than one more batch would.


def within_limit(text: str) -> str:
    """The text's first `MOST_TEXT_BYTES`. A warning tells of a longer one."""
    if 4 * len(text) <= MOST_TEXT_BYTES or len(data := text.encode("utf-8", "surrogatepass")) <= MOST_TEXT_BYTES:
        return text
    message = "Only the first %g MB are read of the text that starts with %r. Split it to have it all read."
    logging.getLogger(__name__).warning(message, MOST_TEXT_BYTES / 1e6, text[:40])
    return data[:MOST_TEXT_BYTES].decode(errors="ignore")


def batches(
    rows: Iterable[Row], most_texts: int = _MOST_TEXTS, most_characters: int = _MOST_CHARACTERS
) -> Iterator[list[Row]]:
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


def stretches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Groups rows several `batches` at a time, which is enough to sort by length and little to hold in memory."""
    return batches(rows, _BATCHES_PER_STRETCH * _MOST_TEXTS, _BATCHES_PER_STRETCH * _MOST_CHARACTERS)


def batches_by_length(lengths: Sequence[int], for_encoder: bool = False) -> Iterator[list[int]]:
    """Groups the numbers of rows, the shortest first, so that padding each batch at most doubles it."""
    batch: list[int] = []
    characters, most = 0, _ENCODED_CHARACTERS if for_encoder else _MOST_CHARACTERS
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_wasteful = len(batch) * lengths[row] > 2 * characters + _FREE_PADDING
        if is_wasteful or len(batch) == _MOST_TEXTS or characters >= most:
            yield batch
            batch, characters = [], 0
        batch.append(row)
        characters += lengths[row]
    if batch:
        yield batch
