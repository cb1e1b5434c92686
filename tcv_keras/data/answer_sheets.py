"""A model's answers as further columns beside the rows that it was asked about."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcv_keras.data.columns import Columns, Roles
from tcv_keras.data.user_files import stream_rows
from tcv_keras.files.rows import Row
from tcv_keras.files.separators import find_separator
from tcv_keras.files.sheets import write_sheet
from tcv_keras.files.tables import Table
from tcv_keras.files.text import format_suffix

logger = logging.getLogger(__name__)

Texts = tuple[str, ...]

_TEXT_KEYS = ("text", "text_a", "text_b")


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Each row has its values as the user gave them, and the texts that a model reads."""

    header: list[str]
    rows: Iterator[tuple[list[Any], Texts]]
    separator: str = ","


def sheet_of_texts(texts: Iterable[Texts], pairs: bool) -> Sheet:
    return Sheet(["text_a", "text_b"] if pairs else ["text"], ((list(row), row) for row in texts))


def sheet_of_file(source: str, columns: Columns, pairs: bool) -> Sheet:
    table, roles, rows = stream_rows(source, columns, pairs)
    sheet, values = sheet_of_table(table, roles)
    return dataclasses.replace(sheet, rows=((values(row), texts) for row, texts in rows))


def sheet_of_table(table: Table, roles: Roles) -> tuple[Sheet, Callable[[Row], list[Any]]]:
    """A sheet without rows, and a function from one of the table's rows to its values."""
    role_at = {column: role for role, column in roles.items()}
    invented = [role_at.get(column, f"column {column + 1}") for column in range(table.width)]
    header = list(getattr(table.header, "originals", table.header or invented))

    def values(row: Any) -> list[Any]:
        if isinstance(row.cells.originals, Mapping):
            return [row.cells.originals.get(name) for name in header]
        return [*row.cells.originals, *[None] * len(header)][: len(header)]

    # Where Excel saves semicolons, it also expects them.
    path = Path(table.source)
    separator = ";" if format_suffix(path) == ".csv" and find_separator(path) == ";" else ","
    return Sheet(header, iter(()), separator), values


def free_names(names: Sequence[str], header: Sequence[str]) -> list[str]:
    """Names for added columns, with a prefix if the `header` has any of them."""
    taken, prefix = {name.strip().casefold() for name in header}, ""
    while any(prefix + name in taken for name in names):
        prefix += "predicted_"
    if prefix:
        logger.info("The file has such a column already, so the answers are in %r.", prefix + names[0])
    return [prefix + name for name in names]


def write_answers(path: Path, sheet: Sheet, answer: Callable[[Iterator[Texts]], Iterator[dict[str, Any]]]) -> None:
    """Writes the sheet with the answers' columns added. `answer` yields one for each row, in order."""
    rows, asked = itertools.tee(sheet.rows)
    answers = map(_as_columns, answer(texts for _, texts in asked))
    first = list(itertools.islice(answers, 1))
    names = list(first[0]) if first else []
    joined = (
        [*values, *map(columns.get, names)]
        for (values, _), columns in zip(rows, itertools.chain(first, answers), strict=True)
    )
    write_sheet(path, [*sheet.header, *free_names(names, sheet.header)], joined, sheet.separator)


def _as_columns(answer: dict[str, Any]) -> dict[str, Any]:
    columns = {key: value for key, value in answer.items() if key not in (*_TEXT_KEYS, "runners_up")}
    if "labels" in columns:
        columns["labels"] = list(columns["labels"] or ())  # As training reads them.
    for rank, other in enumerate(answer.get("runners_up", ()), start=2):
        columns |= {f"{key}_{rank}": value for key, value in other.items()}
    return columns
