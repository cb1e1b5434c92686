"""The shape in which every data source hands over its texts."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

import numpy as np

from tcv_keras.files.spool import Spool

Kind = Literal["classes", "pairs", "unlabelled"]
T = TypeVar("T")


def fingerprint(row: tuple[str, ...]) -> int:
    """A 64-bit hash of a row's text, whatever its letter case and spacing. Run folders store these."""
    plain = "\n".join(" ".join(text.casefold().split()) for text in row).encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.sha256(plain).digest()[:8], signed=True)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Texts with their labels, pairs of texts with their scores, or texts alone."""

    texts: Sequence[str]
    labels: Sequence[tuple[str, ...]] | None = None  # One label a text, or several.
    texts_b: Sequence[str] | None = None
    scores: Sequence[float] | None = None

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

    def fingerprints(self) -> Iterator[int]:
        return map(fingerprint, zip(*self.text_columns, strict=True))

    def digest(self) -> str:
        """The SHA-256 of every value, which tells two columns of one file apart."""
        digest = hashlib.sha256()
        for column in (self.texts, self.labels, self.texts_b, self.scores):
            for value in column or ():
                digest.update(ascii(value).encode())
        return digest.hexdigest()

    def joined(self, more: "Examples") -> "Examples":
        """These rows, and then `more` of the same kind."""
        if not more:
            return self
        pairs = zip(vars(self).values(), vars(more).values(), strict=True)
        texts, *others = (None if own is None else [*own, *added] for own, added in pairs)
        return Examples(texts or [], *others)

    def take(self, rows: Iterable[int]) -> "Examples":
        chosen = list(rows)

        def pick(column: Sequence[T] | None) -> Sequence[T] | None:
            if isinstance(column, Spool):
                return column[np.array(chosen, int)]
            return None if column is None else [column[row] for row in chosen]

        return Examples(pick(self.texts) or [], pick(self.labels), pick(self.texts_b), pick(self.scores))


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A source's own splits. Training cuts the missing ones out of `train`."""

    name: str
    train: Examples
    dev: Examples | None = None
    test: Examples | None = None
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)  # File name to SHA-256.
    notes: tuple[str, ...] = ()  # What a reader of the figures must know, such as rows set aside.
    columns: dict[str, str] = dataclasses.field(default_factory=dict)  # Role to name, and any `label_separator`.
    grows: bool = False  # A user's own data does, so its test rows are chosen by their texts.
    first_file_rows: int | None = None  # Only so many rows at the start of `train` can become test rows.
    described: Examples | None = None  # With a list of classes: those names and descriptions that are always learned.
