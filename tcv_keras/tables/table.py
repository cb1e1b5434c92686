"""Finds the table in a file: its header, if it has one, and the rows below."""

import dataclasses
import itertools
import logging
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Row, parse_number
from tcv_keras.tables.guessing import are_placeholders, holds_data
from tcv_keras.tables.text_files import UNSTATED, Dialect, format_suffix
from tcv_keras.tables.workbooks import WORKBOOK_SUFFIXES, list_sheets

_LOG = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
_MOST_TITLE_ROWS = 20
_CERTAIN_HEADERS = ({"text", "label"}, {"instance", "concept"})

# A header test is given a row's cells and the rows below it, and says whether the cells name the columns.
HeaderTest = Callable[[list[str], Sequence[Row]], bool]


@dataclasses.dataclass(frozen=True)
class Table:
    source: str
    header: list[str] | None
    sample: list[Row]  # The sample holds the first rows that are not empty.
    rows: Iterator[Row]  # This yields every row below the header, the sample's too, and can be read once.
    header_line: int = 0
    sheets: tuple[str, ...] = ()  # The rows of a workbook come from these sheets.
    encoding: str | None = None  # Only a delimited file has an encoding.
    dialect: Dialect = UNSTATED  # A delimited file was read in this dialect.
    never_labels: frozenset[int] = frozenset()  # These columns are a labelling tool's own bookkeeping.
    is_mail: bool = False  # The rows are mails, whose headers are no labels and whose text has its subject already.
    label_separator: str | None = None  # The tool that wrote the file joins a text's labels with this, or WHOLE.

    @property
    def width(self) -> int:
        """Counts columns by the header or the usual row, so that one overlong row adds none."""
        if self.header:
            return len(self.header)
        return statistics.mode(len(row.cells) for row in self.sample) if self.sample else 1

    def values(self, column: int) -> list[str]:
        """Returns the column's filled cells in the sample."""
        return [cell for row in self.sample if (cell := row.cell(column))]

    def describe(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else f"column {column + 1}"

    def list_columns(self) -> str:
        """Lists the columns for a message, each with its number and its name or first cell."""
        first = Row(0, self.header) if self.header else next(iter(self.sample), Row(0, []))
        return ", ".join(f"{column + 1} {first.cell(column)[:30]!r}" for column in range(min(self.width, 40)))


def find_table(path: Path, rows: Iterator[Row], names_columns: HeaderTest, dialect: Dialect) -> Table:
    """Finds the header, unless the dialect says there is none. Sheets are one table if they share a header."""
    if format_suffix(path) not in WORKBOOK_SUFFIXES:
        return dataclasses.replace(_find_one_table(path, rows, names_columns, dialect), dialect=dialect)
    sheets = {title: list(own) for title, own in itertools.groupby(rows, lambda row: row.sheet)}
    # The longest sheet says most about which row is a header.
    longest: list[Row] = max(sheets.values(), key=len, default=[])
    table = _find_one_table(path, iter(longest), names_columns, dialect)
    if len(sheets) == 1:
        return dataclasses.replace(table, sheets=tuple(sheets))
    header = [name.casefold() for name in table.header or ()]
    body: list[Row] = []
    for own in sheets.values():
        headers = [row.line for row in own if [cell.casefold() for cell in row.cells] == header]
        if not headers or headers[0] - own[0].line >= _MOST_TITLE_ROWS:
            raise InputError(
                f"{path} has the sheets {list_sheets(sheets)}, and {own[0].sheet!r} does not have the columns of "
                f"{longest[0].sheet!r} in the same order. Make their headers alike, or choose with {option('sheet')}."
            )
        body += [row for row in own if row.line > headers[0] and row.line not in headers]
    _LOG.info("%s: the sheets %s have the same header.", path, list_sheets(sheets))
    sample = [row for row in body[:SAMPLE_ROWS] if any(row.cells)]
    return Table(str(path), table.header, sample, iter(body), sheets=tuple(sheets))


def _find_one_table(path: Path, rows: Iterator[Row], names_columns: HeaderTest, dialect: Dialect) -> Table:
    start = list(itertools.islice(rows, SAMPLE_ROWS))
    filled = [row for row in start if any(row.cells)]
    if not start:
        raise InputError(f"{path} is empty: check that it was saved in full.")
    if filled and format_suffix(path) == ".parquet":
        return Table(str(path), start[0].cells, filled[1:], itertools.chain(start[1:], rows))
    if not filled or dialect.header is False:
        header = None
    elif are_placeholders(filled[0].cells) and (format_suffix(path) in TABLE_SUFFIXES or len(filled[0].cells) > 1):
        header = filled[0]
    else:
        header = _find_header(filled, (lambda cells, below: True) if dialect.header else names_columns)
    if header is None:
        return Table(str(path), None, filled, itertools.chain(start, rows))
    if header is not filled[0]:
        _LOG.info("%s: the header is on line %d, and what is above it is left out.", path, header.line)

    def is_below(row: Row) -> bool:
        return row.line > header.line and row.cells != header.cells  # Joined files repeat their header.

    body = filter(is_below, itertools.chain(start, rows))
    return Table(str(path), header.cells, list(filter(is_below, filled)), body, header.line)


def _find_header(rows: list[Row], names_columns: HeaderTest) -> Row | None:
    """Looks down to the first full row: titles and remarks above a header fill fewer cells than it does."""
    sizes = [sum(map(bool, row.cells)) for row in rows]
    usual_size = max(statistics.multimode(sizes))
    # A title can fill as many cells as the header, or mention a column's name.
    for row in rows[:_MOST_TITLE_ROWS]:
        if any(names <= {cell.casefold() for cell in row.cells} for names in _CERTAIN_HEADERS):
            return row
    partial = None
    for index, (row, size) in enumerate(zip(rows[:_MOST_TITLE_ROWS], sizes, strict=False)):
        below = rows[index + 1 :]
        has_index_column = not row.cells[0] and size > 1  # An index column has no name, and still counts.
        is_full = (size + 1 if has_index_column else size) >= usual_size
        if (is_full or size > 1) and names_columns(row.cells, below):
            # With nothing below to go by, only well-known names pass. They outrank a row that is merely brief.
            following = below[0].cells if below else []
            is_outranked = (
                names_columns(following, [])
                and names_columns(following, below[1:])
                and not names_columns(row.cells, [])
            )
            if is_full and is_outranked and all(len(cell.split()) == 1 for cell in following):
                return below[0]
            if is_full:
                return row
            partial = row
        if is_full and size >= max(sizes[index : index + 3]):
            return partial or (row if _heads_numbers(row.cells, below) else None)
    return partial


def _heads_numbers(cells: list[str], below: Sequence[Row]) -> bool:
    """Says whether names, or a survey's questions, stand on top of a column of numbers."""
    if holds_data(cells, below) or any(len(cell.split()) > 4 and not cell.endswith("?") for cell in cells):
        return False
    columns = ([row.cell(column) for row in below if row.cell(column)] for column, name in enumerate(cells) if name)
    return any(values and all(parse_number(value) is not None for value in values) for values in columns)
