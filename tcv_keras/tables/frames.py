"""Reads a data frame of any library, or a dict of columns."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.files.cache import cache_dir, lock_file, remove, value_digest
from tcv_keras.files.writing import staged
from tcv_keras.tables.cells import as_cell

Frame = Any  # Data frames have no type here, because none of their libraries is a dependency.


def is_frame(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "column_names")


def frame_rows(frame: Frame) -> Iterator[dict[str, Any]]:
    """Each row's values by the name of their column."""
    names = list(frame if isinstance(frame, Mapping) else getattr(frame, "column_names", None) or frame.columns)
    columns = [frame[name] for name in names]
    # pandas gives a frame for a name that two columns have.
    if any(isinstance(each, str | bytes) or is_frame(each) or not isinstance(each, Iterable) for each in columns):
        raise InputError(f"This {type(frame).__name__} is not a table. Give each column its own name and a list.")
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"The columns of this {type(frame).__name__} differ in length. Give a value for each row.")
    return (dict(zip(map(str, names), values, strict=True)) for values in zip(*columns, strict=True))


def frame_digest(frame: Frame) -> str:
    return value_digest([{name: as_cell(value) for name, value in row.items()} for row in frame_rows(frame)])


@contextlib.contextmanager
def frame_as_file(frame: Frame) -> Iterator[Path]:
    """Yields a private copy of the frame, for a setting that a run records as a path, and deletes it afterwards.

    The same rows give the same path, so that an interrupted run can resume. Parallel jobs therefore share a copy, and
    the last one to finish empties the folder, which also removes what a killed process has left.
    """
    import fcntl

    import polars as pl

    path = cache_dir("frames") / f"{frame_digest(frame)[:20]}.parquet"
    with lock_file("frames").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        try:
            rows = [{name: as_cell(value) for name, value in row.items()} for row in frame_rows(frame)]
            with staged(path) as draft:
                pl.DataFrame(rows).write_parquet(draft)
                draft.chmod(0o600)
            yield path
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for copy in path.parent.iterdir():
                    remove(copy)
