"""Reads isA rows from a Probase file, ConceptNet's assertions or a user's table."""

import dataclasses
import functools
import json
import logging
import re
from pathlib import Path

import polars as pl

from tcv_keras.errors import InputError, option
from tcv_keras.knowledge.changes import accepted_changes, is_sheet_of_changes
from tcv_keras.knowledge.columns import (
    ColumnFlags,
    Roles,
    choose_columns,
    code_columns,
    holds_relation,
    key_column,
    names_columns,
)
from tcv_keras.knowledge.hierarchy import path_steps
from tcv_keras.knowledge.notes import LOSSES
from tcv_keras.tables.cells import Row, parse_number
from tcv_keras.tables.list_exports import PATH_ID, as_exported, list_records, with_variant_codes
from tcv_keras.tables.names import name_words
from tcv_keras.tables.rows import find_separator, read_rows
from tcv_keras.tables.table import Table, find_table
from tcv_keras.tables.text_files import UNSTATED, Dialect, format_suffix, open_bytes
from tcv_keras.tables.workbooks import WORKBOOK_SUFFIXES

_LOG = logging.getLogger(__name__)

LAYOUTS = ("probase", "table", "conceptnet")
NO_CONCEPT = "has no concept, or a cell too many in its row"

_KNOWN_FILES = {"data-concept-instance-relations": "probase", "hearst_counts": "table"}
_START_BYTES = 1 << 16
_DUMP_BYTES = 30_000_000
_GZIPPED_DUMP_BYTES = 3_000_000
# Concepts repeat more than instances: Probase has 2.3 instances a concept, and the Hearst counts 3.9.
_TELLING_RATIO = 1.5
_TELLING_DIFFERENCE = 20
_SMALL_TABLE_ROWS = 100
_TOLERATED_BAD_COUNTS = 0.001
# A plain table with more rows than this is taken to be mined from text. The lower limit is for a table with counts.
_LONGEST_COUNTED_LIST, _LONGEST_LIST = 100_000, 1_000_000
_JSON = r'^(\[["{]|\{")'
_KIND_OF_CODE = re.compile(r"\b(?:ean|upc|gtin|isbn|jan|asin|mpn|sku)(?:[-_ ]?(?:\d\d?|[ae]))?\s*:", re.IGNORECASE)
_NO_ALIAS = ["", "-", "n/a", "#n/a", "nan", "null", "none"]


@dataclasses.dataclass
class Taxonomy:
    """What a file says, with strings and repeats as written."""

    rows: pl.DataFrame  # The columns are instance, concept and count. Columns of levels are joined into one path.
    # These rows say nothing that can be used.
    set_aside: pl.DataFrame = dataclasses.field(default_factory=lambda: pl.DataFrame(schema=LOSSES))
    aliases: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # Each is an instance and its alias.
    codes: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # These aliases are SKUs and the like.
    is_list: bool = False  # People wrote it, unlike a mined table, so it gets ancestors and further spellings.
    is_own: bool = False  # This is true of the user's own file at any size, and false of a public knowledge base.
    removed: list[str] = dataclasses.field(default_factory=list)  # A sheet of changes takes these out of every list.
    doubts: list[str] = dataclasses.field(default_factory=list)
    flags_used: set[str] = dataclasses.field(default_factory=set)


