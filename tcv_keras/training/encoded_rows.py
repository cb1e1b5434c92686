"""Rows for training with an encoder. They keep the states of its fixed blocks, so that those run once for each text."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.encoders.checkpoint import fastest_weights
from tcv_keras.encoders.encoder import Encoder, by_token
from tcv_keras.encoders.transformer import FLOAT32
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Reader, Words
from tcv_keras.layers.piece_layout import Layout
from tcv_keras.models.base import Tensors
from tcv_keras.models.reading import Reading
from tcv_keras.text.batching import batches
from tcv_keras.training.batches import Row, padded

_MOST_KEPT_BYTES = 400e6
_NAMES = ("words", "entities", *Layout._fields)


class RowEncoder:
    """Turns texts into rows, and rows into batches. `reading` says how the model reads its words.

    With `keep_states`, a row keeps its states from the first batch that it is in, for as long as there is room.
    """

    def __init__(
        self, reader: Reader, reading: Callable[[Words], Reading], encoder: Encoder, keep_states: bool
    ) -> None:
        self._transformer, self._is_tuned = encoder.transformer, encoder.tunable
        self._blocks = encoder.fixed_blocks if encoder.tunable else len(encoder.transformer.blocks)
        self._weights = fastest_weights() if encoder.tunable else FLOAT32
        self._room = _MOST_KEPT_BYTES if keep_states else 0
        self._features = BatchRunner(reader, lambda words: self._read(reading(words), encoder))
        ids, present = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None], tf.bool)
        self._signature = dict.fromkeys(_NAMES, ids) | {"present": present}
        if self._blocks is not None:
            self._signature["lower"] = tf.TensorSpec([None, None, encoder.width])
            self._lower = tf.function(
                lambda ids, present: encoder.transformer.lower(ids, present, self._blocks, self._weights),
                [ids, present],
                autograph=False,
            )

    def _read(self, reading: Reading, encoder: Encoder) -> Tensors:
        return reading.token_features(encoder.max_length) | encoder.lay_out(reading.written)[0]._asdict()

    def rows(self, texts: Sequence[str]) -> list[Row]:
        return [row for batch in batches(texts) for row in self._rows_of(self._features.batch(batch))]

    def _rows_of(self, batch: Row) -> list[Row]:
        rows = []
        for at, pieces in enumerate(batch["present"].sum(axis=1)):
            tokens = int(np.count_nonzero(batch["words"][at])) or 1
            lengths = {"ids": pieces, "present": pieces, "first": 1 + tokens, "last": 1 + tokens}
            rows.append({name: batch[name][at, : lengths.get(name, tokens)].copy() for name in _NAMES})
        return rows

    def stack(self, rows: Sequence[Row]) -> Row:
        features = {name: padded([row[name] for row in rows]) for name in _NAMES}
        if self._blocks is None:
            return features
        lower = [row.get("lower") for row in rows]
        if missing := [at for at, states in enumerate(lower) if states is None]:
            computed = self._lower(*(padded([rows[at][name] for at in missing]) for name in ("ids", "present")))
            for at, states in zip(missing, computed.numpy(), strict=True):
                lower[at] = kept = states[: len(rows[at]["ids"])].astype(np.float16)
                if self._room > 0:
                    rows[at]["lower"], self._room = kept, self._room - kept.nbytes
        return features | {"lower": padded(lower).astype(np.float32)}

    def states(self, features: Tensors) -> tf.Tensor:
        """The encoder's output [batch, 1 + tokens, width] for a batch that `stack` has made."""
        layout = Layout(*(features[name] for name in Layout._fields))
        if self._blocks is None:
            return by_token(layout, self._transformer.apply(layout.ids, layout.present, self._weights))
        if not self._is_tuned:
            return by_token(layout, features["lower"])
        return by_token(layout, self._transformer.upper(features["lower"], layout.present, self._blocks, self._weights))

    def vectors(self, rows: Sequence[Row]) -> np.ndarray:
        """The encoder's vector of each row's whole text [rows, width]."""
        return np.concatenate([self._pool(self.stack(rows[at : at + 32])) for at in range(0, len(rows), 32)])

    @functools.cached_property
    def _pool(self) -> Callable[[Row], tf.Tensor]:
        return tf.function(self._vectors, [self._signature], autograph=False)

    def _vectors(self, features: Tensors) -> tf.Tensor:
        return self.states(features)[:, 0]
