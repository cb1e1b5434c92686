"""Reads a user's texts for training, for evaluating, and as a stream for predicting."""

import collections
import dataclasses
import functools
import io
import logging
import random
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tcv_keras.data import tfds_source
from tcv_keras.data.corrections import read_review_cells
from tcv_keras.data.examples import Dataset, Examples, LabelledFile, ReviewCells
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.picking import read_picked_places
from tcv_keras.data.table_examples import check_row, joined_text, table_examples
from tcv_keras.errors import InputError, listed, option
from tcv_keras.files.cache import content_digest
from tcv_keras.files.streaming import MOST_CHARACTERS_IN_MEMORY
from tcv_keras.tables import formats, labels
from tcv_keras.tables.cells import Row
from tcv_keras.tables.columns import (
    Columns,
    Roles,
    check_not_guesses,
    choose_for_predicting,
    choose_for_training,
    columns_of,
)
from tcv_keras.tables.frames import Frame, frame_digest, frame_rows, is_frame
from tcv_keras.tables.rows import has_more_rows
from tcv_keras.tables.table import SAMPLE_ROWS, Table
from tcv_keras.tables.text_files import UNSTATED, Dialect, checked_lines
from tcv_keras.tables.workbooks import list_sheets

_LOG = logging.getLogger(__name__)

MOST_BYTES = 4 * 10**9
MOST_ROWS = 5_000_000

Data = str | Frame  # Data is a path, tfds:NAME, or a data frame.

_SPLIT_NAMES = {"train": ("train",), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}
_ROW_OVERHEAD = 200  # A row in memory takes about as much room as this many more characters.


class _Splits(NamedTuple):
    examples: dict[str, Examples]
    notes: list[str]
    columns: dict[str, str]  # These are the training file's `Dataset.columns`.
    reviews: dict[str, dict[str, ReviewCells]]
    picked: dict[str, str]


def as_data(given: Any) -> Data:
    return given if is_frame(given) else str(given)


def reading_of(keywords: dict[str, Any], columns: Columns | None, config: Mapping[str, Any]) -> tuple[Columns, Dialect]:
    """How a call's `keywords` say that a file is to be read. A run's `config` has its training file's columns."""
    columns, dialect = (columns or Columns()).taken_from(keywords), Dialect.taken_from(keywords)
    if keywords:
        raise TypeError(f"There is no keyword {min(keywords)!r}.")
    return columns.after(config), dialect


def read_dataset(
    source: Data,
    test_source: Data | None,
    columns: Columns,
    allow_unlabelled: bool = False,
    more: Sequence[Data] = (),
    dialect: Dialect = UNSTATED,
) -> Dataset:
    """Reads a source with its own splits, if it has any. `test_source` replaces its test split.

    The `more` sources become its `later_files`.
    """
    sources = _split_sources(source) | {f"more {number}": each for number, each in enumerate(more)}
    if is_frame(test_source) or test_source:
        sources["test"] = _test_split(test_source)
    splits, notes, taken, reviews, picked = _read_splits(sources, columns, dialect, allow_unlabelled)
    names = {split: _name(each) for split, each in sources.items() if not _is_tfds(each)}
    checksums = {
        name if [*names.values()].count(name) == 1 else f"{split}/{name}": _digest(sources[split])
        for split, name in names.items()
    }
    later = [LabelledFile(_name(each), splits.pop(f"more {at}"), reviews[f"more {at}"]) for at, each in enumerate(more)]
    parts = splits["train"], splits.get("dev"), splits.get("test")
    return Dataset(_name(source), *parts, checksums, tuple(notes), taken, True, len(parts[0]), later, picked=picked)


def read_labelled_file(
    source: Data, columns: Columns, dialect: Dialect, several_labels: bool = False, keep_blank: bool = False
) -> LabelledFile:
    """Like `read_examples`, for a file that may be a sheet from `review`."""
    found = _read_splits({"more": _test_split(source)}, columns, dialect, False, several_labels, keep_blank)
    return LabelledFile(_name(source), found.examples["more"], found.reviews["more"])


