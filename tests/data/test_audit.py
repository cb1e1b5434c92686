import dataclasses
import json

import pytest

from tcv_keras.data.audit import audit, check_labels
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.errors import InputError


def labelled(labels):
    return Examples([f"text {row}" for row in range(len(labels))], [(label,) for label in labels])


def test_counts_duplicates_conflicts_and_overlap():
    train, dev = Examples(["Good", "good ", "bad"], [("y",), ("y",), ("n",)]), Examples(["BAD", "fine"], [("y",)] * 2)
    result = audit(train, Examples(["fine", "new"], [("y",), ("n",)]), dev)
    assert json.loads(json.dumps(dataclasses.asdict(result))) == {
        "train_rows": 5,
        "dev_rows": 2,
        "test_rows": 2,
        "test_wordings": 2,
        "class_counts": {"y": 4, "n": 1},
        "duplicates": 2,
        "conflicts": 1,
        "overlap": 1,
    }
    assert result.lines()[:2] == [
        "5 training rows (2 of them for development) and 2 test rows.",
        "2 classes: y 4, n 1.",
    ]


def test_a_pair_repeats_only_when_both_texts_do():
    result = audit(Examples(["a", "a", "a"], texts_b=["b", "c", "b"], scores=[1, 2, 3]), None)
    assert (result.duplicates, result.conflicts) == (1, 1)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (labelled("a" * 10), None, "only one class, 'a'"),
        (labelled("ab" * 5 + "c"), None, r"only one example \('c'\)"),
        (labelled("ab" * 2), None, "4 usable rows"),
        (labelled("ab" * 5), labelled("az"), r"training lacks \('z'\)"),
        (Examples(["a"] * 10, texts_b=["b"] * 10, scores=[3.0] * 10), None, "every score is 3"),
    ],
)
def test_data_that_cannot_be_trained_on(train, test, message):
    with pytest.raises(InputError, match=message):
        check_labels(Dataset("tickets", train, test=test))


def test_sound_data_passes():
    check_labels(Dataset("tickets", labelled("ab" * 5), test=labelled("a")))
    check_labels(Dataset("texts", Examples(["a"] * 10)))
