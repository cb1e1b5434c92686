"""Declining to answer: how the threshold is chosen, and that every way of asking keeps to it."""

import json

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS
from conftest import assert_refused, run_command

import tcv_keras
from tcv_keras.evaluation.abstaining import lowest_threshold
from tcv_keras.export.edge import EdgeModel
from tcv_keras.models.metrics import precision_by_coverage

STRANGERS = ["", "zzqx vvkj", "???"]
ASKED = [*STRANGERS, "is not", "My is not working.", *TEXTS[:10]]


@pytest.fixture(scope="module")
def model(classifier_run):
    return tcv_keras.load(classifier_run)


@pytest.mark.parametrize(("min_precision", "expected"), [(0.95, 0.9), (0.78, 0.6), (0.5, 0.4)])
def test_the_threshold_is_the_lowest_that_reaches_the_precision(min_precision, expected):
    # The rows count 1, 0.95, 0.4, 0.8 and 0.2, so the running means are 1, 0.975, 0.783, 0.788 and 0.67.
    probability, is_right = np.array([0.6, 1.0, 0.4, 0.9, 0.8]), np.array([1, 1, 0, 1, 0])
    assert lowest_threshold(probability, is_right, min_precision) == expected


def test_a_precision_out_of_reach_is_refused_with_the_best_there_is():
    with pytest.raises(tcv_keras.InputError, match=r"the best is 0\.900"):
        lowest_threshold(np.array([0.8, 0.7]), np.array([1, 0]), 0.95)


def test_precision_by_coverage_on_paper():
    truth, probabilities = np.eye(2)[[0, 1, 0, 0]], np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.6, 0.4]])
    expected = [[0.25, 1], [0.5, 0.5], [0.75, 1 / 3], [1, 0.5]]
    np.testing.assert_allclose(precision_by_coverage(truth, probabilities), expected, atol=1e-3)


def test_only_the_label_changes_and_only_below_the_threshold(model):
    plain, careful = model.predict(ASKED), model.predict(ASKED, threshold=0.9)
    assert all(answer["label"] for answer in plain)
    assert [answer | {"label": None} for answer in careful] == [answer | {"label": None} for answer in plain]
    assert all(answer["label"] is None for answer in careful if answer["probability"] < 0.9)
    assert sum(ours == theirs for ours, theirs in zip(careful, plain, strict=True)) >= 8


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run"])
def test_a_text_unlike_the_training_gets_no_label_at_any_threshold(run, request):
    labels = [each["label"] for each in tcv_keras.load(request.getfixturevalue(run)).stream(ASKED, min_precision=0.5)]
    assert labels[:3] == [None] * 3
    assert sum(map(bool, labels)) >= 8


def test_evaluating_counts_texts_of_no_class(model, tmp_path):
    texts, labels = [*TEXTS[:40], "zzqx", "vvkj", TEXTS[0]], [*LABELS[:40], "other", "", "other"]
    (tmp_path / "mixed.jsonl").write_text(
        "\n".join(json.dumps({"text": text, "label": label}) for text, label in zip(texts, labels, strict=True))
    )
    done = run_command("evaluate", f"--run={model.run}", f"--data={tmp_path / 'mixed.jsonl'}", "--threshold=0.5")
    figures, found = json.loads(done.stdout), [answer["label"] for answer in model.predict(texts, threshold=0.5)]
    assert figures["coverage"] == pytest.approx(sum(map(bool, found[:40])) / 40)
    assert figures["precision"] == pytest.approx(np.equal(found, labels).sum() / sum(map(bool, found)))
    assert (figures["no_class"]["examples"], figures["no_class"]["answered"]) == (3, pytest.approx(1 / 3))
    assert figures["no_class"]["auroc"] > 2 / 3 - 1e-6
    with pytest.raises(tcv_keras.InputError, match="With `min_precision` or `threshold`"):
        model.evaluate(tmp_path / "mixed.jsonl")


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [(["--threshold=0.5", "--min_precision=0.9"], "not both"), (["--min_precision=95"], "from 0 to 1")],
)
def test_bad_flags_are_refused(classifier_run, flags, wanted):
    assert_refused(run_command("predict", f"--run={classifier_run}", *flags, "text", check=False), wanted)


def test_only_a_classifier_declines(pair_run):
    with pytest.raises(tcv_keras.InputError, match="Only a classifier"):
        tcv_keras.load(pair_run).predict([("a", "b")], threshold=0.5)


@pytest.mark.parametrize("form", ["saved_model", "plain", "portable"])
def test_an_export_declines_the_same_texts(model, form, tmp_path):
    expected = [answer["label"] for answer in model.predict(ASKED, threshold=0.9)]
    assert 3 <= expected.count(None) < len(expected)
    if form == "saved_model":
        serve = tf.saved_model.load(model.export(tmp_path / "served", threshold=0.9)["path"]).signatures
        served = serve["serving_default"](text=tf.constant(ASKED))
        assert served["answered"].numpy().tolist() == list(map(bool, expected))
        found = [label.decode() or None for label in served["label"].numpy()]
    else:
        model.export(tmp_path / "model.tflite", quantize="none", portable=form == "portable", threshold=0.9)
        found = [answer["label"] for answer in EdgeModel(tmp_path / "model.tflite").predict(ASKED)]
    assert found == expected
