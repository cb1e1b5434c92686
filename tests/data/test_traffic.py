"""Real traffic: texts of no class, a checked sample, renamed classes, branches, mail, and comparing two runs."""

import csv
import json
import logging

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS
from browsing import SCREENS, chromium, fits_the_screen
from conftest import PRODUCTS, TICKETS, assert_refused, call_command, run_command
from exporting import assert_same_answers
from numpy.testing import assert_allclose
from scipy import sparse

import tcv_keras
from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.renaming import new_name, read_renames, still_needed
from tcv_keras.data.splits import folds_by_text
from tcv_keras.export.edge import EdgeModel
from tcv_keras.inference.declining import choose_threshold
from tcv_keras.inference.verdicts import REASONS, Judge, Threshold
from tcv_keras.jobs.compare import Side, compare_runs, paired_test
from tcv_keras.jobs.source import Source
from tcv_keras.layers.piece_layout import Pieces, lay_out_ends, with_ends
from tcv_keras.scoring.task import Classes
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.text.characters import Characters
from tcv_keras.training.encoder.traffic import fit_correction

PATHS = Classes((NO_CLASS, "billing > cards > lost", "billing > cards > new", "billing > refunds", "phones"))
RENAMES = {"phones": "devices > phones", "audio": "devices > audio"}
CHAT = [f"{start} {end}" for start in ("hello", "good morning", "thanks", "ok", "bye") for end in (*"123456", "you")]
NEW_CLASS = [("Erase my data", "privacy"), ("Erase all my data now", "privacy")]
HEADER = ("text", "label")


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([HEADER, *rows])
    return path


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """Its training texts are HTML, and only its checked texts show what has no class."""
    folder, rows = tmp_path_factory.mktemp("traffic"), list(zip(TEXTS, LABELS, strict=True))
    mails = write(folder / "mails.csv", [(f"<html><p>{text}</p></html>", label) for text, label in rows[::2]])
    checked = write(folder / "checked.csv", [*rows[1::2], *((text, "") for text in CHAT), *NEW_CLASS])
    return tcv_keras.fit(mails, checked=checked, rename=RENAMES, kb=str(PRODUCTS), out=folder / "run", **tiny)


def test_the_report_says_on_every_screen_that_it_rests_on_the_checked_texts(model):
    checked = len(TEXTS[1::2]) + len(CHAT) + len(NEW_CLASS)
    with chromium() as browser:
        for screen in SCREENS.values():
            page = browser.new_page(viewport=screen)
            page.goto((model.run / "report.html").as_uri())
            assert fits_the_screen(page)
            assert f"{checked} checked texts" in page.inner_text(".headline")
            assert f"{checked} checked texts" in page.inner_text("#evidence")
            assert NO_CLASS in page.inner_text("#classes") and "devices > phones" in page.inner_text("#classes")


def test_the_verdict_is_the_narrowest_answer_that_is_sure_enough():
    rows = {
        "billing > cards > lost": [0, 0.9, 0.1, 0, 0],
        "billing > cards": [0, 0.45, 0.4, 0.15, 0],
        "billing": [0, 0.3, 0.2, 0.4, 0.1],
        "unsure": [0, 0.3, 0.2, 0, 0.5],
        "no_class": [0.6, 0, 0, 0, 0.4],
    }
    judge, assessed = Judge(PATHS), {"probabilities": np.array([*rows.values()]), "familiarity": np.ones(5)}

    def said(threshold, **changes):
        verdict = judge(assessed | changes, threshold)
        return [REASONS[why] or judge.names[at] for at, why in zip(verdict["choice"], verdict["reason"], strict=True)]

    assert said(Threshold(0.8, 0)) == list(rows)
    assert_allclose(judge(assessed, Threshold(0.8, 0))["probability"], [0.9, 0.85, 0.9, 0.5, 0.6], atol=1e-6)
    assert said(Threshold(None, 2)) == [*[PATHS.labels[1]] * 2, "billing > refunds", "phones", "no_class"]
    assert said(Threshold(0.8, 2), is_empty=np.arange(5) == 0) == ["empty", *["no_class"] * 4]


