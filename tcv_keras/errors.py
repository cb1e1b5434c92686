"""The one exception that users are meant to see, and how a message names an option or lists names."""

import shlex
from collections.abc import Iterable

_KEYWORDS = {"labels": "classes", "nearest": "count"}  # These two flags have other names in Python.
_MOST_LISTED = 12

is_command = False  # A command sets this when it starts. It is false in a user's own program.


class InputError(ValueError):
    """Something that the user can put right. The message is one line, and says what to do.

    >>> try:
    ...     tcv_keras.load("no/such/run")
    ... except tcv_keras.InputError as error:
    ...     print(error)
    no/such/run is not a run folder: it has no config.json. Give the folder that `tcv train` wrote.
    """


def option(name: str, value: object = None) -> str:
    """An option as the user would write it: `--kb=none` in a command, and `kb='none'` in Python."""
    if not is_command:
        keyword = _KEYWORDS.get(name, name)
        return f"`{keyword}`" if value is None else f"`{keyword}={value!r}`"
    if value is None or value is True:
        return f"--{name}"
    return f"--no{name}" if value is False else f"--{name}={shlex.quote(str(value))}"


def listed(items: Iterable[str]) -> str:
    """The first few items for a message, and the number of the others."""
    every = list(items)
    rest = f" and {len(every) - _MOST_LISTED:,} more" if len(every) > _MOST_LISTED else ""
    return ", ".join(item[:80] for item in every[:_MOST_LISTED]) + rest
