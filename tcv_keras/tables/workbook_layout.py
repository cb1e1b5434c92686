"""Fits added columns into a worksheet, so that its table and filter cover them and nothing hides them."""

import copy
from collections.abc import Sequence
from typing import Any

from tcv_keras.tables.sheets import fill_cell
from tcv_keras.tables.table import Table

_COLUMN_WIDTH = 14


def add_columns(sheet: Any, table: Table, text_column: int, names: Sequence[str]) -> int | None:
    """Adds columns of these `names`, and returns the number of the first. Columns are counted from 1.

    Sorting moves only the cells inside a table or filter, so answers outside would land beside other texts. Where
    something stands in the way of a table, nothing is changed and the result is None.
    """
    spans = [(each, _span(each.ref)) for each in sheet.tables.values()]
    own = [(each, span) for each, span in spans if span.min_col <= text_column <= span.max_col]
    start = 1 + max([table.width, *(merged.max_col for merged in sheet.merged_cells.ranges)])
    if own:
        start = 1 + max(span.max_col for _, span in own)
        while sheet.cell(table.header_line, start).value is not None:  # Columns beside the table join it.
            start += 1
    last = start + len(names) - 1
    if own and not _has_room(sheet, own, table.header_line, range(start, last + 1)):
        return None
    for line in {table.header_line, *(span.min_row for each, span in own if each.headerRowCount)}:
        for column, name in enumerate(names, start):
            fill_cell(sheet.cell(line, column), name)
            sheet.cell(line, column)._style = copy.copy(sheet.cell(line, start - 1)._style)
    for each, span in own:
        _widen_table(each, _names_beyond(sheet, table.header_line, span, last), last)
    for part in (sheet.auto_filter, sheet.auto_filter.sortState):
        _widen(part, last)
    _show_columns(sheet, start, last)
    return start


def _span(reference: str) -> Any:
    from openpyxl.worksheet.cell_range import CellRange

    return CellRange(reference)


def _names_beyond(sheet: Any, line: int, span: Any, last: int) -> list[Any]:
    return [sheet.cell(line, column).value for column in range(span.max_col + 1, last + 1)]


def _has_room(sheet: Any, tables: list[tuple[Any, Any]], header_line: int, columns: range) -> bool:
    """Excel takes a file for damaged if a table overlaps another or a merged cell, or has no name for a column."""
    taken = [*sheet.merged_cells.ranges, *(_span(each.ref) for each in sheet.tables.values())]
    for table, span in tables:
        joining = _names_beyond(sheet, header_line, span, columns[0] - 1)
        names = [str(name).casefold() for name in (*table.column_names, *joining)]
        are_texts = all(isinstance(name, str) and not name.startswith("=") for name in joining)
        if not are_texts or len(set(names)) < len(names) or (joining and span.min_row != header_line):
            return False
        beside = (other for other in taken if other.min_row <= span.max_row and other.max_row >= span.min_row)
        if any(span.max_col < other.min_col <= columns[-1] for other in beside):
            return False
    cells = (cell for (line, column), cell in sheet._cells.items() if column in columns and line >= header_line)
    is_merged = any(each.max_row >= header_line and each.max_col in columns for each in sheet.merged_cells.ranges)
    return not is_merged and all(cell.value is None for cell in cells)


def _widen_table(table: Any, names: list[str], last: int) -> None:
    from openpyxl.worksheet.table import TableColumn

    first_id = 1 + max(column.id for column in table.tableColumns)
    table.tableColumns += [TableColumn(id=number, name=name) for number, name in enumerate(names, first_id)]
    for part in (table, table.sortState, table.autoFilter, table.autoFilter and table.autoFilter.sortState):
        _widen(part, last)


def _widen(part: Any, last: int) -> None:
    from openpyxl.utils import get_column_letter, range_boundaries

    if part is not None and part.ref:
        left, top, right, bottom = range_boundaries(part.ref)
        if left is not None:
            part.ref = f"{get_column_letter(left)}{top or ''}:{get_column_letter(max(right, last))}{bottom or ''}"


def _show_columns(sheet: Any, first: int, last: int) -> None:
    """One setting may cover many columns, as when all to the right of a table are hidden. The others keep theirs."""
    from openpyxl.utils import get_column_letter

    for letter, old in list(sheet.column_dimensions.items()):
        old.reindex()
        if old.min <= last and old.max >= first:
            del sheet.column_dimensions[letter]
            for low, high in ((old.min, first - 1), (last + 1, old.max)):
                if low <= high:
                    rest = sheet.column_dimensions[get_column_letter(low)] = copy.copy(old)
                    rest.index, rest.min, rest.max = get_column_letter(low), low, high
    for column in range(first, last + 1):
        sheet.column_dimensions[get_column_letter(column)].width = _COLUMN_WIDTH


def copy_columns(sources: Sequence[Any], target: Any, table: Table, rows: int) -> None:
    """Gives a new sheet the widths and drop-down lists of the table's columns, and hides what any source hides."""
    from openpyxl.utils import get_column_letter

    for source in reversed(sources):
        for old in source.column_dimensions.values():
            old.reindex()
            for column in range(old.min, min(old.max, table.width) + 1):
                new = target.column_dimensions[get_column_letter(column)]
                new.width, new.hidden = old.width or _COLUMN_WIDTH, new.hidden or old.hidden or not old.width
    for old in sources[0].data_validations.dataValidation:
        # A list that refers to cells would lose them, since only the chosen rows are copied.
        if old.type == "list" and (old.formula1 or "").startswith('"'):
            columns = {column for span in old.sqref.ranges for column in range(span.min_col, span.max_col + 1)}
            new = copy.copy(old)
            letters = [get_column_letter(column) for column in sorted(columns) if column <= table.width]
            new.sqref = " ".join(f"{letter}2:{letter}{max(rows, 2)}" for letter in letters)
            target.add_data_validation(new)
