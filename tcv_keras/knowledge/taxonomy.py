"""Reads isA rows from a Probase file, ConceptNet's assertions or a user's table."""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tcv_keras.errors import InputError
from tcv_keras.files.numbers import parse_number
from tcv_keras.files.rows import WORKBOOK_SUFFIXES, Row, find_separator, read_rows
from tcv_keras.files.tables import Table, find_table, holds_data, name_words
from tcv_keras.files.text import format_suffix, open_bytes

logger = logging.getLogger(__name__)

LAYOUTS = ("probase", "table", "conceptnet")

# Words of a header, the most telling first.
_INSTANCE_NAMES = ("instance", "entity", "hyponym", "term", "name", "product", "item", "word", "child")
_CONCEPT_NAMES = ("concept", "hypernym", "category", "type", "class", "parent", "group", "kind")
_COUNT_NAMES = ("count", "frequency", "freq", "relations", "weight", "score", "n")
_RELATIONS = {"type", "rdf:type", "isa", "is_a", "is a"}
_KNOWN_FILES = {"data-concept-instance-relations": "probase", "hearst_counts": "table"}
_START_BYTES = 1 << 16
_DUMP_BYTES = 30_000_000
_GZIPPED_DUMP_BYTES = 3_000_000
# Concepts repeat more than instances: Probase has 2.3 instances a concept, and the Hearst counts 3.9.
_TELLING_RATIO = 1.5
_TELLING_DIFFERENCE = 20
_SMALL_TABLE_ROWS = 100
_TOLERATED_BAD_COUNTS = 0.001


def read_taxonomy(path: Path, layout: str | None = None) -> pl.DataFrame:
    """Returns the columns instance, concept and count (above 0), with strings and repeats as written."""
    if layout not in (None, *LAYOUTS):
        raise InputError(f"{layout!r} is not a taxonomy layout: use one of {', '.join(LAYOUTS)}.")
    with open_bytes(path) as stream:
        start = stream.read(_START_BYTES)
    if layout == "conceptnet" or re.match(rb"(\xef\xbb\xbf)?/a/\[/r/", start):
        return _usable_rows(path, _read_conceptnet(path))

    known = [layout for name, layout in _KNOWN_FILES.items() if path.name.lower().startswith(name)]
    dump_start = _start_of_dump(path, start, bool(known))
    table = find_table(path, iter(dump_start) if dump_start else read_rows(path), _names_columns)
    named = _named_columns(table.header or [])
    columns = named if {"instance", "concept"} <= named.keys() else _columns_by_position(table, named)
    cells = _read_dump(path, table, columns) if dump_start else _read_cells(table, columns)
    rows = _usable_rows(path, cells)

    first, second = table.describe(columns["instance"]), table.describe(columns["concept"])
    if named.keys() & {"instance", "concept"}:
        chosen, reason = "table", "by the header"
    elif layout:
        chosen, reason = layout, "as asked"
    elif known:
        chosen, reason = known[0], "by the file's name"
    elif any(_holds_relation(table, column) for column in range(1, table.width - 1)):
        chosen, reason = "table", "by the relation between them"
    else:
        has_tabs = bool(dump_start) or (format_suffix(path) not in WORKBOOK_SUFFIXES and find_separator(path) == "\t")
        chosen, reason = _infer_layout(path, rows, looks_like_probase=has_tabs and "count" in columns), ""
    if chosen == "probase":
        rows = rows.select(instance="concept", concept="instance", count="count")
        first, second = second, first
    example = "{!r} is a {!r}".format(*rows.row(0))
    if reason and _clearly_more(*reversed(_distinct_counts(rows))):
        logger.warning(
            "%s: the columns may be swapped, as its instances repeat more than its concepts. If %s is the "
            "wrong way round, correct the header, or the probase: or table: before the path.",
            path,
            example,
        )
    reason = reason or "by what repeats; probase:PATH or table:PATH overrides this"
    counts = f"counts from {table.describe(columns['count'])}" if "count" in columns else "no counts"
    reading = f"instances from {first}, concepts from {second} and {counts}"
    logger.info("%s: %s, so %s (%s).", path, reading, example, reason)
    return rows


