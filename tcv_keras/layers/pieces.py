"""A pretrained encoder's own tokeniser, in the graph: WordPiece, or byte-level byte pair encoding."""

from collections.abc import MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text

from tcv_keras.layers.indexing import find, pair_keys, size, take
from tcv_keras.layers.tables import Table, TableLayer

_PUNCTUATION_OR_HAN = r"[\p{P}[:punct:]\p{Han}]"
_GPT2_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^ \pL\pN]+"
_NO_MERGE = 2**30


@keras.saving.register_keras_serializable("tcv_keras")
class WordPieces(TableLayer):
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

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.table_specs(), "unknown": self.unknown, "lower_case": self.lower_case}


@keras.saving.register_keras_serializable("tcv_keras")
class BytePairs(TableLayer):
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
        state = [tf.boolean_mask(part, inside) for part in (take(self.tables["byte_ids"], codes), word)]
        ids, _, chunk, _ = tf.while_loop(
            lambda *state: state[-1],
            self._merge,
            [*state, tf.boolean_mask(points.value_rowids(), inside), True],
            shape_invariants=[*[tf.TensorShape([None])] * 3, tf.TensorShape([])],
        )
        return tf.RaggedTensor.from_value_rowids(
            ids, tf.cast(chunk, tf.int64), tf.size(chunks, tf.int64), validate=False
        )

    def _merge(self, ids: tf.Tensor, word: tf.Tensor, chunk: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        """Makes the earliest merge of every word at once, and says whether there was any."""
        following, same_word = tf.roll(ids, -1, 0), tf.equal(word, tf.pad(word, [[0, 1]], constant_values=-1)[1:])
        places = find(pair_keys(ids, following), self.tables["keys"], self.tables["buckets"], self.bucket_width)
        ranks = tf.where(same_word & (places > 0), take(self.tables["ranks"], places), _NO_MERGE)
        order = pair_keys(ranks, tf.range(size(ids)))
        chosen = tf.equal(order, tf.gather(tf.math.segment_min(order, word), word)) & (ranks < _NO_MERGE)
        ids = tf.where(chosen, take(self.tables["merged"], places), ids)
        return [*(tf.boolean_mask(part, ~tf.roll(chosen, 1, 0)) for part in (ids, word, chunk)), tf.reduce_any(chosen)]

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.table_specs(), "bucket_width": self.bucket_width}
