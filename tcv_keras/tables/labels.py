"""Turns label cells into labels, with one spelling for each."""

import ast
import collections
import contextlib
import json
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import parse_number, plain

_LOG = logging.getLogger(__name__)

Labels = tuple[str, ...]

WHOLE = "none"  # With this as the separator of labels, a cell is one label.
NO_CLASS = "(no class)"  # A model calls texts of no class so, and its answer to them has no label.

# These never name a class: they are an empty cell, the errors of spreadsheets, and the nulls of MySQL and pandas.
MISSING = ("", "#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "\\n", "<na>")
# Programs write these for an empty cell, but they are also the names of real classes.
_AMBIGUOUS = ("nan", "null", "n/a")
NO_VALUE = (*MISSING, *_AMBIGUOUS)  # Where a number is expected, all of them mean that there is none.
NO_LABELS = re.compile(r"\[\s*\]")

_RARE_IN_NAMES = (";#", ";", "|", "#")  # The first is SharePoint's.
_TICKS = {"true": 1.0, "yes": 1.0, "y": 1.0, "x": 1.0, "false": 0.0, "no": 0.0, "n": 0.0} | dict.fromkeys(
    ("", "#n/a", "\\n", "<na>", *_AMBIGUOUS), 0.0
)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"(?:np\.\w+\()?[bu]?({_STRING}|[-+]?\d[\d.e+-]*|True|False|None|nan)\)?")
# Python writes commas between the items, and NumPy spaces. "(1, 2)" and "(0, 10]" are names of ranges.
_COLLECTION = re.compile(rf"""(?:\[|[({{](?=['"]))\s*(?:{_ITEM.pattern}(?:[,\s]++|(?=[])}}])))++[])}}]""")


def split_labels(cell: str, separator: str | None) -> Labels:
    items = _items(cell, separator)
    if any(isinstance(item, list | dict) for item in items):
        raise InputError(
            f"The label {cell[:60]!r} is no class, and may mark spans. Choose with {option('label_column')}."
        )
    labels = (_tidy(str(label)) for label in items if label is not None)
    return tuple(label for label in labels if label.casefold() not in MISSING)


def tick(value: object) -> float | None:
    """How far a cell says that its class applies, from 0 to 1, or None if it says something else."""
    text = "" if value is None else str(value).strip().casefold()
    number = _TICKS.get(text, parse_number(text, decimal_comma=True))
    return number if number is not None and 0 <= number <= 1 else None


def ticked(scores: Mapping[str, object]) -> Labels:
    """The classes whose score is at least a half."""
    ticks = {name: tick(score) for name, score in scores.items()}
    if wrong := [name for name, value in ticks.items() if value is None]:
        raise InputError(f"The class {wrong[0]!r} has {scores[wrong[0]]!r:.40} for a text. Give it 0 or 1.")
    return tuple(_tidy(name) for name, value in ticks.items() if (value or 0) >= 0.5)


def cell_scores(cell: str) -> dict[str, Any] | None:
    """The cell's dict of a number for each class, if it is one."""
    if cell.startswith("{"):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, AttributeError):
                scores = {str(name): score for name, score in parse(cell).items()}
                return scores if all(isinstance(score, int | float | None) for score in scores.values()) else None
    return None


def from_matrix(rows: Sequence[Labels]) -> Sequence[Labels]:
    """Reads rows of one length that hold only scores as a matrix, whose classes are its column numbers from 0."""
    distinct = set(rows)
    widths = {len(row) for row in distinct}
    cells = {cell for row in distinct for cell in row}
    is_scores = all(tick(cell) is not None and (cell[0].isdigit() or cell in ("True", "False")) for cell in cells)
    if len(widths) != 1 or min(widths) < 2 or not is_scores:
        return rows
    classes = {row: ticked({str(column): cell for column, cell in enumerate(row)}) for row in distinct}
    return [classes[row] for row in rows]


def label_key(label: str) -> str:
    """Returns a key that ignores letter case and spacing. It is the same for 1 and 1.0, but not for 10 and 10,000."""
    folded = unicodedata.normalize("NFKC", _tidy(label)).casefold()
    return re.sub(r"^(?!-?[1-9]\d{0,2}[.,]000$)(-?\d+)[.,]0+$", r"\1", folded)


def branches_of(label: str) -> list[str]:
    """The branches above a label that is a path, the broadest first: "billing" for "billing > refunds"."""
    return [label[: step.start()] for step in re.finditer(r"(?<=[^\s<>=-])\s*>\s*(?=[^\s>=])", label)]


