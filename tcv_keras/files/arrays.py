"""Writes an array that need not fit in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tcv_keras.files.writing import staged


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
