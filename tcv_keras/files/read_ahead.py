"""Reading the next piece of input while the last one is in use."""

import concurrent.futures
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Source = TypeVar("Source")
Piece = TypeVar("Piece")


def read_ahead(read: Callable[[Source], Piece], sources: Iterable[Source]) -> Iterator[Piece]:
    """Like `map`, in another thread and one piece ahead. `Executor.map` would hold every piece at once."""
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        current = None
        for source in sources:
            following = reader.submit(read, source)
            if current:
                yield current.result()
            current = following
        if current:
            yield current.result()
