"""Sheets that give a user's own rows back, with a model's answers or its suggestions beside them."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcv_keras.data.corrections import LABEL_WAS
from tcv_keras.data.renaming import new_name
from tcv_keras.data.table_examples import label_reader
from tcv_keras.data.user_files import MOST_ROWS, Data, stream_rows
from tcv_keras.errors import InputError, option
from tcv_keras.files.streaming import gathered
from tcv_keras.tables.cells import Cells, Row
from tcv_keras.tables.columns import Columns, Roles, columns_of, holds_guesses
from tcv_keras.tables.guessing import columns_with_names
from tcv_keras.tables.labels import Labels
from tcv_keras.tables.rows import find_separator, has_more_rows
from tcv_keras.tables.sheets import Choices, check_fits_workbook, write_sheet
from tcv_keras.tables.table import Table
from tcv_keras.tables.text_files import UNSTATED, Dialect, format_suffix
from tcv_keras.tables.workbook_copies import Additions, write_chosen_rows, write_with_columns
from tcv_keras.tables.workbooks import WORKBOOK_SUFFIXES, hidden_columns

_LOG = logging.getLogger(__name__)

Texts = tuple[str, ...]

MOST_REVIEWED_ROWS = MOST_ROWS // 10

_CAUTIONS = ("reason", "truncated", "unfamiliar")
_REVIEW_COLUMNS = ("suggestion", "probability", "suggestion_2", "row", LABEL_WAS)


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

    def write(
        self,
        path: Path,
        names: Sequence[str],
        additions: Additions,
        has_every_row: bool,
        choices: Choices | None = None,
    ) -> None:
        """Writes rows as they came in, each followed by its values for the added columns of those `names`."""
        table, header, source = self.table, self.header, Path(self.table.source)
        if not table.sheets or path.suffix.lower() != ".xlsx":
            rows = ([*_originals(row, header), *values] for row, values in additions)
            is_csv = table.encoding and format_suffix(source) == ".csv"
            separator = find_separator(source, table.dialect) if is_csv else None
            write_sheet(path, [*header, *names], rows, separator or ",", table.encoding, choices)
            if table.sheets and (hidden := hidden_columns(source, table.sheets, table.width)):
                shown = ", ".join(map(table.describe, hidden))
                _LOG.warning("%s shows columns that %s hides: %s. Only .xlsx can hide them.", path, source.name, shown)
        elif has_every_row and table.header:
            write_with_columns(path, table, [*header, *names], additions, self.roles["text"])
        else:
            write_chosen_rows(path, table, [*header, *names], additions, choices)


def _originals(row: Any, header: list[str]) -> list[Any]:
    if isinstance(row.cells.originals, Mapping):
        return [row.cells.originals.get(name) for name in header]
    return [*row.cells.originals, *[None] * len(header)][: len(header)]


def sheet_of_texts(texts: Iterable[Texts], pairs: bool) -> Sheet:
    table = Table("The texts", ["text_a", "text_b"] if pairs else ["text"], [], iter(()))
    return Sheet(table, {}, ((Row(line, Cells(list(row), row)), row) for line, row in enumerate(texts, start=1)))


def sheet_of_file(source: str, columns: Columns, pairs: bool, dialect: Dialect = UNSTATED) -> Sheet:
    return Sheet(*stream_rows(source, columns, pairs, dialect=dialect))


def write_answers(path: Path, sheet: Sheet, answer: Callable[[Iterator[Texts]], Iterator[dict[str, Any]]]) -> None:
    """Writes the sheet with the answers' columns added. `answer` yields one for each row, in order."""
    # What a workbook cannot hold is refused before the work begins.
    is_new_workbook = path.suffix.lower() == ".xlsx" and not sheet.table.sheets
    with gathered(_fitting_a_workbook(sheet)) if is_new_workbook else contextlib.nullcontext(sheet.rows) as every_row:
        rows, asked = itertools.tee(every_row)
        answers = map(_as_columns, answer(texts for _, texts in asked))
        first = list(itertools.islice(answers, 1))
        names = list(first[0]) if first else []
        text_columns = set(sheet.roles.values())
        # A row of totals has no text, and a formula with no stored value has an unknown one, so neither is answered.
        additions = (
            (row, [None if row.is_total or text_columns & set(row.uncomputed) else cells.get(name) for name in names])
            for (row, _), cells in zip(rows, itertools.chain(first, answers), strict=True)
        )
        sheet.write(path, _answer_names(names, sheet.header), additions, has_every_row=True)


