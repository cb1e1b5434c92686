"""Takes the texts, labels and scores out of a table whose columns are chosen."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.errors import InputError, option
from tcv_keras.files.streaming import Collector
from tcv_keras.tables import labels
from tcv_keras.tables.cells import Row, parse_number
from tcv_keras.tables.columns import Roles, columns_of
from tcv_keras.tables.table import Table
from tcv_keras.tables.text_files import MOST_TEXT_CHARACTERS, too_long

_LOG = logging.getLogger(__name__)


class _Findings:
    """Counts the rows of which a user must be told, and remembers the first of each kind."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        self._firsts: dict[str, tuple[int, str]] = {}

    def add(self, finding: str, index: int, place: str) -> None:
        self._counts[finding] += 1
        self._firsts[finding] = min(self._firsts.get(finding, (index, place)), (index, place))

    def lines(self, source: str) -> list[str]:
        return [
            f"{source}: {count:,} {'row' if count == 1 else 'rows'} {finding}, the first at {self._firsts[finding][1]}."
            for finding, count in self._counts.items()
        ]


def check_row(source: str, row: Row, width: int) -> None:
    if any(row.cells[width:]):
        raise InputError(
            f"{source}, {row.place} has {len(row.cells)} cells where the table has {width}: "
            f"put quotes around a text that holds the separator, or give the right {option('separator')}."
        )
    if max(map(len, row.cells), default=0) > MOST_TEXT_CHARACTERS:
        raise too_long(f"{source}, {row.place}")


def joined_text(row: Row, columns: list[int]) -> str:
    """Joins a row's cells into one text. Each gets a line of its own, so that no entity runs into the next cell."""
    return "\n".join(filter(None, map(row.cell, columns)))


def table_examples(
    table: Table,
    name: str,
    roles: Roles,
    separator: str | None,
    several_labels: bool,
    notes: list[str],
    keep_blank: bool = False,
) -> Examples:
    """Takes the chosen columns, and tells of the rows that are set aside, in a warning and in `notes`.

    Each row's place starts with the table's `name`. With `keep_blank`, a row without a label has no class, and stays.
    """
    parts = {role: columns_of(roles, role) for role in ("text", "text_b", "label", "score") if role in roles}
    read_labels = functools.cache(label_reader(table, parts.get("label", []), separator))
    kept: dict[str, Any] = {role: Collector() if role == "text" else [] for role in parts}
    findings, places = _Findings(), list[str]()
    empty_lists: dict[int, tuple[int, str]] = {}  # The keys are places among the kept rows.
    for index, row in enumerate(table.rows):
        if uncomputed := [column for column in row.uncomputed if column in roles.values()]:
            raise InputError(
                f"{table.source}, {row.place}: {table.describe(uncomputed[0])} is a formula with no stored value. "
                "Open the workbook in a spreadsheet program and save it."
            )
        values: dict[str, Any] = {role: joined_text(row, columns) for role, columns in parts.items()}
        is_empty_list = labels.NO_LABELS.fullmatch(values.get("label", ""))
        try:
            if "label" in roles:
                values["label"] = () if is_empty_list else read_labels(*map(row.cell, parts["label"]))
                values["label"] = values["label"] or () if keep_blank else values["label"]
            if "score" in roles:
                values["score"] = _score(values["score"])
        except InputError as error:
            raise InputError(f"{table.source}, {row.place}: {str(error)[0].lower()}{str(error)[1:]}") from None
        if lacking := [role for role, value in values.items() if value in ("", None)]:
            finding = "no text" if {"text", "text_b"} & set(lacking) else f"no {lacking[0]}"
            findings.add(f"set aside for having {finding}", index, row.place)
            continue
        if any("\ufffd" in row.cell(column) for column in roles.values()):
            findings.add("kept with unreadable characters (\ufffd)", index, row.place)
        if is_empty_list:
            empty_lists[len(kept["label"])] = index, row.place
        for role, value in values.items():
            kept[role].append(value)
        if {"label", "score"} & values.keys():  # A corpus without labels may be too large to keep anything in memory.
            places.append(f"{name}, {row.place}")
    examples = Examples(
        kept["text"].done(), kept.get("label"), kept.get("text_b"), kept.get("score"), None, places or None
    )
    # Where a text has one class, an empty list is a row that nobody has labelled yet.
    if empty_lists and not (several_labels or keep_blank) and all(len(row) <= 1 for row in kept["label"]):
        for index, place in empty_lists.values():
            findings.add("set aside for having no label", index, place)
        examples = examples.take(row for row in range(len(examples)) if row not in empty_lists)
    for note in findings.lines(name):
        _LOG.warning("%s", note)
        notes.append(note)
    if examples.labels and len(parts["label"]) == 1:
        return dataclasses.replace(examples, labels=labels.from_matrix(examples.labels))
    return examples


def label_reader(table: Table, columns: list[int], separator: str | None) -> Callable[..., labels.Labels | None]:
    """A function from a row's label cells to its labels, or to None if they are missing."""
    names = [table.header[column] if table.header else str(number) for number, column in enumerate(columns)]
    sampled = [labels.tick(cell) for column in columns for cell in table.values(column)]
    has_class_columns = len(columns) > 1 and 2 * sampled.count(None) < max(len(sampled), 1)
    writes_zeros = 0 in sampled

    def read(*cells: str) -> labels.Labels | None:
        if has_class_columns:
            return labels.ticked(dict(zip(names, cells, strict=True))) if any(cells) or not writes_zeros else None
        found = tuple(label for cell in cells for label in labels.split_labels(cell, separator))
        return found if found or labels.cell_scores(cells[0]) else None

    return read


def _score(cell: str) -> float | None:
    score = parse_number(cell, decimal_comma=True)
    if score is None and cell.casefold() not in labels.NO_VALUE:
        raise InputError(f"The score {cell[:40]!r} is not a number. Correct it.")
    return score
