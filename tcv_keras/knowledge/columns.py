"""Which columns of a taxonomy hold its terms, their concepts, their aliases and their counts."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tcv_keras.errors import InputError, option
from tcv_keras.knowledge.hierarchy import STEP
from tcv_keras.tables.cells import Row
from tcv_keras.tables.guessing import are_numbers, columns_called, holds_data, plain_name
from tcv_keras.tables.table import Table

# A header is searched for these words, of which the most telling come first.
_INSTANCE_NAMES = (
    "instance",
    "entity",
    "hyponym",
    "term",
    "name",
    "product",
    "item",
    "word",
    "child",
    "title",
    "model",
)
_CONCEPT_NAMES = ("concept", "hypernym", "category", "type", "class", "parent", "group", "kind", "path", "breadcrumb")
_RELATIONS = {"type", "rdf:type", "isa", "is_a", "is a"}

# These patterns match the whole `plain_name` of a column.
_KIND = r" ?(concepts?|categor(y|ies)|types?|class(es)?|groups?)( name)?"
_COUNT = r"counts?|frequency|freq|relations|n"
_CODE = (
    r"(\w+ )?(skus?|barcodes?)|((product|item|article) )?codes?|mpn|ean|upc|gtin( .+)?"
    r"|(part|model|article|item) (number|no)"
)
_ALIAS = (
    r"((\w+ )?(alias(es)?|synonyms?|abbreviations?|acronyms?)|aka|also known as"
    r"|(other|alternative|alternate|alt|short|former) (names?|terms?|labels?|spellings?))( \d+)?"
)
_NUMBERED_LEVEL = r"(\w+ )?(level|lvl|l|tier|category|cat) (?P<depth>\d+)( name| category)?"
_UPPER_LEVELS = (
    rf"department|grand ?parent({_KIND})?|(root|top|top level|main|super){_KIND}",
    rf"(parent|broader)s?({_KIND}| term| name)?",
)
_LOWER_LEVELS = (rf"(sub|child){_KIND}", rf"sub ?sub{_KIND}")
_REMARK = r"(\w+ )?(id|description|definition|notes?|comments?|url|slug|image|variants)"


class ColumnFlags(NamedTuple):
    """The columns that the user chose, each by name or by number from 1, with commas between several.

    An empty string leaves the choice to the file's header.
    """

    instance_column: str = ""
    concept_column: str = ""
    alias_column: str = ""
    count_column: str = ""

    @classmethod
    def of(cls, settings: Any) -> "ColumnFlags":
        """Takes the choices from any object with attributes of these names, such as a command's flags."""
        return cls(*(getattr(settings, name) or "" for name in cls._fields))

    @classmethod
    def pop_from(cls, keywords: dict[str, Any]) -> dict[str, str]:
        """Removes the choices from a function's keywords, and returns those that were made."""
        return {name: str(column) for name in cls._fields if (column := keywords.pop(name, None))}

    def places(self, header: Sequence[str], width: int) -> dict[str, list[int]]:
        """Returns each flag's columns, and leaves out a flag that names any column which the table lacks."""
        folded = [name.casefold() for name in header]

        def find(name: str) -> list[int]:
            return columns_called(name, folded, width, str.casefold) if name else []

        found: dict[str, list[int]] = {}
        for flag, value in zip(self._fields, (value.strip().casefold() for value in self), strict=True):
            takes_one = find(value) or flag in ("instance_column", "count_column")
            names = [value] if takes_one else [name.strip() for name in value.split(",")]
            if all(map(find, names)):
                found[flag] = [find(name)[0] for name in names]
            elif value == "none" and flag != "concept_column":
                found[flag] = []
        return found


@dataclasses.dataclass
class Roles:
    """The columns of each role, counted from 0. Without an `instance`, a row's term is its narrowest concept."""

    instance: list[int] = dataclasses.field(default_factory=list)  # There is at most one such column, as for `count`.
    concept: list[int] = dataclasses.field(default_factory=list)  # The broadest level comes first.
    alias: list[int] = dataclasses.field(default_factory=list)
    count: list[int] = dataclasses.field(default_factory=list)
    is_named: bool = False  # This is true if the header or a flag tells terms from concepts.

    @property
    def taken(self) -> list[int]:
        return [*self.instance, *self.concept, *self.alias, *self.count]


def choose_columns(table: Table, flags: ColumnFlags) -> Roles:
    """Gives each column its role by the flags, then by the header, and then by the order of the remaining columns."""
    header = table.header or []
    width = max((len(row.cells) for row in table.sample), default=len(header))
    given = {flag.removesuffix("_column"): places for flag, places in flags.places(header, width).items()}
    flagged = {column for places in given.values() for column in places}
    named = _by_name(["" if column in flagged else name for column, name in enumerate(header)])
    roles = dataclasses.replace(named, **given)  # type: ignore[arg-type]
    roles.is_named = bool(roles.instance or roles.concept)
    if not roles.concept or not (roles.instance or "instance" in given):
        _by_position(table, roles, [column for column in range(width) if column not in named.taken], set(given))
    return roles


def names_columns(cells: list[str], below: Sequence[Row], flags: ColumnFlags) -> bool:
    """Says whether a row is the header."""
    if any(flags.places(cells, 0).values()):
        return True
    roles = _by_name(cells)
    if len(roles.instance + roles.concept) > 1:
        # A term may well be called "product", so only the next row is searched for a repeat.
        return not holds_data(cells, below[:1])
    if holds_data(cells, below) or (len(roles.taken) == 1 and _RELATIONS.intersection(cells[1:-1])):
        return False
    # "kettle, product" and "aspirin, drug class" are data, so a lone name must be exact and in its place.
    return len(roles.taken) > 1 or any(
        cells[column].casefold() in (_CONCEPT_NAMES if column else _CONCEPT_NAMES + _INSTANCE_NAMES)
        for column in roles.taken
    )