def record(outputs, labels, is_checked):
    examples, marks = Examples([f"text {at}" for at in range(len(labels))], labels), np.ones(len(labels), bool)
    return HeldOut(examples, np.array(outputs, np.float32), np.ones(len(labels)), marks, marks, None, is_checked)


def test_only_a_checked_sample_is_taken_at_its_word(caplog):
    caplog.set_level(logging.INFO)
    # At 0.9, 19 of 20 labels are right, which is 19 in 21 with one more counted as wrong. At 0.6, half are.
    labels = [(NO_CLASS,), *[("phones",)] * 24, *[(NO_CLASS,)] * 5]
    outputs = [[1 - share, 0, 0, 0, share] for share in [0.9] * 20 + [0.6] * 10]
    assert choose_threshold(PATHS, record(outputs, labels, True), None, 0.9).probability == pytest.approx(0.9)
    assert "19 of 20 labels are then right. By chance, the true precision may be as low as 0.75" in caplog.text
    with pytest.raises(tcv_keras.InputError, match=r"0\.75 at most"):
        choose_threshold(PATHS, record(outputs, labels, False), None, 0.9)
    choose_threshold(PATHS, record(outputs, labels, False), None, 0.7)
    assert "only for texts like the training texts" in caplog.text


def test_a_wrong_branch_counts_against_the_precision():
    outputs = [[0, 0, 0, 0.1, 0.9]] * 20 + [[0, 0.5, 0.5, 0, 0]] * 20
    with pytest.raises(tcv_keras.InputError, match=r"0\.48 at most"):
        choose_threshold(PATHS, record(outputs, [("phones",)] * 40, True), None, 0.9)


def test_the_correction_finds_the_share_of_a_class_that_training_never_saw():
    targets = np.eye(2)[[0, 0, 0, 1]]
    correction = fit_correction(np.zeros((4, 2)), sparse.csr_array((4, 1)), targets, np.zeros(2))
    assert correction.bias[0] - correction.bias[1] == pytest.approx(np.log(3), abs=1e-3)


def test_checked_texts_teach_what_has_no_class_and_are_the_headline(model):
    classes = NO_CLASS, "billing", "devices > audio", "devices > phones", "network", "printing", "privacy"
    assert (model.labels, model.metrics["test"]["per_class"]["privacy"]["support"]) == (classes, 2)
    chat, request = model.predict(["hello 9", "My Vellix is not working."])
    assert [(each["label"], each["reason"]) for each in (chat, request)] == [(None, "no_class"), ("printing", None)]
    assert model.metrics["test"]["per_class"][NO_CLASS]["support"] == len(CHAT)
    assert model.metrics["test"]["per_class"][NO_CLASS]["recall"] > 0.8 < model.metrics["baseline"]["accuracy"]
    assert "checked texts of real traffic" in (model.run / "report.html").read_text()
    assert "<p>" not in (model.run / "dev.json").read_text()


def test_every_runtime_gives_the_same_verdicts(model, tmp_path):
    texts = ["", "???", "hello 9", "My is not working.", "word " * 5000, "Zephra Halcy Sonara", *TEXTS[:12]]
    sure = sorted(answer["probability"] for answer in model.predict(TEXTS[:12], threshold=0) if answer["label"])
    threshold = (sure[0] + sure[1]) / 2
    expected = model.predict(texts, threshold=threshold)
    assert {"empty", "no_class", "unsure", None} == {answer.get("reason") for answer in expected}
    assert [answer["truncated"] for answer in expected] == [at == 4 for at in range(len(texts))]
    assert (expected[1]["unfamiliar"], expected[-1]["unfamiliar"]) == (True, False)
    model.export(tmp_path / "model.tflite", threshold=threshold)
    assert_same_answers(EdgeModel(tmp_path / "model.tflite").predict(texts), expected)

    served = tf.saved_model.load(model.run / "saved_model" / "1").signatures["serving_default"](text=tf.constant(texts))
    for name, missing in (("label", b""), ("reason", b""), ("truncated", False), ("unfamiliar", False)):
        wanted = [answer.get(name) for answer in model.predict(texts)]
        assert served[name].numpy().tolist() == [
            each.encode() if isinstance(each, str) else each or missing for each in wanted
        ]


