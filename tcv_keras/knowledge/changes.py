"""The sheet of proposed changes to a list, which `kb check` writes. Only the rows that a person accepts are read."""

from pathlib import Path

from tcv_keras.errors import InputError
from tcv_keras.tables.labels import tick
from tcv_keras.tables.table import Table

COLUMNS = ("accept", "change", "name", "category", "texts", "example")
ADD, REMOVE = "add", "remove"


def is_sheet_of_changes(table: Table) -> bool:
    return set(COLUMNS[:4]) <= {name.casefold() for name in table.header or ()}


def accepted_changes(path: Path, table: Table) -> tuple[list[tuple[str, str]], list[str]]:
    """The names to add, each with its concept, and the terms to remove."""
    header = [name.casefold() for name in table.header or ()]
    added, removed = [], []
    for row in table.rows:
        accept, change, name, concept = (row.cell(header.index(column)) for column in COLUMNS[:4])
        if (mark := tick(accept)) is None:
            raise InputError(f"{path}, {row.place}: write yes or no under accept, and not {accept[:40]!r}.")
        if not mark:
            continue
        if not name or change.casefold() not in (ADD, REMOVE) or (change.casefold() == ADD and not concept):
            raise InputError(f"{path}, {row.place}: give a name and the change {REMOVE}, or {ADD} with a category.")
        if change.casefold() == ADD:
            added.append((name, concept))
        else:
            removed.append(name)
    if not added and not removed:
        raise InputError(f"{path} has no accepted row. Write yes under accept for each change that you want.")
    return added, removed
