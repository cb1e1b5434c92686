"""What a model has to beat: TF-IDF of words and characters and a linear SVM, on the training and development rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split, folds_by_text
from tcv_keras.scoring import metrics

_MOST_CHARACTERS = 40_000_000  # With more text than this, the baseline would take more memory than the model.
_MOST_CHARACTERS_FOR_RUNS = 5_000_000  # With more text than this, character n-grams would take longer than the model.
_FOLDS = 5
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
    tested, test_truth = vectorizer.transform(split.test.texts), metrics.indicator(split.test.labels or (), labels)
    if split.test_is_checked:  # Like the model, the baseline learns from the checked texts that it is not scored on.
        margins, folds = np.zeros(test_truth.shape), folds_by_text(split.test.texts, _FOLDS)
        for fold in np.unique(folds):
            learned = sparse.vstack([features, tested[folds != fold]]), np.vstack([truth, test_truth[folds != fold]])
            margins[folds == fold] = _margins(*learned, tested[folds == fold])
    else:
        margins = _margins(features, truth, tested)
    scored = metrics.class_metrics(test_truth, (1 + np.tanh(margins)) / 2, labels, multi_label)
    del scored["ece"]  # Margins are not probabilities.
    return scored | used


def _margins(features: sparse.csr_matrix, truth: np.ndarray, tested: sparse.csr_matrix) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns of classes that these rows lack.
        svm = OneVsRestClassifier(LinearSVC(random_state=0)).fit(features, truth)
    margins = svm.decision_function(tested)
    # scikit-learn gives a class without examples a margin of 0, which would beat the other classes' negative ones.
    margins[:, ~truth.any(axis=0)] = -np.inf
    return margins
