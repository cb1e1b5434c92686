"""A pretrained encoder as the source of word representations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tcv_keras.layers.pieces import BytePairs, WordPieces
from tcv_keras.layers.tables import Composite
from tcv_keras.layers.transformer import Transformer
from tcv_keras.text.tokens import tokenize

_LONGEST_CHUNK = 200  # Characters. Merging byte pairs takes time with the square of this.


@keras.saving.register_keras_serializable("tcv_keras")
class Encoder(Composite, keras.layers.Layer):
    """Maps strings [batch] to states [batch, 1 + tokens, width], padded with zeros.

    Row 0 is the mean over the text's pieces, and the others follow the conceptualizer's tokens. The encoder reads
    the raw text with its own tokeniser, between the piece ids `marks`, and at most `max_length` tokens of it. The
    pieces between two spaces are shared out evenly among the tokens there.
    """

    def __init__(
        self,
        pieces: WordPieces | BytePairs,
        transformer: Transformer,
        marks: Sequence[int],
        max_length: int,
        tunable: bool = False,
        revision: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.pieces, self.transformer = pieces, transformer
        self.marks, self.max_length, self.tunable = tuple(marks), max_length, tunable
        self.revision = revision  # Names the pretrained weights.
        self.width = transformer.width
        if not tunable:
            transformer.trainable = False
        self.built = True

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        ids, present, first, last = self.read(texts)
        places = tf.range(tf.shape(ids)[1])
        weights = tf.cast((places >= first[..., None]) & (places < last[..., None]), tf.float32)
        weights /= tf.maximum(tf.reduce_sum(weights, -1, keepdims=True), 1)
        return weights @ self.transformer(ids, present)

    def read(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        """Piece ids and their mask [batch, pieces], and the range of pieces [batch, 1 + tokens] of each row."""
        return self._traced_read(texts)

    @functools.cached_property
    def _traced_read(self) -> Callable[[tf.Tensor], Any]:
        """Tracing ragged ops takes seconds, so all the graphs that use this layer share one trace."""
        return tf.function(lambda texts: self._read(texts), [tf.TensorSpec([None], tf.string)], autograph=False)

    def _read(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        chunks = tf.strings.split(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"))[:, : self.max_length]
        pieces = self.pieces.split(tf.strings.substr(chunks.values, 0, _LONGEST_CHUNK, unit="UTF8_CHAR"))
        piece_starts = tf.gather(pieces.row_splits, chunks.row_splits)
        room = self.transformer.positions - 2
        body = tf.RaggedTensor.from_row_splits(pieces.values, piece_starts, validate=False)[:, :room]
        start, end = (tf.fill([tf.size(texts), 1], mark) for mark in self.marks)
        ids = tf.concat([start, body, end], 1)

        token_counts = tokenize(chunks.values).row_lengths() - 1
        within = tf.ragged.range(token_counts)
        chunk = within.value_rowids()
        offset = 1 + pieces.row_splits[:-1] - tf.gather(piece_starts, chunks.value_rowids())
        offset, count, tokens = (tf.gather(part, chunk) for part in (offset, pieces.row_lengths(), token_counts))
        first, last = offset + within.values * count // tokens, offset - (-(within.values + 1) * count // tokens)
        token_starts = tf.gather(within.row_splits, chunks.row_splits)

        def by_text(whole: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
            rows = tf.RaggedTensor.from_row_splits(tf.minimum(values, room + 1), token_starts, validate=False)
            return tf.cast(tf.concat([whole[:, None], rows[:, : self.max_length].to_tensor()], 1), tf.int32)

        lengths = ids.row_lengths()
        return ids.to_tensor(), tf.sequence_mask(lengths), by_text(0 * lengths, first), by_text(lengths, last)

    def in_precision(self, dtype: str) -> "Encoder":
        """A copy whose transformer computes under this Keras dtype policy."""
        transformer = Transformer.from_config(self.transformer.get_config() | {"dtype": dtype})
        transformer.set_weights(self.transformer.get_weights())
        return Encoder(**self.get_config() | {"transformer": transformer})

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "pieces": self.pieces,
            "transformer": self.transformer,
            "marks": list(self.marks),
            "max_length": self.max_length,
            "tunable": self.tunable,
            "revision": self.revision,
        }


def token_states(states: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """An encoder's rows for the tokens alone, cut or padded to [batch, length, width]."""
    states = states[:, 1 : 1 + length]
    return tf.pad(states, [[0, 0], [0, length - tf.shape(states)[1]], [0, 0]])
