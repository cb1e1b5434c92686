"""Opens a user's file, gzipped or not, as bytes or as text."""

import contextlib
import functools
import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import charset_normalizer

from tcv_keras.errors import InputError

logger = logging.getLogger(__name__)

# Left to choose among all code pages, the detector takes English with a few accents for Baltic or Czech.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCK_BYTES = 1 << 20


def format_suffix(path: Path) -> str:
    """Returns ".csv" for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Yields the file's unpacked bytes, and turns a failure to read them into an `InputError`."""
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}: check the path.")
    try:
        with path.open("rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or damaged ({error}): download or copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}): check its permissions.") from error


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Yields the file as text whose lines end in "\\n". Bytes that do not decode become U+FFFD."""
    with open_bytes(path) as stream:
        status = path.stat()
        encoding = _encoding(path, (status.st_size, status.st_mtime_ns))
        yield io.TextIOWrapper(stream, encoding=encoding, errors="replace")


@functools.lru_cache(maxsize=8)
def _encoding(path: Path, version: tuple[int, int]) -> str:
    """Is remembered for each `version` of a file, because readers open a file more than once."""
    with open_bytes(path) as stream:
        block = _telling_block(stream)
    # The detector takes UTF-8 with a few rare characters for Windows-1252, but valid UTF-8 is no accident.
    if b"\0" not in block and block.decode(errors="ignore").encode() == block:
        return "utf_8_sig"
    match = charset_normalizer.from_bytes(
        block, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8.")
    if match.encoding == "cp1252":
        logger.info("%s is not UTF-8: reading it as Windows-1252.", path)
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _telling_block(stream: io.BufferedReader | gzip.GzipFile) -> bytes:
    """Returns the first block that is not plain ASCII, ending on a whole character."""
    while block := stream.read(_BLOCK_BYTES):
        if not block.isascii() or b"\0" in block:
            tail = [block[-1:]]
            while tail[-1][-1:] >= b"\x80":
                tail.append(stream.read(4))
            return block + b"".join(tail[1:])
    return b""