def choose_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the commonest spelling of it, and 1.0 to 1."""
    counts = collections.Counter(labels)
    chosen: dict[str, str] = {}
    for label, _ in counts.most_common():
        key = label_key(label)
        chosen.setdefault(key, key if re.fullmatch(r"-?\d+", key) else label)
    return {label: chosen[label_key(label)] for label in counts}


def warn_of_ambiguous(labels: Iterable[str]) -> None:
    for label in sorted({label for label in labels if label.casefold() in _AMBIGUOUS}):
        _LOG.warning("%r is read as a class. If it stands for a missing label, remove it from those rows.", label)


def find_separator(labels: Collection[str], expected: Collection[str | None], source: str) -> str | None:
    """Returns the mark with which the `labels` plainly join several classes, and refuses labels that leave it open.

    It is plain if it is among those `expected` of the files' tools, or if a joined part also stands alone or in
    another place. Commas, slashes and plus signs are common in the names of classes, so they are never refused.
    """
    for mark in (*_RARE_IN_NAMES, *",/+"):
        split = [[label_key(part) for part in _split(label, mark) if part.strip()] for label in labels]
        joined = {
            label: parts
            for label, parts in zip(labels, split, strict=True)
            if len(parts) > 1 and parse_number(label) is None
        }
        if not joined:
            continue
        alone = {parts[0] for parts in split if len(parts) == 1}
        placed = {(part, place) for parts in joined.values() for place, part in enumerate(parts)}
        counts = collections.Counter(part for parts in split for part in parts)
        # A part that moves is first in one cell and second in another, which the steps of a path never are.
        stands_alone, moves = any(part in alone for part, _ in placed), len(placed) > len({part for part, _ in placed})
        # A comma takes a cell whose parts all recur, and one of which also stands alone.
        is_mixed = any(
            alone.intersection(parts) and all(counts[part] > 1 for part in parts) for parts in joined.values()
        )
        if mark in expected or (mark in _RARE_IN_NAMES and (stands_alone or moves)) or (mark == "," and is_mixed):
            _LOG.info(
                "%s: %r is read as several labels. %s keeps it whole.",
                source,
                min(joined),
                option("label_separator", WHOLE),
            )
            return mark
        flag = option("label_separator", mark)
        if mark in _RARE_IN_NAMES:
            raise InputError(
                f"{source}: cannot tell whether {min(joined)[:80]!r} is one label or several. "
                f"Give {flag} if it is several, or {option('label_separator', WHOLE)}."
            )
        if stands_alone:
            _LOG.warning("%r is read as one label. If it is several, give %s.", min(joined), flag)
    return None


def chosen_labels(value: object) -> list[str]:
    """The labels in Label Studio's value for choices, a taxonomy or a rating. A taxonomy's are paths."""
    if isinstance(value, list):
        return [label for each in value if isinstance(each, dict) for label in chosen_labels(each)]
    if not isinstance(value, dict) or "start" in value:  # That is a choice about a span of the text.
        return []
    chosen = value.get("choices", value.get("taxonomy", [value["rating"]] if "rating" in value else []))
    items = chosen if isinstance(chosen, list) else []
    return [" > ".join(map(str, each)) if isinstance(each, list) else str(each) for each in items]


def _split(cell: str, separator: str) -> list[str]:
    """The "#" of "C#" and the semicolon of "&amp;" separate nothing."""
    marks = {"#": r"(?<=\S)#(?=[^\s#])", ";": r"(?<!&amp)(?<!&quot)(?<!&lt)(?<!&gt)(?<!&#39);", WHOLE: "(?!)"}
    return re.split(marks.get(separator, re.escape(separator)), cell)


def _items(cell: str, separator: str | None) -> Sequence[object]:
    if (scores := cell_scores(cell)) is not None:
        return ticked(scores)
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            # pandas writes objects into a CSV file as Python spells them.
            value = ast.literal_eval(cell) if re.match(r"\[?\{'\w+':", cell) else json.loads(cell)
            value = value.get("nodes", value) if isinstance(value, dict) else value  # GraphQL wraps its lists.
            if (chosen := chosen_labels(value)) or isinstance(value, list):
                return chosen or list(map(_name_of, plain(value)))
            if (name := _name_of(value)) is not value:
                return [name]
    if cell[:1] + cell[-1:] in ("[]", "()", "{}") and _COLLECTION.fullmatch(cell):
        with contextlib.suppress(ValueError, SyntaxError):
            return [None if item == "nan" else ast.literal_eval(item) for item in _ITEM.findall(cell)]
    if separator != WHOLE and (listed := re.fullmatch(r"\[[^\[\]]*\]|\{[^{}:]+\}", cell)):
        return [part.strip(' "') for part in _split(listed[0][1:-1], separator or ",")]
    return _split(cell, separator) if separator and cell.casefold() not in NO_VALUE else [cell]


def _name_of(item: object) -> object:
    """GitHub, Jira and others give a label as an object with a name. An object with a start marks a span."""
    if not isinstance(item, dict) or any(str(key).startswith("start") for key in item):
        return item
    return item.get("name", item.get("title", item))


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", label)).split())
