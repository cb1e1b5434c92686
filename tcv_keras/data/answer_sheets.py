"""A model's answers as further columns beside the rows that it was asked about."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcv_keras.data.columns import Columns, Roles
from tcv_keras.data.user_files import stream_rows
from tcv_keras.files.cells import Cells, Row
from tcv_keras.files.separators import find_separator
from tcv_keras.files.sheets import write_sheet
from tcv_keras.files.tables import Table
from tcv_keras.files.text import format_suffix
from tcv_keras.files.workbook_copies import Additions, write_chosen_rows, write_with_columns

logger = logging.getLogger(__name__)

Texts = tuple[str, ...]

_TEXT_KEYS = ("text", "text_a", "text_b")


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The user's table, and each of its rows with the texts that a model reads. Its rows' cells are `Cells`."""

    table: Table
    roles: Roles
    rows: Iterator[tuple[Row, Texts]]

    @property
    def header(self) -> list[str]:
        if self.table.header:
            return [
                "" if name is None else str(name) for name in getattr(self.table.header, "originals", self.table.header)
            ]
        role_at = {column: role for role, column in self.roles.items()}
        return [role_at.get(column, f"column {column + 1}") for column in range(self.table.width)]

    def write(self, path: Path, names: Sequence[str], additions: Additions, has_every_row: bool) -> None:
        """Writes rows as they came in, each followed by its values for the added columns of those `names`."""
        table, header = self.table, self.header
        if not table.sheets or path.suffix.lower() != ".xlsx":
            rows = ([*_originals(row, header), *values] for row, values in additions)
            source = Path(table.source)
            separator = find_separator(source) if table.encoding and format_suffix(source) == ".csv" else None
            write_sheet(path, [*header, *names], rows, separator or ",", table.encoding)
        elif has_every_row and table.header:
            write_with_columns(path, table, names, additions)
        else:
            write_chosen_rows(path, table, [*header, *names], additions)


def _originals(row: Any, header: list[str]) -> list[Any]:
    if isinstance(row.cells.originals, Mapping):
        return [row.cells.originals.get(name) for name in header]
    return [*row.cells.originals, *[None] * len(header)][: len(header)]


def sheet_of_texts(texts: Iterable[Texts], pairs: bool) -> Sheet:
    table = Table("The texts", ["text_a", "text_b"] if pairs else ["text"], [], iter(()))
    return Sheet(table, {}, ((Row(line, Cells(list(row), row)), row) for line, row in enumerate(texts, start=1)))


def sheet_of_file(source: str, columns: Columns, pairs: bool) -> Sheet:
    return Sheet(*stream_rows(source, columns, pairs))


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
    text_columns = set(sheet.roles.values())
    # A text that is a formula with no stored value is unknown, so its row gets no answer.
    additions = (
        (row, [columns.get(name) if text_columns.isdisjoint(row.uncomputed) else None for name in names])
        for (row, _), columns in zip(rows, itertools.chain(first, answers), strict=True)
    )
    sheet.write(path, free_names(names, sheet.header), additions, has_every_row=True)


def _as_columns(answer: dict[str, Any]) -> dict[str, Any]:
    columns = {key: value for key, value in answer.items() if key not in (*_TEXT_KEYS, "runners_up")}
    if "labels" in columns:
        columns["labels"] = list(columns["labels"] or ())  # As training reads them.
    for rank, other in enumerate(answer.get("runners_up", ()), start=2):
        columns |= {f"{key}_{rank}": value for key, value in other.items()}
    return columns
