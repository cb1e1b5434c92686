"""What the user has said about how their files are written. It holds for every file that a command reads."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

from tcv_keras.errors import InputError

ONE_COLUMN = "none"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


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
