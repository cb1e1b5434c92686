"""Works through more text than memory holds."""

import array
import concurrent.futures
import contextlib
import copy
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from tcv_keras.files.cache import cache_dir

MOST_CHARACTERS_IN_MEMORY = 20_000_000

Source = TypeVar("Source")
Piece = TypeVar("Piece")


class _File:
    """A temporary file of strings. It has no name, so that it vanishes however the process ends."""

    def __init__(self) -> None:
        # The file goes in the cache, because the system's temporary folder is often in memory.
        self.stream = tempfile.TemporaryFile(dir=cache_dir("spool"))  # noqa: SIM115
        self.starts = array.array("q", [0])
        weakref.finalize(self, self.stream.close)

    def append(self, text: str) -> None:
        self.starts.append(self.starts[-1] + self.stream.write(text.encode("utf-8", "surrogatepass")))

    def read(self, row: int) -> str:
        start, end = self.starts[row], self.starts[row + 1]
        return os.pread(self.stream.fileno(), end - start, start).decode("utf-8", "surrogatepass")


class Spool(Sequence[str]):
    """A sequence of strings on disk. Indexed by a slice or an array of rows, it gives a view of the same file."""

    def __init__(self, file: _File) -> None:
        file.stream.flush()
        self._file, self._rows = file, np.arange(len(file.starts) - 1)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return (self._file.read(int(row)) for row in self._rows)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self._file.read(self._rows[rows])
        view = copy.copy(self)
        view._rows = self._rows[rows]
        return view


class Collector:
    """Gathers strings into a list or, once there is too much text, a `Spool`."""

    def __init__(self) -> None:
        self._held: list[str] | _File = []
        self._characters = 0

    def append(self, text: str) -> None:
        self._held.append(text)
        self._characters += len(text)
        if self._characters > MOST_CHARACTERS_IN_MEMORY and isinstance(self._held, list):
            texts, self._held = self._held, _File()
            for earlier in texts:
                self._held.append(earlier)

    def done(self) -> Sequence[str]:
        return self._held if isinstance(self._held, list) else Spool(self._held)


@contextlib.contextmanager
def gathered(items: Iterable[Piece]) -> Iterator[Iterator[Piece]]:
    """Takes all the items at once, and yields an iterator over them. They wait in a file that has no name."""
    with tempfile.TemporaryFile(dir=cache_dir("spool")) as stream:
        count = sum(1 for item in items if stream.write(pickle.dumps(item)))
        stream.seek(0)
        yield (pickle.load(stream) for _ in range(count))


def read_ahead(read: Callable[[Source], Piece], sources: Iterable[Source]) -> Iterator[Piece]:
    """Maps `read` over the sources in another thread, one piece ahead. `Executor.map` would hold every piece."""
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        current = None
        for source in sources:
            following = reader.submit(read, source)
            if current:
                yield current.result()
            current = following
        if current:
            yield current.result()
