"""Reads the values of an Excel workbook."""

import functools
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Cells, Row, as_cell
from tcv_keras.tables.number_formats import shown
from tcv_keras.tables.sheets import fill_cell
from tcv_keras.tables.text_files import open_bytes

_LOG = logging.getLogger(__name__)

T = TypeVar("T")

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FILLED_ROW = re.compile(rb"</(?:\w+:)?c>\s*</(?:\w+:)?row>")
_HIDDEN_COLUMN = re.compile(rb"""<(?:\w+:)?col\s[^>]*hidden=["'](?:1|true)[^>]*""")
_TOTAL = re.compile(r"=(?:SUM\(|AVERAGE\(|SUBTOTAL\((?:10)?[19],\s*)\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s>/]")
# A workbook spells the characters that XML cannot hold by their codes, as in `_x000D_`.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF]|D[89A-F][0-9A-F]{2})_", re.IGNORECASE)
_STRICT = b"http://purl.oclc.org/ooxml/"
# Strict Open XML differs from the usual kind in the names of its namespaces.
_STRICT_FAULTS = [
    (_STRICT + rb"(\w+)/(main|relationships)", rb"http://schemas.openxmlformats.org/\1/2006/\2"),
    (rb' conformance="strict"', b""),
]
_STYLE_FAULTS = [
    (rb'<(\w+:)?family val="(1[5-9]|[2-9]\d|\d{3,})"\s*/>', b""),
    (rb"<(\w+:|)fill\s*(/>|>\s*</\1fill>)", rb"<\1fill><\1patternFill/></\1fill>"),
]


class _Cell(NamedTuple):
    text: str = ""  # A model reads this.
    seen: Any = None  # The workbook's owner sees this.
    is_uncomputed: bool = False
    is_total: bool = False


_EMPTY = _Cell()


def read_workbook(path: Path, work: Callable[[Callable[..., Any]], T]) -> T:
    """Does `work` with a function that loads the workbook in openpyxl, and takes that library's options.

    Only openpyxl gives formats and formulas, but calamine opens more files. Its values stand in where openpyxl fails.
    """
    import openpyxl  # It is slow to import, and seldom needed.

    with open_bytes(path) as stream:
        content = stream.read()
    # openpyxl's warnings are about styles, not values.
    with warnings.catch_warnings(action="ignore"):
        try:
            return work(functools.partial(openpyxl.load_workbook, _mended(io.BytesIO(content))))
        except InputError:
            raise
        except (zipfile.BadZipFile, LookupError, SyntaxError, TypeError, ValueError, AttributeError, OSError):
            return work(functools.partial(openpyxl.load_workbook, _values_alone(path, content)))


def _values_alone(path: Path, content: bytes) -> io.BytesIO:
    import openpyxl
    import python_calamine as calamine

    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    try:
        source = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for about in source.sheets_metadata:
            stored, sheet = source.get_sheet_by_name(about.name), workbook.create_sheet(about.name)
            sheet.sheet_state = "visible" if about.visible == calamine.SheetVisibleEnum.Visible else "hidden"
            for line, values in enumerate(stored.to_python(skip_empty_area=False), start=1):
                for column, value in enumerate(values, start=1):
                    fill_cell(sheet.cell(line, column), None if value == "" else value)
            for (top, left), (bottom, right) in stored.merged_cell_ranges or ():
                sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    except (calamine.CalamineError, ValueError) as error:
        raise InputError(f"{path} is not a readable workbook: save it again as xlsx or CSV.") from error
    _LOG.warning("%s is faulty, so its values are read without formats or formulas. Saving it again mends that.", path)
    workbook.save(saved)
    return saved


