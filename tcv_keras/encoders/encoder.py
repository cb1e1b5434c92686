"""A pretrained encoder as the source of word representations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tcv_keras.encoders.byte_pairs import BytePairTokenizer
from tcv_keras.encoders.transformer import FLOAT32, Transformer, Weights
from tcv_keras.encoders.unigrams import UnigramTokenizer
from tcv_keras.encoders.word_pieces import WordPieceTokenizer
from tcv_keras.layers.conceptualizer import SPELT_CHARACTERS
from tcv_keras.layers.piece_layout import Layout, Written, lay_out, lay_out_ends
from tcv_keras.layers.table_layers import Composite, TableLayer
from tcv_keras.layers.tracing import shared_trace
from tcv_keras.text.byte_tokens import spell
from tcv_keras.text.characters import Characters

_IDS = tf.TensorSpec([None], tf.int32)
_CHARACTERS = Characters(_IDS, tf.TensorSpec([None], tf.bool))


@keras.saving.register_keras_serializable("tcv_keras")
class Encoder(Composite, keras.layers.Layer):
    """Maps strings [batch] to states [batch, 1 + tokens, width], padded with zeros.

    Row 0 stands for the whole text, and each other row is the mean over the pieces of one of the conceptualizer's
    tokens. The encoder reads the text with its own tokeniser, and at most `max_length` tokens of it.

    Args:
        pieces: The tokeniser. One that `cuts_at_spaces` comes from a stored run, and lays its texts out itself.
        marks: The ids of the pieces that open and close a text.
        tunable: Whether training changes the weights.
        revision: A name for the exact pretrained weights.
        prompt: The ids of pieces that the model expects before every text.
        pooling: Row 0 is the `mean` over all pieces, or with `first` the opening mark's state.
        tuned_blocks: How many of the last blocks a tunable encoder trains. With 0, it trains all its weights.
        rule: The version of the conceptualizer's tokenising rule.
    """

    def __init__(
        self,
        pieces: WordPieceTokenizer | UnigramTokenizer | BytePairTokenizer | TableLayer,
        transformer: Transformer,
        marks: Sequence[int],
        max_length: int,
        tunable: bool = False,
        revision: str = "",
        prompt: Sequence[int] = (),
        pooling: str = "mean",
        tuned_blocks: int = 0,
        rule: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.pieces, self.transformer = pieces, transformer
        self.marks, self.max_length, self.tunable = tuple(marks), max_length, tunable
        self.revision, self.prompt, self.pooling, self.tuned_blocks = revision, tuple(prompt), pooling, tuned_blocks
        self.rule = rule
        self.width, self._source = transformer.width, FLOAT32
        # This many first blocks give the same states throughout training. It is None if the piece table trains.
        self.fixed_blocks: int | None = None
        if tuned_blocks or not tunable:
            tuned = transformer.blocks[-tuned_blocks:] if tunable else []
            self.fixed_blocks = len(transformer.blocks) - max(len(tuned), transformer.pooled_blocks)
            transformer.freeze(but=tuned)
        self.built = True

    @property
    def cuts_at_spaces(self) -> bool:
        """Whether it has a tokeniser of the first release, which needs the texts as strings."""
        return self.pieces.cuts_at_spaces

    @property
    def fits_tflite(self) -> bool:
        return isinstance(self.pieces, WordPieceTokenizer | UnigramTokenizer)

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        return self.encode(self.read(texts))

    def encode(self, layout: Layout) -> tf.Tensor:
        return by_token(layout, self._transform(layout.ids, layout.present))

    def read(self, texts: tf.Tensor) -> Layout:
        return self._read(texts)

    def lay_out(self, written: Written) -> tuple[Layout, tf.Tensor]:
        """The layout, and which texts [batch] are longer than the encoder reads."""
        return self._lay_out(written)

    def lay_out_ends(self, characters: Characters) -> tuple[Layout, tf.Tensor]:
        """A layout for row 0 alone, of at most `max_length` pieces from a text's two ends, and which texts were cut."""
        return self._lay_out_ends(characters)

    # Tracing each of these takes seconds, so all the graphs that use this layer share one trace.
    @functools.cached_property
    def _transform(self) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
        signature = [tf.TensorSpec([None, None], dtype) for dtype in (tf.int32, tf.bool)]
        return shared_trace(lambda ids, mask: self.transformer.apply(ids, mask, self._source), signature)

    @functools.cached_property
    def _read(self) -> Callable[[tf.Tensor], Layout]:
        def read(texts: tf.Tensor) -> Layout:
            if self.cuts_at_spaces:
                return self.pieces.lay_out(texts, self.marks, self.max_length, self.transformer.positions)
            beginnings = tf.strings.substr(texts, 0, 4 * SPELT_CHARACTERS)
            characters = Characters.of_strings(beginnings).first(SPELT_CHARACTERS)
            return self.lay_out(Written.of(characters, spell(characters, self.rule)))[0]

        return shared_trace(read, [tf.TensorSpec([None], tf.string)])

    @functools.cached_property
    def _lay_out(self) -> Callable[[Written], tuple[Layout, tf.Tensor]]:
        def arrange(written: Written) -> tuple[Layout, tf.Tensor]:
            pieces, opening = self.pieces.split(written.characters), (self.marks[0], *self.prompt)
            layout, cut = lay_out(written, pieces, opening, self.marks[1], self.max_length, self.transformer.positions)
            return self._pooled(layout), cut

        return shared_trace(arrange, [Written(_CHARACTERS, *[_IDS] * 4)])

    @functools.cached_property
    def _lay_out_ends(self) -> Callable[[Characters], tuple[Layout, tf.Tensor]]:
        def arrange(characters: Characters) -> tuple[Layout, tf.Tensor]:
            opening = (self.marks[0], *self.prompt)
            most = min(self.max_length, self.transformer.positions - len(opening) - 1)
            layout, cut = lay_out_ends(characters, self.pieces.split(characters), opening, self.marks[1], most)
            return self._pooled(layout), cut

        return shared_trace(arrange, [_CHARACTERS])

    def _pooled(self, layout: Layout) -> Layout:
        if self.pooling != "first":
            return layout
        return layout._replace(last=tf.where(tf.range(tf.shape(layout.last)[1]) > 0, layout.last, 1))

    def with_weights(self, source: Weights) -> "Encoder":
        """A copy for an export, whose graph takes the transformer's weights from the `source`."""
        copy = Encoder(**self.get_config())
        copy._source = source
        copy._read, copy._lay_out, copy._lay_out_ends = self._read, self._lay_out, self._lay_out_ends
        return copy


def by_token(layout: Layout, states: tf.Tensor) -> tf.Tensor:
    """Averages the pieces' states [batch, pieces, width] into an encoder's rows [batch, 1 + tokens, width]."""
    places = tf.range(tf.shape(states)[1])
    # TFLite cannot add an axis here by slicing.
    first, last = tf.expand_dims(layout.first, 2), tf.expand_dims(layout.last, 2)
    weights = tf.cast((places >= first) & (places < last), tf.float32)
    return weights / tf.maximum(tf.reduce_sum(weights, -1, keepdims=True), 1) @ states


def token_states(states: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """An encoder's rows for the tokens alone, cut or padded to [batch, length, width]."""
    (batch, _, width), states = states.shape, states[:, 1 : 1 + length]
    padded = tf.pad(states, [[0, 0], [0, length - tf.shape(states)[1]], [0, 0]])
    return tf.reshape(padded, [batch or tf.shape(states)[0], -1, width])
