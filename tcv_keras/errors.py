"""The one exception that users are meant to see."""

import contextlib
import re
from collections.abc import Iterator

# What is quoted, such as a command or a user's own text, stays as it is.
_FLAG = re.compile(r"""`[^`]*`|(?<!\w)'[^']*'|(?<![\w/-])--([a-z][a-z_]+)(?:=('[^']*'|\S*[^\s.,;:)]))?""")
_SWITCHES = ("overwrite", "portable", "explain")
_ARGUMENTS = {"labels": "classes", "nearest": "count"}


class InputError(ValueError):
    """Something the user can put right. The message is one line, and says what to do."""

    with_flags: str | None = None  # The message for a command, where `naming_arguments` has changed it.


@contextlib.contextmanager
def naming_arguments() -> Iterator[None]:
    """Around what a Python program calls, so that an error says `kb="none"` where a command's says --kb=none."""
    try:
        yield
    except InputError as error:
        error.with_flags = error.with_flags or str(error)
        error.args = (_FLAG.sub(_as_argument, error.with_flags),)
        raise


def _as_argument(match: re.Match[str]) -> str:
    name, value = match.groups()
    if name is None:
        return match[0]
    if name.startswith("no") or name in _SWITCHES:
        return f"`{name.removeprefix('no')}={name in _SWITCHES}`"
    name = _ARGUMENTS.get(name, name)
    if value is None:
        return f"`{name}`"
    is_bare = re.fullmatch(r"[\d.]+|[A-Z]+|'.*'", value)  # A number, a placeholder, or quoted already.
    return f"`{name}={ {'yes': True, 'no': False}.get(value, value if is_bare else repr(value)) }`"