def _mended(content: io.BytesIO) -> io.BytesIO:
    """Rewrites the commonest things that Excel accepts and openpyxl does not, so that such files keep their formats."""
    with zipfile.ZipFile(content) as source:
        names = source.namelist()
        is_strict = any(_STRICT in source.read(name) for name in names if name.endswith(".rels"))
        faults = _STRICT_FAULTS + _STYLE_FAULTS if is_strict else _STYLE_FAULTS
        suspects = [
            name for name in names if name.endswith((".xml", ".rels") if is_strict else ("styles.xml", "trings.xml"))
        ]
        if not any(re.search(fault, source.read(name)) for name in suspects for fault, _ in faults):
            return content
        mended = io.BytesIO()
        with zipfile.ZipFile(mended, "w") as target:
            for name in names:
                part = source.read(name)
                for fault, remedy in faults if name in suspects else ():
                    part = re.sub(fault, remedy, part)
                target.writestr(name, part)
    return mended


def list_sheets(titles: Iterable[str]) -> str:
    return ", ".join(map(repr, titles))


def workbook_rows(path: Path, choice: str | None) -> Iterator[Row]:
    """Yields the rows of the sheets that `choice` names, or else of every visible sheet. They are all of one width."""

    def read(load: Callable[..., Any]) -> tuple[list[str], dict[str, dict[int, list[_Cell]]]]:
        workbook, with_formulas = load(read_only=True, data_only=True), load(read_only=True)
        named = _named_sheets(path, workbook, choice)
        filled = {title: _filled(workbook[title], with_formulas[title]) for title in named or _visible(workbook)}
        return named, {title: rows for title, rows in filled.items() if rows}

    named, sheets = read_workbook(path, read)
    if choice and not named and len(sheets) > 1:
        raise InputError(f"{path} has no sheet {choice!r}. Give {option('sheet')} one of {list_sheets(sheets)}.")
    width = max((len(cells) for rows in sheets.values() for cells in rows.values()), default=0)
    for title, rows in sheets.items():
        _warn_of_uncomputed(path, title, rows)
        for line in range(min(rows), max(rows) + 1):
            texts, seen, flags, totals = zip(*_padded(rows.get(line, []), width), strict=True)
            uncomputed = tuple(column for column, is_uncomputed in enumerate(flags) if is_uncomputed)
            if any(totals):
                yield Row(line, Cells([""] * width, seen), title, is_total=True)
            else:
                yield Row(line, Cells(list(texts), seen), title, uncomputed)


def has_more_filled_rows(path: Path, most: int, choice: str | None) -> bool:
    """Counts the rows in the sheets' markup, which takes seconds where reading their cells takes many minutes."""

    def count(load: Callable[..., Any]) -> int:
        workbook = load(read_only=True)
        titles = _named_sheets(path, workbook, choice) or _visible(workbook)
        return sum(1 for title in titles for _ in _FILLED_ROW.finditer(_markup(workbook[title])))

    return path.stat().st_size > most and read_workbook(path, count) > most  # Even packed, a row takes over a byte.


def hidden_columns(path: Path, titles: Iterable[str], width: int) -> list[int]:
    """Those of the first columns, counted from 0, that any of these sheets hides."""

    def read(load: Callable[..., Any]) -> list[bytes]:
        workbook = load(read_only=True)
        return [tag for title in titles for tag in _HIDDEN_COLUMN.findall(_markup(workbook[title]))]

    spans = [sorted(map(int, re.findall(rb"""\bm(?:in|ax)=["'](\d+)""", tag))) for tag in read_workbook(path, read)]
    return [column for column in range(width) if any(span[0] <= column + 1 <= span[-1] for span in spans if span)]


