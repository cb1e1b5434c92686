"""Reads and writes word vectors in the word2vec, GloVe and fastText formats."""

import io
import itertools
import logging
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.files.writing import staged
from tcv_keras.tables.text_files import open_bytes

_LOG = logging.getLogger(__name__)

_FORMATS = "Give word2vec (text or binary), GloVe or fastText .vec vectors, gzipped or not."
_OTHER_FILES = {
    b"PK\x03\x04": "is a zip archive: unpack it, and give one of the files inside.",
    b"\xba\x16\x4f\x2f": "is a fastText model: give the .vec file that is published beside it.",
    b"\x80": "looks like a pickled gensim model: write it out with save_word2vec_format.",
}
_PROBE_BYTES = 1 << 16
_MOST_TOKEN_BYTES = 4096


def read_vectors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each token with its float32 vector, in file order, holding one at a time."""
    with open_bytes(path) as stream:
        start = stream.read(_PROBE_BYTES)
        for magic, advice in _OTHER_FILES.items():
            if start.startswith(magic):
                raise InputError(f"{path} {advice}")
        header = re.match(rb"(?:\xef\xbb\xbf)?(\s*(\d+)[ \t]+([1-9]\d*)[ \t\r]*\n)?", start)
        assert header  # Every part of the pattern is optional.
        stream.seek(header.end())
        body = start[header.end() :]
        promised, size = (int(header[2]), int(header[3])) if header[1] else (None, _glove_size(path, body))
        if promised is not None and not _is_text(body, size):
            entries = _binary_entries(path, stream, size)
        else:
            entries = _text_entries(path, stream, size, first_line=2 if header[1] else 1)
        count = damaged = 0
        for count, (key, vector) in enumerate(entries, start=1):
            token = key.decode(errors="replace")  # The word2vec tool cuts long tokens in mid-character.
            if "\ufffd" in token:
                damaged += 1
            if not np.isfinite(vector).all():
                raise InputError(f"{path}: vector {count}, of {token[:40]!r}, is not finite. Remove it.")
            yield token, vector
    if promised not in (None, count):
        raise InputError(f"{path} holds {count} vectors but its first line says {promised}: download it again.")
    if not count:
        raise InputError(f"{path} holds no vectors. {_FORMATS}")
    if damaged:
        _LOG.warning("%s: %d tokens hold bytes that are not UTF-8.", path, damaged)


def write_word2vec(path: Path, keys: Sequence[str], vectors: np.ndarray) -> None:
    """Writes the text format, with enough digits to give the same float32 values back."""
    if vectors.ndim != 2 or len(keys) != len(vectors):
        raise ValueError(f"{len(keys)} keys do not fit vectors of shape {vectors.shape}")
    numbers = " %.9g" * vectors.shape[1]
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as stream:
        stream.write(f"{len(keys)} {vectors.shape[1]}\n")
        for key, vector in zip(keys, vectors, strict=True):
            stream.write(re.sub(r"\s", "_", key) + numbers % tuple(vector.tolist()) + "\n")


def _trailing_numbers(line: bytes) -> int:
    fields = reversed(line.split()[1:])
    is_number = re.compile(rb"[-+]?([\d.]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE).fullmatch
    return sum(1 for _ in itertools.takewhile(is_number, fields))


def _glove_size(path: Path, start: bytes) -> int:
    """Takes the median size of the first lines, as a token such as "route 66" ends in a number."""
    sizes = [_trailing_numbers(line) for line in start.split(b"\n")[:20] if line.strip()]
    size = statistics.median_low(sizes or [0])
    if size < 2:
        raise InputError(f"{path} does not hold word vectors. {_FORMATS}")
    return size


def _is_text(start: bytes, size: int) -> bool:
    """Whether vectors are written as text. Raw floats never spell a line of numbers, and text has no control bytes."""
    first_line = start.lstrip().partition(b"\n")[0]
    has_raw_bytes = re.search(rb"[\x00-\x08\x0e-\x1f]", start) is not None
    return _trailing_numbers(first_line) >= size or (start.isascii() and not has_raw_bytes)


def _text_entries(path: Path, lines: Iterable[bytes], size: int, first_line: int) -> Iterator[tuple[bytes, np.ndarray]]:
    for number, line in enumerate(lines, start=first_line):
        # The line is split from the right at ASCII spaces, because a token may hold spaces or be a no-break space.
        fields = line.rsplit(maxsplit=size)
        if not fields:
            continue
        if len(fields) == size and line[:1].isspace():
            fields.insert(0, b" ")
        try:
            vector = np.array(fields[1:], dtype=np.float32).reshape(size)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number} is not a token and {size} numbers: the file is cut short or damaged. "
                "Download it again."
            ) from error
        yield fields[0], vector


def _binary_entries(path: Path, stream: io.BufferedIOBase, size: int) -> Iterator[tuple[bytes, np.ndarray]]:
    buffer, position = b"", 0
    while block := stream.read(1 << 20):
        buffer, position = buffer[position:] + block, 0
        while (space := buffer.find(b" ", position, position + _MOST_TOKEN_BYTES)) >= 0:
            end = space + 1 + 4 * size
            if end > len(buffer):
                break
            yield buffer[position:space].lstrip(b"\n"), np.frombuffer(buffer[space + 1 : end], "<f4").copy()
            position = end
        if space < 0 and len(buffer) - position > _MOST_TOKEN_BYTES:
            break
    if buffer[position:].strip():
        raise InputError(f"{path} is cut short or damaged: download it again. {_FORMATS}")