def read_examples(
    source: Data,
    columns: Columns,
    allow_unlabelled: bool = False,
    several_labels: bool = False,
    keep_blank: bool = False,
    dialect: Dialect = UNSTATED,
) -> Examples:
    """Reads one file, or the test split of a folder or TFDS data set that has one.

    With `several_labels`, an empty list means that no class applies, even if no row has more than one.
    With `keep_blank`, an empty cell means that too.
    """
    sources = {"test": _test_split(source)}
    return _read_splits(sources, columns, dialect, allow_unlabelled, several_labels, keep_blank).examples["test"]


def dataset_from_frame(frame: Frame, answers: Any, columns: Columns) -> Dataset:
    """The texts of a data frame, with labels or scores that are given beside it."""
    table, roles, rows = stream_rows(frame, columns, pairs=bool(columns.text_b or columns.trained.get("text_b")))
    dataset = dataset_from_lists(([text or None for text in texts] for _, texts in rows), answers)
    names = {role: (table.header or [])[column] for role, column in roles.items()}
    return dataclasses.replace(dataset, name=table.source, columns=names)


def stream_texts(
    source: Data, columns: Columns, pairs: bool, joins_sheets: bool = False, dialect: Dialect = UNSTATED
) -> Iterator[tuple[str, ...]]:
    """Yields the text, or the two texts, of every row in order, empty ones too. "-" is standard input."""
    if isinstance(source, str) and source == "-":
        yield from _standard_input(pairs, dialect)
    else:
        *_, rows = stream_rows(source, columns, pairs, exactly=False, joins_sheets=joins_sheets, dialect=dialect)
        yield from (texts for _, texts in rows)


def stream_rows(
    source: Data,
    columns: Columns,
    pairs: bool,
    exactly: bool = True,
    joins_sheets: bool = False,
    dialect: Dialect = UNSTATED,
) -> tuple[Table, Roles, Iterator[tuple[Row, tuple[str, ...]]]]:
    """The table, the columns of its texts, and each row with its texts. With `exactly`, a row's cells are `Cells`.

    Several sheets are refused without `joins_sheets`, since an inbox and its archive have the same header.
    """
    table = _open(_test_split(source), columns, dialect, exactly)
    if len(table.sheets) > 1 and not joins_sheets:
        raise InputError(
            f"{table.source} has the sheets {list_sheets(table.sheets)}. Choose one with {option('sheet')}."
        )
    roles = choose_for_predicting(table, columns, pairs)
    parts = [columns_of(roles, role) for role in ("text", "text_b") if role in roles]
    width = table.width

    def rows() -> Iterator[tuple[Row, tuple[str, ...]]]:
        for row in table.rows:
            if width == 1 or len(row.cells) > 1 or any(row.cells):  # Only in one column is a blank line a row.
                check_row(table.source, row, width)
                yield row, tuple(joined_text(row, part) for part in parts)

    return table, roles, rows()


def _standard_input(pairs: bool, dialect: Dialect) -> Iterator[tuple[str, ...]]:
    stream = io.TextIOWrapper(sys.stdin.buffer, dialect.encoding or "utf-8", "replace", newline="\n")
    try:
        for number, ended in enumerate(checked_lines(stream, "Standard input"), start=1):
            line = ended.rstrip("\r\n")
            texts = (line.split("\t") if line else ["", ""]) if pairs else [line]
            if pairs and len(texts) != 2:
                raise InputError(f"Standard input, line {number}: write a pair as two texts with one tab between.")
            check_row("Standard input", Row(number, texts), len(texts))
            yield tuple(texts)
    finally:
        if not stream.closed:
            stream.detach()  # Otherwise the wrapper would close standard input.


def _is_tfds(source: Data) -> bool:
    return isinstance(source, str) and source.startswith(tfds_source.PREFIX)


