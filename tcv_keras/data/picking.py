"""The rows of our own sheets that were not drawn at random, which training recognises.

Most texts of the first sheet, which `discover` writes, are typical of their groups. An audit has only texts that a
model routed. Both kinds teach much and would flatter any score, so training holds out only the other rows.
"""

import dataclasses

from tcv_keras.data.examples import Dataset
from tcv_keras.errors import InputError
from tcv_keras.tables.table import Table

_PICKED = "picked"
FIRST_SHEET_COLUMNS = ("text", "label", "group", _PICKED)
AS_TYPICAL, AS_ROUTED, AT_RANDOM = "as typical", "as routed", "at random"
AUDIT_COLUMNS = ("run", "threshold", "routed")  # These say by which run a row was drawn, how, and from how many texts.
FEWEST_RANDOM_ROWS = 10


def read_picked_places(table: Table, name: str) -> tuple[Table, dict[str, str]]:
    """Returns the table, whose rows can still be read, and how each row that is not random was picked, by its place."""
    header = [title.casefold() for title in table.header or ()]
    is_audit, column = set(AUDIT_COLUMNS) <= set(header), [*header, _PICKED].index(_PICKED)
    if not is_audit and (column == len(header) or AS_TYPICAL not in map(str.casefold, table.values(column))):
        return table, {}
    rows = list(table.rows)
    places = [f"{name}, {row.place}" for row in rows if is_audit or row.cell(column).casefold() == AS_TYPICAL]
    picked = dict.fromkeys(places, AS_ROUTED if is_audit else AS_TYPICAL)
    return dataclasses.replace(table, rows=iter(rows)), picked


def has_first_sheet(dataset: Dataset) -> bool:
    """Such a sheet has a single text of many a class, which elsewhere is more likely a misspelt label."""
    return AS_TYPICAL in dataset.picked.values()


def check_random_rows(dataset: Dataset) -> None:
    """Refuses data in which a figure would rest on texts that were not drawn at random."""
    train, tested = dataset.train, dataset.test or dataset.train.take([])
    if not dataset.test_is_checked and any(tested.place(row) in dataset.picked for row in range(len(tested))):
        raise InputError("The test texts were not picked at random, and would flatter the score. Train on them.")
    if (others := sum(train.place(row) not in dataset.picked for row in range(len(train)))) < FEWEST_RANDOM_ROWS:
        raise InputError(
            f"Only {others} of the labelled rows of {dataset.name} were picked at random, which the score needs. "
            f"Label at least {FEWEST_RANDOM_ROWS}."
        )