def holds_relation(table: Table, column: int) -> bool:
    values = {value.casefold() for value in table.values(column)}
    return bool(values) and values <= _RELATIONS and bool(table.values(column + 1))


def key_column(table: Table, roles: Roles) -> int | None:
    """The column of ids or codes by which a row may name its parent."""
    names = _plain_names(table.header or [])
    if not roles.instance or "parent" not in names.get(roles.concept[-1], ""):
        return None
    keys = [column for column in _matching(names, rf"(\w+ )?id|{_CODE}") if column not in roles.concept]
    parents = set(table.values(roles.concept[-1]))
    return max(keys, key=lambda column: len(parents.intersection(table.values(column))), default=None)


def code_columns(table: Table, roles: Roles) -> list[int]:
    """Those of the columns of aliases that hold codes, such as SKUs and barcodes."""
    return [column for column in _matching(_plain_names(table.header or []), _CODE) if column in roles.alias]


def _plain_names(header: Sequence[str]) -> dict[int, str]:
    return {column: plain_name(name) for column, name in enumerate(header)}


def _matching(names: dict[int, str], pattern: str) -> list[int]:
    return [column for column, name in names.items() if re.fullmatch(pattern, name)]


def _by_name(header: Sequence[str]) -> Roles:
    names = _plain_names(header)

    def claim(pattern: str) -> list[int]:
        found = _matching(names, pattern)
        for column in found:
            del names[column]
        return found

    def claim_best(words: Sequence[str]) -> list[int]:
        """Claims all columns named with one of the words, and returns the best: "title" beats "brand name"."""
        forms = {form: word for word in words for form in (word, f"{word}s", f"{word[:-1]}ies", f"{word}es")}
        ranked = sorted(
            (not set(parts) <= {*forms, *_INSTANCE_NAMES}, words.index(forms[part]), len(parts), column)
            for column, parts in ((column, name.split()) for column, name in names.items())
            for part in parts
            if part in forms
        )
        for *_, column in ranked:
            names.pop(column, None)
        return [column for *_, column in ranked[:1]]

    parent_keys = claim(r"parent (\w+ )?(id|code|sku)")
    claim(r"(.+ )?id( .+)?")
    # A weight or a score is a count only beside a column named concept. In a catalogue it is grams or stars.
    count = claim(_COUNT)
    weights = claim("weight|score")
    if _matching(names, "concept|hypernym"):
        count += weights
    alias = sorted(claim(_ALIAS) + claim(_CODE))
    depths = {
        column: int(found["depth"]) for column, name in names.items() if (found := re.fullmatch(_NUMBERED_LEVEL, name))
    }
    concept = sorted(claim(_NUMBERED_LEVEL), key=depths.__getitem__) if len(depths) > 1 else []
    upper, lower = (
        [column for level in part for column in claim(level)[:1]] for part in (_UPPER_LEVELS, _LOWER_LEVELS)
    )
    # Concepts go before instances, so that "product type" and "category name" are concepts.
    middle = claim_best(_CONCEPT_NAMES)
    instance, concept = claim_best(_INSTANCE_NAMES), concept or upper + middle + lower
    if not concept or (not instance and concept == middle):
        concept = parent_keys[:1] + concept
    return Roles(instance, concept, alias, count[:1])


def _by_position(table: Table, roles: Roles, columns: list[int], given: set[str]) -> None:
    """Gives the roles that are still open to the remaining columns, in the table layout's order."""
    free = [
        column
        for column in columns
        if column not in roles.taken
        and len(table.values(column)) > len(table.sample) / 100
        and not holds_relation(table, column)
    ]
    numeric = [column for column in free if are_numbers(table.values(column))]
    names = _plain_names(table.header or [])
    worded = [column for column in free if column not in numeric]
    plain = [column for column in worded if column not in _matching(names, _REMARK)]
    if not roles.instance and _take_terms_from_levels(table, roles, plain):
        return
    missing = [role for role in (roles.instance, roles.concept) if not role]
    if len(plain) == len(missing):
        worded = plain
    elif roles.alias and not roles.instance and len(plain) < len(missing):
        # A parts list has a code and a description, and one of them must name the row.
        described = [column for column in _matching(names, r"(\w+ )?description") if column in worded]
        worded = [*(described[:1] or [roles.alias.pop(0)]), *plain]
    if len(worded) != len(missing):
        raise InputError(
            f"{table.source}: cannot tell the instance and concept columns in ({table.list_columns()}). "
            "Give it a header row that names one column instance and one concept, "
            f"or name them with {option('instance_column')} and {option('concept_column')}."
        )
    if not roles.taken and "count" not in given:
        roles.count = [column for column in numeric if column > worded[-1]][:1]
    for role, column in zip(missing, worded, strict=True):
        role.append(column)


def _take_terms_from_levels(table: Table, roles: Roles, others: list[int]) -> bool:
    """Says whether the table is a hierarchy with no column of terms, and if so sets its roles."""
    names, levels = _plain_names(table.header or []), roles.concept or others
    has_products = any(names[column] != "code" for column in _matching(names, _CODE) if column in roles.alias)
    holds_paths = len(levels) == 1 and any(map(STEP.search, table.values(levels[0])))
    if has_products or set(others) - set(levels) or not (len(roles.concept) > 1 or holds_paths):
        return False
    roles.concept, roles.is_named = levels, True
    if len(levels) == 2 and re.search("parent|broader", names.get(levels[0], "")):
        roles.concept, roles.instance = levels[:1], levels[1:]
    return True
