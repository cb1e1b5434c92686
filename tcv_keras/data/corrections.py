"""How later files add rows and correct labels.

A sheet from `review` corrects the rows that it was drawn from, and a file of corrections corrects by text. Any other
file only adds rows, because two people can write "Not working." about different products. Nothing changes a test file.
"""

import collections
import dataclasses
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tcv_keras.data.examples import Examples, LabelledFile, ReviewCells, fingerprint
from tcv_keras.data.renaming import warn_of_new_labels
from tcv_keras.errors import InputError
from tcv_keras.tables.labels import label_key, split_labels
from tcv_keras.tables.table import Table

_LOG = logging.getLogger(__name__)

LABEL_WAS = "label_was"  # In this column a review sheet records the label that it was written with.

Parts = dict[str, Examples]  # The keys are "train", "dev", "test" and "checked".


class _Row(NamedTuple):
    """A row as its file has it. `part` and `at` say where it lies in the data set."""

    line: int
    labels: frozenset[str]
    part: str
    at: int


_RowsByText = Mapping[int, list[_Row]]


def read_review_cells(table: Table, name: str) -> tuple[Table, dict[str, ReviewCells]]:
    """Returns the table, whose rows can still be read, with its `LabelledFile.review`."""
    # A sheet that was made from another sheet has these columns twice, and the last ones are its own.
    columns = {re.sub("^(predicted_)+", "", title.casefold()): at for at, title in enumerate(table.header or ())}
    if LABEL_WAS not in columns and not {"suggestion", "row"} <= columns.keys():
        return table, {}
    rows = list(table.rows)
    review = {
        f"{name}, {row.place}": ReviewCells(
            _number(r"(\d+)(?:\.0)?$", row.cell(columns["row"])) if "row" in columns else 0,
            row.cell(columns[LABEL_WAS]) if LABEL_WAS in columns else None,
        )
        for row in rows
    }
    return dataclasses.replace(table, rows=iter(rows)), review


def merge_files(
    parts: Parts, later_files: Sequence[LabelledFile], checked: LabelledFile | None, separator: str | None
) -> tuple[Parts, list[str]]:
    """Returns the parts with the later files' rows and corrections, and notes on what changed."""
    parts, notes = dict(parts), []
    reviewed = {key for file in later_files if file.review for key in _text_keys(file.examples)}
    files = [_rows_by_text(rows, reviewed, part, {}) for part, rows in parts.items()]
    # A sheet and the checked sample can have drawn the same message from an inbox, which training must then not see.
    sampled = {}
    if checked and checked.review:
        by_text = _rows_by_text(checked.examples, reviewed, "checked", {})
        sampled = {(key, checked.cells(row.at).line): row for key, rows in by_text.items() for row in rows}
    for file in later_files:
        warn_of_new_labels(file, parts["train"])
        examples, drawn = file.examples, {}
        if file.review and examples.labels:
            messages = ((key, file.cells(at).line) for at, key in enumerate(_text_keys(examples)))
            drawn = {at: sampled[message] for at, message in enumerate(messages) if message in sampled}
            drawn |= _drawn_rows(file, files, separator)
        changes = {
            (row.part, row.at): labels
            for at, labels in enumerate(examples.labels or ())
            if (row := drawn.get(at)) and _keys(labels) != row.labels
        }
        files.append(_rows_by_text(examples, reviewed, "train", drawn, len(parts["train"])))
        notes += _apply(parts, file.name, changes, examples.take(at for at in range(len(examples)) if at not in drawn))
    return parts, notes


def correct_by_text(parts: Parts, file: LabelledFile, separator: str | None) -> tuple[Parts, list[str]]:
    """Gives every row that has one of the file's texts the file's label, and adds its other rows to training."""
    warn_of_new_labels(file, parts["train"])
    examples, parts = file.examples, dict(parts)
    answers, keys = _answers(examples), _text_keys(examples)
    chosen: dict[int, int] = {}
    for at, key in enumerate(keys):
        was = file.cells(at).label_was if file.review else None
        if was and not _differ(split_labels(was, separator), answers[at]):
            continue  # Nobody has touched this row of a review sheet.
        if _differ(answers[chosen.setdefault(key, at)], answers[at]):
            raise InputError(
                f"{examples.place(chosen[key])} and {examples.place(at)} correct one text in two ways. Keep one."
            )
    known = {(part, at): key for part, rows in parts.items() for at, key in enumerate(_text_keys(rows))}
    changes = {position: answers[chosen[key]] for position, key in known.items() if key in chosen}
    found = set(known.values())
    notes = _apply(parts, file.name, changes, examples.take(at for at, key in enumerate(keys) if key not in found))
    return parts, notes


