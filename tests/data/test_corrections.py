"""Which labels are learned: corrections from review sheets, classes with odd names, and never a model's guesses."""

import csv

import pytest

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.classes import name_text
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import split_dataset
from tcv_keras.data.user_files import Columns, read_dataset, read_examples
from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source
from tcv_keras.tables.names import name_words

OLD_HEADER = ["text", "label", "suggestion", "probability", "suggestion_2", "row"]
HEADER = ("text", "label")
ROWS = [(f"Item {number}", "ab"[number % 2]) for number in range(80)]
TWINS = [("Not working.", "a"), ("Not working.", "b"), ("Not working.", "a"), ("=It hums", "a"), ("It sucks", "b")]


@pytest.fixture
def write(tmp_path):
    def write(name, *rows):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(rows)
        return str(tmp_path / name)

    return write


@pytest.fixture
def main(write):
    return write("main.csv", ("text", "label"), *ROWS)


@pytest.fixture
def review(tmp_path, write):
    def review(source, name, labels):
        """Writes a sheet of the rows that `labels` names, to which a person gives those labels. None leaves one."""
        ReviewedFile.read(source, Columns()).write(tmp_path / name, dict.fromkeys(labels, ("b", 0.5, "a")))
        header, *rows = csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())
        edited = ([row[0], label or row[1], *row[2:]] for row, label in zip(rows, labels.values(), strict=True))
        return write(name, header, *edited)

    return review


def labels_of(examples):
    return "".join(label for (label,) in examples.labels)


def first_label(main, *more):
    return labels_of(Source(main, more_data=more).read().train)[0]


def test_only_changed_rows_correct_and_a_label_can_be_changed_back(main, review):
    corrected, untouched = review(main, "1.csv", {0: "b"}), review(main, "2.csv", {0: None})
    assert first_label(main, corrected, untouched) == "b"
    assert first_label(main, corrected, review(main, "3.csv", {0: "c"}), review(corrected, "4.csv", {0: None})) == "c"
    assert first_label(main, corrected, review(corrected, "5.csv", {0: "a"})) == "a"


def test_a_sheet_without_a_record_of_its_labels_undoes_no_correction(main, write):
    def sheet(label):
        return write(f"{label}.csv", OLD_HEADER, (ROWS[0][0], label, "b", 0.5, "a", 2))

    assert first_label(main, sheet("b"), sheet("a")) == "b"
    assert first_label(main, sheet("b"), sheet("a"), sheet("c")) == "c"


def test_a_sheet_corrects_only_the_rows_that_it_was_drawn_from(write, review):
    main, second = write("main.csv", HEADER, *TWINS), write("second.csv", HEADER, ("Toner", "c"), *TWINS[:2])
    inbox = write("inbox.csv", ["text"], [TWINS[0][0]])

    def labels(*more):
        return labels_of(Source(main, more_data=more).read().train)

    assert labels(review(main, "1.csv", {2: "c", 1: None})) == "abcab"
    assert labels(second, review(second, "2.csv", {0: None, 1: "b"})) == "abaab" + "cbb"
    assert labels(review(inbox, "3.csv", {0: "c"})) == "abaab" + "c"
    assert labels(review(second, "4.csv", {0: None, 1: "b"})) == "abaab" + "cb"  # Its own file is not given.


def test_a_sheet_finds_its_rows_after_they_have_been_moved_or_relabelled(write, review):
    sheet = review(write("main.csv", HEADER, *TWINS), "sheet.csv", {1: "c", 3: "c", 4: None})
    moved = write("moved.csv", HEADER, ("New", "a"), *TWINS)
    assert labels_of(Source(moved, more_data=[sheet]).read().train) == "a" + "acacb"
    relabelled = write("relabelled.csv", HEADER, *TWINS[:4], (TWINS[4][0], "a"))
    assert labels_of(Source(relabelled, more_data=[sheet]).read().train) == "acaca"


def test_another_file_adds_rows_and_corrections_replace_by_text(write):
    main, later = write("main.csv", HEADER, *TWINS), write("later.csv", HEADER, ("not  WORKING.", "C"), ("New", "A"))
    assert labels_of(Source(main, more_data=[later]).read().train) == "abaab" + "Ca"
    corrected = Source(main, corrections=later).read()
    assert labels_of(corrected.train) == "CCCab" + "a"
    assert corrected.notes == ("later.csv: rows added: 1; earlier labels corrected: 3.",)
    with pytest.raises(InputError, match=r"line 2 and main\.csv, line 3 correct one text in two ways"):
        Source(later, corrections=main).read()