def open_taxonomy(
    path: Path, layout: str | None, flags: ColumnFlags, is_alone: bool = True, dialect: Dialect = UNSTATED
) -> Taxonomy:
    """Reads a taxonomy file. A flag for a column that it lacks is refused only if it is the only file (`is_alone`)."""
    with open_bytes(path) as stream:
        start = stream.read(_START_BYTES)
    if layout == "conceptnet" or re.match(rb"(\xef\xbb\xbf)?/a/\[/r/", start):
        return _usable_rows(path, _read_conceptnet(path))

    known = next((layout for name, layout in _KNOWN_FILES.items() if path.name.lower().startswith(name)), None)
    given = ColumnFlags() if known else flags
    dump_start = _start_of_dump(path, start, bool(known))
    is_header = functools.partial(names_columns, flags=given)
    table = None if dump_start else list_records(path, dialect)
    table = table or find_table(path, iter(dump_start) if dump_start else read_rows(path, dialect), is_header, dialect)
    if is_sheet_of_changes(table):
        added, removed = accepted_changes(path, table)
        rows = pl.DataFrame(added, dict.fromkeys(("instance", "concept"), pl.String), orient="row")
        return Taxonomy(rows.with_columns(count=1.0), is_list=True, is_own=True, removed=removed)
    table = table if dump_start else with_variant_codes(table)
    used = set(given.places(table.header or [], table.width))
    if is_alone:
        check_flags_used(flags, used, f"{path} has no such column among ({table.list_columns()})")
    table, usual = (table, {}) if dump_start else as_exported(table)
    roles = choose_columns(table, given._replace(**{flag: usual[flag] for flag in usual.keys() - used}))
    key = key_column(table, roles)
    columns = sorted({*roles.taken, *([] if key is None else [key])})
    cells = _read_dump(path, table, columns) if dump_start else _read_cells(table, columns, roles)
    cells = _by_role(cells, table, roles, key)
    for role, places in (("instance", roles.instance), ("concept", roles.concept)):
        if table.sample and (cells[role] == "").all():
            raise InputError(
                f"{path} has no isA rows, because no row has its {role} in "
                f"{' or '.join(map(table.describe, places or roles.concept))}. "
                f"Fill that in, or give {option(f'{role}_column')} another of {table.list_columns()}."
            )
    taxonomy = _usable_rows(path, cells)
    aliases = {column: _aliases(cells["instance"], cells[str(column)]) for column in roles.alias}
    for column in code_columns(table, roles):
        aliases[column] = _mended_codes(aliases[column], taxonomy.doubts)
    taxonomy.aliases = [pair for pairs in aliases.values() for pair in pairs]
    taxonomy.codes = [pair for column in code_columns(table, roles) for pair in aliases[column]]
    del cells
    taxonomy.flags_used = used
    is_plain = not roles.alias and len(roles.instance) == len(roles.concept) == 1
    longest = _LONGEST_COUNTED_LIST if roles.count else _LONGEST_LIST
    taxonomy.is_list = not known and not (is_plain and len(taxonomy.rows) > longest)
    if not known and not taxonomy.is_list:
        _LOG.info("%s has over %s rows, and is taken as it stands: no ancestors or spellings.", path, f"{longest:,}")
    _orient(path, taxonomy, table, roles, layout, known, bool(dump_start), bool(usual))
    return taxonomy


def check_flags_used(flags: ColumnFlags, used: set[str], cause: str) -> None:
    for flag, value in flags._asdict().items():
        if value and flag not in used:
            raise InputError(f"{option(flag, value)}: {cause}. Give a name from the header, or a number from 1.")


def _orient(
    path: Path,
    taxonomy: Taxonomy,
    table: Table,
    roles: Roles,
    layout: str | None,
    known: str | None,
    is_dump: bool,
    is_exported: bool,
) -> None:
    """Swaps instances and concepts where the file has Probase's order, and says how it was read."""
    if roles.is_named:
        chosen, reason = "table", "by the flags" if taxonomy.flags_used else "by the header"
    elif layout:
        chosen, reason = layout, "as asked"
    elif known:
        chosen, reason = known, "by the file's name"
    elif any(holds_relation(table, column) for column in range(1, table.width - 1)):
        chosen, reason = "table", "by the relation between them"
    else:
        has_tabs = is_dump or (
            format_suffix(path) not in WORKBOOK_SUFFIXES and find_separator(path, table.dialect) == "\t"
        )
        chosen, reason = _infer_layout(path, taxonomy.rows, looks_like_probase=has_tabs and bool(roles.count)), ""
    taxonomy.is_own = taxonomy.is_list or not (known or chosen == "probase")
    if chosen == "probase":
        taxonomy.rows = taxonomy.rows.select(instance="concept", concept="instance", count="count")
        roles = dataclasses.replace(roles, instance=roles.concept, concept=roles.instance)
    example = "{!r} is a {!r}".format(*taxonomy.rows.row(0))
    if reason and _clearly_more(*reversed(_distinct_counts(taxonomy.rows))):
        taxonomy.doubts.append(
            f"the columns may be swapped, as its instances repeat more than its concepts. If {example} is the "
            "wrong way round, name the columns with the options instance_column and concept_column."
        )
    read = {"instances": roles.instance, "concepts": roles.concept, "aliases": roles.alias, "counts": roles.count}
    unread = [column for column, name in enumerate(table.header or []) if name and column not in roles.taken]
    read["nothing"] = [] if is_exported else unread
    parts = (f"{role} from {' and '.join(map(table.describe, places))}" for role, places in read.items() if places)
    reason = reason or "by what repeats; probase:PATH or table:PATH overrides this"
    _LOG.info("%s: %s, so %s (%s).", path, ", ".join(parts), example, reason)


