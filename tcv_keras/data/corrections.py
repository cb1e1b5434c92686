"""How a later file, such as a review sheet, adds to the rows of earlier ones and corrects their labels."""

import collections
import dataclasses
import logging
import operator
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from tcv_keras.data.examples import Examples, fingerprint
from tcv_keras.data.table_examples import joined_text, label_reader
from tcv_keras.tables.cells import Row
from tcv_keras.tables.columns import Roles, columns_of
from tcv_keras.tables.labels import label_key, split_labels
from tcv_keras.tables.table import Table

_LOG = logging.getLogger(__name__)

LABEL_WAS = "label_was"  # In this column a review sheet records the label that it was written with.


class Edits(NamedTuple):
    """What a file says about which of its labels a person has changed."""

    is_review_sheet: bool = False
    changed_texts: frozenset[int] | None = None  # Only a sheet with the column `LABEL_WAS` can tell.


class LaterFile(NamedTuple):
    name: str
    examples: Examples
    edits: Edits


def find_edits(table: Table, roles: Roles, separator: str | None) -> tuple[Table, Edits]:
    """Finds the labels that a person changed in a review sheet.

    Where the sheet has a text twice and only one row was changed, the returned table lacks the other row.
    """
    # A sheet that was made from another sheet has these columns twice, and the last ones are its own.
    places = {re.sub("^(predicted_)+", "", name.casefold()): at for at, name in enumerate(table.header or ())}
    if "label" not in roles or not ({"suggestion", "row"} <= places.keys() or LABEL_WAS in places):
        return table, Edits()
    if LABEL_WAS not in places:
        return table, Edits(is_review_sheet=True)
    label_columns = columns_of(roles, "label")
    read_labels = label_reader(table, label_columns, separator)

    def is_changed(row: Row) -> bool:
        now, was = read_labels(*map(row.cell, label_columns)), split_labels(row.cell(places[LABEL_WAS]), None)
        return now is not None and set(map(label_key, now)) != set(map(label_key, was))

    def key(row: Row) -> int:
        return _text_key([joined_text(row, columns_of(roles, "text"))])

    rows = list(table.rows)
    changed = frozenset(key(row) for row in rows if is_changed(row))
    kept = (row for row in rows if is_changed(row) or key(row) not in changed)
    return dataclasses.replace(table, rows=kept), Edits(True, changed)


def merged(first: Examples, later_files: Iterable[LaterFile], notes: list[str]) -> Examples:
    """Returns the rows of all the files together, and adds a line to `notes` for each later file."""
    examples = first
    field = "scores" if first.kind == "pairs" else "labels"
    # This holds each text's answers from before it was corrected.
    replaced: dict[int, set[Any]] = collections.defaultdict(set)
    for file in later_files:
        added, corrected = file.examples, 0
        if new := sorted(set().union(*added.labels or ()).difference(*examples.labels or ())):
            _LOG.warning("%s brings new labels, so check their spelling: %s.", file.name, repr(new[:10])[1:-1])
        if (old := getattr(examples, field)) is not None:
            old_keys, new_keys = _text_keys(examples), _text_keys(added)
            known = set(old_keys)
            corrections = _corrections(file, new_keys, zip(old_keys, old, strict=True), replaced)
            answers: Any = [corrections.get(key, answer) for key, answer in zip(old_keys, old, strict=True)]
            for key, before, after in zip(old_keys, old, answers, strict=True):
                if before != after:
                    replaced[key].add(_unordered(before))
            corrected = sum(map(operator.ne, answers, old))
            added = added.take(row for row, key in enumerate(new_keys) if key not in known)
            examples = dataclasses.replace(examples, **{field: answers})
        examples = examples.joined(added)
        notes.append(f"{file.name}: rows added: {len(added):,}; earlier labels corrected: {corrected:,}.")
    return examples


def _corrections(
    file: LaterFile, keys: list[int], earlier: Iterable[tuple[int, Any]], replaced: dict[int, set[Any]]
) -> dict[int, Any]:
    """The file's answers by their texts, without the rows of a review sheet that nobody has touched."""
    answers = list(zip(keys, file.examples.scores or file.examples.labels or (), strict=True))
    if not file.edits.is_review_sheet:
        return dict(answers)
    if file.edits.changed_texts is not None:
        return {key: answer for key, answer in answers if key in file.edits.changed_texts}
    current: dict[int, set[Any]] = {key: set() for key in keys}
    for key, answer in earlier:
        if key in current:
            current[key].add(_unordered(answer))
    differing = [(key, answer) for key, answer in answers if current[key] != {_unordered(answer)}]
    # Without a record of what the sheet was written with, a label that was corrected before is taken as untouched.
    if stale := {key for key, answer in differing if _unordered(answer) in replaced.get(key, ())}:
        _LOG.warning(
            "%s repeats labels that an earlier file corrected (%d, such as that of %r), and the corrections stay. "
            "To undo one, change it in that earlier file.",
            file.name,
            len(stale),
            file.examples.texts[keys.index(min(stale))][:60],
        )
    return {key: answer for key, answer in differing if _unordered(answer) not in replaced.get(key, ())}


def _unordered(answer: Any) -> Any:
    return frozenset(answer) if isinstance(answer, tuple) else answer


def _text_keys(examples: Examples) -> list[int]:
    return list(map(_text_key, zip(*examples.text_columns, strict=True)))


def _text_key(texts: Iterable[str]) -> int:
    # A sheet in CSV has an apostrophe before a text that looks like a formula.
    return fingerprint(tuple(text.removeprefix("'") for text in texts))
