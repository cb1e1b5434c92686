"""Fits the linear model that the default CCRCNN adds to its network. Being convex, it needs no epochs."""

import warnings
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tcv_keras.data.corpus import Chunk
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.layers.units import Units
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.inference import OverTexts
from tcv_keras.recipes.defaults import UNITS
from tcv_keras.text.batching import batches
from tcv_keras.training.counting import count_units, inverse_frequencies

_MOST_UNITS = 150_000
_MOST_WEIGHTS = 2_000_000
_COST = 0.5


def fit_ngrams(model: CCRCNN, texts: Sequence[str], targets: np.ndarray, weights: np.ndarray) -> UnitPool:
    """One linear SVM a class, over TF-IDF of words, word pairs and each entity's most typical concept."""

    def read(words: Words) -> tuple[tf.Tensor, tf.Tensor]:
        return words.ids, model.top_concepts(model.conceptualizer.match(words))

    chunks = list(map(OverTexts(model.conceptualizer, read).batch, batches(texts)))
    limit = min(_MOST_UNITS, _MOST_WEIGHTS // targets.shape[1])
    units, _, texts_with_unit = count_units(chunks, UNITS, min_count=1, min_phrase_count=2, limit=limit)
    idf = inverse_frequencies(texts_with_unit, len(texts))
    features = normalize(sparse.vstack([_bags(units, idf, chunk) for chunk in chunks], format="csr"))
    members = targets >= 0.5 if model.multi_label else targets == targets.max(axis=1, keepdims=True)
    coefficients = np.zeros((units.count, targets.shape[1]), np.float32)
    for column, belongs in enumerate(members.T):
        if belongs.any() and not belongs.all():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                svm = LinearSVC(C=_COST, fit_intercept=False, tol=1e-2, random_state=0)
                coefficients[:, column] = svm.fit(features, belongs, sample_weight=weights).coef_[0]
    return UnitPool(units, idf, coefficients, distinct=True)


def _bags(units: Units, idf: np.ndarray, chunk: Chunk) -> sparse.csr_matrix:
    words = Words.of(chunk[0])
    text, ids = (part.numpy() for part in units.bag(words, tf.constant(chunk[1]), distinct=True))
    return sparse.csr_matrix((idf[ids], (text, ids)), shape=(int(words.text_count), units.count))