def _read_cells(table: Table, columns: list[int], roles: Roles) -> pl.DataFrame:
    cells: dict[str, list[str]] = {str(column): [] for column in columns}
    width = max(table.width, max(columns) + 1)
    for row in table.rows:
        if any(row.cells):
            is_whole = not any(row.cells[width:])  # An unquoted separator shifts the cells after it.
            for column in columns:
                is_kept = is_whole or column == (roles.instance or columns)[0]
                cells[str(column)].append(row.cell(column) if is_kept else "")
    return pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))


def _by_role(cells: pl.DataFrame, table: Table, roles: Roles, key: int | None) -> pl.DataFrame:
    """Turns numbered columns into instance, concept and count. The columns of aliases stay."""
    header_words = {word for column in roles.concept for word in name_words(table.describe(column))}
    levels = [_without_lists(cells[str(column)]) for column in roles.concept]
    if header_words & {"path", "breadcrumb", "breadcrumbs"} and not levels[0].str.contains(">", literal=True).any():
        # In other columns a slash is part of a name, as in "TV/Audio".
        levels[0] = levels[0].str.replace_all(r"[/\\]", ">")
    if not roles.instance and len(levels) == 1:
        numbers = levels[0].filter(levels[0].str.contains(">")).str.extract(PATH_ID)
        if not numbers.has_nulls() and numbers.is_unique().all():
            levels[0] = levels[0].str.replace(PATH_ID, "")
    if key is not None:
        names = cells.filter(pl.col(str(key)) != "").unique(str(key), keep="first")
        levels[-1] = levels[-1].replace(names[str(key)], names[str(roles.instance[0])])
        # A database writes these as the parent of a root.
        levels[-1] = levels[-1].replace(["0", "-1", "NULL", "null", "\\N"], "")
    if len(levels) == len(roles.instance) == 1:
        instance, concept = cells[str(roles.instance[0])], levels[0]
    else:
        paths = _paths(levels, is_outline=not roles.instance and not header_words & {"parent", "broader"})
        if roles.instance:
            instance = cells[str(roles.instance[0])]
        else:
            instance = pl.Series([path.pop() if path else "" for path in paths], dtype=pl.String)
        concept = pl.Series([" > ".join(path) for path in paths], dtype=pl.String)
    count = {"count": cells[str(roles.count[0])]} if roles.count else {}
    aliases = {str(column): cells[str(column)] for column in roles.alias}
    return pl.DataFrame({"instance": instance, "concept": concept} | count | aliases)


def _without_lists(cells: pl.Series) -> pl.Series:
    """Writes a list of categories, as JSON and Parquet have them, as several paths."""
    lists = cells.filter(cells.str.contains(_JSON)).unique()
    paths = {cell: "|".join(_json_names(cell)) or cell for cell in lists} | {"[]": ""}
    return cells.replace(paths)


def _json_names(cell: str) -> list[str]:
    """The strings of a list, or the names of its objects or of a single one."""
    try:
        value = json.loads(cell) if re.match(_JSON, cell) else []
    except ValueError:
        return []
    items = value if isinstance(value, list) else [value]
    return [str(each.get("name", each.get("title", "")) if isinstance(each, dict) else each) for each in items if each]


def _paths(levels: list[pl.Series], is_outline: bool) -> list[list[str]]:
    """Each row's steps. In an outline, the empty cells before a row's first step repeat the row above."""
    paths, above = [], [""] * len(levels)
    for row in zip(*levels, strict=True):
        indent = next((depth for depth, cell in enumerate(row) if cell), 0) if is_outline else 0
        above = [*above[:indent], *row[indent:]]
        paths.append([step for cell in above for step in path_steps(cell)])
    return paths


def _aliases(instances: pl.Series, cells: pl.Series) -> list[tuple[str, str]]:
    """Pairs each instance with its aliases. Commas separate them, unless the column has bars, semicolons or lines."""
    mark = r"[|;\n]" if cells.str.contains(r"[|;\n]").any() else r"[、，]|,(?!\d{3}\b)"
    return [
        (instance, alias)
        for instance, cell in zip(instances, cells, strict=True)
        for item in _json_names(cell) or re.split(mark, cell)
        for part in _KIND_OF_CODE.split(item)  # Shopify writes "ean:" before a barcode.
        if instance and (alias := part.strip(" ,\r[]'\"")).casefold() not in _NO_ALIAS
    ]


