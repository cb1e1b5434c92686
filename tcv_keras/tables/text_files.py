"""Opens a user's file, gzipped or not, as bytes or as text."""

import codecs
import contextlib
import dataclasses
import functools
import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import chardet

from tcv_keras.errors import InputError, option

ONE_COLUMN = "none"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}

_LOG = logging.getLogger(__name__)

MOST_TEXT_CHARACTERS = 20_000_000
MOST_LINE_CHARACTERS = 45_000_000  # One line must have room for a pair of texts.
_BLOCK_BYTES = 1 << 16
_START_CHARACTERS = 1 << 18
_DATA_ENDING = re.compile(
    r"\.(csv|tsv|txt|xlsx|xlsm|xls|json|jsonl|ndjson|parquet|ya?ml|mbox|eml)(\.gz)?$", re.IGNORECASE
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")


@dataclasses.dataclass(frozen=True)
class Dialect:
    """What the user has said about how a file is written. Whatever is None is worked out from the file."""

    encoding: str | None = None
    separator: str | None = None  # This is one character, or ONE_COLUMN.
    header: bool | None = None
    sheet: str | None = None  # Several names may be given, with commas between them.

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> "Dialect":
        """The dialect that `keywords` such as `encoding` state, which are removed from the dict."""
        return cls(*(keywords.pop(field.name, None) for field in dataclasses.fields(cls)))

    def __post_init__(self) -> None:
        encoding, separator = self.encoding or None, self.separator
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise _invalid("encoding", encoding, "a name such as utf-8, cp1251 or cp949") from None
        if separator is not None:
            separator = _SEPARATOR_NAMES.get(separator.lower(), separator.lower() if separator[1:] else separator)
            if separator != ONE_COLUMN and (len(separator) != 1 or separator in '"\r\n'):
                raise _invalid("separator", separator, "one character, tab, or none for one column")
        if self.header not in (None, True, False):
            raise _invalid("header", self.header, "True or False")
        if not isinstance(self.sheet, str | None):
            raise _invalid("sheet", self.sheet, "the name of a sheet")
        for name, value in {"encoding": encoding, "separator": separator, "sheet": self.sheet or None}.items():
            object.__setattr__(self, name, value)


UNSTATED = Dialect()


def _invalid(name: str, value: object, wanted: str) -> InputError:
    return InputError(f"{option(name)} cannot be {value!r}. Give {wanted}.")


def names_a_file(text: str) -> bool:
    """Says whether a text is really the name of a data file.

    One word such as "inbox.csv" always is. "See the attached invoice.csv" is only if there is such a file.
    """
    # Path.is_file would raise an error for a long text.
    return bool(_DATA_ENDING.search(text[-20:])) and (len(text.split()) == 1 or os.path.isfile(text))  # noqa: PTH113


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
def open_text(path: Path, dialect: Dialect, exactly: bool = False) -> Iterator[TextIO]:
    """Yields the file as text, whose lines end in "\\n" unless `exactly`. Bytes that do not decode become U+FFFD."""
    with open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, file_encoding(path, dialect), "replace", newline="" if exactly else None)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not in that encoding ({error}). Correct {option('encoding')}, or leave it out."
            ) from error


def file_encoding(path: Path, dialect: Dialect) -> str:
    """The encoding in which the file is read."""
    return _encoding(path, _version(path), dialect.encoding)


def read_lines(path: Path, dialect: Dialect, exactly: bool = False) -> Iterator[str]:
    with open_text(path, dialect, exactly) as stream:
        yield from checked_lines(stream, str(path), _version(path))


def read_start(path: Path, dialect: Dialect) -> str:
    """Returns enough whole lines to judge the file by."""
    lines, size = [], 0
    for line in read_lines(path, dialect):
        lines.append(line)
        if (size := size + len(line)) > _START_CHARACTERS:
            break
    start = "".join(lines)
    if len(_CONTROL_CHARACTER.findall(start[:_START_CHARACTERS])) > 0.05 * len(start):
        raise InputError(f"{path} is not a text file: save it as CSV in UTF-8, or give {option('encoding')}.")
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
    """Returns the file's size and time of change, which are the key for remembering its encoding and warnings."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=8)
def _warn_of_lost_characters(place: str, excerpt: str, version: object) -> None:
    advice = f"Correct them, or name the right encoding with {option('encoding')}."
    _LOG.warning("%s has unreadable characters: %r. %s", place, excerpt, advice)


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
    # The user gives one encoding for all files, and it must not garble those among them that are UTF-8.
    if given and not is_utf8:
        return given
    excerpt = _excerpt(sample.decode(found, "replace"), r"[^\0-\x7f]")
    if given and not given.lower().startswith("u"):
        _LOG.warning(
            "%s is valid UTF-8, so it is not read as %s: %r. If that looks wrong, save the file as UTF-8.",
            path,
            given,
            excerpt,
        )
    elif not found.startswith("utf") and not sample.isascii():
        _LOG.warning(
            "%s is not UTF-8, and is read as %s: %r. If that looks wrong, name the right encoding with %s, "
            "such as cp1252 (Western), cp1250 (Polish, Czech), cp1251 (Cyrillic), or utf-8 if it is only damaged.",
            path,
            found,
            excerpt,
            option("encoding"),
        )
    return "utf-8-sig" if found == "utf-8" else found
