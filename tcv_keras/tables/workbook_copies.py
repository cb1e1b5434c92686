"""Writes a user's workbook again with added columns, so that its cells keep their formats, formulas and links."""

import copy
import io
import logging
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from tcv_keras.files.writing import staged
from tcv_keras.tables.cells import Row
from tcv_keras.tables.sheets import Choices, add_choices, fill_cell
from tcv_keras.tables.table import Table
from tcv_keras.tables.text_files import open_bytes
from tcv_keras.tables.workbook_layout import add_columns, copy_columns
from tcv_keras.tables.workbooks import read_workbook

_LOG = logging.getLogger(__name__)

Results = dict[str, dict[str, Any]]  # These are the stored values of formulas, by sheet and by a cell's address.
Additions = Iterable[tuple[Row, Sequence[Any]]]  # Each row of the table comes with its values for the added columns.

_FORMULA_CELL = re.compile(r'<c r="([A-Z]+\d+)"([^>]*)>(<f\b[^>]*?(?:/>|>[^<]*</f>))<v\s*(?:/>|></v>)')
# openpyxl drops some or all of these. Each is counted by its tag in a workbook's markup, or by its type of content.
_DROP_DOWNS = "drop-down lists and other checks of input"
_FEATURES = {
    _DROP_DOWNS: rb"[<:]dataValidation\s",
    "conditional formats": rb"[<:]cfRule\s",
    "sparklines": rb"[<:]sparkline>",
    "shapes and text boxes": rb"[<:]sp[\s>]",
    "pictures": rb"[<:]pic[\s>]",
    "charts": rb"\.chart(?:ex)?\+xml",
    "macros": rb"\.vbaProject",
    "slicers and timelines": rb"\.(?:slicer|timeline)\+xml",
    "threaded comments": rb"\.threadedcomments\+xml",
    "buttons and other controls": rb"[<:]control\s",
    "embedded files": rb"[<:]oleObject\s",
    "connections to data": rb"\.connections\+xml",
}
_MEMBER_WITH_FEATURES = re.compile(r"\[Content_Types]\.xml|xl/(?:worksheets|drawings)/[^/]+\.xml")


def write_with_columns(path: Path, table: Table, header: Sequence[str], additions: Additions, text_column: int) -> None:
    """Writes the whole workbook, with further columns beside a table that has a header and is on one sheet."""
    workbook, results = read_workbook(Path(table.source), _load)
    sheet = workbook[table.sheets[0]]
    if (start := add_columns(sheet, table, text_column + 1, header[table.width :])) is None:
        _LOG.warning("%s has no room beside its table, so %s has only the rows and answers.", table.source, path.name)
        write_chosen_rows(path, table, header, additions)
        return
    for row, values in additions:
        for column, value in enumerate(values, start):
            fill_cell(sheet.cell(row.line, column), value)
    for each in (each for own in workbook.worksheets for each in own.tables.values()):
        # openpyxl drops the query that fills a table, and Excel must not look for it.
        each.tableType = each.connectionId = None
        for column in each.tableColumns:
            column.queryTableFieldId = column.uniqueName = None
    _save(path, workbook, results)
    _warn_of_losses(Path(table.source), path, _FEATURES)


def write_chosen_rows(
    path: Path, table: Table, header: Sequence[str], additions: Additions, choices: Choices | None = None
) -> None:
    """Writes one sheet with these rows alone, in their new order."""
    workbook, results = read_workbook(Path(table.source), _load)
    old_sheets, sheet = workbook.sheetnames, workbook.create_sheet()
    sheet.freeze_panes = "A2"
    for column, name in enumerate(header, start=1):
        fill_cell(sheet.cell(1, column), name)
    moved_results, frozen = {}, 0
    for line, (row, values) in enumerate(additions, start=2):
        for column in range(1, table.width + 1):
            source, target = _source_cell(workbook[row.sheet], row.line, column), sheet.cell(line, column)
            target._style, target.comment = copy.copy(source._style), copy.copy(source.comment)
            target.hyperlink = copy.copy(source.hyperlink)
            target._value, target.data_type = source._value, source.data_type
            if source.data_type == "f":
                result = results[row.sheet].get(source.coordinate)
                if formula := _moved_formula(source, line, table.width):
                    target.value, moved_results[target.coordinate] = formula, result
                else:
                    fill_cell(target, getattr(source.value, "text", source.value) if result is None else result)
                    frozen += 1
        for column, value in enumerate(values, table.width + 1):
            fill_cell(sheet.cell(line, column), value)
    copy_columns([workbook[title] for title in table.sheets], sheet, table, sheet.max_row)
    for title in old_sheets:
        del workbook[title]
    workbook.defined_names.clear()
    sheet.title, workbook.active, workbook.views[0].firstSheet = table.sheets[0], 0, 0
    rules = sheet.data_validations.dataValidation
    if choices and not any(
        sheet.cell(2, choices.column + 1).coordinate in rule for rule in rules
    ):  # The user's own stays.
        add_choices(sheet, choices)
    if frozen:
        _LOG.warning("%s: formulas that need cells outside their row are written as values (%d).", path.name, frozen)
    _save(path, workbook, {sheet.title: moved_results})
    _warn_of_losses(Path(table.source), path, [_DROP_DOWNS])


