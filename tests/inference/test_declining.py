"""Declining to answer: how the threshold is chosen, and that every way of asking keeps to it."""

import contextlib
import json

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS
from conftest import assert_refused, call_command, run_command
from exporting import stored_run

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.export.edge import EdgeModel
from tcv_keras.inference.declining import choose_threshold
from tcv_keras.scoring.metrics import precision_by_coverage
from tcv_keras.scoring.task import Classes, SeveralLabels

TWO = Classes(("a", "b"))
STRANGERS = ["", "zzqx vvkj", "???"]
ASKED = [*STRANGERS, "is not", "My is not working.", *TEXTS[:10]]


@pytest.fixture(scope="module")
def model(classifier_run):
    return tcv_keras.load(classifier_run)


def record(probabilities, labels):
    examples = Examples([f"text {number}" for number in range(len(labels))], labels)
    return HeldOut.of(examples, np.array(probabilities), np.ones(len(labels)), is_test=False, is_learned=True)


def test_a_precision_is_granted_on_its_lower_bound():
    # With n answers that are all right, the bound is 0.025 ** (1 / n). At n = 40 that is 0.912.
    sure = np.linspace(0.99, 0.7, 40)
    held_out = record([[p, 1 - p] for p in [*sure, 0.6, 0.55]], [("a",)] * 40 + [("b",)] * 2)
    assert choose_threshold(TWO, held_out, None, 0.9).probability == pytest.approx(0.7)
    # It passes 0.95 at n = 72. The first growth tried that reaches this is 1.05 ** 13, or 89% more.
    with pytest.raises(tcv_keras.InputError, match=r"0\.91 at most.*about 89 more labelled texts, to hold out 38 more"):
        choose_threshold(TWO, held_out, None, 0.95, {"learned_rows": 100})


def test_a_repeated_text_is_no_further_evidence():
    held_out = record([[0.9, 0.1]] * 10, [("a",)] * 10).take(list(range(10)) * 9)
    with pytest.raises(tcv_keras.InputError, match="The 10 held-out texts"):
        choose_threshold(TWO, held_out, None, 0.9)


def test_a_promised_precision_is_met_in_nine_of_ten_draws():
    rng, met = np.random.default_rng(0), []
    for _ in range(200):
        stated = rng.uniform(0.5, 1, 300)
        # The model is too sure of itself. Above a threshold t, its true precision is (1 + t) / 2 - 0.03.
        labels = [("a" if right else "b",) for right in rng.random(300) < stated - 0.03]
        with contextlib.suppress(tcv_keras.InputError):
            chosen = choose_threshold(TWO, record(np.stack([stated, 1 - stated], 1), labels), None, 0.85)
            met.append((1 + chosen.probability) / 2 - 0.03 >= 0.85)
    assert len(met) > 100
    assert np.mean(met) >= 0.9


def test_each_of_several_labels_must_reach_the_precision():
    # The best label is always right, and the second always wrong.
    held_out = record([[0.99, 0.8]] * 40, [("a",)] * 40)
    assert choose_threshold(SeveralLabels(("a", "b")), held_out, None, 0.9).probability == pytest.approx(0.99)


def test_several_labels_are_thresholded_and_scored_one_by_one(tmp_path):
    model = tcv_keras.load(stored_run("several_labels", tmp_path))
    texts, labels = [f"So: {text}" for text in TEXTS[:60]], [[label] for label in LABELS[:60]]
    plain = model.predict(texts)
    threshold = float(np.median([share for answer in plain for share in answer["labels"].values()]))
    answers, figures = model.predict(texts, threshold=threshold), model.evaluate(texts, labels, threshold=threshold)
    given = [(label, own) for answer, own in zip(answers, labels, strict=True) for label in answer["labels"]]
    assert min(share for answer in answers for share in answer["labels"].values()) >= threshold - 1e-6
    assert figures["precision"] == pytest.approx(np.mean([label in own for label, own in given]))
    assert figures["per_label"]["mine"]["given"] == sum(label == "mine" for label, _ in given) > 0
    assert figures["per_label"]["mine"]["precision"] == 0


def test_precision_by_coverage_on_paper():
    truth, probabilities = np.eye(2)[[0, 1, 0, 0]], np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.6, 0.4]])
    expected = [[0.25, 1, 0.9], [0.5, 0.5, 0.8], [0.75, 1 / 3, 0.7], [1, 0.5, 0.6]]
    np.testing.assert_allclose(precision_by_coverage(truth, probabilities), expected, atol=1e-3)


def test_only_the_label_changes_and_only_below_the_threshold(model):
    plain, careful = model.predict(ASKED), model.predict(ASKED, threshold=0.9)
    assert all(bool(answer["label"]) == bool(answer["text"].strip()) for answer in plain)
    blanked = {"label": None, "reason": None}
    assert [answer | blanked for answer in careful] == [answer | blanked for answer in plain]
    assert [answer.get("reason") for answer in careful[:3]] == ["empty", "no_class", "no_class"]
    assert all(answer["label"] is None for answer in careful if answer["probability"] < 0.9)
    assert sum(ours == theirs for ours, theirs in zip(careful, plain, strict=True)) >= 8


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run"])
def test_a_text_unlike_the_training_gets_no_label_at_any_threshold(run, request):
    labels = [each["label"] for each in tcv_keras.load(request.getfixturevalue(run)).stream(ASKED, min_precision=0.5)]
    assert labels[:3] == [None] * 3
    assert sum(map(bool, labels)) >= 8


def test_evaluating_counts_texts_of_no_class(model, tmp_path):
    new = [f"{text} Thanks." for text in TEXTS[:40]]
    texts, labels = [*new, "zzqx", "vvkj", new[0]], [*LABELS[:40], "other", "", "other"]
    (tmp_path / "mixed.jsonl").write_text(
        "\n".join(json.dumps({"text": text, "label": label}) for text, label in zip(texts, labels, strict=True))
    )
    printed = call_command("evaluate", f"--run={model.run}", f"--data={tmp_path / 'mixed.jsonl'}", "--threshold=0.5")
    figures, found = json.loads(printed), [answer["label"] for answer in model.predict(texts, threshold=0.5)]
    assert figures["coverage"] == pytest.approx(sum(map(bool, found[:40])) / 40)
    assert figures["precision"] == pytest.approx(np.equal(found, labels).sum() / sum(map(bool, found)))
    assert (figures["no_class"]["examples"], figures["no_class"]["answered"]) == (3, pytest.approx(1 / 3))
    assert figures["no_class"]["auroc"] > 2 / 3 - 1e-6
    with pytest.raises(tcv_keras.InputError, match="With --min_precision or --threshold"):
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