def _visible(workbook: Any) -> list[str]:
    return [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _markup(sheet: Any) -> bytes:
    """openpyxl lists merged cells and columns only outside its streaming mode, where a workbook can take gigabytes."""
    with sheet._get_source() as source:
        return source.read()


def _total_lines(sheet: Any) -> Iterator[int]:
    """The lines in which the sheet's tables have their totals."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import fromstring

    archive, links = sheet.parent._archive, get_rels_path(sheet._worksheet_path)
    for link in get_dependents(archive, links) if links in archive.namelist() else ():
        if (
            link.Type.endswith("/table")
            and (table := fromstring(archive.read(link.target))).get("totalsRowCount") == "1"
        ):
            yield range_boundaries(table.get("ref"))[3]


def _named_sheets(path: Path, workbook: Any, choice: str | None) -> list[str]:
    """Returns the sheets that the user chose. A choice that is no sheet's name is split at its commas."""
    given = (choice or "").strip()
    by_name = {sheet.title.strip().casefold(): sheet.title for sheet in workbook.worksheets}
    names = [given] if given.casefold() in by_name else [name.strip() for name in given.split(",")]
    found = [by_name[name.casefold()] for name in names if name.casefold() in by_name]
    if found and (lacking := [name for name in names if name.casefold() not in by_name]):
        _LOG.warning("%s has no sheet %s, so only %s is read.", path, list_sheets(lacking), list_sheets(found))
    return found


def _filled(sheet: Any, with_formulas: Any) -> dict[int, list[_Cell]]:
    """The rows that hold anything, by number. A merged cell's value is repeated down its rows.

    It is not repeated across its columns, since a title would then pass for a header.
    """
    from openpyxl.utils import range_boundaries

    markup, total_lines = _markup(sheet), set(_total_lines(sheet))
    for each in (sheet, with_formulas):
        each.reset_dimensions()  # Some writers record a wrong size, which would cut the sheet.
    pairs = zip(sheet.rows, with_formulas.rows, strict=True) if _FORMULA_TAG.search(markup) else None
    rows = {}
    for line, (stored, written) in enumerate(pairs or ((row, row) for row in sheet.rows), start=1):
        cells = list(map(_read_cell, stored, written))
        while cells and cells[-1] is _EMPTY:
            cells.pop()
        if cells and (line in total_lines or (pairs and any(map(_sums_its_column, written)))):
            rows[line] = [_Cell(seen=cell.seen, is_total=True) for cell in cells]
        elif cells:
            rows[line] = cells
    for column, top, _, bottom in (range_boundaries(cells.decode()) for cells in _MERGED_RANGE.findall(markup)):
        for line in filter(rows.__contains__, range(top + 1, bottom + 1)):
            rows[line] = _padded(rows[line], column)
            rows[line][column - 1] = _padded(rows.get(top, []), column)[column - 1]
    return rows


def _sums_its_column(cell: Any) -> bool:
    total = cell.data_type == "f" and _TOTAL.fullmatch(str(cell.value))
    return bool(total and total[1] == cell.column_letter)


def _read_cell(stored: Any, written: Any) -> _Cell:
    value = stored.value
    if value is None:
        # A formula whose result is an empty text has the type "str", and one that was never computed has not.
        if written.data_type == "f" and stored.data_type != "str":
            return _Cell("", getattr(written.value, "text", written.value), is_uncomputed=True)
        return _EMPTY
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        if text != value:  # The two halves of an emoji are escaped one by one.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _Cell(as_cell(re.sub(r"\r\n?", "\n", text)), text)
    seen = shown(value, stored.number_format)
    is_code = isinstance(value, int) and re.fullmatch("00+", stored.number_format or "")
    return _Cell(seen if is_code else str(value), seen)


def _warn_of_uncomputed(path: Path, title: str, rows: dict[int, list[_Cell]]) -> None:
    from openpyxl.utils import get_column_letter

    first_lines: dict[int, int] = {}
    for line, cells in rows.items():
        for column, cell in enumerate(cells, start=1):
            if cell.is_uncomputed:
                first_lines.setdefault(column, line)
    if first_lines:
        _LOG.warning(
            "%s has formulas with no stored value in the sheet %r, such as %s, and no text is read from them. "
            "To compute them, open the workbook in a spreadsheet program and save it.",
            path,
            title,
            ", ".join(f"{get_column_letter(column)}{line}" for column, line in first_lines.items()),
        )


def _padded(cells: list[_Cell], width: int) -> list[_Cell]:
    return cells + [_EMPTY] * (width - len(cells))
