"""The shape in which every data source hands over its texts."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tcv_keras.files.streaming import Collector, Spool
from tcv_keras.text.near_copies import copy_groups, copy_keys

Kind = Literal["classes", "pairs", "unlabelled"]


def fingerprint(row: tuple[str, ...]) -> int:
    """A 64-bit hash of a row's text, whatever its letter case and spacing. Run folders store these."""
    plain = "\n".join(" ".join(text.casefold().split()) for text in row).encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.sha256(plain).digest()[:8], signed=True)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Texts with their labels, pairs of texts with their scores, or texts alone."""

    texts: Sequence[str]
    labels: Sequence[tuple[str, ...]] | None = None  # A text has one label, or several.
    texts_b: Sequence[str] | None = None
    scores: Sequence[float] | None = None
    weights: Sequence[float] | None = None  # These say how much each row counts in training. By default each counts 1.
    # These say where the labelled rows are, as in "tickets.csv, line 7". The same rows from elsewhere are still equal.
    places: Sequence[str] | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def from_json(cls, columns: Mapping[str, Any]) -> "Examples":
        return cls(**{**columns, "labels": columns["labels"] and list(map(tuple, columns["labels"]))})

    def as_json(self) -> dict[str, Any]:
        return {name: None if column is None else list(column) for name, column in vars(self).items()}

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def kind(self) -> Kind:
        if self.texts_b is not None:
            return "pairs"
        return "unlabelled" if self.labels is None else "classes"

    @property
    def main_metric(self) -> str:
        return "pearson" if self.kind == "pairs" else "accuracy"

    @property
    def all_texts(self) -> Sequence[str]:
        return self.texts if self.texts_b is None else [*self.texts, *self.texts_b]

    @property
    def text_columns(self) -> list[Sequence[str]]:
        return [self.texts] if self.texts_b is None else [self.texts, self.texts_b]

    def place(self, row: int) -> str:
        return self.places[row] if self.places else ""

    def fingerprints(self) -> Iterator[int]:
        return map(fingerprint, zip(*self.text_columns, strict=True))

    def fingerprint_array(self) -> np.ndarray:
        return np.fromiter(self.fingerprints(), np.int64)

    def copy_groups(self) -> np.ndarray:
        """For each row, the first row of which it is a near copy."""
        return copy_groups(self._whole_texts())

    def repeat_keys(self) -> np.ndarray:
        """Hashes [rows, 3], of which a near copy of a row shares at least one. The first is its fingerprint."""
        return np.column_stack([self.fingerprint_array(), copy_keys(self._whole_texts())])

    def repeats(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the rows that equal or nearly equal a row whose `repeat_keys` are among the `keys`."""
        return np.isin(self.repeat_keys(), keys).sum(axis=1) > 0

    def _whole_texts(self) -> Iterator[str]:
        return map("\n".join, zip(*self.text_columns, strict=True))

    def digest(self) -> str:
        """The SHA-256 of every value, which tells two columns of one file apart."""
        digest = hashlib.sha256()
        for column in (self.texts, self.labels, self.texts_b, self.scores, self.weights):
            for value in column or ():
                digest.update(ascii(value).encode())
        return digest.hexdigest()

    def joined(self, more: "Examples") -> "Examples":
        """Returns these rows followed by those of `more`, which must be of the same kind."""
        if not more:
            return self
        if self.weights and not more.weights:
            more = dataclasses.replace(more, weights=[1.0] * len(more))
        texts = Collector()
        for text in itertools.chain(self.texts, more.texts):
            texts.append(text)
        _, *others, _ = zip(vars(self).values(), vars(more).values(), strict=True)
        joined = Examples(texts.done(), *(None if own is None else [*own, *added] for own, added in others))
        if not (self.places or more.places):
            return joined
        return dataclasses.replace(
            joined, places=[part.place(row) for part in (self, more) for row in range(len(part))]
        )

    def take(self, rows: Iterable[int]) -> "Examples":
        chosen = list(rows)

        def pick(column: Sequence[Any] | None) -> Any:
            if isinstance(column, Spool):
                return column[np.array(chosen, int)]
            return None if column is None else [column[row] for row in chosen]

        texts, *others = map(pick, vars(self).values())
        return Examples(texts or [], *others)


class ReviewCells(NamedTuple):
    """What `review` wrote about one row of its sheet."""

    line: int  # This is the row's line in the file that it was drawn from.
    label_was: str | None  # It is None if the sheet has no such column.


class LabelledFile(NamedTuple):
    name: str
    examples: Examples
    review: Mapping[str, ReviewCells]  # A review sheet has an entry for the place of each row. Other files have none.

    def cells(self, row: int) -> ReviewCells:
        return self.review[self.examples.place(row)]


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A source's own splits. Training cuts the missing ones out of `train`."""

    name: str
    train: Examples
    dev: Examples | None = None
    test: Examples | None = None
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)  # Each file's name maps to its SHA-256.
    notes: tuple[str, ...] = ()  # These tell what a reader of the figures must know, such as rows set aside.
    # Each role maps to its column's name, and "label_separator" to that character if there is one.
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    grows: bool = False  # A user's own data grows over time, so its test rows are chosen by their texts.
    first_file_rows: int | None = None  # Only so many rows at the start of `train` can become test rows.
    later_files: Sequence[LabelledFile] = ()  # These are still to be merged into the splits.
    described: Examples | None = None  # A list of classes gives these names and descriptions, which are always learned.
    test_is_checked: bool = False  # This is true if `test` is a random sample of real traffic.
    renames: dict[str, str] = dataclasses.field(default_factory=dict)  # These classes were given new names.
    # For the place of each row that was not drawn at random, this says how one of our sheets picked it.
    picked: dict[str, str] = dataclasses.field(default_factory=dict)
