"""A list of classes with their descriptions, and what it adds to a data set."""

import collections
import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.table_examples import check_row
from tcv_keras.errors import InputError, listed, option
from tcv_keras.files.cache import value_digest
from tcv_keras.tables import formats
from tcv_keras.tables.cells import plain
from tcv_keras.tables.frames import frame_rows, is_frame
from tcv_keras.tables.guessing import columns_with_names
from tcv_keras.tables.labels import label_key
from tcv_keras.tables.names import readable_name
from tcv_keras.tables.table import Table
from tcv_keras.tables.text_files import UNSTATED, Dialect

_LOG = logging.getLogger(__name__)

Classes = dict[str, list[str]]  # Each class's name maps to its descriptions.

_KINDS = ("label", "class", "category", "intent", "topic", "team", "queue", "name")
_NAMES = {*_KINDS, "classes", "categories", *(f"{kind}s" for kind in _KINDS), *(f"{kind} name" for kind in _KINDS)}
_DESCRIPTIONS = {"description", "descriptions", "desc", "definition", "example", "examples"}
_FEWEST_SPARE_ROWS = 10  # Holding out test and development rows takes this many rows beyond one for each class.
_FEW_EXAMPLES = 3


def read_classes(source: Any, dialect: Dialect = UNSTATED) -> Classes:
    """Reads classes from a file, a data frame, a dict from names to descriptions, or a list of names."""
    if isinstance(source, str | Path):
        rows = _rows(formats.open_file(Path(source).expanduser(), dialect, _is_header))
    elif isinstance(source, Mapping) and not (columns_with_names(map(str, source), _NAMES) and _is_columns(source)):
        given = {name: [own or ""] if isinstance(own, str | None) else own or [""] for name, own in source.items()}
        rows = [(str(name), description) for name, own in given.items() for description in own]
    elif is_frame(source):
        rows = _rows(formats.table_of_records("The classes", enumerate(frame_rows(source), start=1)))
    else:
        rows = [("" if plain(name) is None else str(plain(name)), "") for name in source]
        if not all(name for name, _ in rows):
            raise InputError("A name in the list of classes is missing. Fill it in, or remove it.")
    classes: Classes = {}
    spellings: dict[str, str] = {}
    for name, description in rows:
        own = classes.setdefault(spellings.setdefault(label_key(name), " ".join(name.split())), [])
        if description and description not in own:
            own.append(description)
    return classes


def _is_header(cells: list[str], below: object) -> bool:
    return bool(columns_with_names(cells, _NAMES | _DESCRIPTIONS))


def _is_columns(source: Mapping[Any, Any]) -> bool:
    return not any(isinstance(value, str | None) for value in source.values())


def _rows(table: Table) -> list[tuple[str, str]]:
    names, descriptions = [0], list(range(1, table.width))
    if table.header:
        descriptions = columns_with_names(table.header, _DESCRIPTIONS)
        others = [at for at in range(table.width) if at not in descriptions]
        names = columns_with_names(table.header, {"label"}) or columns_with_names(table.header, _NAMES) or others
        if unread := [table.header[at] for at in others if at not in names]:
            _LOG.warning("%s: only the label and the description are read, not %s.", table.source, ", ".join(unread))
    if len(names) != 1 or len(descriptions) > 1:
        raise InputError(f"{table.source}: give the classes a column named label, and at most one named description.")
    rows = []
    for row in table.rows:
        check_row(table.source, row, table.width)
        name, description = row.cell(names[0]), "".join(map(row.cell, descriptions))
        if description and not name:
            raise InputError(f"{table.source}, {row.place} has a description but no label. Fill it in.")
        if name.strip("`"):  # A pasted list may end in a code fence.
            rows.append((name, description))
    return rows


def name_text(label: str) -> str:
    """A class's name as an encoder should read it."""
    return readable_name(label) or label


def with_classes(dataset: Dataset, classes: Classes) -> Dataset:
    """Descriptions become training texts, and so does the name of a class with few examples.

    Where too few examples are left to hold some out, the development part is empty, and so is a missing test part.
    """
    train = dataset.train
    if train.labels is None:
        raise InputError(
            f"{dataset.name} has no labels. Give such texts with {option('unlabelled')}, "
            f"or leave out {option('labels')}."
        )
    counts = collections.Counter(label for row in train.labels for label in row)
    in_data = {
        label_key(label): label for row in (*((dataset.test and dataset.test.labels) or ()), counts) for label in row
    }
    described = {in_data.get(label_key(name), name): texts for name, texts in classes.items()}
    unlisted = sorted(counts.keys() - described.keys())
    described |= {label: [] for label in unlisted}
    if len(described) < 2:
        raise InputError(f"{option('labels')} needs at least two classes. List one on each line.")
    can_hold_out = len(train) - len(counts) >= _FEWEST_SPARE_ROWS

    def names(label: str) -> list[str]:
        if not can_hold_out:  # Messages are mostly questions, and an encoder puts them nearer to other questions.
            return [name_text(label), f"{name_text(label)}?"]
        return [name_text(label)] if counts[label] < _FEW_EXAMPLES else []

    rows = [(text, (label,)) for label, texts in described.items() for text in names(label) + texts]
    own = Examples([text for text, _ in rows], [label for _, label in rows])
    notes = [f"Training texts that are a class's name or description: {len(own):,}."] if own else []
    if unlisted:
        notes.append(f"Labels that the list of classes lacks: {listed(map(repr, unlisted))}.")
    checksums = dataset.checksums | {"classes": value_digest(classes)}
    dataset = dataclasses.replace(dataset, checksums=checksums, notes=(*dataset.notes, *notes), described=own)
    if can_hold_out:
        return dataset
    nothing = Examples([], [])
    everything = train.joined(own).joined(dataset.dev or nothing)
    return dataclasses.replace(dataset, train=everything, dev=nothing, test=dataset.test or nothing, described=nothing)