def _name(source: Data) -> str:
    if is_frame(source):
        return type(source).__name__
    return source if _is_tfds(source) else _path(source).absolute().name


def _digest(source: Data) -> str:
    return frame_digest(source) if is_frame(source) else content_digest(_path(source))


def _path(source: str) -> Path:
    return Path(source).expanduser()


def _split_sources(source: Data) -> dict[str, Data]:
    """Finds the splits of a TFDS data set, of NAME.train.ss, or of a folder that holds train and test."""
    if is_frame(source):
        return {"train": source}
    path = _path(source)
    spellings = [name for names in _SPLIT_NAMES.values() for name in names]
    if _is_tfds(source):
        found = tfds_source.split_sources(source)
    elif path.is_dir():
        found = {name: str(path / name) for name in spellings if (path / name).is_dir()}
    elif ".train.ss" in path.name and path.exists():
        siblings = {name: path.with_name(path.name.replace(".train.ss", f".{name}.ss")) for name in spellings}
        found = {name: str(sibling) for name, sibling in siblings.items() if sibling.exists()}
    else:
        found = {}
    splits = {split: found[name] for split, names in _SPLIT_NAMES.items() for name in names if name in found}
    # A lone folder named train is a class, beside bus and plane.
    return splits if "train" in splits and (len(splits) > 1 or not path.is_dir()) else {"train": source}


def _test_split(source: Data) -> Data:
    if is_frame(source):
        return source
    splits = {} if _path(source).is_file() else _split_sources(source)
    chosen = splits.get("test") or splits.get("dev") or splits.get("train", source)
    if chosen != source:
        _LOG.info("%s has splits: reading %s.", source, chosen)
    return chosen


def _open(source: Data, columns: Columns, dialect: Dialect, exactly: bool = False) -> Table:
    if is_frame(source):
        return formats.table_of_records(_name(source), enumerate(frame_rows(source), start=1))
    if _is_tfds(source):
        return formats.table_of_records(source, tfds_source.records(source))
    return formats.open_file(_path(source), dialect, columns.names_columns, exactly)


def _read_splits(
    sources: dict[str, Data],
    columns: Columns,
    dialect: Dialect,
    allow_unlabelled: bool,
    several_labels: bool = False,
    keep_blank: bool = False,
) -> _Splits:
    """Reads several sources as parts of one data set, so that they share their columns and their labels' spelling."""
    reviews: dict[str, dict[str, ReviewCells]] = {}
    picked: dict[str, str] = {}
    names: dict[str, str] = {}
    splits: dict[str, Examples] = {}
    notes: list[str] = []
    expected_separators: set[str | None] = set()
    # Files of one shape share their roles, since a small test file gives too little to guess from.
    roles_by_shape: dict[object, Roles] = {}
    namesakes = collections.Counter(map(_name, sources.values()))
    for number, (split, source) in enumerate(sources.items(), 1):
        table = _load(source, columns, dialect)
        name = Path(table.source).name
        if namesakes[_name(source)] > 1:  # A row's place must tell it from the rows of the other sources.
            name = f"{name} {number}" if is_frame(source) else table.source
        shape = (table.width, *(table.header or ()))
        if shape not in roles_by_shape:
            roles_by_shape[shape] = choose_for_training(table, columns, allow_unlabelled)
        if split == "train" and table.header:
            names = {role: table.header[column] for role, column in roles_by_shape[shape].items()}
            columns = dataclasses.replace(columns, trained=dict(names))
        check_not_guesses(table, roles_by_shape[shape], columns)
        table, places = read_picked_places(table, name)
        picked |= places
        if split.startswith("more"):
            table, reviews[split] = read_review_cells(table, name)
        examples = table_examples(
            table, name, roles_by_shape[shape], columns.label_separator, several_labels, notes, keep_blank
        )
        several_labels |= split == "train" and any(len(row) != 1 for row in examples.labels or ())
        if not examples and split != "train" and "train" in sources and _is_tfds(source):
            continue  # Benchmarks withhold their test labels.
        if not examples:
            raise InputError(f"{table.source} has no row with both a text and a label or score: fill them in.")
        if splits and examples.kind != splits["train"].kind:
            raise InputError(f"{table.source} holds another kind of data than the training file: match their columns.")
        splits[split] = examples
        cells = [cell for column in columns_of(roles_by_shape[shape], "label") for cell in table.values(column)]
        # The items of a list are whole labels already, whatever separators they hold.
        has_lists = all(re.match(r"""[\[{]['"\]{]""", cell) for cell in cells)
        expected_separators.add(labels.WHOLE if has_lists else table.label_separator)
    separator = columns.label_separator
    # A model with one label for a text may have a class with any name.
    if not separator and expected_separators != {labels.WHOLE} and ("train" in splits or several_labels):
        found = {label for examples in splits.values() for row in examples.labels or () for label in row}
        separator = labels.find_separator(found, expected_separators, _name(next(iter(sources.values()))))
    if separator:
        names["label_separator"] = separator
    return _Splits(
        _respell(splits, None if columns.label_separator else separator, notes),
        notes,
        names,
        reviews,
        picked,
    )


