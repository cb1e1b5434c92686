"""A data set from Python lists."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.labels import choose_spellings
from tcv_keras.errors import InputError
from tcv_keras.files.cache import value_digest


def refuse_table(values: object) -> None:
    """Iterating over a dict or a data frame gives the names of its columns, which would pass for texts."""
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        raise InputError(f"A {type(values).__name__} is not a list. Give one of its columns, such as data['text'].")


def dataset_from_lists(texts: Iterable[Any], answers: Iterable[Any] | None) -> Dataset:
    """Texts alone, texts with a label or a list of labels each, or pairs of texts with a score each."""
    refuse_table(texts)
    refuse_table(answers)
    rows = [(item,) if isinstance(item, str) or not isinstance(item, Iterable) else tuple(item) for item in texts]
    if not rows:
        raise InputError("The list of texts is empty. Give at least ten.")
    for number, row in enumerate(rows, start=1):
        if len(row) != len(rows[0]) or len(row) not in (1, 2) or not all(isinstance(text, str) for text in row):
            raise InputError(f"Item {number} is {row!r:.60}. Give only strings, or only pairs of strings.")
    given = None if answers is None else list(answers)
    if given is not None and len(given) != len(rows):
        raise InputError(f"There are {len(rows):,} texts and {len(given):,} labels. Give one entry for each text.")
    first, *second = ([str(text) for text in column] for column in zip(*rows, strict=True))
    if second:
        examples = Examples(first, texts_b=second[0], scores=_scores(given))
    else:
        examples = Examples(first, None if given is None else _labels(given))
    return Dataset("lists", examples, checksums={"lists": value_digest(vars(examples))})


def _labels(given: list[Any]) -> list[tuple[str, ...]]:
    rows = [[item] if isinstance(item, str) or not isinstance(item, Iterable) else list(item) for item in given]
    for number, row in enumerate(rows, start=1):
        if any(
            label is None or not str(label).strip() or (isinstance(label, float) and math.isnan(label)) for label in row
        ):
            raise InputError(f"Label {number} is missing. Fill it in, or remove that text.")
    spelling = choose_spellings(map(str, itertools.chain(*rows)))
    return [tuple(sorted({spelling[str(label)] for label in row})) for row in rows]


def _scores(given: list[Any] | None) -> list[float]:
    try:
        scores = [float(score) for score in given or [math.nan]]
    except (TypeError, ValueError):
        scores = [math.nan]
    if not all(map(math.isfinite, scores)):
        raise InputError("Pairs of texts need a number each as their score. Give the scores as `labels`.")
    return scores