def _mended_codes(codes: list[tuple[str, str]], doubts: list[str]) -> list[tuple[str, str]]:
    """Spells as digits the barcodes that a spreadsheet took for numbers, and leaves out those that it rounded."""
    mended, rounded = [], []
    for instance, code in codes:
        power = re.fullmatch(r"(\d)(?:[.,](\d+))?[eE]\+(\d\d)", code)
        if power and len(power[2] or "") < int(power[3]):
            rounded.append(code)
        elif power or re.fullmatch(r"\d{8,}\.0|\d{1,3}(,\d{3}){3,}", code):
            mended.append((instance, re.sub(r"\.0$|[eE].*|[.,]", "", code)))
        else:
            mended.append((instance, code))
    if rounded:
        doubts.append(
            f"a spreadsheet has rounded {len(rounded):,} of the codes, such as {rounded[0]}, so they are left out. "
            "Export the list again, and do not save it from a spreadsheet."
        )
    return mended


def _start_of_dump(path: Path, start: bytes, is_known: bool) -> list[Row]:
    """Returns the first rows of a program's large, unquoted TSV, which polars can take as it is."""
    is_large = path.stat().st_size > (_GZIPPED_DUMP_BYTES if path.suffix == ".gz" else _DUMP_BYTES)
    lines = start.decode("utf-8-sig", errors="replace").split("\n")[:-1]
    plain = sum("\t" in line and "\0" not in line and not line.startswith('"') for line in lines)
    if not (is_large or is_known) or format_suffix(path) == ".json" or plain < 0.9 * len(lines):
        return []
    return [Row(number, [cell.strip() for cell in line.split("\t")]) for number, line in enumerate(lines, 1)]


def _read_dump(path: Path, table: Table, columns: list[int]) -> pl.DataFrame:
    """Reads without quoting, because Probase's terms hold stray quotation marks."""
    cells = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=table.sample[0].line - 1 if table.sample else 0,
        separator="\t",
        quote_char=None,
        encoding="utf8-lossy",
        schema={str(column): pl.String for column in range(max(columns) + 1)},
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        glob=False,
    ).select(pl.col(str(column)).str.strip_chars() for column in columns)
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
    _LOG.info("%s: read as ConceptNet, with %d English IsA rows.", path, len(rows))
    return pl.DataFrame(rows, schema=dict.fromkeys(("instance", "concept", "count"), pl.String), orient="row")


def _usable_rows(path: Path, cells: pl.DataFrame) -> Taxonomy:
    """Turns counts into numbers, and sets aside the rows that say nothing."""
    rows = cells.with_columns(count=_parse_counts(path, cells["count"]) if "count" in cells else pl.lit(1.0))
    is_usable = ((pl.col("instance") != "") & (pl.col("concept") != "") & (pl.col("count") > 0)).fill_null(False)
    unusable = rows.filter(~is_usable)
    if len(unusable) == len(rows):
        raise InputError(f"{path} has no isA rows: each needs an instance, a concept and no count of 0.")
    if len(unusable):
        rows = rows.filter(is_usable)
    has_instance = pl.col("instance") != ""
    set_aside = unusable.select(
        term=pl.coalesce(pl.col(pl.String).replace("", None), pl.lit("")),
        reason=pl.when(~has_instance)
        .then(pl.lit("is in a row with no instance"))
        .when(pl.col("concept") == "")
        .then(pl.lit(NO_CONCEPT))
        .otherwise(pl.lit("has a count that is not a number above 0")),
    )
    taxonomy = Taxonomy(rows.select("instance", "concept", "count"), set_aside)
    if damaged := rows.select(pl.any_horizontal(pl.col(pl.String).str.contains("\ufffd", literal=True)).sum()).item():
        taxonomy.doubts.append(f"{damaged} rows hold bytes that are not UTF-8, which are read as \ufffd.")
    return taxonomy


def _parse_counts(path: Path, cells: pl.Series) -> pl.Series:
    """Reads counts, taking an empty cell as 1. A rare bad cell gives null, and many mean that the column is wrong."""
    values = {cell: parse_number(cell) if cell else 1.0 for cell in cells.unique()}
    dotted = [cell for cell in values if "." in cell]
    may_be_grouped = all(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", cell) for cell in dotted)
    if dotted and may_be_grouped and any(map(str.isdigit, values)):
        raise InputError(f"{path}: the count {min(dotted)} may be in thousands. Write it without the point.")
    counts = cells.replace_strict(values, return_dtype=pl.Float64).cast(pl.Float64)
    if counts.null_count() > _TOLERATED_BAD_COUNTS * len(counts):
        bad = cells.filter(counts.is_null())[0]
        raise InputError(
            f"{path}: the count {bad[:80]!r} is not a number. Correct it, or give {option('count_column', 'none')}."
        )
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
        f"{path}: cannot tell which column holds the concepts. "
        f"Give {option('kb', f'table:{path}')} if {first!r} is a {second!r}, "
        f"or probase:{path} if {second!r} is a {first!r}; or add the header instance, concept."
    )