def _load(source: Data, columns: Columns, dialect: Dialect) -> Table:
    """Checks every row, and samples them all: a sorted file starts with a single class.

    A file that is too large to hold in memory is opened a second time for its rows.
    """
    name = _name(source) if is_frame(source) else source
    too_large = InputError(
        f"{name} is over the limit of {MOST_BYTES / 1e9:g} GB or {MOST_ROWS:,} rows: use a sample of it."
    )
    is_file = not is_frame(source) and _path(source).is_file()
    if is_file and (_path(source).stat().st_size > MOST_BYTES or has_more_rows(_path(source), MOST_ROWS, dialect)):
        raise too_large
    table = _open(source, columns, dialect)
    rows, sample = list[Row](), list[tuple[int, Row]]()
    filled, size, width, rng, fits = 0, 0, table.width, random.Random(0), True
    for index, row in enumerate(table.rows):
        check_row(name, row, width)
        size += sum(map(len, row.cells))
        if size > MOST_BYTES or index >= MOST_ROWS:
            raise too_large
        if fits := size + _ROW_OVERHEAD * index <= MOST_CHARACTERS_IN_MEMORY:
            rows.append(row)
        if any(row.cells):  # This is reservoir sampling.
            filled += 1
            if filled <= SAMPLE_ROWS:
                sample.append((index, row))
            elif (replaced := rng.randrange(filled)) < SAMPLE_ROWS:
                sample[replaced] = index, row
    if not filled:
        raise InputError(f"{name} has no rows of data: check that it was saved in full.")
    every_row = iter(rows) if fits else _open(source, columns, dialect).rows
    return dataclasses.replace(table, sample=[row for _, row in sorted(sample)], rows=every_row)


def _respell(splits: dict[str, Examples], separator: str | None, notes: list[str]) -> dict[str, Examples]:
    """Splits the labels at a `separator` that was found in them, and gives each one spelling across the splits."""
    parts = functools.cache(lambda label: labels.split_labels(label, separator) if separator else (label,))
    spellings = labels.choose_spellings(
        part for examples in splits.values() for row in examples.labels or () for label in row for part in parts(label)
    )
    if changed := [f"{label!r} as {chosen!r}" for label, chosen in spellings.items() if label != chosen]:
        notes.append(f"Labels respelled: {listed(changed)}.")
    labels.warn_of_ambiguous(spellings.values())
    respell = functools.cache(
        lambda row: tuple(dict.fromkeys(spellings[part] for label in row for part in parts(label)))
    )
    return {
        split: dataclasses.replace(examples, labels=examples.labels and list(map(respell, examples.labels)))
        for split, examples in splits.items()
    }
