"""Lists of things as other programs export them: WooCommerce, Shopify, spaCy, Rasa, and published taxonomies.

Each adapter mends a table's rows in passing, and says which of its columns hold what.
"""

import collections
import contextlib
import dataclasses
import html
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Row, as_cell
from tcv_keras.tables.formats import filled_lines, record_table, table_of_records
from tcv_keras.tables.guessing import plain_name
from tcv_keras.tables.labelling_tools import RASA_SUFFIXES, rasa_examples
from tcv_keras.tables.table import Table
from tcv_keras.tables.text_files import Dialect, format_suffix

_LOG = logging.getLogger(__name__)

PATH_ID = r"^(\d+ - |\S+\s+: )"  # Google's and Shopify's taxonomies have an id before each path.
_NO_CATEGORY = ("", "uncategorized", "uncategorised")
_WOOCOMMERCE_COLUMNS = {"is featured", "visibility in catalog", "regular price", "tax status", "parent"}
_SHOPIFY_CONCEPTS = ("product category", "type", "standardized product type", "custom product type")
_VARIANT_CODES = ("sku", "barcode", "gtin", "ean", "upc", "mpn")
_SPLIT_MARK = re.compile(r" ([-/]) | (['’]s|[.,!+]+)(?= |$)")  # spaCy makes these tokens of their own.

Places = dict[str, int]  # Each column's `plain_name` maps to its place.


class Export(NamedTuple):
    """A program's format. `terms` and `concepts` are patterns for the name of one column each, and `codes` for any."""

    title: str
    fits: Callable[[Table, Places], object]
    mend: Callable[[Iterator[Row], Places], Iterator[Row]]
    terms: str
    concepts: str
    codes: str = ""


def _get(row: Row, places: Places, *names: str) -> str:
    return next((row.cell(places[name]) for name in names if name in places), "")


def _with(row: Row, values: dict[int, str]) -> Row:
    cells = [*row.cells, *[""] * (max(values) + 1 - len(row.cells))]
    for column, value in values.items():
        cells[column] = value
    return row._replace(cells=cells)


def _several(paths: list[str]) -> str:
    """Joins paths into one cell, without those that only repeat the start of another."""
    given = [path for path in map(str.strip, paths) if path.casefold() not in _NO_CATEGORY]
    return "|".join(path for path in given if not any(other.startswith(f"{path} >") for other in given))


def _tags(row: Row, places: Places) -> str:
    cell = _get(row, places, "tags")
    return _several(re.findall(r'"([^"]*)"', cell) if re.match(r'\[["\]]', cell) else cell.split(","))


def _is_woocommerce(table: Table, places: Places) -> object:
    """Anyone's list may have names and categories, and commas in them, so it takes a sign of WooCommerce's own."""
    if not {"name", "categories"} <= places.keys():
        return False
    cells = table.values(places["categories"])
    if any(cell.startswith(("[", "{")) for cell in cells):  # The categories of a feed are JSON.
        return False
    has_own_columns = _WOOCOMMERCE_COLUMNS & places.keys() or {"SKU", "Name", "Categories"} <= set(table.header or ())
    # It writes a comma in a name as "\,", and one between two paths as it is.
    return has_own_columns or any(re.search(r"\\,|^([^,>]+)( > [^,]+)?, \1 > ", cell) for cell in cells)


def _is_shopify(table: Table, places: Places) -> object:
    return "title" in places and {"handle", "url handle"} & places.keys() and places.keys() & _SHOPIFY_CONCEPTS


def _woocommerce(rows: Iterator[Row], places: Places) -> Iterator[Row]:
    """Commas part a product's categories. A variation has none, and names its parent by SKU or by id."""
    paths_of: dict[str, str] = {}
    orphans: list[Row] = []

    def mended(row: Row) -> Row:
        own = re.split(r"(?<!\\),", _get(row, places, "categories"))
        paths = _several([html.unescape(path.replace("\\,", ",")) for path in own])
        paths = paths or paths_of.get(_get(row, places, "parent")) or _tags(row, places)
        paths_of.update(dict.fromkeys(filter(None, (_get(row, places, "sku"), f"id:{_get(row, places, 'id')}")), paths))
        return _with(row, {places["name"]: html.unescape(_get(row, places, "name")), places["categories"]: paths})

    for row in rows:
        if (parent := _get(row, places, "parent")) and parent not in paths_of:
            orphans.append(row)  # Its parent may come further down.
        else:
            yield mended(row)
    yield from map(mended, orphans)


def _shopify(rows: Iterator[Row], places: Places) -> Iterator[Row]:
    """A product's further rows have its handle, and no title. Its category and its type are both concepts.

    Tags such as "sale" say less, so they are the concepts only of a product that has neither.
    """
    concepts = [places[name] for name in sorted(_SHOPIFY_CONCEPTS) if name in places]
    tag_columns = [places["tags"]] if "tags" in places else []
    shared = [*concepts, *(places[name] for name in ("title", "vendor") if name in places)]
    products: dict[str, dict[int, str]] = {}
    orphans: list[Row] = []
    for row in rows:
        handle = _get(row, places, "handle", "url handle")
        paths, tags = _several(list(map(row.cell, concepts))), _tags(row, places)
        if row.cell(places["title"]) and (paths or not handle or handle not in products):
            products[handle] = {column: row.cell(column) for column in shared} | dict.fromkeys(tag_columns, tags)
            products[handle] |= {concepts[0]: paths or tags}
        if handle not in products:
            orphans.append(row)  # A spreadsheet may have sorted it above its product.
        elif any(row.cells):
            yield _with(row, products[handle])
    for row in orphans:
        product = products.get(_get(row, places, "handle", "url handle"))
        yield _with(row, product) if product and any(row.cells) else row


