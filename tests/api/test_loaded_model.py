"""A loaded model among the things that Python programs do: data frames, pickles and forks."""

import json
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import TICKETS, read_tickets
from exporting import assert_same_answers
from hypothesis import given, settings
from hypothesis import strategies as st

import tcv_keras
from tcv_keras.files.json_lines import json_line, json_pieces
from tcv_keras.text.batching import batches_by_length

TEXTS, LABELS = read_tickets()


@pytest.fixture(scope="module")
def model(classifier_run):
    return tcv_keras.load(classifier_run)


def labels_of(answers):
    return [answer["label"] for answer in answers]


def test_a_data_frame_or_a_path_is_read_as_a_file(model):
    frame = pd.read_csv(TICKETS)
    assert model.predict(frame) == model.predict(TICKETS) == model.predict(TEXTS)
    assert model.evaluate(frame) == model.evaluate(frame[["text"]], frame["label"])


def test_keywords_say_how_to_read_a_file_or_a_frame(model, tmp_path):
    frame, expected = pd.DataFrame({"first": TEXTS[:3], "second": TEXTS[3:6]}), model.predict(TEXTS[3:6])
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        frame.iloc[:1].to_excel(book, sheet_name="Archive", index=False)
        frame.to_excel(book, sheet_name="Inbox", index=False)
    assert model.predict(frame, text_column="second") == expected
    assert model.predict(tmp_path / "two.xlsx", text_column="second", sheet="Inbox") == expected
    with pytest.raises(TypeError, match="no keyword 'shet'"):
        model.predict(frame, shet="Inbox")


def test_a_missing_text_is_answered_as_an_empty_one(model):
    assert model.predict([None, np.nan, pd.NA, np.float32("nan")]) == model.predict([""] * 4)


def test_runners_up_follow_the_label_in_order(model):
    (answer,) = model.predict(TEXTS[0], top=99)
    ranked = [answer, *answer["runners_up"]]
    assert sorted(labels_of(ranked)) == sorted(model.labels)
    assert ranked == sorted(ranked, key=lambda each: -each["probability"])


def test_long_texts_among_short_ones_keep_their_order(model):
    texts = [" ".join(TEXTS[at : at + 30]) if at % 40 == 3 else text for at, text in enumerate(TEXTS)]
    mixed = model.predict(texts)
    assert [answer["text"] for answer in mixed] == texts
    places = (0, 3, 43, 199)
    assert_same_answers([mixed[at] for at in places], [model.predict(texts[at])[0] for at in places])


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.integers(0, 80) | st.integers(0, 50_000), max_size=600))
def test_padding_at_most_doubles_a_batch(lengths):
    groups = list(batches_by_length(lengths))
    assert sorted(row for rows in groups for row in rows) == list(range(len(lengths)))
    for sizes in ([lengths[row] for row in rows] for rows in groups):
        assert len(sizes) * max(sizes) <= 2 * sum(sizes) + 5000


def test_a_model_pickles_after_it_has_predicted(model):
    expected = model.predict(TEXTS[:5])
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS[:5]) == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_answers_but_refuses_what_needs_tensorflow(model):
    model.embed(TEXTS[0])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.predict, [TEXTS[0]]).get(timeout=120) == model.predict(TEXTS[0])
        with pytest.raises(tcv_keras.InputError, match="in each worker"):
            pool.apply_async(model.embed, [TEXTS[0]]).get(timeout=120)


def test_a_long_row_is_printed_in_pieces_that_make_the_same_line():
    row = {"text": "a\u2028", "entities": [{"n": n} for n in range(2500)]}
    pieces = list(json_pieces(row))
    assert len(pieces) > 3
    assert "".join(pieces) == json_line(row)
    assert json.loads("".join(pieces)) == row
