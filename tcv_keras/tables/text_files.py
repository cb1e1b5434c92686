"""Opens a user's file, gzipped or not, as bytes or as text."""

import codecs
import contextlib
import contextvars
import dataclasses
import functools
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

from tcv_keras.errors import InputError

ONE_COLUMN = "none"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}

_LOG = logging.getLogger(__name__)

MOST_TEXT_CHARACTERS = 20_000_000
MOST_LINE_CHARACTERS = 45_000_000  # Room for a pair of texts.
_BLOCK_BYTES = 1 << 16
_START_CHARACTERS = 1 << 18
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_OVERRULED = "%s is valid UTF-8, so it is not read as %s: %r. If that looks wrong, save the file as UTF-8."
_GUESS = (
    "%s is not UTF-8, and is read as %s: %r. If that looks wrong, give its --encoding, "
    "such as cp1252 (Western), cp1250 (Polish, Czech), cp1251 (Cyrillic), or utf-8 if it is only damaged."
)


@dataclasses.dataclass(frozen=True)
class Dialect:
    """None leaves a point to be read from the file."""

    encoding: str | None = None
    separator: str | None = None  # One character, or ONE_COLUMN.
    header: bool | None = None
    sheet: str | None = None  # A sheet's name, or several with commas between them.


_NOTHING_SAID = Dialect()
_CURRENT = contextvars.ContextVar("dialect", default=_NOTHING_SAID)


def current_dialect() -> Dialect:
    return _CURRENT.get()


@contextlib.contextmanager
def reading_as(
    encoding: str | None = None, separator: str | None = None, header: bool | None = None, sheet: str | None = None
) -> Iterator[None]:
    """Files that this thread reads within the block are read so. Without arguments, nothing is assumed of them."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding cannot be {encoding!r}. Give a name such as utf-8, cp1251 or cp949.") from None
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator.lower(), separator.lower() if separator[1:] else separator)
        if separator != ONE_COLUMN and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(f"--separator cannot be {separator!r}. Give one character, tab, or none for one column.")
    if header not in (None, True, False):
        raise InputError(f"--header cannot be {header!r}. Give True or False.")
    if not isinstance(sheet, str | None):
        raise InputError(f"--sheet cannot be {sheet!r}. Give the name of a sheet.")
    token = _CURRENT.set(Dialect(encoding or None, separator, header, sheet or None))
    try:
        yield
    finally:
        _CURRENT.reset(token)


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
def open_text(path: Path, exactly: bool = False) -> Iterator[TextIO]:
    """Yields the file as text, whose lines end in "\\n" unless `exactly`. Bytes that do not decode become U+FFFD."""
    with open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, file_encoding(path), "replace", newline="" if exactly else None)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not in that encoding ({error}). Correct --encoding, or leave it out."
            ) from error


def file_encoding(path: Path) -> str:
    """The encoding in which the file is read."""
    return _encoding(path, _version(path), current_dialect().encoding)


def read_lines(path: Path, exactly: bool = False) -> Iterator[str]:
    with open_text(path, exactly) as stream:
        yield from checked_lines(stream, str(path), _version(path))


def read_start(path: Path) -> str:
    """Returns enough whole lines to judge the file by."""
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line)) > _START_CHARACTERS:
            break
    start = "".join(lines)
    if len(_CONTROL_CHARACTER.findall(start[:_START_CHARACTERS])) > 0.05 * len(start):
        raise InputError(f"{path} is not a text file: save it as CSV in UTF-8, or name its --encoding.")
    return start


def checked_lines(stream: TextIO, source: str, version: object = None) -> Iterator[str]:
    """Warns of the first line with lost characters, and refuses one that is too long before it is all in memory."""
    is_whole = True
    for number, line in enumerate(iter(functools.partial(stream.readline, MOST_LINE_CHARACTERS), ""), start=1):
        if len(line) == MOST_LINE_CHARACTERS:
            raise too_long(f"{source}, line {number}")
        if is_whole and "\ufffd" in line:
            is_whole = False
            _warn_of_lost_characters(f"{source}, line {number}", _excerpt(line, "\ufffd"), version)
        yield line.removeprefix("\ufeff")


def too_long(place: str) -> InputError:
    return InputError(f"{place}: split this text of over {MOST_TEXT_CHARACTERS:,} characters.")


def _version(path: Path) -> tuple[int, int]:
    """Readers open a file more than once, and what is found or said of it holds until it changes."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=8)
def _warn_of_lost_characters(place: str, excerpt: str, version: object) -> None:
    _LOG.warning("%s has unreadable characters: %r. Correct them, or name the right --encoding.", place, excerpt)


def _excerpt(text: str, pattern: str) -> str:
    """The part of a line around the pattern's first match."""
    at = match.start() if (match := re.search(pattern, text)) else 0
    return re.split("[\r\n]", text[max(at - 40, text.rfind("\n", 0, at) + 1) : at + 40].lstrip())[0]


@functools.lru_cache(maxsize=8)
def _encoding(path: Path, version: object, given: str | None) -> str:
    with open_bytes(path) as stream:
        blocks = iter(functools.partial(stream.read, _BLOCK_BYTES), b"")
        # Plain ASCII says nothing about an encoding, so the sample starts at the first block that has more.
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        sample += stream.read(2 * _BLOCK_BYTES)
    guess = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    found = codecs.lookup(guess["encoding"] or "utf-8").name
    is_utf8 = found.startswith("utf-8") and not sample.isascii() and guess["encoding"]
    # One --encoding holds for all the files of a command, and must not garble those among them that are UTF-8.
    if given and not is_utf8:
        return given
    excerpt = _excerpt(sample.decode(found, "replace"), r"[^\0-\x7f]")
    if given and not given.lower().startswith("u"):
        _LOG.warning(_OVERRULED, path, given, excerpt)
    elif not found.startswith("utf") and not sample.isascii():
        _LOG.warning(_GUESS, path, found, excerpt)
    return "utf-8-sig" if found == "utf-8" else found
