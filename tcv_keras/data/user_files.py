"""Reads a user's texts for training, for evaluating, and as a stream for predicting."""

import collections
import dataclasses
import functools
import json
import logging
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tcv_keras.data import formats, labels, tfds_source
from tcv_keras.data.columns import Columns, Roles, choose_for_training, choose_texts
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.errors import InputError
from tcv_keras.files.cache import content_digest
from tcv_keras.files.numbers import parse_number
from tcv_keras.files.rows import Row
from tcv_keras.files.spool import Collector
from tcv_keras.files.tables import SAMPLE_ROWS, Table

__all__ = ["Columns", "read_dataset", "read_examples", "stream_texts"]

logger = logging.getLogger(__name__)

MOST_BYTES = 4 * 10**9
MOST_ROWS = 5_000_000
MOST_TEXT_CHARACTERS = 20_000_000

_SPLIT_NAMES = {"train": ("train",), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}


def read_dataset(source: str, test_source: str | None, columns: Columns, allow_unlabelled: bool = False) -> Dataset:
    """Reads a source with its own splits, if it has any. `test_source` replaces its test split."""
    sources = _split_sources(source)
    if test_source:
        sources["test"] = _test_split(test_source)
    splits, notes, taken = _read_splits(sources, columns, allow_unlabelled)
    paths = {split: _path(each) for split, each in sources.items() if not each.startswith(tfds_source.PREFIX)}
    names = [path.name for path in paths.values()]
    checksums = {
        path.name if names.count(path.name) == 1 else f"{split}/{path.name}": content_digest(path)
        for split, path in paths.items()
    }
    name = source if source.startswith(tfds_source.PREFIX) else _path(source).absolute().name
    return Dataset(name, splits["train"], splits.get("dev"), splits.get("test"), checksums, tuple(notes), taken)


def read_examples(source: str, columns: Columns, allow_unlabelled: bool = False) -> Examples:
    """Reads one file, or the test split of a folder or TFDS data set that has one."""
    splits, notes, _ = _read_splits({"test": _test_split(source)}, columns, allow_unlabelled)
    for note in notes:
        logger.warning("%s", note)
    return splits["test"]


def stream_texts(source: str, columns: Columns, pairs: bool) -> Iterator[tuple[str, ...]]:
    """Yields the text, or the two texts, of every row in order, empty ones too. "-" is standard input."""
    if source == "-":
        yield from _standard_input(pairs)
        return
    table = _open(_test_split(source), columns)
    chosen = choose_texts(table, columns, pairs)
    width = table.width
    for row in table.rows:
        if width == 1 or len(row.cells) > 1 or any(row.cells):  # Only in one column is a blank line a row.
            _check_row(table.source, row, width)
            yield tuple(row.cell(column) for column in chosen)


def _standard_input(pairs: bool) -> Iterator[tuple[str, ...]]:
    for number, data in enumerate(sys.stdin.buffer, start=1):
        line = data.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        texts = (line.split("\t") if line else ["", ""]) if pairs else [line]
        if pairs and len(texts) != 2:
            raise InputError(f"Standard input, line {number}: write a pair as two texts with one tab between.")
        _check_row("Standard input", Row(number, texts), len(texts))
        yield tuple(texts)


def _path(source: str) -> Path:
    return Path(source).expanduser()


def _split_sources(source: str) -> dict[str, str]:
    """Finds the splits of a TFDS data set, of NAME.train.ss, or of a folder that holds train and test."""
    path = _path(source)
    spellings = [name for names in _SPLIT_NAMES.values() for name in names]
    if source.startswith(tfds_source.PREFIX):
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


def _test_split(source: str) -> str:
    splits = {} if _path(source).is_file() else _split_sources(source)
    chosen = splits.get("test") or splits.get("dev") or splits.get("train", source)
    if chosen != source:
        logger.info("%s has splits: reading %s.", source, chosen)
    return chosen


def _open(source: str, columns: Columns) -> Table:
    if source.startswith(tfds_source.PREFIX):
        return formats.table_of_records(source, tfds_source.records(source))
    return formats.open_file(_path(source), columns.names_columns)


def _read_splits(
    sources: dict[str, str], columns: Columns, allow_unlabelled: bool
) -> tuple[dict[str, Examples], list[str], dict[str, str]]:
    """The splits, notes on them, and the training file's `Dataset.columns`."""
    names: dict[str, str] = {}
    splits: dict[str, Examples] = {}
    notes: list[str] = []
    roles_by_shape: dict[object, Roles] = {}  # A small test file says less about its columns than training.
    for split, source in sources.items():
        table = _load(source, columns)
        shape = (table.width, *(table.header or ()))
        if shape not in roles_by_shape:
            roles_by_shape[shape] = choose_for_training(table, columns, allow_unlabelled)
        if split == "train" and table.header:
            names = {role: table.header[column] for role, column in roles_by_shape[shape].items()}
            columns = dataclasses.replace(columns, trained=dict(names))
        examples = _examples(table, roles_by_shape[shape], columns.label_separator, notes)
        if not examples and split != "train" and "train" in sources and source.startswith(tfds_source.PREFIX):
            continue  # Benchmarks withhold their test labels.
        if not examples:
            raise InputError(f"{source} has no row with both a text and a label or score: fill them in.")
        if splits and examples.kind != splits["train"].kind:
            raise InputError(f"{source} holds another kind of data than {sources['train']}: match their columns.")
        splits[split] = examples
    if columns.label_separator:
        names["label_separator"] = columns.label_separator
    return _respell(splits, columns, notes), notes, names


