"""What a model has to beat: TF-IDF of words and characters and a linear SVM, on the training and development rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.models import metrics

_MOST_CHARACTERS = 40_000_000  # With more text than this, the baseline would take more memory than the model.
_MOST_CHARACTERS_FOR_RUNS = 5_000_000  # With more text than this, character n-grams would take longer than the model.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # In Thai, kana and Han, each character is a token.
_TOKEN = rf"[^\W{_UNSPACED}]+|\S"


def score_baseline(split: Split, labels: Sequence[str] = (), multi_label: bool = False) -> dict[str, Any]:
    """Test metrics, with the number of `train_rows` used. Pairs are scored by their TF-IDF cosine."""
    characters = sum(map(len, split.train.all_texts))
    stride = 1 + characters // _MOST_CHARACTERS
    parts = [part.take(range(0, len(part), stride)) for part in (split.train, split.dev)]
    weighting = {"sublinear_tf": True, "dtype": np.float32}
    views = [TfidfVectorizer(token_pattern=_TOKEN, ngram_range=(1, 2), **weighting)]
    if split.test.kind != "pairs" and characters <= _MOST_CHARACTERS_FOR_RUNS:
        views.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **weighting))
    vectorizer = make_pipeline(make_union(*views), Normalizer())
    features = vectorizer.fit_transform([text for part in parts for text in part.all_texts])
    used = {"train_rows": sum(map(len, parts))}
    if split.test.kind == "pairs":

        def cosines(pairs: Examples) -> np.ndarray:
            return np.asarray(
                vectorizer.transform(pairs.texts).multiply(vectorizer.transform(pairs.texts_b)).sum(axis=1)
            )

        line = LinearRegression().fit(
            np.vstack([cosines(part) for part in parts]), np.hstack([np.array(part.scores) for part in parts])
        )
        return metrics.relatedness_metrics(np.array(split.test.scores), line.predict(cosines(split.test))) | used
    truth = np.vstack([metrics.indicator(part.labels or (), labels) for part in parts])
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns of classes that these rows lack.
        svm = OneVsRestClassifier(LinearSVC(random_state=0)).fit(features, truth)
    margins = svm.decision_function(vectorizer.transform(split.test.texts))
    # scikit-learn gives a class without examples a margin of 0, which would beat the other classes' negative ones.
    margins[:, ~truth.any(axis=0)] = -np.inf
    scored = metrics.class_metrics(
        metrics.indicator(split.test.labels or (), labels), (1 + np.tanh(margins)) / 2, labels, multi_label
    )
    del scored["ece"]  # Margins are not probabilities.
    return scored | used
