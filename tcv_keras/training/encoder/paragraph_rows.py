"""Rows for training the default classifier, which reads each of a text's paragraphs apart."""

import functools
import types
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.indexing import unit_length
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.layers.piece_layout import Layout
from tcv_keras.models.base import Tensors
from tcv_keras.models.reading import Reading
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.models.vocabulary import as_shipped
from tcv_keras.plan.family import CHARACTERS_A_TOKEN
from tcv_keras.text.characters import sum_by
from tcv_keras.training.batches import Row
from tcv_keras.training.encoded_rows import RowEncoder

_ROWS_AT_ONCE = 64
_HIGH_LOGIT = 10.0  # With this, each of the sender's own paragraphs outranks a quote.


class ParagraphRows(RowEncoder):
    """A row lists its text's `paragraphs`, and a batch has those of all its rows, each with its `text`.

    To save time, training reads only about `max_length` tokens of a text, which it takes from the two ends.
    """

    def __init__(self, model: TunedClassifier, keep_states: bool) -> None:
        read = functools.partial(model.read, most_characters=CHARACTERS_A_TOKEN * model.max_length)
        super().__init__(types.SimpleNamespace(read=read), model.reading, model.word_vectors, keep_states)
        self._model = model
        self._signature |= dict.fromkeys(("text", "length"), tf.TensorSpec([None], tf.int32))
        self._signature["is_quoted"] = tf.TensorSpec([None], tf.bool)

    def logits(self, features: Tensors) -> tf.Tensor:
        """The logits [rows, classes] that the class vectors give to a batch."""
        return self._mixed_logits(self.states(features), features)

    def rounded_logits(self, rows: Sequence[Row]) -> np.ndarray:
        """The `logits` of some rows, with the encoder's weights as the TFLite file has them."""
        encoder, found = as_shipped(self._model).word_vectors, []
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            features = self.stack(rows[at : at + _ROWS_AT_ONCE])
            states = encoder.encode(Layout(*(tf.constant(features[name]) for name in Layout._fields)))
            found.append(self._mixed_logits(states, tf.nest.map_structure(tf.constant, features)))
        return np.concatenate(found)

    def _mixed_logits(self, states: tf.Tensor, features: Tensors) -> tf.Tensor:
        logits, text = self._model.cosines(states[:, 0]), features["text"]
        shares = self._shares(logits, features)
        mixed = sum_by(text, logits * shares, text[-1] + 1)
        return mixed if self._model.multi_label else mixed + ParagraphPooling.lift(logits, shares, text)

    def stack(self, rows: Sequence[Row]) -> Row:
        paragraphs = [each for row in rows for each in row["paragraphs"]]
        facts = {name: np.array([each[name] for each in paragraphs]) for name in ("length", "is_quoted")}
        text = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row["paragraphs"]) for row in rows])
        return super().stack(paragraphs) | facts | {"text": text}

    def _read(self, reading: Reading, encoder: Encoder) -> Tensors:
        paragraphs = reading.words.paragraphs
        assert paragraphs is not None
        length = paragraphs.lengths * tf.cast(reading.informed(), tf.int32)
        facts = {"text": paragraphs.text, "length": length, "is_quoted": paragraphs.is_quoted}
        return reading.token_features(encoder.max_length) | reading.both_ends(encoder)[0]._asdict() | facts

    def _rows_of(self, batch: Row) -> list[Row]:
        rows: list[Row] = [{"paragraphs": []} for _ in range(batch["text"][-1] + 1)]
        for at, paragraph in enumerate(super()._rows_of(batch)):
            facts = {name: batch[name][at] for name in ("length", "is_quoted")}
            rows[batch["text"][at]]["paragraphs"].append(paragraph | facts)
        return rows

    def _vectors(self, features: Tensors) -> tf.Tensor:
        """The classes may not be placed yet, so this is the mean of a text's own paragraphs, by their length."""
        vectors = unit_length(self.states(features)[:, 0])
        equal = tf.fill([tf.shape(vectors)[0], len(self._model.labels)], _HIGH_LOGIT)
        return sum_by(features["text"], vectors * self._shares(equal, features)[:, :1], features["text"][-1] + 1)

    def _shares(self, logits: tf.Tensor, features: Tensors) -> tf.Tensor:
        return self._model.paragraph_shares(logits, features["text"], features["length"], features["is_quoted"])
