"""The answers that a run's model gave to texts that it had not learned."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples

_MOST_ROWS, _MOST_CHARACTERS, _MOST_OUTPUTS = 10_000, 10_000_000, 2_000_000
_ARRAYS = {"outputs": np.float32, "familiarity": np.float32, "is_test": bool, "is_learned": bool}
_FACTS = ("accuracy_without_encoder", "test_is_checked")


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """The model may have gone on to learn these texts, so asking it again would flatter it.

    Args:
        outputs: Probabilities [rows, classes], or the scores [rows] of pairs.
        familiarity: A classifier's highest logit for each row.
        is_test: True for the test rows. The others are development rows.
        is_learned: True for the rows that the model learned after it had answered them.
        accuracy_without_encoder: The development accuracy of the linear part, where that can answer alone.
        test_is_checked: Whether the test rows are a random sample of real traffic.
    """

    examples: Examples
    outputs: np.ndarray
    familiarity: np.ndarray
    is_test: np.ndarray
    is_learned: np.ndarray
    accuracy_without_encoder: float | None = None
    test_is_checked: bool = False

    @classmethod
    def of(
        cls, examples: Examples, outputs: np.ndarray, familiarity: np.ndarray | None, is_test: bool, is_learned: bool
    ) -> "HeldOut":
        """The answers to one part of the data."""
        count = len(examples)
        familiarity = np.zeros(count) if familiarity is None else familiarity
        return cls(examples, outputs, familiarity, np.full(count, is_test), np.full(count, is_learned))

    def __len__(self) -> int:
        return len(self.examples)

    def joined(self, more: "HeldOut") -> "HeldOut":
        arrays = {name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in _ARRAYS}
        return self._with(self.examples.joined(more.examples), arrays)

    def take(self, rows: Iterable[int]) -> "HeldOut":
        chosen = np.fromiter(rows, int)
        return self._with(self.examples.take(chosen), {name: getattr(self, name)[chosen] for name in _ARRAYS})

    def where(self, mask: np.ndarray) -> "HeldOut":
        return self.take(np.flatnonzero(mask))

    def _with(self, examples: Examples, arrays: Mapping[str, Any]) -> "HeldOut":
        return dataclasses.replace(self, examples=examples, **arrays)

    def for_thresholds(self) -> "HeldOut":
        """The checked traffic, or else all but the rows of a separate test file, which are only ever scored."""
        return self.where(self.is_test if self.test_is_checked else ~self.is_test | self.is_learned)

    def as_json(self) -> dict[str, Any]:
        """Of a very large record, an even sample is kept."""
        characters = sum(map(len, self.examples.all_texts))
        excess = max(len(self) // _MOST_ROWS, characters // _MOST_CHARACTERS, self.outputs.size // _MOST_OUTPUTS)
        kept = self.take(range(0, len(self), 1 + excess))
        arrays = {name: getattr(kept, name).astype(float).round(6).tolist() for name in _ARRAYS}
        return arrays | {"examples": kept.examples.as_json()} | {name: getattr(self, name) for name in _FACTS}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "HeldOut":
        arrays: dict[str, Any] = {name: np.array(record[name], dtype) for name, dtype in _ARRAYS.items()}
        return cls(Examples.from_json(record["examples"]), **arrays, **{name: record[name] for name in _FACTS})
