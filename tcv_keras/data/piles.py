"""A file of texts without labels, of which `discover`, `monitor` and `kb check` read a sample."""

import dataclasses
import datetime
import functools
import logging
import re
from collections.abc import Callable, Sequence

import numpy as np
from dateutil import parser

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.user_files import Data
from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Row
from tcv_keras.tables.columns import Columns, named_column
from tcv_keras.tables.labels import Labels
from tcv_keras.tables.text_files import Dialect
from tcv_keras.text.markup import plain_text

_LOG = logging.getLogger(__name__)

MOST_TEXTS = 20_000  # In a sample of this size, a subject with a thousandth of the texts still has twenty.
_DAY_AND_MONTH = re.compile(r"\D*(\d\d?)([-/.])(\d\d?)\2\d\d")
# A date that comes out the same over both of these has its own year and month.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2001, 2, 1)


@dataclasses.dataclass(frozen=True)
class Pile:
    """The sample's `rows`, with their texts as `written` and as plain `texts`. The file has a `total` of texts."""

    name: str
    total: int
    rows: list[Row]
    written: list[str]
    texts: list[str]
    labels: list[Labels | None]
    dates: list[datetime.date] | None

    @classmethod
    def read(cls, source: Data, columns: Columns, dialect: Dialect, date_column: str | int | None = None) -> "Pile":
        """The sample is random, and keeps the order of the file. Rows without a text are no part of it."""
        file = ReviewedFile.read(source, columns, dialect)
        table, filled = file.sheet.table, [at for at, text in enumerate(file.texts) if text.strip()]
        if not filled:
            raise InputError(f"{table.source} has no texts. Check that it was saved in full.")
        chosen = np.sort(np.random.default_rng(0).permutation(filled)[:MOST_TEXTS]).tolist()
        if len(chosen) < len(filled):
            _LOG.info("The figures rest on a random %s of the %s texts.", f"{len(chosen):,}", f"{len(filled):,}")
        rows, dates = [file.rows[at] for at in chosen], None
        if date_column is not None:
            column = named_column(table, "date", date_column)
            read = _date_reader(table.source, [file.rows[at].cell(column) for at in filled])
            dates = [read(row.cell(column)) or _refuse_date(table.source, row, column) for row in rows]
        written = [file.texts[at] for at in chosen]
        texts, labels = list(map(plain_text, written)), [file.labels[at] for at in chosen]
        return cls(table.source, len(filled), rows, written, texts, labels, dates)

    def in_file(self, count: float) -> int:
        """How many of the file's texts so many of the sample's stand for."""
        return round(count * self.total / len(self.texts))


def _date_reader(source: str, cells: Sequence[str]) -> Callable[[str], datetime.date | None]:
    """All the `cells` together say whether the day or the month comes first."""
    parts = {found.groups() for cell in cells if (found := _DAY_AND_MONTH.match(cell))}
    day_first = any(int(first) > 12 or mark == "." for first, mark, _ in parts)
    month_first = any(int(second) > 12 for *_, second in parts)
    if day_first == month_first and any(int(a) != int(b) for a, _, b in parts):
        example = next(filter(_DAY_AND_MONTH.match, cells))
        raise InputError(
            f"{source}: the dates, such as {example}, do not tell the day from the month. Write them as 2025-03-31."
        )

    @functools.cache
    def read(cell: str) -> datetime.date | None:
        try:
            if re.fullmatch(r"\d{10}(\d{3})?(\.\d*)?", cell):  # Programs export the seconds or milliseconds since 1970.
                return datetime.datetime.fromtimestamp(int(cell[:10]), datetime.UTC).date()
            order = day_first and bool(_DAY_AND_MONTH.match(cell))
            first, second = (parser.parse(cell, default=each, dayfirst=order, ignoretz=True) for each in _DEFAULTS)
        except (ValueError, OverflowError):
            return None
        return first.date() if first == second else None

    return read


def _refuse_date(source: str, row: Row, column: int) -> datetime.date:
    raise InputError(
        f"{source}, {row.place}: {row.cell(column)[:40]!r} is no date. "
        f"Write it as 2025-03-31, or leave out {option('date_column')}."
    )