def _load(source: str, columns: Columns) -> Table:
    """Reads every row, and samples them all: a sorted file starts with a single class."""
    too_large = InputError(
        f"{source} is over the limit of {MOST_BYTES / 1e9:g} GB or {MOST_ROWS:,} rows: use a sample of it."
    )
    if _path(source).is_file() and _path(source).stat().st_size > MOST_BYTES:
        raise too_large
    table = _open(source, columns)
    collector, filled, size, width = Collector(), [], 0, table.width
    for index, row in enumerate(table.rows):
        _check_row(source, row, width)
        collector.append(json.dumps([row.line, row.cells], ensure_ascii=False))
        filled += [index] * any(row.cells)
        size += sum(map(len, row.cells))
        if size > MOST_BYTES or index >= MOST_ROWS:
            raise too_large
    rows = collector.done()
    if not filled:
        raise InputError(f"{source} has no rows of data: check that it was saved in full.")
    sampled = sorted(random.Random(0).sample(filled, min(len(filled), SAMPLE_ROWS)))
    sample = [Row(*json.loads(rows[index])) for index in sampled]
    return dataclasses.replace(table, sample=sample, rows=(Row(*json.loads(row)) for row in rows))


def _check_row(source: str, row: Row, width: int) -> None:
    if any(row.cells[width:]):
        raise InputError(
            f"{source}, line {row.line} has {len(row.cells)} cells where the table has {width}: "
            "put quotes around a text that holds the separator."
        )
    if max(map(len, row.cells), default=0) > MOST_TEXT_CHARACTERS:
        raise InputError(f"{source}, line {row.line}: split this text of over {MOST_TEXT_CHARACTERS:,} characters.")


def _examples(table: Table, roles: Roles, separator: str | None, notes: list[str]) -> Examples:
    """Takes the chosen columns, and adds to `notes` the rows that are set aside."""
    split_labels = functools.cache(lambda cell: labels.split_labels(cell, separator))
    kept: dict[str, Any] = {role: Collector() if role == "text" else [] for role in roles}
    lines_by_finding = collections.defaultdict(list)
    for row in table.rows:
        values: dict[str, object] = {role: row.cell(column) for role, column in roles.items()}
        if "label" in roles:
            values["label"] = split_labels(values["label"])
        if "score" in roles:
            values["score"] = _score(table.source, row.line, row.cell(roles["score"]))
        if lacking := [role for role, value in values.items() if value in ("", (), None)]:
            finding = "no text" if {"text", "text_b"} & set(lacking) else f"no {lacking[0]}"
            lines_by_finding[f"set aside for having {finding}"].append(row.line)
            continue
        if any("\ufffd" in row.cell(column) for column in roles.values()):
            lines_by_finding["kept with unreadable characters (\ufffd)"].append(row.line)
        for role, value in values.items():
            kept[role].append(value)
    notes.extend(
        f"{Path(table.source).name}: {len(lines):,} {'row' if len(lines) == 1 else 'rows'} {finding}, "
        f"the first at line {lines[0]}."
        for finding, lines in lines_by_finding.items()
    )
    return Examples(kept["text"].done(), kept.get("label"), kept.get("text_b"), kept.get("score"))


def _score(source: str, line: int, cell: str) -> float | None:
    score = parse_number(cell, decimal_comma=True)
    if score is None and cell.casefold() not in labels.MISSING:
        raise InputError(f"{source}, line {line}: the score {cell[:40]!r} is not a number. Correct it.")
    return score


def _respell(splits: dict[str, Examples], columns: Columns, notes: list[str]) -> dict[str, Examples]:
    """Gives each label one spelling across the splits."""
    spellings = labels.choose_spellings(
        label for examples in splits.values() for row in examples.labels or () for label in row
    )
    if changed := [f"{label!r} as {chosen!r}" for label, chosen in spellings.items() if label != chosen]:
        more = f", and {len(changed) - 10:,} more" if len(changed) > 10 else ""
        notes.append(f"Labels respelled: {', '.join(changed[:10])}{more}.")
    if not columns.label_separator and (mark := labels.likely_separator(set(spellings.values()))):
        example = next(label for label in spellings if mark in label)
        logger.warning("%r is read as one label. If it is several, give --label_separator='%s'.", example, mark)
    respell = functools.cache(lambda row: tuple(dict.fromkeys(spellings[label] for label in row)))
    return {
        split: dataclasses.replace(examples, labels=examples.labels and list(map(respell, examples.labels)))
        for split, examples in splits.items()
    }
