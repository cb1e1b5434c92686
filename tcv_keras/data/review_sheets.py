"""The rows of a file under review, and the sheet of those that a person should look at."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tcv_keras.data.answer_sheets import Sheet, free_names
from tcv_keras.data.columns import Columns, columns_of, holds_guesses
from tcv_keras.data.corrections import LABEL_WAS
from tcv_keras.data.labels import Labels
from tcv_keras.data.table_examples import label_reader
from tcv_keras.data.user_files import MOST_ROWS, Data, stream_rows
from tcv_keras.errors import InputError
from tcv_keras.files.cells import Row
from tcv_keras.files.names import name_words
from tcv_keras.files.tables import Table

_LOG = logging.getLogger(__name__)

MOST_REVIEWED_ROWS = MOST_ROWS // 10
_ADDED = ("suggestion", "probability", "suggestion_2", "row", LABEL_WAS)


@dataclasses.dataclass(frozen=True)
class ReviewedFile:
    """Each list after the first has an entry for each row."""

    sheet: Sheet
    missing: list[str]  # The label columns to add, where the file has none.
    rows: list[Row]
    texts: list[str]
    labels: list[Labels | None]

    @classmethod
    def read(cls, source: Data, columns: Columns) -> "ReviewedFile":
        table, roles, rows = stream_rows(source, columns, pairs=False, joins_sheets=True)
        label_columns = _label_columns(table, columns, list(roles.values()))
        _warn_of_labels(table, label_columns, set(roles.values()))
        read_labels = label_reader(table, label_columns, columns.label_separator)
        if label_columns:
            roles = roles | {"label": label_columns[0]}
        trained = [name for role, name in columns.trained.items() if role.split()[0] == "label"]
        missing = [] if label_columns else trained or ["label"]
        found = cls(Sheet(table, roles, iter(())), missing, [], [], [])
        for row, (text,) in rows:
            if len(found.rows) == MOST_REVIEWED_ROWS:
                raise InputError(f"{table.source} has over {MOST_REVIEWED_ROWS:,} rows. Review a sample of it.")
            found.rows.append(row)
            found.texts.append(text)
            found.labels.append(read_labels(*map(row.cell, label_columns)) if label_columns else None)
        return found

    def write(self, path: Path, suggestions: Mapping[int, Iterable[Any]]) -> None:
        """The rows that `suggestions` names, in its order, each with the values for the added columns."""
        blanks = [None] * len(self.missing)
        additions = (
            (self.rows[at], [*blanks, *added, self._place(at), self._label_cell(at)])
            for at, added in suggestions.items()
        )
        names = [*self.missing, *free_names(_ADDED, self.sheet.header)]
        self.sheet.write(path, names, additions, has_every_row=False)

    def _place(self, at: int) -> int | str:
        row = self.rows[at]
        return f"{row.sheet}!{row.line}" if len(self.sheet.table.sheets) > 1 else row.line

    def _label_cell(self, at: int) -> str | list[str] | None:
        labels = self.labels[at]
        if labels is None:
            return None
        return labels[0] if len(labels) == 1 else list(labels)


def _label_columns(table: Table, columns: Columns, text_columns: list[int]) -> list[int]:
    """Those of the flag or of the training file, or else the one named label. Without a header, the other of two."""
    if given := columns_of(columns.found_in(table, ("label",)), "label"):
        return given
    free = [column for column in range(table.width) if column not in text_columns]
    if table.header is None:
        return free if len(free) == 1 else []
    return [column for column in free if name_words(table.header[column]) in (["label"], ["labels"])][:1]


def _warn_of_labels(table: Table, label_columns: list[int], text_columns: set[int]) -> None:
    if not label_columns and table.width > len(text_columns):
        _LOG.info("%s is taken to have no labels. If it has, name their column with --label_column.", table.source)
    elif label_columns and holds_guesses(table, label_columns[0]):
        _LOG.warning(
            "%s looks like the output of predict. Unless a person has checked its labels, review the original file: "
            "training on a model's own guesses teaches it nothing.",
            table.source,
        )