def test_no_correction_changes_a_test_file_or_brings_its_rows_into_training(main, write, review, caplog):
    test = write("test.csv", HEADER, *TWINS[2:])
    sheet = review(test, "sheet.csv", {0: "b", 1: None})
    for how in ({"more_data": [sheet]}, {"corrections": sheet}):
        caplog.clear()
        dataset = Source(main, test_data=test, **how).read()
        assert (labels_of(dataset.test), len(dataset.train)) == ("aab", len(ROWS))
        assert "corrections of test rows, which count only if you make them in that file: 1." in caplog.text


def test_a_message_of_the_checked_sample_stays_out_of_training(main, write, review):
    inbox = write("inbox.csv", ["text"], *([f"Message {letter}"] for letter in "abcdefghijkla"))
    checked = review(inbox, "checked.csv", dict.fromkeys(range(10), "a"))
    sheets = [review(inbox, "1.csv", {1: "a", 11: "b", 12: "b"}), review(checked, "2.csv", {2: "b"})]
    dataset = Source(main, checked=checked, more_data=sheets).read()
    assert list(dataset.train.texts[len(ROWS) :]) == ["Message l", "Message a"]  # The last is a second message.
    assert labels_of(dataset.test) == "aab" + 7 * "a"
    assert "2.csv: corrected labels that are in the checked sample: 1." in dataset.notes


def test_relabelling_a_class_leaves_none_of_it_in_any_split(main, review):
    sheet = review(main, "sheet.csv", dict.fromkeys(range(0, len(ROWS), 2), "c"))
    split = split_dataset(Source(main, more_data=[sheet]).read())
    assert set(split.train.labels) == set(split.dev.labels) == set(split.test.labels) == {("b",), ("c",)}


@pytest.mark.parametrize("name", ["label", "predicted_label", "suggestion"])
def test_a_models_guesses_are_learned_only_when_named(write, caplog, name):
    routed = write("routed.csv", ("text", name, "probability"), *((*row, at / 80) for at, row in enumerate(ROWS)))
    with pytest.raises(InputError, match=r"a model's guesses.*--label_column"):
        read_dataset(routed, None, Columns())
    assert len(read_dataset(routed, None, Columns(label=name)).train) == len(ROWS)
    assert "a model's guesses" in caplog.text


@pytest.mark.parametrize("name", ["N/A", "None", "null", "nan"])
def test_a_class_may_be_named_like_a_missing_value(write, caplog, name):
    frame = {"text": list("abcde"), "label": [name, "x", None, float("nan"), "#N/A"]}
    file = write("a.csv", ("text", "label"), *zip("abcde", [name, "x", "", "", "#N/A"], strict=True))
    for source in (frame, file):
        caplog.clear()
        assert read_dataset(source, None, Columns(label_separator="/")).train.labels[1:] == [("x",)]
        assert read_examples(source, Columns()).labels == [(name,), ("x",)]
        assert "3 rows set aside for having no label" in caplog.text
        assert (f"{name!r} is read as a class" in caplog.text) == (name != "None")
    assert dataset_from_lists(["a", "b", None], [name, "x", "x"]).train.labels == [(name,), ("x",)]
    assert "Items set aside for having no text: 1." in caplog.text


@pytest.mark.parametrize("name", ["c", "c++", "c#", "a+", "a-", "-1", "<18", "शिकायत", "ร้องเรียน", "f# help", "👍"])
def test_a_class_name_keeps_its_signs_and_marks(name):
    assert name_text(name.upper()) == name


@pytest.mark.parametrize("name", ["card_arrival", "cardArrival", "card-arrival", "Card - arrival", "card.arrival?"])
def test_a_class_name_is_read_as_words(name):
    assert name_text(name) == "card arrival"


def test_column_names_keep_their_marks_and_signs():
    assert name_words("ग्राहक_संदेश") == ["ग्राहक", "संदेश"]
    frame = {"text": ["a", "b"], "C": [1, 0], "C++": [0, 1], "C#": [1, 1]}
    columns = Columns(trained={"label": "C", "label 2": "C++", "label 3": "C#"})
    assert read_examples(frame, columns).labels == [("C", "C#"), ("C++", "C#")]
