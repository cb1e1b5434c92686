"""Opens a user's file, gzipped or not, as bytes or as text."""

import codecs
import contextlib
import functools
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import charset_normalizer

from tcv_keras.errors import InputError
from tcv_keras.files.dialect import current_dialect

logger = logging.getLogger(__name__)

# Left to choose among all code pages, the detector takes English with a few accents for Baltic or Czech.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
MOST_TEXT_CHARACTERS = 20_000_000
MOST_LINE_CHARACTERS = 45_000_000  # Room for a pair of texts.
_BLOCK_BYTES = 1 << 20
_START_CHARACTERS = 1 << 18
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
# Windows-1252 for a capital with an accent and a closing quotation mark is, by chance, UTF-8 for a foreign letter.
_NO_ACCIDENT = re.compile(r"[^\0-\x7f\ufffd](?<![A-Za-z][\u0180-\u07ff])")
_OVERRULED = "%s is valid UTF-8, so it is not read as %s: %r. If that looks wrong, save the file as UTF-8."
_GUESS = (
    "%s is not UTF-8, so it is read as Windows-1252: %r. If that looks wrong, give its --encoding, "
    "such as cp1250 (Polish, Czech), cp1251 (Cyrillic) or cp949 (Korean)."
)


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
        try:
            yield io.TextIOWrapper(stream, _encoding(path, _version(path), current_dialect().encoding), "replace")
        except UnicodeError as error:
            raise InputError(
                f"{path} is not in that encoding ({error}). Correct --encoding, or leave it out."
            ) from error


def read_lines(path: Path) -> Iterator[str]:
    with open_text(path) as stream:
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
    logger.warning("%s has unreadable characters: %r. Correct them, or name the right --encoding.", place, excerpt)


def _excerpt(text: str, pattern: str) -> str:
    """The part of a line around the pattern's first match."""
    at = match.start() if (match := re.search(pattern, text)) else 0
    return text[max(at - 40, text.rfind("\n", 0, at) + 1) : at + 40].splitlines()[0]


@functools.lru_cache(maxsize=8)
def _encoding(path: Path, version: object, given: str | None) -> str:
    with open_bytes(path) as stream:
        blocks = iter(functools.partial(stream.read, _BLOCK_BYTES), b"")
        block = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        block += stream.read(2 * (b"\xd8" <= block[-1:] <= b"\xdb"))  # The rest of an emoji in UTF-16.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(block)
    # Valid UTF-8 is no accident, so it outweighs a few bad bytes, and an --encoding that is meant for another file.
    bad = text.count("\ufffd") - block.count("\ufffd".encode())
    good = len(_NO_ACCIDENT.findall(text))
    if b"\0" not in block and (good and not bad if given else good >= bad):
        if given and not given.lower().startswith("u"):
            logger.warning(_OVERRULED, path, given, _excerpt(text, r"[^\0-\x7f]"))
        return "utf_8_sig"
    if given:
        return given
    possible = ENCODINGS if b"\0" in block or block[:2] in (codecs.BOM_BE, codecs.BOM_LE) else ["cp1252"]
    match = charset_normalizer.from_bytes(block, cp_isolation=possible, threshold=1, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8: name its --encoding, or save it as CSV in UTF-8.")
    if match.encoding == "cp1252":
        logger.warning(_GUESS, path, _excerpt(str(match), r"[^\0-\x7f]"))
    return match.encoding
