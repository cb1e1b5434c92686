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
from sklearn.utils import estimator_checks as checks

import tcv_keras
from tcv_keras import errors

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
    assert (pipeline[-1].epochs, copy[-1].epochs, copy[-1].vectors) == (None, 4, "none")
    assert cross_val_score(copy, np.array(TEXTS), LABELS, cv=2, error_score="raise").min() > 0.6
    with pytest.raises(NotFittedError):
        copy[-1].predict(TEXTS)


@pytest.mark.parametrize(
    "check",
    [
        checks.check_estimator_cloneable,
        checks.check_estimator_repr,
        checks.check_estimator_tags_renamed,
        checks.check_valid_tag_types,
        checks.check_mixin_order,
        checks.check_no_attributes_set_in_init,
        checks.check_parameters_default_constructible,
        checks.check_do_not_raise_errors_in_init_or_set_params,
        checks.check_get_params_invariance,
        checks.check_set_params,
        checks.check_estimators_unfitted,
    ],
)
def test_it_passes_those_of_scikit_learns_checks_that_do_not_fit_it_to_numbers(check):
    check("TextClassifier", tcv_keras.TextClassifier())


def test_settings_are_checked_and_follow_the_attributes():
    classifier = tcv_keras.TextClassifier(**QUICK)
    with pytest.raises(ValueError, match="bogus"):
        classifier.set_params(bogus=1)
    classifier.epochs = -9
    with pytest.raises(tcv_keras.InputError, match="epochs"):
        classifier.fit(TEXTS, LABELS)


def test_weights_decide_between_two_labels_of_a_text_and_a_random_state_is_taken():
    texts, labels = ["it is red", "it is blue"] * 12, ["a", "a", "b", "b"] * 6
    texts = [f"{text} {number}" for number, text in enumerate(texts)]
    classifier = tcv_keras.TextClassifier(**QUICK | {"kb": "none"}, random_state=np.random.RandomState(0))
    before = classifier.get_params()
    assert classifier.fit(texts, labels, sample_weight=[9, 1, 1, 9] * 6) is classifier
    assert classifier.predict(["it is red", "it is blue"]).tolist() == ["a", "b"]
    assert classifier.get_params() == before
    for weights in ([1, 2], [0] * 24, [-1] * 24):
        with pytest.raises(tcv_keras.InputError, match="sample_weight"):
            classifier.fit(texts, labels, sample_weight=weights)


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
    ("option", "as_flag", "in_python"),
    [
        (("kb", "none"), "--kb=none", "`kb='none'`"),
        (("overwrite", True), "--overwrite", "`overwrite=True`"),
        (("typos", False), "--notypos", "`typos=False`"),
        (("no_class",), "--no_class", "`no_class`"),
        (("labels",), "--labels", "`classes`"),
    ],
)
def test_a_message_names_an_option_as_the_user_writes_it(option, as_flag, in_python, monkeypatch):
    assert errors.option(*option) == as_flag
    monkeypatch.setattr(errors, "is_command", False)
    assert errors.option(*option) == in_python


def test_a_bad_setting_is_named_as_an_argument(monkeypatch):
    monkeypatch.setattr(errors, "is_command", False)
    with pytest.raises(tcv_keras.InputError, match=r"^`dropout` must be"):
        tcv_keras.TextClassifier(dropout=2).fit(TEXTS, LABELS)


def test_settings_are_attributes_and_a_class_needs_its_column():
    classifier = tcv_keras.TextClassifier(kb="none", classes=[*set(LABELS), "shipping"])
    assert (classifier.kb, hasattr(classifier, "classes_")) == ("none", False)
    with pytest.raises(tcv_keras.InputError, match="no example of 'shipping'"):
        classifier.fit(TEXTS, LABELS)
