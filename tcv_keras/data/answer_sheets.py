"""A model's answers as further columns beside the rows that it was asked about."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tcv_keras.data.columns import Columns
from tcv_keras.data.user_files import stream_rows
from tcv_keras.files.separators import find_separator
from tcv_keras.files.sheets import write_sheet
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
    role_at = {column: role for role, column in roles.items()}
    invented = [role_at.get(column, f"column {column + 1}") for column in range(table.width)]
    header = list(getattr(table.header, "originals", table.header or invented))

    def values(cells: Any) -> list[Any]:
        if isinstance(cells.originals, Mapping):
            return [cells.originals.get(name) for name in header]
        return [*cells.originals, *[None] * len(header)][: len(header)]

    # Where Excel saves semicolons, it also expects them.
    path = Path(table.source)
    separator = ";" if format_suffix(path) == ".csv" and find_separator(path) == ";" else ","
    return Sheet(header, ((values(row.cells), texts) for row, texts in rows), separator)


def write_answers(path: Path, sheet: Sheet, answer: Callable[[Iterator[Texts]], Iterator[dict[str, Any]]]) -> None:
    """Writes the sheet with the answers' columns added. `answer` yields one for each row, in order."""
    rows, asked = itertools.tee(sheet.rows)
    answers = map(_as_columns, answer(texts for _, texts in asked))
    first = list(itertools.islice(answers, 1))
    names = list(first[0]) if first else []
    taken = {name.strip().casefold() for name in sheet.header}
    prefix = ""
    while any(prefix + name in taken for name in names):
        prefix += "predicted_"
    if prefix:
        logger.info("The file has such a column already, so the answers are in %r.", prefix + names[0])
    joined = (
        [*values, *map(columns.get, names)]
        for (values, _), columns in zip(rows, itertools.chain(first, answers), strict=True)
    )
    write_sheet(path, [*sheet.header, *(prefix + name for name in names)], joined, sheet.separator)


def _as_columns(answer: dict[str, Any]) -> dict[str, Any]:
    columns = {key: value for key, value in answer.items() if key not in (*_TEXT_KEYS, "runners_up")}
    if "labels" in columns:
        columns["labels"] = list(columns["labels"] or ())  # As training reads them.
    for rank, other in enumerate(answer.get("runners_up", ()), start=2):
        columns |= {f"{key}_{rank}": value for key, value in other.items()}
    return columns