def _apply(parts: Parts, name: str, changes: Mapping[tuple[str, int], Any], added: Examples) -> list[str]:
    """Changes the `parts` in place, and returns notes on that. `changes` has new answers by their part and row."""
    counts = collections.Counter[str]()
    for part in {part for part, _ in changes}:
        old = _answers(parts[part])
        new: Any = [changes.get((part, at), answer) for at, answer in enumerate(old)]
        counts[part] = sum(map(_differ, old, new))
        if part != "test":
            parts[part] = dataclasses.replace(parts[part], **{"scores" if added.kind == "pairs" else "labels": new})
    parts["train"], tested = parts["train"].joined(added), counts.pop("test", 0)
    notes = [f"{name}: rows added: {len(added):,}; earlier labels corrected: {counts.total():,}."]
    if counts["checked"]:
        notes.append(f"{name}: corrected labels that are in the checked sample: {counts['checked']:,}.")
    if tested:
        notes.append(f"{name}: corrections of test rows, which count only if you make them in that file: {tested:,}.")
        _LOG.warning("%s", notes[-1])
    return notes


def _rows_by_text(
    examples: Examples, wanted: set[int], part: str, drawn: Mapping[int, _Row], start: int = 0
) -> _RowsByText:
    """A file's rows that have a `wanted` text. Those not `drawn` from another file lie in `part` from `start` on."""
    rows = collections.defaultdict(list)
    for at, labels in enumerate(examples.labels or () if wanted else ()):
        if (key := _text_key([examples.texts[at]])) in wanted:
            position = drawn[at][2:] if at in drawn else (part, start)
            rows[key].append(_Row(_number(r".*, line (\d+)", examples.place(at)), _keys(labels), *position))
        start += at not in drawn
    return dict(rows)


def _drawn_rows(sheet: LabelledFile, files: list[_RowsByText], separator: str | None) -> dict[int, _Row]:
    """For each row of a sheet that was drawn from one of the `files`, that file's row with the label that it showed.

    A sheet does not name its file, so that is the one which has most of its labelled rows. There a row is found even
    if it has been moved or relabelled since. In any other file, its text, line and label must all agree.
    """
    keys, cells = _text_keys(sheet.examples), [sheet.cells(at) for at in range(len(sheet.examples))]
    shown = {at: was and _keys(split_labels(was, separator)) for at, (_, was) in enumerate(cells) if was != ""}

    def agreement(row: _Row, at: int) -> int:
        return (row.line == cells[at].line) + (shown[at] in (None, row.labels))

    def candidates(file: _RowsByText, at: int, least: int = 1) -> list[_Row]:
        return [row for row in file.get(keys[at], ()) if agreement(row, at) >= least]

    source = max(files, key=lambda file: sum(bool(candidates(file, at, least)) for at in shown for least in (1, 2)))
    known = {at: rows for at in shown if (rows := candidates(source, at))}
    known = known if 2 * len(known) > len(shown) else {}
    lines_hold = all(any(row.line == cells[at].line for row in rows) for at, rows in known.items())
    drawn, taken = dict[int, _Row](), set[_Row]()
    for at, was in shown.items():
        if rows := known.get(at) or [row for file in files for row in candidates(file, at, 2)]:
            moves = {row: abs(row.line - cells[at].line) for row in rows}
            row = min(rows, key=lambda row: (lines_hold * moves[row], row.labels != was, row in taken, moves[row]))
            taken.add(row)
            drawn[at] = row._replace(labels=was) if isinstance(was, frozenset) else row
    return drawn


def _answers(examples: Examples) -> Sequence[Any]:
    return examples.scores or examples.labels or ()


def _differ(first: Any, second: Any) -> bool:
    return first != second and (not isinstance(second, tuple) or _keys(first) != _keys(second))


def _keys(labels: Iterable[str]) -> frozenset[str]:
    return frozenset(map(label_key, labels))


def _number(pattern: str, text: str) -> int:
    return int(found[1]) if (found := re.search(pattern, text)) else 0


def _text_keys(examples: Examples) -> list[int]:
    return list(map(_text_key, zip(*examples.text_columns, strict=True)))


def _text_key(texts: Iterable[str]) -> int:
    # A sheet in CSV has an apostrophe before a text that looks like a formula.
    return fingerprint(tuple(text.removeprefix("'") for text in texts))
