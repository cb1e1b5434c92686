"""A data set from Python lists."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.errors import InputError
from tcv_keras.files.cache import value_digest
from tcv_keras.tables.cells import plain
from tcv_keras.tables.frames import frame_rows, is_frame
from tcv_keras.tables.labels import MISSING, Labels, choose_spellings, from_matrix, ticked, warn_of_ambiguous

_LOG = logging.getLogger(__name__)


def refuse_table(values: object) -> None:
    """Refuses a dict or a data frame, since iterating over one gives its column names, which would pass for texts."""
    if is_frame(values):
        raise InputError(f"A {type(values).__name__} is not a list. Give one of its columns, such as data['text'].")


def text_row(item: object, width: int | None = None) -> tuple[str, ...] | None:
    """An item as a text or a pair of texts, in which a missing text is empty, or None if it is neither."""
    value = plain(item)
    row = value if isinstance(value, list) else [value] * (width or 1) if value is None else [value]
    is_texts = len(row) in ((width,) if width else (1, 2)) and all(isinstance(text, str | None) for text in row)
    return tuple(str(text or "") for text in row) if is_texts else None


def text_rows(texts: Any, width: int) -> Iterator[tuple[str, ...]]:
    """The `text_row` of one text, or of each of several items."""
    is_one = isinstance(texts, str | bytes) or not isinstance(texts, Iterable)
    for number, item in enumerate([texts] if is_one else texts, start=1):
        if (row := text_row(item, width)) is None:
            wanted = "a pair of strings" if width == 2 else "a string"
            raise InputError(f"Item {number} is {item!r:.60}, but this model takes {wanted}.")
        yield row


def dataset_from_lists(texts: Iterable[Any], answers: Iterable[Any] | None) -> Dataset:
    """Texts alone, texts with their labels, or pairs of texts with a score each.

    A text has a label, a list of labels, a dict of scores, or a row of a matrix or data frame of 0 and 1.
    """
    refuse_table(texts)
    items = [plain(item) for item in texts]
    if not items:
        raise InputError("The list of texts is empty. Give at least ten.")
    rows: list[tuple[str, ...]] = []
    for number, item in enumerate(items, start=1):
        if (row := text_row(item, len(rows[0]) if rows else None)) is None:
            raise InputError(f"Item {number} is {item!r:.60}. Give only strings, or only pairs of strings.")
        rows.append(row)
    given = None if answers is None else _answers(answers)
    if given is not None and len(given) != len(rows):
        raise InputError(f"There are {len(rows):,} texts and {len(given):,} labels. Give one entry for each text.")
    kept = [at for at, item in enumerate(items) if None not in (item if isinstance(item, list) else [item])]
    if not kept:
        raise InputError("Every text is missing. Give strings.")
    notes = (f"Items set aside for having no text: {len(rows) - len(kept):,}.",) if len(kept) < len(rows) else ()
    for note in notes:
        _LOG.warning("%s", note)
    first, *second = ([column[at] for at in kept] for column in zip(*rows, strict=True))
    if second:
        examples = Examples(first, texts_b=second[0], scores=_scores(given and [given[at] for at in kept]))
    else:
        examples = Examples(first, None if given is None else _labels({at: given[at] for at in kept}))
    checksums = {"lists": value_digest(vars(examples))}
    return Dataset("lists", examples, checksums=checksums, notes=notes, grows=True)


def _answers(answers: Any) -> list[Any]:
    if not is_frame(answers):
        return [plain(item) for item in (answers.toarray() if hasattr(answers, "toarray") else answers)]
    return [plain(row if len(row) > 1 else next(iter(row.values()))) for row in frame_rows(answers)]


def _labels(given: dict[int, Any]) -> list[Labels]:
    """Turns answers into labels with one spelling each. `given` has each answer by its place in the user's list."""
    rows = []
    for at, item in given.items():
        row = ticked(item) if isinstance(item, dict) else item if isinstance(item, list) else [item]
        is_blank = isinstance(item, dict) and item and all(score is None for score in item.values())
        if is_blank or any(label is None or str(label).strip().casefold() in MISSING for label in row):
            raise InputError(f"Label {at + 1} is missing. Fill it in, or remove that text.")
        rows.append(tuple(map(str, row)))
    named = rows if any(isinstance(item, dict) for item in given.values()) else from_matrix(rows)
    spelling = choose_spellings(itertools.chain(*named))
    warn_of_ambiguous(spelling.values())
    return [tuple(sorted({spelling[label] for label in row})) for row in named]


def _scores(given: list[Any] | None) -> list[float]:
    try:
        scores = [float(score) for score in given or [math.nan]]
    except (TypeError, ValueError):
        scores = [math.nan]
    if not all(map(math.isfinite, scores)):
        raise InputError("Pairs of texts need a number each as their score. Give the scores as `labels`.")
    return scores