def _named_columns(header: list[str]) -> dict[str, int]:
    words = {column: name_words(name) for column, name in enumerate(header)}
    words = {column: found for column, found in words.items() if "id" not in found}
    named = {}
    # Concepts go before instances, so that "product type" and "category name" are concepts.
    for role, names in (("count", _COUNT_NAMES), ("concept", _CONCEPT_NAMES), ("instance", _INSTANCE_NAMES)):
        matches = [
            (rank, len(found), column)
            for rank, name in enumerate(names)
            for column, found in words.items()
            if {name, f"{name}s", f"{name[:-1]}ies", f"{name}es"} & set(found)
            and (role != "count" or len(found) == 1 or name == "count")
        ]
        if matches:
            named[role] = min(matches)[-1]
        for *_, column in matches:
            words.pop(column, None)
    return named


def _names_columns(cells: list[str], below: Sequence[Row]) -> bool:
    named = _named_columns(cells)
    if {"instance", "concept"} <= named.keys():
        # A term may well be called "product", so only the next row is searched for a repeat.
        return not holds_data(cells, below[:1])
    if holds_data(cells, below) or (len(named) == 1 and _RELATIONS.intersection(cells[1:-1])):
        return False
    # "kettle, product" and "aspirin, drug class" are data, so a lone name must be exact and in its place.
    return len(named) > 1 or any(
        cells[column].casefold() in (_CONCEPT_NAMES if column else _CONCEPT_NAMES + _INSTANCE_NAMES)
        for column in named.values()
    )


def _holds_relation(table: Table, column: int) -> bool:
    values = {value.casefold() for value in table.values(column)}
    return bool(values) and values <= _RELATIONS and bool(table.values(column + 1))


def _columns_by_position(table: Table, named: dict[str, int]) -> dict[str, int]:
    """Gives the roles that the header does not name to the remaining columns, in the table layout's order."""
    width = max((len(row.cells) for row in table.sample), default=0)
    free = [
        column
        for column in range(width)
        if column not in named.values()
        and (len(table.values(column)) > len(table.sample) / 100)
        and not _holds_relation(table, column)
    ]
    numeric = [
        column
        for column in free
        if sum(parse_number(value) is not None for value in table.values(column)) > len(table.values(column)) / 2
    ]
    worded = [column for column in free if column not in numeric]
    missing = [role for role in ("instance", "concept") if role not in named]
    if len(worded) != len(missing):
        found = ", ".join(map(repr, table.header or (table.sample[0].cells if table.sample else [])))
        raise InputError(
            f"{table.source}: cannot tell the instance and concept columns in ({found[:200]}). "
            "Give it a header row that names one column instance, one concept and, if there is one, count."
        )
    columns = named | dict(zip(missing, worded, strict=True))
    if "count" not in columns and not named and numeric and numeric[-1] > worded[-1]:
        columns["count"] = next(column for column in numeric if column > worded[-1])
    return columns


def _read_cells(table: Table, columns: dict[str, int]) -> pl.DataFrame:
    cells: dict[str, list[str]] = {role: [] for role in columns}
    width = max(table.width, max(columns.values()) + 1)
    for row in table.rows:
        if any(row.cells):
            is_whole = not any(row.cells[width:])  # An unquoted separator shifts the cells after it.
            for role, column in columns.items():
                cells[role].append(row.cell(column) if is_whole or role == "instance" else "")
    return pl.DataFrame(cells, schema=dict.fromkeys(columns, pl.String))


def _start_of_dump(path: Path, start: bytes, is_known: bool) -> list[Row]:
    """Returns the first rows of a program's large, unquoted TSV, which polars can take as it is."""
    is_large = path.stat().st_size > (_GZIPPED_DUMP_BYTES if path.suffix == ".gz" else _DUMP_BYTES)
    lines = start.decode("utf-8-sig", errors="replace").split("\n")[:-1]
    plain = sum("\t" in line and "\0" not in line and not line.startswith('"') for line in lines)
    if not (is_large or is_known) or plain < 0.9 * len(lines):
        return []
    return [Row(number, [cell.strip() for cell in line.split("\t")]) for number, line in enumerate(lines, 1)]


def _read_dump(path: Path, table: Table, columns: dict[str, int]) -> pl.DataFrame:
    """Reads without quoting, because Probase's terms hold stray quotation marks."""
    cells = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=table.sample[0].line - 1 if table.sample else 0,
        separator="\t",
        quote_char=None,
        encoding="utf8-lossy",
        schema={str(column): pl.String for column in range(max(columns.values()) + 1)},
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        glob=False,
    ).select(**{role: pl.col(str(column)).str.strip_chars() for role, column in columns.items()})
    try:
        return cells.filter(pl.any_horizontal(pl.all() != "")).fill_null("").collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is cut short or damaged ({cause}): download or copy it again.") from error