def _spacy(rows: Iterator[Row], places: Places) -> Iterator[Row]:
    """A pattern is a phrase, or a list of tokens. Only tokens that are plain words spell a name."""
    skipped = []
    for row in rows:
        pattern = _get(row, places, "pattern")
        try:
            tokens = [{key.upper(): value for key, value in each.items()} for each in json.loads(pattern)]
        except (ValueError, TypeError, AttributeError):
            yield row
            continue
        words = [
            next((each[key] for key in ("ORTH", "TEXT", "LOWER", "NORM", "LEMMA") if key in each), None)
            for each in tokens
        ]
        if all(isinstance(word, str) for word in words) and not any("OP" in each for each in tokens):
            yield _with(row, {places["pattern"]: _SPLIT_MARK.sub(r"\1\2", " ".join(map(str, words)))})
        else:
            skipped.append(pattern)
    if skipped:
        _LOG.warning("Patterns that are rules, not names, are left out: %d, such as %s.", len(skipped), skipped[0][:80])


_EXPORTS = (
    Export(
        "WooCommerce's products", _is_woocommerce, _woocommerce, terms="name", concepts="categories", codes="sku|gtin.*"
    ),
    Export(
        "Shopify's products",
        _is_shopify,
        _shopify,
        terms="title",
        concepts="|".join(_SHOPIFY_CONCEPTS),
        codes="(variant )?(sku|barcodes?)",
    ),
    Export(
        "spaCy's entity patterns",
        lambda _, places: {"pattern", "label"} <= places.keys(),
        _spacy,
        terms="pattern",
        concepts="label",
    ),
)


def as_exported(table: Table) -> tuple[Table, dict[str, str]]:
    """If a known program wrote the table, mends its rows, and gives the options that name its columns."""
    places: Places = {plain_name(name): at for at, name in reversed(list(enumerate(table.header or ())))}
    fitting = [each for each in _EXPORTS if each.fits(table, places)]
    if not fitting:
        return table, {}
    if len(fitting) > 1:
        raise InputError(
            f"{table.source} has the columns of both {fitting[0].title} and {fitting[1].title}. Delete those that do "
            f"not belong, or keep only the columns for {option('instance_column')} and {option('concept_column')}."
        )
    (export,) = fitting
    _LOG.info("%s is read as %s.", table.source, export.title)

    def numbers(pattern: str) -> list[str]:
        return [str(places[name] + 1) for name in sorted(places) if name and re.fullmatch(pattern, name)]

    columns = {"instance_column": numbers(export.terms)[0], "concept_column": numbers(export.concepts)[0]}
    columns |= {"alias_column": ",".join(numbers(export.codes)) or "none", "count_column": "none"}
    return dataclasses.replace(table, rows=export.mend(table.rows, places)), columns


def list_records(path: Path, dialect: Dialect) -> Table | None:
    """The table of a list that is no delimited file or workbook."""
    if format_suffix(path) in RASA_SUFFIXES:
        return table_of_records(str(path), enumerate(_rasa_things(path, dialect), start=1))
    if format_suffix(path) == ".txt":
        start = [line for _, line in itertools.islice(filled_lines(path, dialect), 200)]
        paths = [line for line in start if not line.startswith("#")]
        has_ids = all(re.match(PATH_ID, line) for line in paths)
        # The names in such a taxonomy have commas, which must not be taken for separators.
        if any(" > " in line for line in paths) and (has_ids or start[0].startswith("# Google_Product_Taxonomy")):
            lines = (each for each in filled_lines(path, dialect) if not each[1].startswith("#"))
            _LOG.info("%s is read as a taxonomy with one path on each line.", path)
            return table_of_records(str(path), ((number, {"path": line}) for number, line in lines))
    return record_table(path, dialect, with_every_key=True)


def with_variant_codes(table: Table) -> Table:
    """A shop's feed keeps a product's codes in its list of `variants`. They are added as a column of their own."""
    header = table.header or []
    at = next((column for column, name in enumerate(header) if plain_name(name) == "variants"), None)
    if at is None or not any(cell.startswith(("[", "{")) for cell in table.values(at)):
        return table

    def with_codes(row: Row) -> Row:
        codes: list[str] = []

        def collect(variant: dict[str, object]) -> None:
            codes.extend(as_cell(value) for name, value in variant.items() if plain_name(name) in _VARIANT_CODES)

        with contextlib.suppress(ValueError):
            json.loads(row.cell(at), object_hook=collect)
        return _with(row, {len(header): as_cell(list(filter(None, codes)))})

    sample, rows = list(map(with_codes, table.sample)), map(with_codes, table.rows)
    return dataclasses.replace(table, header=[*header, "variant sku"], sample=sample, rows=rows)


def _rasa_things(path: Path, dialect: Dialect) -> Iterator[dict[str, object]]:
    """A lookup table names the concept of its entries. Synonyms are aliases of an entry, or else their value's terms.

    The entities that are marked in the examples are not taken, since some of those examples will be test texts.
    """
    entries = rasa_examples(path, dialect, "lookup")
    listed = {entry.casefold() for _, entry in entries}
    synonyms = collections.defaultdict(list)
    for value, synonym in rasa_examples(path, dialect, "synonym"):
        synonyms[value.casefold()].append((value, synonym))
    if not entries and not synonyms:
        raise InputError(f"{path} has no lookup table and no synonyms. Leave it out of {option('kb')}.")
    for table, entry in entries:
        yield {
            "term": entry,
            "concept": table,
            "aliases": [name for _, name in synonyms.get(entry.casefold(), ())],
        }
    for value, synonym in itertools.chain(*(pairs for key, pairs in synonyms.items() if key not in listed)):
        if synonym.casefold() != value.casefold():
            yield {"term": synonym, "concept": value, "aliases": ""}