def _warn_of_losses(source: Path, written: Path, features: Collection[str]) -> None:
    def counts(path: Path) -> dict[str, int]:
        with open_bytes(path) as stream, zipfile.ZipFile(io.BytesIO(stream.read())) as archive:
            members = map(archive.read, filter(_MEMBER_WITH_FEATURES.fullmatch, archive.namelist()))
            markup = b"".join(map(_without_cells, members))
        return {name: len(re.findall(_FEATURES[name], markup)) for name in features}

    before, after = counts(source), counts(written)
    if lost := [name for name in features if after[name] < before[name]]:
        _LOG.warning(
            "%s lacks some things of %s that cannot be copied: %s.", written.name, source.name, "; ".join(lost)
        )


def _without_cells(markup: bytes) -> bytes:
    return markup.rpartition(b"sheetData>")[2]


def _source_cell(sheet: Any, line: int, column: int) -> Any:
    """Returns the cell that holds the value at this place, which is the top one where cells are merged downwards."""
    from openpyxl.cell import MergedCell

    cell = sheet.cell(line, column)
    if not isinstance(cell, MergedCell):
        return cell
    merged = next(merged for merged in sheet.merged_cells.ranges if cell.coordinate in merged)
    return merged.start_cell if merged.min_col == column else cell


def _moved_formula(cell: Any, line: int, width: int) -> str | None:
    """The cell's formula for another line, or None if it needs more than the cells of its own row."""
    from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
    from openpyxl.utils import column_index_from_string

    if not isinstance(cell.value, str):
        return None  # An array formula spans other cells.
    try:
        tokens = Tokenizer(cell.value).items
    except TokenizerError:
        return None
    for token in tokens:
        if token.type == Token.FUNC and re.search(r"(?i):|\b(?:INDIRECT|OFFSET|ROW)\(", token.value):
            return None
        if token.subtype == Token.RANGE:
            ends = [re.fullmatch(rf"(\$?([A-Z]{{1,3}})\$?){cell.row}", end) for end in token.value.split(":")]
            if not all(end and column_index_from_string(end[2]) <= width for end in ends):
                return None
            token.value = ":".join(f"{end[1]}{line}" for end in ends if end)
    return "=" + "".join(token.value for token in tokens)


def _load(load: Callable[..., Any]) -> tuple[Any, Results]:
    workbook, stored = load(rich_text=True), load(read_only=True, data_only=True)
    results: Results = {}
    for sheet in workbook.worksheets:
        formulas = {place for place, cell in sheet._cells.items() if cell.data_type == "f"}
        stored[sheet.title].reset_dimensions()
        results[sheet.title] = {
            cell.coordinate: cell.value or "" if cell.data_type == "str" else cell.value
            for line, cells in enumerate(stored[sheet.title].rows if formulas else (), start=1)
            for column, cell in enumerate(cells, start=1)
            if (line, column) in formulas
        }
    return workbook, results


def _save(path: Path, workbook: Any, results: Results) -> None:
    """Saves a workbook and puts back its formulas' values, which openpyxl drops and other programs need."""
    saved = io.BytesIO()
    workbook.save(saved)
    by_member = {sheet.path.lstrip("/"): results.get(sheet.title) for sheet in workbook.worksheets}
    with staged(path) as draft, zipfile.ZipFile(saved) as source, zipfile.ZipFile(draft, "w") as target:
        for member in source.infolist():
            content = source.read(member)
            if values := by_member.get(member.filename):
                content = _with_results(content.decode(), values, workbook.epoch).encode()
            target.writestr(member, content)


def _with_results(markup: str, results: dict[str, Any], epoch: Any) -> str:
    from openpyxl.cell.cell import ERROR_CODES
    from openpyxl.utils.datetime import to_excel

    def completed(match: re.Match[str]) -> str:
        address, attributes, formula = match.groups()
        if (value := results.get(address)) is None:
            return match[0]
        if isinstance(value, str):
            kind = "e" if value in ERROR_CODES else "str"
        elif isinstance(value, bool):
            kind, value = "b", int(value)
        else:
            kind, value = "n", value if isinstance(value, int | float) else to_excel(value, epoch)
        return f'<c r="{address}"{attributes} t="{kind}">{formula}<v>{escape(str(value))}</v>'

    return _FORMULA_CELL.sub(completed, markup)
