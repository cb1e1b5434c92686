"""Feeds training with batches. Each text's features are worked out once, and kept as a row without padding."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.text.batching import batches

Row = dict[str, Any]

_BUCKET_LENGTHS = [7, 10, 13, 17, 22, 28, 36, 48, 64, 96, 128, 192, 256, 384]


def token_rows(features: BatchRunner, texts: Sequence[str]) -> list[Row]:
    """`features` gives arrays [texts, tokens], among which `words` is 0 in the padding."""
    return [
        {name: values[at, : np.count_nonzero(words) or 1].copy() for name, values in batch.items()}
        for batch in map(features.batch, batches(texts))
        for at, words in enumerate(batch["words"])
    ]


def padded(arrays: Sequence[Any]) -> np.ndarray:
    stacked = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    for target, array in zip(stacked, arrays, strict=True):
        target[: len(array)] = array
    return stacked


def stack_rows(rows: Sequence[Row]) -> Row:
    return {name: padded([row[name] for row in rows]) for name in rows[0]}


@dataclasses.dataclass(frozen=True)
class Feed:
    """Rows with their targets and weights. A batch is the features, the targets and the weights of some of them.

    Args:
        stack: Makes the features of a batch from its rows.
        by_length: Whether a batch takes rows with about as many `words`, which saves padding.
        late: So many rows at the end are left out of the first half of the epochs, and then catch up.
        extra: Further rows, of which each shuffled batch gets the next `extra_count`. They make no epoch longer.
    """

    rows: Sequence[Row]
    targets: np.ndarray
    weights: np.ndarray
    stack: Callable[[Sequence[Row]], Row] = stack_rows
    by_length: bool = False
    late: int = 0
    extra: "Feed | None" = None
    extra_count: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, more: "Feed") -> "Feed":
        targets, weights = np.concatenate([self.targets, more.targets]), np.concatenate([self.weights, more.weights])
        return dataclasses.replace(self, rows=[*self.rows, *more.rows], targets=targets, weights=weights, late=0)

    def take(self, chosen: np.ndarray) -> "Feed":
        rows = [self.rows[at] for at in chosen]
        return dataclasses.replace(self, rows=rows, targets=self.targets[chosen], weights=self.weights[chosen], late=0)

    def signature(self) -> tuple:
        """The types and shapes of a batch. Only the last axis of an array of floats has a fixed size."""

        def spec(array: np.ndarray) -> tf.TensorSpec:
            last = array.shape[-1] if array.dtype.kind == "f" and array.ndim > 1 else None
            return tf.TensorSpec([*[None] * (array.ndim - 1), last], tf.as_dtype(array.dtype))

        return tf.nest.map_structure(spec, self._batch(np.arange(1)))

    def steps(self, batch_size: int) -> int:
        return len(self._cut(np.arange(len(self)), batch_size))

    def in_order(self, batch_size: int) -> Iterator[tuple]:
        return map(self._batch, np.array_split(np.arange(len(self)), math.ceil(len(self) / batch_size)))

    def shuffled(self, batch_size: int, seed: int, epochs: int, first: int = 0) -> Iterator[tuple]:
        """Yields the batches of all the epochs from the `first` on. Every row comes up once an epoch on average."""
        rng = np.random.default_rng(seed)
        early, late = (
            np.concatenate([rng.permutation(rows) for _ in range(epochs)])
            for rows in np.split(np.arange(len(self)), [len(self) - self.late])
        )
        # The first half of the epochs has only early rows. The late rows are then mixed evenly among the rest.
        start, rest = np.split(early, [self.early_epochs(epochs) * len(self)])
        times = np.concatenate([np.linspace(0, 1, len(rest)), np.linspace(0, 1, len(late))])
        order = np.concatenate([start, np.concatenate([rest, late])[np.argsort(times, kind="stable")]])
        by_epoch = (self._cut(epoch, batch_size) for epoch in np.split(order, epochs)[first:])
        steps = enumerate(itertools.chain.from_iterable(by_epoch), first * self.steps(batch_size))
        return (self._with_extra(chosen, step) for step, chosen in steps)

    def early_epochs(self, epochs: int) -> int:
        """How many of the epochs have none of the late rows."""
        return epochs // 2 if self.late else epochs

    def _cut(self, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
        if not self.by_length:
            return np.array_split(order, math.ceil(len(order) / batch_size))
        buckets = np.digitize([len(self.rows[at]["words"]) for at in order], _BUCKET_LENGTHS)
        places = (np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets))
        cuts = [own[start : start + batch_size] for own in places for start in range(0, len(own), batch_size)]
        return [order[cut] for cut in sorted(cuts, key=lambda cut: cut[-1])]

    def _with_extra(self, chosen: np.ndarray, step: int) -> tuple:
        if self.extra is None:
            return self._batch(chosen)
        more = self.extra.take((step * self.extra_count + np.arange(self.extra_count)) % len(self.extra))
        both = self.take(chosen) + more
        return both._batch(np.arange(len(both)))

    def _batch(self, chosen: np.ndarray) -> tuple:
        return self.stack([self.rows[at] for at in chosen]), self.targets[chosen], self.weights[chosen]
