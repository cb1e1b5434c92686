"""Batches for tuning an encoder, in which its fixed lower blocks have done their work already."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.encoders.encoder import Encoder, by_token
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.piece_layout import Layout
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.text.batching import batches

Row = dict[str, np.ndarray]

_MOST_KEPT_BYTES = 400e6


class RowEncoder:
    """Turns texts into rows of features without padding, and rows into batches.

    A row keeps the lower blocks' states from the first batch that it is in, so later epochs run only the tuned ones.
    """

    def __init__(self, model: CCRCNN, encoder: Encoder, keep_states: bool) -> None:
        self._encoder, self._blocks = encoder, encoder.fixed_blocks
        self._room = _MOST_KEPT_BYTES * keep_states

        def features(words: Words) -> Tensors:
            reading = model.reading(words)
            return model.token_features(reading) | encoder.lay_out(reading.written)[0]._asdict()

        self._features = BatchRunner(model.conceptualizer, features)
        ids, present = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None], tf.bool)
        self.signature = dict.fromkeys(("words", "entities", "ids", "first", "last"), ids) | {"present": present}
        if self._blocks is not None:
            self.signature["lower"] = tf.TensorSpec([None, None, encoder.width])
            self._lower = tf.function(
                lambda ids, present: encoder.transformer.lower(ids, present, self._blocks),
                [ids, present],
                autograph=False,
            )

    def rows(self, texts: Sequence[str]) -> list[Row]:
        rows = []
        for padded in map(self._features.batch, batches(texts)):
            for at, pieces in enumerate(padded["present"].sum(axis=1)):
                tokens = int(np.count_nonzero(padded["words"][at])) or 1
                lengths = {"ids": pieces, "present": pieces, "first": 1 + tokens, "last": 1 + tokens}
                rows.append({name: values[at, : lengths.get(name, tokens)].copy() for name, values in padded.items()})
        return rows

    def batch(self, rows: Sequence[Row]) -> Row:
        features = {name: _padded([row[name] for row in rows]) for name in self.signature if name != "lower"}
        if self._blocks is None:
            return features
        lower = [row.get("lower") for row in rows]
        if missing := [at for at, states in enumerate(lower) if states is None]:
            computed = self._lower(*(_padded([rows[at][name] for at in missing]) for name in ("ids", "present")))
            for at, states in zip(missing, computed.numpy(), strict=True):
                lower[at] = kept = states[: len(rows[at]["ids"])].astype(np.float16)
                if self._room > 0:
                    rows[at]["lower"], self._room = kept, self._room - kept.nbytes
        return features | {"lower": _padded(lower).astype(np.float32)}

    def vectors(self, rows: Sequence[Row]) -> np.ndarray:
        """The encoder's vector of each row's whole text [rows, width]."""
        return np.concatenate([self._pool(self.batch(rows[at : at + 32])) for at in range(0, len(rows), 32)])

    @functools.cached_property
    def _pool(self) -> Callable[[Row], tf.Tensor]:
        return tf.function(lambda features: self.states(features)[:, 0], [self.signature], autograph=False)

    def states(self, features: Tensors) -> tf.Tensor:
        """The encoder's rows [batch, 1 + tokens, width] for a `batch`."""
        layout, transformer = Layout(*(features[name] for name in Layout._fields)), self._encoder.transformer
        if self._blocks is None:
            return by_token(layout, transformer(layout.ids, layout.present))
        return by_token(layout, transformer.upper(features["lower"], layout.present, self._blocks))


class RowFeed:
    """`Batches` of rows. The last `late` rows are left out of the first half of the epochs, and then catch up."""

    def __init__(
        self,
        encoder: RowEncoder,
        rows: Sequence[Row],
        targets: np.ndarray,
        weights: np.ndarray,
        epochs: int = 1,
        late: int = 0,
    ) -> None:
        self._encoder, self._rows, self._targets, self._weights = encoder, rows, targets, weights
        self._epochs, self._late = epochs, late
        self.early_epochs = epochs // 2 if late else epochs
        self.lengths = np.array([len(row["ids"]) for row in rows])
        self.signature = encoder.signature, tf.TensorSpec([None, targets.shape[1]]), tf.TensorSpec([None])

    def steps(self, batch_size: int) -> int:
        return math.ceil(len(self._rows) / batch_size)

    def batches(self, batch_size: int) -> Iterator[tuple]:
        """In the order of the rows."""
        return map(self._batch, np.array_split(np.arange(len(self._rows)), self.steps(batch_size)))

    def epochs(self, batch_size: int, seed: int, first: int = 0) -> Iterator[tuple]:
        rng, count = np.random.default_rng(seed), len(self._rows)
        early, late = (
            np.concatenate([rng.permutation(rows) for _ in range(self._epochs)])
            for rows in np.split(np.arange(count), [count - self._late])
        )
        # Every row comes up as often as any other. The late ones are spread evenly over what is left of the early.
        start, rest = np.split(early, [self.early_epochs * count])
        times = np.concatenate([np.linspace(0, 1, len(rest)), np.linspace(0, 1, len(late))])
        order = np.concatenate([start, np.concatenate([rest, late])[np.argsort(times, kind="stable")]])
        chosen = (np.array_split(epoch, self.steps(batch_size)) for epoch in np.split(order, self._epochs)[first:])
        return map(self._batch, itertools.chain.from_iterable(chosen))

    def _batch(self, chosen: np.ndarray) -> tuple:
        return self._encoder.batch([self._rows[at] for at in chosen]), self._targets[chosen], self._weights[chosen]


def _padded(rows: Sequence[Any]) -> np.ndarray:
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