def test_a_mail_gets_the_answer_of_its_request_with_places_in_the_whole_mail(model, tmp_path):
    mail = "<html><style>p {margin: 0}</style><p>My <b>Vellix</b> broke</p><p>Thanks,<br>Zephra Jones</p></html>"
    texts = [mail, "My Vellix broke\n\nThanks,\nZephra Jones"]
    found, plain = model.predict(texts)
    assert (found["text"], found["probability"]) == (mail, pytest.approx(plain["probability"], abs=1e-5))
    assert [mail[thing["start"] : thing["end"]] for thing in found["entities"]] == ["Vellix", "Zephra"]
    assert_allclose(*model.predict_proba(texts), atol=1e-5)
    # An old sheet keeps its old class, and a blank is no class.
    rows = [(mail.replace("Zephra", "Ann"), "printing"), ("The Zephra broke today", "phones"), ("hello 9", "")]
    sheet = write(tmp_path / "old.csv", rows)
    assert model.evaluate(sheet)["accuracy"] == 1


def test_neither_a_listed_name_nor_a_title_outranks_a_plain_request(model):
    network = model.keras_model
    factors = network.calibration.factors.numpy()
    # A signature with a name, a plain request with one, a plain request without, and two titles that fit a class.
    scores = np.zeros((len(factors), 5, len(model.labels)), np.float32)
    scores[0, :, 1], scores[-2, :2, 1] = [2.0, 7.0, 7.0, 7.5, 7.5], 8.0 * factors[0] / factors[-2]
    ranks = network.ranking_logits(tf.constant(scores), tf.constant([1, 0, 0, 1, 0.8]))
    assert ranks.numpy()[:, 1] == pytest.approx([5.5, 9.0, 7.0, 2.5, 3.5], abs=1e-3)


def test_a_long_text_is_read_from_both_ends():
    whole = Characters.of_strings(tf.constant(["abcdefghij", "abcd", "ab"]))
    characters, has_gap = with_ends(whole.first(3), whole, 3)
    assert ("".join(map(chr, characters.points)), has_gap.numpy().tolist()) == (
        "abc hij abc d ab ",
        [True, False, False],
    )
    layout, is_cut = lay_out_ends(whole, Pieces(whole.points, tf.range(19)), [ord("[")], ord("]"), 4)
    assert ["".join(map(chr, row)).strip("\0") for row in layout.ids.numpy()] == ["[abij]", "[abcd]", "[ab]"]
    assert is_cut.numpy().tolist() == [True, False, False]


def test_renames_merge_classes_and_move_whole_branches():
    labels = ["a=b", "Billing > cards", "Billing > refunds", "Phones", "spam"]
    renames = read_renames(["a=b=phones", "billing=money"], labels, no_class="SPAM")
    assert [new_name(label, renames) for label in labels] == [
        *("Phones", "money > cards", "money > refunds", "Phones", NO_CLASS)
    ]
    assert read_renames(["spam=misc"], labels, no_class="misc")["spam"] == NO_CLASS
    assert read_renames(["spam=a", "a=b"], labels)["spam"] == "b"
    assert read_renames(["spam=Phones", "Phones=spam"], labels) == {"spam": "Phones", "Phones": "spam"}
    deeper = {"Billing": "Billing > general"}
    assert [new_name(label, deeper) for label in ("billing", labels[1])] == ["Billing > general", labels[1]]
    assert still_needed(deeper | {"spam": "Phones"}, labels) == deeper
    dataset = Source(TICKETS, no_class="audio", rename="phones=printing").read()
    assert {label for (label,) in dataset.train.labels} == {NO_CLASS, "billing", "network", "printing"}


@pytest.mark.parametrize(
    ("flag", "wanted"),
    [
        ("--rename=fones=phones", "no such class. Choose from 'audio'"),
        ("--rename=phones", "takes OLD=NEW"),
        ("--no_class=spam", "--no_class names 'spam'"),
        ("--checked=blank.csv", "Fill in the label"),
    ],
)
def test_bad_input_is_refused(flag, wanted, tmp_path):
    write(tmp_path / "blank.csv", [(text, "") for text in CHAT])
    assert_refused(run_command("train", f"--data={TICKETS}", flag, check=False, cwd=tmp_path), wanted)


