"""Turns label cells into labels, with one spelling for each."""

import ast
import collections
import json
import re
import unicodedata
from collections.abc import Collection, Iterable

# What spreadsheets and databases write for an empty cell. "None" and "NA" are often real classes.
MISSING = ("", "nan", "null", "n/a", "#n/a", "\\n")


def split_labels(cell: str, separator: str | None) -> tuple[str, ...]:
    labels = (_tidy(str(label)) for label in _items(cell, separator) if label is not None)
    return tuple(label for label in labels if label.casefold() not in MISSING)


def label_key(label: str) -> str:
    """Is equal for labels that differ only in letter case, spacing, or as 1 does from 1.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", _tidy(label)).casefold())


def choose_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the commonest spelling of it, and 1.0 to 1."""
    counts = collections.Counter(labels)
    chosen: dict[str, str] = {}
    for label, _ in counts.most_common():
        key = label_key(label)
        chosen.setdefault(key, key if re.fullmatch(r"-?\d+", key) else label)
    return {label: chosen[label_key(label)] for label in counts}


def likely_separator(labels: Collection[str]) -> str | None:
    """Returns a mark that joins labels which also occur alone or in other combinations."""
    for mark in ",;|/+":
        parts = [part.strip() for label in labels for part in label.split(mark)]
        if len(set(parts)) < len(parts):
            return mark
    return None


def _items(cell: str, separator: str | None) -> list[object]:
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):  # pandas writes a list as Python does.
            try:
                return list(parse(cell))
            except (ValueError, SyntaxError):
                continue
    return [*cell.split(separator)] if separator and cell.casefold() not in MISSING else [cell]


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", label)).split())
