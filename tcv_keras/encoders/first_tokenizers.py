"""The encoders' tokenisers of the first release, which its runs were trained with and still use.

They read at most 200 characters between two spaces, and need tensorflow-text. New runs use `word_pieces` and
`byte_pairs`.
"""

from collections.abc import MutableMapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text

from tcv_keras.encoders.byte_pairs import merge_pairs
from tcv_keras.layers.indexing import take
from tcv_keras.layers.piece_layout import Layout
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.text.tokens import tokenize

_PUNCTUATION_OR_HAN = r"[\p{P}[:punct:]\p{Han}]"
_GPT2_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^ \pL\pN]+"
_LONGEST_CHUNK = 200


class _FirstTokenizer(TableLayer):
    """Cuts texts at their spaces, and has a subclass's `split` cut each chunk into pieces."""

    cuts_at_spaces = True

    def lay_out(self, texts: tf.Tensor, marks: Sequence[int], max_length: int, positions: int) -> Layout:
        """Lays out strings [batch]. The pieces between two spaces are shared out evenly among the tokens there."""
        chunks = tf.strings.split(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"))[:, :max_length]
        pieces = self.split(tf.strings.substr(chunks.values, 0, _LONGEST_CHUNK, unit="UTF8_CHAR"))
        piece_starts = tf.gather(pieces.row_splits, chunks.row_splits)
        room = positions - 2
        body = tf.RaggedTensor.from_row_splits(pieces.values, piece_starts, validate=False)[:, :room]
        start, end = (tf.fill([tf.size(texts), 1], mark) for mark in marks)
        ids = tf.concat([start, body, end], 1)

        token_counts = tokenize(chunks.values, rule=1).row_lengths() - 1  # Only runs of rule 1 have these tokenisers.
        within = tf.ragged.range(token_counts)
        chunk = within.value_rowids()
        offset = 1 + pieces.row_splits[:-1] - tf.gather(piece_starts, chunks.value_rowids())
        offset, count, tokens = (tf.gather(part, chunk) for part in (offset, pieces.row_lengths(), token_counts))
        first, last = offset + within.values * count // tokens, offset - (-(within.values + 1) * count // tokens)
        token_starts = tf.gather(within.row_splits, chunks.row_splits)

        def by_text(whole: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
            rows = tf.RaggedTensor.from_row_splits(tf.minimum(values, room + 1), token_starts, validate=False)
            return tf.cast(tf.concat([whole[:, None], rows[:, :max_length].to_tensor()], 1), tf.int32)

        lengths = ids.row_lengths()
        return Layout(ids.to_tensor(), tf.sequence_mask(lengths), by_text(0 * lengths, first), by_text(lengths, last))


@keras.saving.register_keras_serializable("tcv_keras")
class WordPieces(_FirstTokenizer):
    """BERT's tokeniser. `vocabulary` is the pieces, packed, in order of id."""

    def __init__(self, vocabulary: Table, unknown: str, lower_case: bool, **kwargs: Any) -> None:
        super().__init__({"vocabulary": vocabulary}, **kwargs)
        self.unknown, self.lower_case = unknown, lower_case
        self._index_pieces()

    def _index_pieces(self) -> None:
        with tf.init_scope():
            pieces = tf.strings.split(self.array("vocabulary").tobytes(), "\n")
            entries = tf.lookup.KeyValueTensorInitializer(pieces, tf.range(tf.size(pieces, tf.int64)))
            self.piece_table = tf.lookup.StaticHashTable(entries, -1)

    def load_own_variables(self, store: MutableMapping[str, np.ndarray]) -> None:
        super().load_own_variables(store)
        self._index_pieces()

    def split(self, chunks: tf.Tensor) -> tf.RaggedTensor:
        """Maps strings without spaces [n] to piece ids [n, (pieces)]."""
        chunks = tf.strings.regex_replace(chunks, r"[\p{Cc}\p{Cf}\x{fffd}]", "")
        if self.lower_case:
            chunks = tensorflow_text.normalize_utf8(tf.strings.lower(chunks, "utf-8"), "NFD")
            chunks = tf.strings.regex_replace(chunks, r"\p{Mn}", "")
        words = tensorflow_text.WhitespaceTokenizer().tokenize(
            tf.strings.regex_replace(chunks, _PUNCTUATION_OR_HAN, r" \0 ")
        )
        pieces = tensorflow_text.WordpieceTokenizer(self.piece_table, unknown_token=self.unknown).tokenize(words.values)
        return tf.RaggedTensor.from_row_splits(
            tf.cast(pieces.values, tf.int32), tf.gather(pieces.row_splits, words.row_splits), validate=False
        )


@keras.saving.register_keras_serializable("tcv_keras")
class BytePairs(_FirstTokenizer):
    """RoBERTa's tokeniser. `byte_ids` [256] are the first pieces.

    `keys` and `buckets` are a `hash_layout` of the pairs that merge; `ranks` and `merged` say when, and into what.
    """

    def __init__(
        self,
        byte_ids: Table,
        keys: Table,
        buckets: Table,
        ranks: Table,
        merged: Table,
        bucket_width: int,
        **kwargs: Any,
    ) -> None:
        tables = {"byte_ids": byte_ids, "keys": keys, "buckets": buckets, "ranks": ranks, "merged": merged}
        super().__init__(tables, **kwargs)
        self.bucket_width = bucket_width

    def split(self, chunks: tf.Tensor) -> tf.RaggedTensor:
        """Maps strings without spaces [n] to piece ids [n, (pieces)], read as after a space."""
        marked = tf.strings.regex_replace(" " + chunks, _GPT2_WORD, "\\0\n")
        points = tf.strings.bytes_split(marked).with_row_splits_dtype(tf.int32)
        codes = tf.cast(tf.reshape(tf.io.decode_raw(points.values, tf.uint8), [-1]), tf.int32)
        inside = tf.not_equal(codes, ord("\n"))
        word = tf.cumsum(1 - tf.cast(inside, tf.int32))
        parts = take(self.tables["byte_ids"], codes), word, points.value_rowids()
        ids, chunk = merge_pairs(self, *(tf.boolean_mask(part, inside) for part in parts))
        return tf.RaggedTensor.from_value_rowids(
            ids, tf.cast(chunk, tf.int64), tf.size(chunks, tf.int64), validate=False
        )
