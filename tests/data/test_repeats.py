"""No score rests on a near copy of a learned text, unless it recurs in a random sample of real traffic."""

import dataclasses
import itertools

import numpy as np
import pytest
from bare_training import LABELS, ROWS, TEXTS

from tcv_keras.data.audit import audit, check_labels
from tcv_keras.data.checked import with_checked
from tcv_keras.data.examples import Dataset, Examples, LabelledFile
from tcv_keras.data.repeats import without_repeats
from tcv_keras.data.splits import folds_by_text, is_few_wordings_repeated, split_dataset
from tcv_keras.errors import InputError
from tcv_keras.inference.review import with_peers
from tcv_keras.jobs.compare import paired_test

# Row `at` is a copy of the text `at % 60`.
COPIES = Examples([f"Ticket {at}: {TEXTS[at % 60]}" for at in range(240)], [(LABELS[at % 60],) for at in range(240)])


def wordings(examples):
    return {text.partition(": ")[2] for text in examples.texts}


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"folds": 3, "fold": 2}, {"train_size": 100}, {"per_class": 20}])
@pytest.mark.parametrize("first_file_rows", [None, 60])
def test_near_copies_stay_on_one_side_of_every_cut(options, first_file_rows):
    split = split_dataset(Dataset("copies", COPIES, grows=True, first_file_rows=first_file_rows), **options)
    for one, other in itertools.combinations((split.train, split.dev, split.test), 2):
        assert one and other and not wordings(one) & wordings(other)
    assert audit(split.train, split.test).test_wordings == len(split.test) / 4


def test_near_copies_share_a_fold():
    folds = folds_by_text(COPIES.texts, 5).reshape(4, 60)
    assert (folds == folds[0]).all()
    assert np.bincount(folds[0]).tolist() == [12] * 5


def test_texts_without_copies_are_cut_like_a_benchmarks():
    own, benchmark = (split_dataset(Dataset("d", ROWS, grows=grows), folds=5) for grows in (True, False))
    assert (own.train, own.dev, own.test) == (benchmark.train, benchmark.dev, benchmark.test)


def test_only_copies_of_a_few_texts_are_cross_validated_unasked():
    assert is_few_wordings_repeated(Dataset("d", COPIES, grows=True))
    assert not is_few_wordings_repeated(Dataset("d", COPIES, test=ROWS, grows=True))
    for rows in (COPIES.take(range(70)), ROWS.joined(ROWS), COPIES.take([0, 1] * 20)):
        assert not is_few_wordings_repeated(Dataset("d", rows, grows=True))


def test_one_wording_is_still_trained_on(caplog):
    rows = Examples([f"The display shows error {at}" for at in range(40)], [("a",), ("b",)] * 20)
    assert split_dataset(Dataset("codes", rows, grows=True)).test
    assert "its scores are of near copies" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_a_wording_with_half_the_rows_is_not_set_aside_for_development(seed):
    rows = Examples([f"The lamp is {('red', 'blue')[at % 2]} {at}" for at in range(24)], [("a",)] * 12 + [("b",)] * 12)
    assert len(split_dataset(Dataset("d", rows, test=ROWS, grows=True), seed=seed).dev) == 2


def test_a_test_file_loses_its_near_copies_but_a_benchmark_keeps_them():
    dataset = Dataset("d", COPIES.take(range(50)), test=COPIES.take(range(60, 120)), grows=True)
    assert without_repeats(dataset).test == COPIES.take(range(110, 120))
    assert without_repeats(dataclasses.replace(dataset, grows=False)).test == dataset.test


def checked(rows):
    dataset = with_checked(Dataset("d", ROWS.take(range(100)), grows=True), LabelledFile("checked.csv", rows, {}))
    return without_repeats(dataset)


def test_a_checked_sample_keeps_its_repeats_unless_it_is_the_training_file():
    rows = ROWS.take([*range(90, 110), 105, 105])
    assert checked(rows).test == rows
    assert checked(rows).notes[-1].endswith("count because traffic repeats itself: 10.")
    with pytest.raises(InputError, match="Every test text is also in d"):
        checked(ROWS.take(range(20)))


def test_a_class_that_only_the_checked_sample_has_is_kept_and_named():
    dataset = checked(ROWS.take(range(100, 110)).joined(Examples(["Cancel it", "Pay"], [("sales",), ("BILLING",)])))
    check_labels(dataset)
    assert dataset.test.labels[-2:] == [("sales",), ("billing",)]
    assert dataset.notes[-1].startswith("New classes") and dataset.notes[-1].endswith(": 'sales'.")


def test_near_copies_do_not_vouch_for_each_others_label():
    texts = ["the printer jams", "a printer jammed", "my invoice is wrong", "a wrong invoice", "invoice missing"]
    texts += [f"Ticket {at}: my printer jams again" for at in range(4)]
    opinions = with_peers(texts, np.eye(2)[[0, 0, *[1] * 7]], np.full((9, 2), 0.5))
    assert (opinions[5:, 0] > 0.9).all()


def test_copies_of_one_fixed_text_do_not_make_a_run_better():
    rows = np.arange(60)
    apart, together = (paired_test(rows >= 6, rows >= 0, groups) for groups in (rows, rows // 6))
    assert (apart["verdict"], together["verdict"], together["gain"]) == ("better", "too_few_texts", 0.1)
    assert together["interval"][0] < 0 < apart["interval"][0]
