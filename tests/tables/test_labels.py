"""Labels in the shapes that people have them, in Python and in files."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from tcv_keras.data.audit import check_labels
from tcv_keras.data.examples import Examples
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import Split
from tcv_keras.data.user_files import Columns, read_dataset, read_examples
from tcv_keras.errors import InputError
from tcv_keras.scoring.task import Classes, task_of
from tcv_keras.tables.labels import split_labels

TEXTS = [f"The printer jams on page {page}" for page in range(12)]
MATRIX = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 1]] * 3)
NAMES = ["bill", "bug", "urgent"]
NAMED = [("bill",), ("bug", "urgent"), (), ("bill", "urgent")] * 3
NUMBERED = [("0",), ("1", "2"), (), ("0", "2")] * 3
SCORES = [dict(zip(NAMES, row, strict=True)) for row in (0.8 * MATRIX + 0.1).tolist()]


def in_lists(labels):
    return dataset_from_lists(
        TEXTS[: np.shape(labels)[0] if hasattr(labels, "shape") else len(labels)], labels
    ).train.labels


def in_file(tmp_path, columns, name="a.csv", **choices):
    frame = pd.DataFrame({"text": TEXTS} | columns)
    if name.endswith(".csv"):
        frame.to_csv(tmp_path / name, index=False)
    else:
        frame.to_json(tmp_path / name, orient="records", lines=True)
    return read_dataset(str(tmp_path / name), None, Columns(**choices)).train.labels


@pytest.mark.parametrize(
    "make", [np.array, np.ndarray.tolist, np.bool_, np.float32, scipy.sparse.csr_matrix, pd.DataFrame]
)
def test_a_matrix_has_a_class_for_each_column(make):
    assert in_lists(make(MATRIX)) == NUMBERED


@pytest.mark.parametrize("labels", [pd.DataFrame(MATRIX, columns=NAMES), pl.DataFrame(MATRIX, NAMES), SCORES])
def test_named_columns_and_dicts_of_scores_name_the_classes(labels):
    assert in_lists(labels) == NAMED


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.eye(3, dtype=int)[[2, 0]], [("2",), ("0",)]),
        (np.array([[1], [0]]), [("1",), ("0",)]),
        (pd.DataFrame({"team": ["a", "b"]}), [("a",), ("b",)]),
        ([[0, 1], [1]], [("0", "1"), ("1",)]),
        ([[0, 2], [1, 2]], [("0", "2"), ("1", "2")]),
        ([b"pet", np.bytes_(b"car")], [("pet",), ("car",)]),
        (pa.chunked_array([["a"], ["b"]]), [("a",), ("b",)]),
        (pa.array([["a", "b"], []]), [("a", "b"), ()]),
        (np.float32([0.1, 2]), [("0.1",), ("2",)]),
        (["10", "10,000", "10.000", "10.0"], [("10",), ("10,000",), ("10.000",), ("10",)]),
    ],
)
def test_other_labels_in_lists(labels, expected):
    assert in_lists(labels) == expected


@pytest.mark.parametrize("missing", [None, pd.NA, pd.NaT, np.float32("nan"), np.float16("nan"), pa.scalar(None), b""])
def test_a_missing_label_is_no_class(missing):
    with pytest.raises(InputError, match="Label 2 is missing"):
        in_lists(["a", missing])


def test_a_missing_text_is_set_aside_with_its_label():
    dataset = dataset_from_lists(pd.Series(["x", None, "y"], dtype="string"), ["a", "b", "c"])
    assert dataset.train == Examples(["x", "y"], [("a",), ("c",)])
    assert dataset.notes == ("Items set aside for having no text: 1.",)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (MATRIX.tolist(), NUMBERED),
        (list(MATRIX.astype(float)), NUMBERED),
        (list(MATRIX.astype(bool)), NUMBERED),
        (SCORES, NAMED),
        ([list(row) for row in NAMED], NAMED),
        ([np.array(row) for row in NAMED], NAMED),
    ],
)
def test_cells_with_several_labels(tmp_path, name, cells, expected):
    assert in_file(tmp_path, {"labels": cells}, name) == expected


@pytest.mark.parametrize("marks", [(0, 1), (0.0, 1.0), (False, True), ("no", "Yes"), ("", "x")])
@pytest.mark.parametrize("choice", [None, "bill,bug,urgent"])
def test_a_file_with_a_column_for_each_class(tmp_path, marks, choice):
    columns = {"id": range(12)} | {name: [marks[at] for at in row] for name, row in zip(NAMES, MATRIX.T, strict=True)}
    assert in_file(tmp_path, columns, label=choice) == NAMED


def test_flags_beside_a_label_are_not_classes(tmp_path):
    flags = dict(zip(NAMES, MATRIX.T, strict=True))
    assert in_file(tmp_path, flags | {"category": list("ab" * 6)}) == [("a",), ("b",)] * 6
    with pytest.raises(InputError, match="--label_column"):
        in_file(tmp_path, flags | {"team": list("ab" * 6)})


@pytest.mark.parametrize("choice", [None, "a,b"])
def test_a_class_column_with_something_else_in_it_names_the_line(tmp_path, choice):
    with pytest.raises(InputError, match="line 13: the class 'b' has '7'"):
        in_file(tmp_path, {"a": [0, 1] * 6, "b": [1] * 11 + [7]}, label=choice)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a b'\n 'c']", ("a b", "c")),
        ("""["it's" 'c']""", ("it's", "c")),
        ("[np.str_('a'), np.str_('b')]", ("a", "b")),
        ("('a', 'b')", ("a", "b")),
        ("{'a', 'b'}", ("a", "b")),
        ("[3 12]", ("3", "12")),
        ("['a', nan]", ("a",)),
        ("(0, 10]", ("(0, 10]",)),
        ("[0, 10)", ("[0, 10)",)),
        ("[urgent]", ("urgent",)),
        ("<NA>", ()),
    ],
)
def test_cells_as_python_prints_them(cell, expected):
    assert split_labels(cell, None) == expected


def test_thousands_are_classes_of_their_own_and_need_no_separator(tmp_path, caplog):
    assert set(in_file(tmp_path, {"label": ["10", "10,000", "500"] * 4})) == {("10",), ("10,000",), ("500",)}
    assert not caplog.messages


def test_an_empty_list_is_unlabelled_unless_texts_have_several_labels(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join(json.dumps({"text": "x", "label": row}) for row in (["a"], [], None, ["b"])))
    assert read_examples(str(path), Columns()).labels == [("a",), ("b",)]
    assert read_examples(str(path), Columns(), several_labels=True).labels == [("a",), (), ("b",)]


@pytest.mark.parametrize(
    ("labels", "message"), [([["all", "a"], ["all"]] * 6, "every row has the label 'all'"), ([[]] * 12, "no text with")]
)
def test_labels_that_tell_nothing_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        check_labels(dataset_from_lists(TEXTS, labels))


def test_a_test_row_with_two_labels_does_not_decide_the_task():
    train = Examples(TEXTS[:2], [("a",), ("b",)])
    assert task_of(Split(train, train, Examples(["x"], [("a", "b")]))) == Classes(("a", "b"))