def test_a_sample_for_checking_is_drawn_at_random_and_has_no_labels(model, tmp_path):
    (tmp_path / "inbox.txt").write_text("\n".join(["hello"] * 100 + TEXTS[:100]))
    model.review(tmp_path / "inbox.txt", tmp_path / "sample.csv", count=60, sample=True)
    with (tmp_path / "sample.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert (len(rows), {row["label"] for row in rows}) == (60, {""})
    assert 20 < sum(row["text"] == "hello" for row in rows) < 40


@pytest.mark.parametrize(
    ("fixed", "broken", "texts", "verdict", "p"),
    [
        (6, 0, 50, "better", 2 / 2**6),
        (0, 6, 50, "worse", 2 / 2**6),
        (5, 0, 50, "too_few_texts", 2 / 2**5),
        (10, 10, 2000, "alike", 1),
        (6, 0, 2000, "alike", 2 / 2**6),  # A seed alone can move a run this far.
    ],
)
def test_the_paired_test(fixed, broken, texts, verdict, p):
    rows = np.arange(texts)
    found = paired_test(rows >= fixed, rows < texts - broken)
    assert (found["verdict"], found["p"]) == (verdict, pytest.approx(p))
    assert found["interval"][0] < found["gain"] == (fixed - broken) / texts < found["interval"][1]


def test_compare_names_what_gained_and_writes_what_changed(model, classifier_run, pair_run, tmp_path):
    chat = [(f"{text} ok", "") for text in CHAT]
    write(tmp_path / "new.csv", [*chat, ("So my Zephra broke", "phones"), (TEXTS[0], LABELS[0])])
    found = json.loads(call_command("compare", classifier_run, model.run, "--data=new.csv", cwd=tmp_path))
    assert (found["verdict"], found["gained"][0]["label"], found["lost"]) == ("better", NO_CLASS, [])
    assert (found["texts"], found["left_out"], found["old_accuracy"]) == (36, 1, pytest.approx(1 / 36))
    assert (found["with_class"]["texts"], found["with_class"]["verdict"]) == (1, "too_few_texts")
    with (tmp_path / "changed.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert sum(row["change"] == "fixed" for row in csv.DictReader(stream)) == found["fixed"]

    # Without data, each run answers as it did before it learned its test rows.
    old = tcv_keras.load(classifier_run)
    same = old.compare(old, out=tmp_path / "same.csv")
    assert (same["texts"], same["new_accuracy"]) == (old.metrics["rows"]["test"], old.metrics["test"]["accuracy"])
    assert (same["verdict"], same["changed_answers"]) == ("too_few_texts", 0)
    for other, how, wanted in (
        (pair_run, {}, "Only a classifier can be compared"),
        (model, {"data": write(tmp_path / "seen.csv", [(TEXTS[0], LABELS[0])])}, "has learned every text"),
        (model, {"data": write(tmp_path / "other.csv", [("A new text", "sales")])}, "No text has a label of either"),
    ):
        with pytest.raises(tcv_keras.InputError, match=wanted):
            old.compare(other, out=tmp_path / "no.csv", **how)


def test_compare_notices_a_class_that_only_changed_its_name(classifier_run, tmp_path):
    sides = [Side(LoadedRun(classifier_run)) for _ in range(2)]
    sides[1].labels = [label.replace("printing", "work > printing") for label in sides[1].labels]
    data = Examples(["The paper jams in my printer.", "I was billed twice again."], [("printing",), ("billing",)])
    with pytest.raises(tcv_keras.InputError, match="'printing' seems to be 'work > printing'"):
        compare_runs(*sides, data, None, tmp_path / "no.csv")
    assert compare_runs(*sides, data, "printing=work > printing", tmp_path / "same.csv")["gain"] == 0


def test_copies_of_a_checked_text_share_a_fold():
    folds = folds_by_text([*CHAT, *CHAT], 5)
    assert folds[: len(CHAT)].tolist() == folds[len(CHAT) :].tolist()
    assert set(folds) == set(range(5))
