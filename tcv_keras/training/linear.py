"""Fits the linear model that a classifier adds to its network, with `LinearTrainer`.

The functions below it count the units of texts and weigh them, which Text Concept Vector needs too.
"""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tcv_keras.encoders.lexicon import harmless_words
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.units import UnitPool, Units, character_keys, is_concept, unit_keys
from tcv_keras.models.reading import Reading
from tcv_keras.text.batching import batches
from tcv_keras.text.privacy import FEWEST_TEXTS
from tcv_keras.training.classifying import Labelled

# A chunk has the word ids and concept ids [tokens] of texts laid end to end, each closed by END.
Chunk = tuple[np.ndarray, np.ndarray]
_PENDING_KEYS = 20_000_000

Keys = tuple[np.ndarray, np.ndarray]  # These are the units' keys [n, several], or 0, and each row's text [n].

_MOST_UNITS = 150_000
_MOST_WEIGHTS = 2_000_000  # The words and the runs of characters may each have this many weights.
# With an encoder, the linear model gets a quarter of its usual weights, to keep the TFLite file small.
_BESIDE_ENCODER = 0.25
_MOST_CHARACTERS = 5_000_000  # A larger corpus holds its own misspellings, and too many runs of characters.
_COST = 0.5


class LinearTrainer:
    """One linear SVM a class, over TF-IDF of some `kinds` of unit, and of runs of `characters`."""

    def __init__(
        self,
        conceptualizer: Conceptualizer,
        multi_label: bool,
        characters: bool,
        beside_encoder: bool = False,
        kinds: Sequence[str] = ("words", "phrases"),
    ) -> None:
        self._multi_label, self._share = multi_label, _BESIDE_ENCODER if beside_encoder else 1
        self._kinds, self._harmless = kinds, harmless_words(conceptualizer.knowledge())
        self._pools: dict[str, UnitPool] = {}

        def units(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
            concepts = Reading(conceptualizer, words).top_concepts() if "concepts" in kinds else None
            return unit_keys(kinds, words.ids, concepts), words.text

        def runs(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
            spelling = Reading(conceptualizer, words).spelling
            return character_keys(spelling), spelling.text

        views = {"ngrams": units} | ({"characters": runs} if characters else {})
        self._readers = {name: BatchRunner(conceptualizer, view) for name, view in views.items()}

    def fit(self, rows: Labelled) -> dict[str, Any]:
        """Returns the model's `ngrams` and, unless the corpus is large, its `characters`."""
        names = ["ngrams"] if sum(map(len, rows.texts)) > _MOST_CHARACTERS else list(self._readers)
        views = [self.features(name, rows) for name in names]
        blocks = [bags for *_, bags in views]
        scale = len(names) ** -0.5  # The views share a length of 1.
        coefficients = scale * self._solve(scale * sparse.hstack(blocks, format="csr"), rows.targets, rows.weights)
        by_view = np.split(coefficients, np.cumsum([block.shape[1] for block in blocks])[:-1])
        self._pools = {
            name: UnitPool(units, idf, vectors, distinct=True)
            for name, (units, idf, _), vectors in zip(names, views, by_view, strict=True)
        }
        return {"characters": None} | self._pools if len(self._readers) > 1 else self._pools

    def features(self, view: str, rows: Labelled) -> tuple[Units, np.ndarray, sparse.csr_matrix]:
        """The units of the view `ngrams` or `characters`, their IDF, and the rows' TF-IDF [rows, units]."""
        limit = int(self._share * min(_MOST_UNITS, _MOST_WEIGHTS / rows.targets.shape[1]))
        kinds, harmless = (self._kinds, self._harmless) if view == "ngrams" else (["characters"], ())
        units, _, texts_with_unit = count_keys(self._read(view, rows.counted), kinds, harmless, 1, limit)
        idf = inverse_frequencies(texts_with_unit, len(rows.counted))
        return units, idf, _bags(units, idf, self._read(view, rows.texts))

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Scores other texts [texts, classes] with the model of the last `fit`."""
        views = (
            _bags(pool.units, pool.array("weights"), self._read(name, texts)) @ pool.array("vectors")
            for name, pool in self._pools.items()
        )
        return np.sum(list(views), axis=0)

    def _read(self, name: str, texts: Sequence[str]) -> list[Keys]:
        return list(map(self._readers[name].batch, batches(texts)))

    def _solve(self, features: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        members = targets >= 0.5 if self._multi_label else targets == targets.max(axis=1, keepdims=True)
        coefficients = np.zeros((features.shape[1], targets.shape[1]), np.float32)
        for column, belongs in enumerate(members.T):
            if belongs.any() and not belongs.all():
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    svm = LinearSVC(C=_COST, fit_intercept=False, tol=1e-2, random_state=0)
                    coefficients[:, column] = svm.fit(features, belongs, sample_weight=weights).coef_[0]
        return coefficients


def _bags(units: Units, idf: np.ndarray, chunks: Sequence[Keys]) -> sparse.csr_matrix:
    bags = []
    for keys, owners in chunks:
        text, ids = (part.numpy() for part in units.bag_of_keys(tf.constant(keys), tf.constant(owners), distinct=True))
        bags.append(sparse.csr_matrix((idf[ids], (text, ids)), shape=(owners[-1] + 1, units.count)))
    return normalize(sparse.vstack(bags, format="csr"))


def count_units(
    chunks: Iterable[Chunk], kinds: Sequence[str], harmless: ArrayLike, min_count: int, limit: int
) -> tuple[Units, np.ndarray, np.ndarray]:
    """The `limit` most widespread units, how often each occurs, and in how many texts.

    A concept or a `harmless` word needs `min_count` texts, and any other unit as many as privacy asks for. In a large
    corpus, rare units are forgotten along the way.
    """
    keys = (
        (unit_keys(kinds, tf.constant(words), tf.constant(concepts)).numpy(), np.cumsum(words == 0))
        for words, concepts in chunks
    )
    return count_keys(keys, kinds, harmless, min_count, limit)


def count_keys(
    chunks: Iterable[Keys], kinds: Sequence[str], harmless: ArrayLike, min_count: int, limit: int
) -> tuple[Units, np.ndarray, np.ndarray]:
    """Counts as `count_units` does, from the keys of the units."""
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
    found = counted["key"].to_numpy()
    needed = np.where(np.isin(found, harmless) | (is_concept(found) & ("concepts" in kinds)), min_count, FEWEST_TEXTS)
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
