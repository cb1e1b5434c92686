"""`TextClassifier` among scikit-learn's own tools, and errors that name Python's arguments."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from bare_training import LABELS, TEXTS
from conftest import OFFLINE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import tcv_keras
from tcv_keras.errors import naming_arguments

QUICK = OFFLINE | {"epochs": 4}


def test_labels_keep_their_type_and_no_folder_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = 2 + 4 * np.unique(LABELS, return_inverse=True)[1]  # As text, 10 would sort before 2.
    classifier = tcv_keras.TextClassifier(**QUICK).fit(pd.Series(TEXTS), numbers)
    assert_array_equal(classifier.classes_, [2, 6, 10, 14, 18], strict=True)
    assert classifier.predict(TEXTS).dtype == numbers.dtype
    assert classifier.score(TEXTS, numbers) > 0.8
    assert classifier.predict_proba([]).shape == (0, 5)
    assert list(tmp_path.iterdir()) == []

    joblib.dump(classifier, "classifier.joblib")
    script = f"import joblib, numpy; numpy.save('found', joblib.load('classifier.joblib').predict_proba({TEXTS[:5]}))"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert_allclose(np.load("found.npy"), classifier.predict_proba(TEXTS[:5]), atol=1e-5)


def test_it_is_cloned_and_cross_validated_in_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(np.strings.lower), tcv_keras.TextClassifier(**OFFLINE))
    copy = clone(pipeline).set_params(textclassifier__epochs=4)
    assert (pipeline[-1].get_params(), copy[-1].get_params()) == (OFFLINE, QUICK)
    assert cross_val_score(copy, np.array(TEXTS), LABELS, cv=2, error_score="raise").min() > 0.6
    with pytest.raises(NotFittedError):
        copy[-1].predict(TEXTS)


def test_a_matrix_of_labels_gives_a_matrix():
    truth = pd.get_dummies(pd.Series(LABELS), dtype=int).assign(asks=[int("?" in text) for text in TEXTS])
    classifier = tcv_keras.TextClassifier(**QUICK).fit(pd.DataFrame({"text": TEXTS}), truth)
    assert (classifier.predict(TEXTS) == truth.to_numpy()).mean() > 0.9


def test_the_loaded_model_gives_probabilities_in_the_order_of_its_labels(classifier_run):
    model = tcv_keras.load(classifier_run)
    probabilities, answers = model.predict_proba(TEXTS[:5]), model.predict(TEXTS[:5])
    assert [model.labels[at] for at in probabilities.argmax(1)] == [answer["label"] for answer in answers]
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Give --kb=none, or raise --epochs.", "Give `kb='none'`, or raise `epochs`."),
        ("Add --overwrite or --notypos, and --folds=5.", "Add `overwrite=True` or `typos=False`, and `folds=5`."),
        ("'--kb' is a label. Run `tcv train --helpfull`.", "'--kb' is a label. Run `tcv train --helpfull`."),
    ],
)
def test_errors_in_python_name_arguments(message, in_python):
    with pytest.raises(tcv_keras.InputError) as raised, naming_arguments():
        raise tcv_keras.InputError(message)
    assert (str(raised.value), raised.value.with_flags) == (in_python, message)


def test_a_bad_setting_is_named_as_an_argument():
    with pytest.raises(tcv_keras.InputError, match=r"^`dropout` must be"):
        tcv_keras.TextClassifier(dropout=2).fit(TEXTS, LABELS)


def test_settings_are_attributes_and_a_class_needs_its_column():
    classifier = tcv_keras.TextClassifier(kb="none", classes=[*set(LABELS), "shipping"])
    assert (classifier.kb, hasattr(classifier, "classes_")) == ("none", False)
    with pytest.raises(tcv_keras.InputError, match="no example of 'shipping'"):
        classifier.fit(TEXTS, LABELS)