def _read_conceptnet(path: Path) -> pl.DataFrame:
    rows = []
    with open_bytes(path) as stream:
        for number, line in enumerate(stream, start=1):
            if b"\t/r/IsA\t/c/en/" not in line:
                continue
            try:
                _, _, start, end, details = line.decode(errors="replace").split("\t")
                if end.startswith("/c/en/"):  # Terms are written /c/en/ice_cream/n/...
                    rows.append((start.split("/")[3], end.split("/")[3], str(json.loads(details)["weight"])))
            except (ValueError, KeyError) as error:
                raise InputError(f"{path}, line {number} is not a whole assertion: download it again.") from error
    logger.info("%s: read as ConceptNet, with %d English IsA rows.", path, len(rows))
    return pl.DataFrame(rows, schema=dict.fromkeys(("instance", "concept", "count"), pl.String), orient="row")


def _usable_rows(path: Path, cells: pl.DataFrame) -> pl.DataFrame:
    """Turns counts into numbers, and sets aside, with a warning, the rows that say nothing."""
    rows = cells.with_columns(count=_parse_counts(path, cells["count"]) if "count" in cells else pl.lit(1.0))
    is_usable = ((pl.col("instance") != "") & (pl.col("concept") != "") & (pl.col("count") > 0)).fill_null(False)
    usable = rows.select(is_usable).to_series()
    if not usable.any():
        raise InputError(f"{path} has no isA rows: each needs an instance, a concept and no count of 0.")
    if not usable.all():
        logger.warning(
            "%s: set aside %d of %d rows with a cell too few or too many, or a bad count. The first: %s.",
            path,
            len(rows) - usable.sum(),
            len(rows),
            cells.filter(~usable).row(0),
        )
        rows = rows.filter(usable)
    if damaged := rows.select(pl.any_horizontal(pl.col(pl.String).str.contains("\ufffd", literal=True)).sum()).item():
        logger.warning("%s: %d rows hold bytes that are not UTF-8, which are read as \ufffd.", path, damaged)
    return rows.select("instance", "concept", "count")


def _parse_counts(path: Path, cells: pl.Series) -> pl.Series:
    """An empty cell counts 1. A rare broken line gives null, and more than that is the wrong column."""
    values = {cell: parse_number(cell) if cell else 1.0 for cell in cells.unique()}
    dotted = [cell for cell in values if "." in cell]
    may_be_grouped = all(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", cell) for cell in dotted)
    if dotted and may_be_grouped and any(map(str.isdigit, values)):
        raise InputError(f"{path}: the count {min(dotted)} may be in thousands. Write it without the point.")
    counts = cells.replace_strict(values, return_dtype=pl.Float64).cast(pl.Float64)
    if counts.null_count() > _TOLERATED_BAD_COUNTS * len(counts):
        bad = cells.filter(counts.is_null())[0]
        raise InputError(f"{path}: the count {bad[:80]!r} is not a number. Correct it, or rename the column.")
    return counts


def _distinct_counts(rows: pl.DataFrame) -> tuple[int, int]:
    count = pl.Expr.approx_n_unique if len(rows) > 100_000 else pl.Expr.n_unique
    instances, concepts = rows.select(count(pl.col("instance", "concept"))).row(0)
    return instances, concepts


def _clearly_more(these: int, those: int) -> bool:
    return these >= max(_TELLING_RATIO * those, those + _TELLING_DIFFERENCE)


def _infer_layout(path: Path, rows: pl.DataFrame, looks_like_probase: bool) -> str:
    """Chooses by which column repeats, given `rows` read in the table layout."""
    left, right = _distinct_counts(rows)
    if _clearly_more(left, right):
        return "table"
    if _clearly_more(right, left):
        return "probase"
    if not looks_like_probase and len(rows) < _SMALL_TABLE_ROWS and right < _TELLING_RATIO * left:
        return "table"
    first, second, _ = rows.row(0)
    raise InputError(
        f"{path}: cannot tell which column holds the concepts. Give --kb table:{path} if {first!r} is a "
        f"{second!r}, or probase:{path} if {second!r} is a {first!r}; or add the header instance, concept."
    )
