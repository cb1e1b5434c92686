"""Counts the units of a corpus, to choose those that a model will know."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
import tensorflow as tf

from tcv_keras.data.corpus import Chunk
from tcv_keras.layers.units import Units, is_phrase, unit_keys

_PENDING_KEYS = 20_000_000

Keys = tuple[np.ndarray, np.ndarray]  # The keys of units [n, several], or 0, and the text [n] of each row.


def count_units(
    chunks: Iterable[Chunk], kinds: Sequence[str], min_count: int, min_phrase_count: int, limit: int
) -> tuple[Units, np.ndarray, np.ndarray]:
    """The `limit` most widespread units, how often each occurs, and in how many texts.

    The two minimums are numbers of texts. In a large corpus, rare units are forgotten along the way.
    """
    keys = (
        (unit_keys(kinds, tf.constant(words), tf.constant(concepts)).numpy(), np.cumsum(words == 0))
        for words, concepts in chunks
    )
    return count_keys(keys, kinds, min_count, min_phrase_count, limit)


def count_keys(
    chunks: Iterable[Keys], kinds: Sequence[str], min_count: int, min_phrase_count: int, limit: int
) -> tuple[Units, np.ndarray, np.ndarray]:
    """As `count_units`, from their keys."""
    pending: list[pl.DataFrame] = []

    def merged(size: int) -> pl.DataFrame:
        summed = pl.concat(pending).group_by("key").sum()
        return summed.top_k(size, by=["texts", "key"], reverse=[False, True])

    for keys, text in chunks:
        rows = pl.DataFrame({"key": keys.ravel(), "text": np.repeat(text, keys.shape[1])})
        pending.append(
            rows.filter(pl.col("key") > 0).group_by("key").agg(count=pl.len(), texts=pl.col("text").n_unique())
        )
        if sum(map(len, pending)) > _PENDING_KEYS:
            pending = [merged(_PENDING_KEYS // 4)]
    counted = merged(_PENDING_KEYS)
    needed = np.where(is_phrase(counted["key"].to_numpy()), min_phrase_count, min_count)
    counted = (
        counted.filter(counted["texts"].to_numpy() >= needed).sort("texts", "key", descending=[True, False]).head(limit)
    )
    keys, counts, texts = (
        np.append(0, counted[name].to_numpy()).astype(np.int64) for name in ("key", "count", "texts")
    )
    units, order = Units.of(kinds, keys)
    return units, counts[order], texts[order]


def inverse_frequencies(texts_with_unit: np.ndarray, text_count: int) -> np.ndarray:
    """IDF for each unit, and 0 for unit 0."""
    return ((1 + np.log((1 + text_count) / (1 + texts_with_unit))) * (texts_with_unit > 0)).astype(np.float32)
