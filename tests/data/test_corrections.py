"""Which labels are learned: corrections from review sheets, classes with odd names, and never a model's guesses."""

import csv

import pytest

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.classes import name_text
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import split_dataset
from tcv_keras.data.user_files import Columns, read_dataset, read_examples
from tcv_keras.errors import InputError
from tcv_keras.tables.names import name_words

OLD_HEADER = ["text", "label", "suggestion", "probability", "suggestion_2", "row"]
ROWS = [(f"Ticket number {number}", "ab"[number % 2]) for number in range(80)]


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
    def review(source, name, label=None):
        """Writes a sheet of the source's first row, to which a person gives the label."""
        ReviewedFile.read(source, Columns()).write(tmp_path / name, {0: ("b", 0.5, "a")})
        header, row = csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())
        return write(name, header, [row[0], label or row[1], *row[2:]])

    return review


def first_label(main, *more):
    return read_dataset(main, None, Columns(), more=more).train.labels[0][0]


def test_only_changed_rows_correct_and_a_label_can_be_changed_back(main, review):
    corrected = review(main, "1.csv", "b")
    assert first_label(main, corrected, review(main, "2.csv")) == "b"
    assert first_label(main, corrected, review(main, "3.csv", "c"), review(corrected, "4.csv")) == "c"
    assert first_label(main, corrected, review(corrected, "5.csv", "a")) == "a"


def test_a_sheet_without_a_record_of_its_labels_undoes_no_correction(main, write, caplog):
    def sheet(label):
        return write(f"{label}.csv", OLD_HEADER, (ROWS[0][0], label, "b", 0.5, "a", 2))

    assert first_label(main, sheet("b"), sheet("a")) == "b"
    assert "the corrections stay" in caplog.text
    assert first_label(main, sheet("b"), sheet("a"), sheet("c")) == "c"
    assert first_label(main, sheet("b"), write("plain.csv", ("text", "label"), ROWS[0])) == "a"


@pytest.mark.parametrize("record", [[], ["label_was"]])
def test_an_untouched_twin_does_not_undo_the_row_above_it(main, write, record):
    rows = ([ROWS[0][0], label, "b", 0.5, "a", 2, *("a" for _ in record)] for label in "ba")
    assert first_label(main, write("sheet.csv", OLD_HEADER + record, *rows)) == "b"


def test_relabelling_a_class_leaves_none_of_it_in_any_split(main, write):
    sheet = write("sheet.csv", OLD_HEADER, *((text, "c", "b", 0.5, "a", 2) for text, label in ROWS if label == "a"))
    split = split_dataset(read_dataset(main, None, Columns(), more=[sheet]))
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
