"""Gives a classifier the scores of its texts' ancestors, and weighs each source by cross-validation."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import sparse, special
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.models.base import Classifier
from tcv_keras.text.batching import batches
from tcv_keras.text.near_copies import copy_groups
from tcv_keras.training.classifying import Labelled, fit_factors
from tcv_keras.training.source_scores import Mentions, NameReader, Source, marks_at

_LOG = logging.getLogger(__name__)

USUAL_FACTOR = 4.0  # A list has this weight until examples speak for another. A public source starts from 0.
_PROXY_FACTOR = 10.0
_FOLDS = 5
_MOST_FOLDED_ROWS = 2000


class AncestorTrainer:
    """Gives a classifier its `ancestors`. Call `cross_validate` once, if there are examples, and then `fit`."""

    def __init__(self, model: Classifier, read_names: NameReader | None = None) -> None:
        self._knowledge, self._multi_label = model.conceptualizer.knowledge(), model.multi_label
        sources = (Source(self._knowledge, number) for number in self._knowledge.sources)
        self._fits = self._starts = [source.from_names(model.labels, read_names) for source in sources]
        self._is_list = np.array(self._knowledge.sources) > 0
        self._factors = USUAL_FACTOR * self._is_list
        self._factors_without: dict[int, np.ndarray] = {}

        def read(words: Words) -> tuple[tf.Tensor, ...]:
            reading = model.reading(words)
            return words.text, reading.matches.entities, reading.words.ids

        self._read = BatchRunner(model.conceptualizer, read)

    def cross_validate(self, rows: Labelled, vectors: np.ndarray) -> None:
        """Finds what each source adds to a proxy, which is a ridge regression on the vectors of the rows' texts.

        The proxy stands in for the network, which takes too long to cross-validate. The `vectors` are those of the
        `folded_rows`, from before any tuning on their labels.
        """
        chosen = folded_rows(len(rows))
        texts = [rows.texts[row] for row in chosen]
        mentions = self._mentions(texts)
        targets, weights = rows.targets[chosen], rows.weights[chosen]
        vectors = normalize(vectors)
        vectors, folds = normalize(vectors - vectors.mean(axis=0)), self._folds(mentions, texts)
        scores = np.zeros((2 + len(self._starts), *targets.shape))
        shares = (targets.sum(axis=0) + 1) / (len(targets) + 2)
        scores[0] = special.logit(shares) if self._multi_label else np.log(shares)
        for fold in np.unique(folds) if len(set(folds)) > 1 else ():
            learned, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            proxy = ridge_regression(vectors[learned], targets[learned] - targets[learned].mean(axis=0), 1.0)
            scores[1, held_out] = _PROXY_FACTOR * vectors[held_out] @ proxy.T.reshape(-1, targets.shape[1])
            for at, start in enumerate(self._starts, 2):
                fit = start.learned(mentions.take(learned), targets[learned], weights[learned])
                scores[at, held_out] = USUAL_FACTOR * fit.apply(mentions.take(held_out))

        def factors(is_used: np.ndarray) -> np.ndarray:
            used = scores * np.append([1, 1], is_used)[:, None, None]
            found = fit_factors(targets, used, self._multi_label, np.append([1, 1], self._is_list))[0]
            return USUAL_FACTOR * found[2:] * is_used

        numbers = np.array(self._knowledge.sources)
        self._factors = factors(numbers >= 0)
        self._factors_without = {number: factors(numbers != number) for number in numbers.tolist()}
        _LOG.debug("The sources %s get the weights %s.", numbers, self._factors.round(2))

    def fit(self, rows: Labelled | None) -> dict[str, Any]:
        """Returns the model's `ancestors`. Without rows, the concepts have only what their names say."""
        if rows:
            mentions = self._mentions(rows.texts)
            self._fits = [start.learned(mentions, rows.targets, rows.weights) for start in self._starts]
        return {"ancestors": [fit.layer(factor) for fit, factor in zip(self._fits, self._factors, strict=True)]}

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Scores other texts [texts, classes] as the layers of the last `fit` do."""
        return np.tensordot(self._factors, self._by_source(texts), 1)

    def changes_without(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        """For each source, how the `scores` would change if training had had only the others."""
        scores = self._by_source(texts)
        return {number: np.tensordot(own - self._factors, scores, 1) for number, own in self._factors_without.items()}

    def _by_source(self, texts: Sequence[str]) -> np.ndarray:
        mentions = self._mentions(texts)
        return np.stack([fit.apply(mentions) for fit in self._fits])

    def _mentions(self, texts: Sequence[str]) -> Mentions:
        entities, words = [], []
        for batch in batches(texts):
            text, named, ids = self._read.batch(batch)
            entities.append(marks_at(text[named > 0], named[named > 0], (len(batch), self._knowledge.entity_count + 1)))
            words.append(marks_at(text, ids, (len(batch), len(self._knowledge.lemmas))))
        return Mentions(sparse.vstack(entities, "csr"), sparse.vstack(words, "csr"))

    def _folds(self, mentions: Mentions, texts: Sequence[str]) -> np.ndarray:
        """Keeps near copies in one fold, and the texts about one listed entity, since any model can learn a name."""
        own = mentions.entities[:, self._knowledge.own_entities].tocoo()
        groups = -1 - copy_groups(texts)
        rarest_last = np.argsort(-np.bincount(own.col)[own.col], kind="stable")
        groups[own.row[rarest_last]] = own.col[rarest_last]
        groups = np.unique(groups, return_inverse=True)[1]
        return np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS


def folded_rows(count: int) -> np.ndarray:
    """The rows that `cross_validate` uses: all of them, or a sample."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_FOLDED_ROWS])