def _fitting_a_workbook(sheet: Sheet) -> Iterator[tuple[Row, Texts]]:
    for line, (row, texts) in enumerate(sheet.rows, start=2):
        check_fits_workbook(line, row.cells)
        yield row, texts


def _answer_names(names: Sequence[str], header: Sequence[str]) -> list[str]:
    """The names of the answers' columns, all with a prefix if the `header` has any of them."""
    taken, prefix = _folded(header), ""
    # A file's own column named "reason" is no cause to rename `label`, which programs look for.
    while any(prefix + name in taken for name in names if name not in _CAUTIONS):
        prefix += "predicted_"
    if prefix:
        _LOG.info("The file has such a column already, so the answers are in %r.", prefix + names[0])
    return [_unused(prefix + name, taken) for name in names]


def _folded(header: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in header}


def _unused(name: str, taken: set[str], prefix: str = "predicted_") -> str:
    return _unused(prefix + name, taken, prefix) if name.casefold() in taken else name


def _as_columns(answer: dict[str, Any]) -> dict[str, Any]:
    """The cells for an answer. A key that is not named here gets no column.

    The columns depend on the model and not on the texts, so that a program finds the same ones in every day's sheet.
    """
    columns: dict[str, Any] = {key: answer[key] for key in ("label", "probability", "score", "vector") if key in answer}
    if answer.get("labels") is not None:
        columns["labels"] = list(answer["labels"])  # Training reads several labels as a list.
    if answer.get("explanation") is not None:
        columns["explanation"] = answer["explanation"]
    for rank, other in enumerate(answer.get("runners_up") or (), start=2):
        columns |= {f"{key}_{rank}": other[key] for key in ("label", "probability")}
    if (entities := answer.get("entities")) is not None:
        lists = {
            "entity_names": map(_with_alternatives, entities),
            "entity_codes": (code for entity in entities for code in _sure(entity, "codes")),
            "entity_concepts": (name for entity in entities for name in _sure(entity, "concepts")[:1]),
            "entity_guessed": (entity["name"] for entity in entities if entity.get("guessed")),
        }
        columns |= {name: "; ".join(dict.fromkeys(values)) for name, values in lists.items()}
    return columns | {name: answer[name] for name in _CAUTIONS if name in answer}


def _with_alternatives(entity: dict[str, Any]) -> str:
    return " or ".join(each["name"] for each in (entity, *(entity.get("alternatives") or ())))


def _sure(entity: dict[str, Any], key: str) -> list[str]:
    """The codes or concepts that hold whichever of its alternatives the text means."""
    return [value for value in entity[key] if all(value in other[key] for other in entity.get("alternatives") or ())]


