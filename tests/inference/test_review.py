"""The weekly round: a sheet to work through, the files that it adds to, and a test split that stays put."""

import json

import numpy as np
import openpyxl
import pytest
from bare_training import LABELS, TEXTS
from conftest import TICKETS, assert_refused, call_command, run_command
from csv_files import read_csv, write_csv
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import split_dataset
from tcv_keras.data.user_files import read_dataset
from tcv_keras.inference import review
from tcv_keras.jobs.source import Source
from tcv_keras.tables.columns import Columns

NEW = ["=1+1 is not working", "My Zephra and my Vellix", "It broke", "it  BROKE", "", "My Zephra is not working."]


@pytest.fixture(scope="module")
def model(classifier_run):
    return tcv_keras.load(classifier_run)


def test_doubt_and_suspicion_on_paper():
    probabilities = np.array([[0.5, 0.4, 0.1], [0.05, 0.9, 0.05]])
    assert_allclose(review.doubts(probabilities, False), [0.9, 0.15])
    assert_allclose(review.doubts(probabilities, True), [1, 0.2])
    assert_allclose(review.suspicions(np.eye(3)[[2, 1]], probabilities, False), np.log([5, 1 / 18]))
    assert_allclose(review.suspicions(np.eye(3)[[2, 1]], probabilities, True), np.log([9, 1 / 9]))


def test_the_chosen_texts_are_varied_though_the_most_doubtful_are_alike():
    vectors = np.repeat(np.eye(3), [4, 2, 2], axis=0)
    chosen = review.varied(vectors, np.linspace(1, 0.3, 8), 3)
    assert vectors[chosen].argmax(axis=1).tolist() == [0, 1, 2]
    assert len(set(review.varied(np.ones((8, 2)), np.ones(8), 3))) == 3


def test_a_wrong_label_that_the_model_learned_is_given_away_by_the_other_rows():
    texts, truth = ["aa", "aa aa", "aa aa aa", "bb", "bb bb", "aa", "cc"], np.eye(3)[[0, 0, 0, 1, 1, 1, 2]]
    learned = 0.01 + 0.97 * truth
    suspicion = review.suspicions(truth, review.with_peers(texts, truth, learned), False)
    # Row 5 has a cosine of 1 with class 0 and of 0 with its own. Row 6 has no other row to be compared with.
    assert suspicion[5] > 20
    assert suspicion[6] == pytest.approx(-np.log(98))
    assert (suspicion > 0).tolist() == [False] * 5 + [True, False]


def test_wrong_labels_come_first_with_their_rows(model, tmp_path):
    labels, wrong = list(LABELS), {10, 50, 90}
    for row in wrong:
        labels[row] = min(set(LABELS) - {LABELS[row]})
    file = write_csv(tmp_path / "in.csv", [("text", "label"), *zip(TEXTS, labels, strict=True)])
    printed = call_command(
        "review", f"--run={model.run}", f"--data={file}", f"--out={tmp_path / 'out.csv'}", "--count=6"
    )
    rows = read_csv(tmp_path / "out.csv")
    assert json.loads(printed)["labels_to_check"] == len(rows) == 6
    suggested = {int(row["row"]) - 2: row["suggestion"] for row in rows}
    assert {row: suggested.get(row) for row in wrong} == {row: LABELS[row] for row in wrong}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_filled_in_sheet_goes_straight_back(model, tmp_path, suffix):
    learned = split_dataset(read_dataset(str(TICKETS), None, Columns())).train.texts[0]
    file = write_csv(
        tmp_path / "in.csv", [("id", "text"), *((f"00{at}", text) for at, text in enumerate([*NEW, learned]))]
    )
    sheet = tmp_path / f"sheet.{suffix}"
    assert model.review(file, sheet)["texts_to_label"] == 4  # Not the empty, the repeated or the learned text.
    if suffix == "xlsx":
        book = openpyxl.load_workbook(sheet)
        for row in (2, 3, 4):
            book.active.cell(row, 3, "Phones")
        book.save(sheet)
    else:
        rows = read_csv(sheet) if suffix == "csv" else list(map(json.loads, sheet.read_text().splitlines()))
        assert list(rows[0]) == ["id", "text", "label", "suggestion", "probability", "suggestion_2", "row", "label_was"]
        assert {row["id"] for row in rows} == {"000", "001", "002", "005"}
        rows = [row | {"label": "Phones"} for row in rows[:3]] + rows[3:]
        if suffix == "csv":
            write_csv(sheet, [rows[0], *(row.values() for row in rows)])
        else:
            sheet.write_text("\n".join(map(json.dumps, rows)))
    train = Source(TICKETS, more_data=[str(sheet)]).read().train
    assert list(train.labels[len(TEXTS) :]) == [("phones",)] * 3


def test_a_later_file_adds_rows_that_never_join_the_test_rows(tmp_path):
    added = [(f"A new ticket, number {number}", "billing") for number in range(100)]
    later = write_csv(tmp_path / "later.csv", [("text", "label"), *added])
    before, after = (Source(TICKETS, more_data=more).read() for more in ([], [str(later)]))
    assert len(after.train) == len(TEXTS) + 100
    assert "later.csv: rows added: 100; earlier labels corrected: 0." in after.notes
    assert list(split_dataset(after).test.texts) == list(split_dataset(before).test.texts)


@pytest.mark.parametrize("seed", range(5))
def test_adding_and_shuffling_rows_moves_no_text_into_or_out_of_the_test_rows(seed):
    order = np.random.default_rng(seed).permutation(len(TEXTS))
    few, every = (
        split_dataset(dataset_from_lists([TEXTS[at] for at in rows], [LABELS[at] for at in rows]))
        for rows in (np.sort(order[:120]), order)
    )
    assert set(few.test.texts) == set(every.test.texts) & {TEXTS[at] for at in order[:120]}
    assert 10 <= len(every.test) <= 30


def test_corrections_reach_the_test_rows_and_new_labels_are_named(tmp_path, caplog):
    later = write_csv(tmp_path / "later.csv", [("text", "label"), *((text, "biling") for text in TEXTS)])
    before, after = (split_dataset(Source(TICKETS, corrections=file).read()) for file in (None, later))
    assert list(after.test.texts) == list(before.test.texts)
    assert set(after.train.labels) == set(after.test.labels) == {("biling",)}
    assert "later.csv brings new labels, so check their spelling: 'biling'." in caplog.text


def test_a_sheet_before_the_main_file_is_refused(tmp_path):
    sheet = write_csv(tmp_path / "sheet.csv", [("text", "label"), ("It broke", "phones"), ("Pay me back", "billing")])
    with pytest.raises(tcv_keras.InputError, match="main file first"):
        split_dataset(Source(sheet, more_data=[str(TICKETS)]).read())


def test_the_models_own_answers_are_not_taken_for_a_persons_in_silence(model, tmp_path, caplog):
    routed = write_csv(tmp_path / "routed.csv", [("text", "label", "probability"), ("It broke", "phones", 0.4)])
    model.review(routed, tmp_path / "sheet.csv")
    assert "looks like the output of predict" in caplog.text


def test_no_file_is_overwritten_unasked(classifier_run, tmp_path):
    (tmp_path / "sheet.csv").write_text("my work")
    arguments = f"--run={classifier_run}", f"--data={TICKETS}", f"--out={tmp_path / 'sheet.csv'}"
    assert_refused(run_command("review", *arguments, check=False), "--overwrite")
    assert (tmp_path / "sheet.csv").read_text() == "my work"
