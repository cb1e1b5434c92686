"""Writes files so that a crash or a full disk cannot leave one half done."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

# These three characters end a line for some readers, and `json.dumps` does not escape them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_ITEMS_A_PIECE = 1000

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path to create, as a file or a folder, which becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The draft is made beside the target, because a rename is atomic only within one file system.
    scratch = Path(tempfile.mkdtemp(prefix=".staging-", dir=target.parent))
    try:
        draft = scratch / target.name
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(scratch / f"{target.name}.replaced")
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_json(path: Path, value: object) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_rows(path: Path, blocks: Iterable[np.ndarray], width: int) -> None:
    """Writes blocks [rows, width] as one float32 array. NumPy leaves room in the header for any row count."""
    with staged(path) as draft, draft.open("wb") as stream:

        def write_header(rows: int) -> None:
            stream.seek(0)
            np.lib.format.write_array_header_1_0(
                stream, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
            )

        write_header(0)
        written = sum(stream.write(block.astype("<f4").tobytes()) for block in blocks)
        write_header(written // (4 * width))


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