@dataclasses.dataclass(frozen=True)
class ReviewedFile:
    """A file that is being reviewed. `rows`, `texts` and `labels` have one entry for each of its rows."""

    sheet: Sheet
    missing: list[str]  # These label columns are added if the file has none.
    rows: list[Row]
    texts: list[str]
    labels: list[Labels | None]
    written_labels: list[Labels | None] | None = None

    @classmethod
    def read(cls, source: Data, columns: Columns, dialect: Dialect = UNSTATED) -> "ReviewedFile":
        # A workbook is read whole before its first row comes, so its rows are counted first.
        path = Path(source).expanduser() if isinstance(source, str) else Path()
        if format_suffix(path) in WORKBOOK_SUFFIXES and has_more_rows(path, MOST_REVIEWED_ROWS, dialect):
            raise _too_many(source)
        table, roles, rows = stream_rows(source, columns, pairs=False, joins_sheets=True, dialect=dialect)
        label_columns = _label_columns(table, columns, list(roles.values()))
        if not columns.is_unlabelled:
            _warn_of_labels(table, label_columns, set(roles.values()))
        read_labels = label_reader(table, label_columns, columns.label_separator)
        if label_columns:
            roles = roles | dict(zip(("label", "label 2"), label_columns, strict=False))
        trained = list({name: None for role, name in columns.trained.items() if role.split()[0] == "label"})
        missing = [] if label_columns else trained or ["label"]
        found = cls(Sheet(table, roles, iter(())), missing, [], [], [])
        for row, (text,) in rows:
            if len(found.rows) == MOST_REVIEWED_ROWS:
                raise _too_many(table.source)
            found.rows.append(row)
            found.texts.append(text)
            found.labels.append(read_labels(*map(row.cell, label_columns)) if label_columns else None)
        return found

    def renamed(self, renames: Mapping[str, str]) -> "ReviewedFile":
        """A copy whose `labels` have their new names. Its sheet still shows and records them as they were written."""
        rows = [row and tuple(new_name(label, renames) for label in row) for row in self.labels]
        return dataclasses.replace(self, labels=rows, written_labels=self.labels)

    def write(self, path: Path, suggestions: Mapping[int, Iterable[Any]], classes: Sequence[str] = ()) -> None:
        """Writes the rows that `suggestions` names, in its order, each with the values for the added columns.

        A workbook offers the `classes` in its column of labels.
        """
        blanks = [None] * len(self.missing)
        additions = (
            (self.rows[at], [*blanks, *added, self._place(at), self._label_cell(at)])
            for at, added in suggestions.items()
        )
        sheet, header = self.sheet, self.sheet.header
        earlier = [name.removeprefix("suggestion_") for name in header[-len(_REVIEW_COLUMNS) :]]
        if earlier == [
            name.removeprefix("suggestion_") for name in _REVIEW_COLUMNS
        ]:  # These replace an earlier review.
            header = header[: -len(_REVIEW_COLUMNS)]
            sheet = dataclasses.replace(sheet, table=dataclasses.replace(sheet.table, header=header))
        taken = _folded(header)
        names = [_unused(name, taken, "checked_") for name in self.missing]
        names += [
            _unused(name, taken, "suggestion_" if name == "probability" else "predicted_") for name in _REVIEW_COLUMNS
        ]
        has_one_column = len(self.missing) == 1 or (not self.missing and "label 2" not in sheet.roles)
        choices = Choices(sheet.roles.get("label", len(header)), classes) if classes and has_one_column else None
        sheet.write(path, names, additions, False, choices)

    def _place(self, at: int) -> int | str:
        row = self.rows[at]
        return f"{row.sheet}!{row.line}" if len(self.sheet.table.sheets) > 1 else row.line

    def _label_cell(self, at: int) -> str | list[str] | None:
        labels = (self.written_labels or self.labels)[at]
        if labels is None:
            return None
        return labels[0] if len(labels) == 1 else list(labels)


def _too_many(source: str) -> InputError:
    return InputError(f"{source} has over {MOST_REVIEWED_ROWS:,} rows. Give a sample of it.")


def _label_columns(table: Table, columns: Columns, text_columns: list[int]) -> list[int]:
    """Returns the label columns that the user or the training file named, or else the one called label.

    In a file without a header, the label is in the only column that holds no text.
    """
    if (given := columns_of(columns.found_in(table, ("label",)), "label")) or columns.is_unlabelled:
        return given
    free = [column for column in range(table.width) if column not in text_columns]
    if table.header is None:
        return free if len(free) == 1 else []
    return [
        column
        for column in columns_with_names(table.header, ("label", "labels"))
        if column in free and column not in table.never_labels
    ]


def _warn_of_labels(table: Table, label_columns: list[int], text_columns: set[int]) -> None:
    if not label_columns and table.width > len(text_columns):
        _LOG.info(
            "%s is taken to have no labels. If it has, name their column with %s.", table.source, option("label_column")
        )
    elif label_columns and holds_guesses(table, label_columns[0]):
        _LOG.warning(
            "%s looks like the output of predict. Unless a person has checked its labels, review the original file: "
            "training on a model's own guesses teaches it nothing.",
            table.source,
        )
