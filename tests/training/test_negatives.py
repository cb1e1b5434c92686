"""Made-up texts of no class, and what a model that has learned them answers."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.layers.class_scores import Calibration
from tcv_keras.scoring.task import Classes
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.training.encoder.negatives import TextMaker, losses_with_none, none_logit

TEXTS, TARGETS = ["my printer jams", "my phone froze"], np.eye(2)


def maker(texts=TEXTS, vocabulary=("the", "mist", "pine", "ünter", "мост"), is_english=True):
    return TextMaker(texts, TARGETS, vocabulary, is_english, seed=0)


def test_a_corrupted_text_keeps_the_words_that_the_classes_share_and_gets_words_of_their_script():
    made = {tuple(maker().corrupted(TEXTS[0]).split()), *(tuple(maker().corrupted(text).split()) for text in TEXTS)}
    assert all(words[0] == "my" and len({"mist", "pine"} & set(words)) == 1 for words in made)


def test_a_greeting_that_is_one_of_the_users_classes_is_no_negative():
    own = maker()
    count = len(own.pleasantries())
    assert "Thanks" in own.negatives(3000, [False] * count)
    assert "Thanks" not in own.negatives(3000, [True] * count)


def test_a_greeted_text_is_whole_and_another_language_gets_no_english_requests():
    own = maker()
    greeted = [own.greeted(TEXTS[0]) for _ in range(100)]
    assert all(TEXTS[0] in text for text in greeted) and 40 < greeted.count(TEXTS[0]) < 80
    for is_english in (True, False):
        own = maker(is_english=is_english)
        assert any("how do I" in text for text in own.negatives(500, [False] * len(own.pleasantries()))) == is_english


def test_a_row_without_a_class_competes_with_a_constant_logit_and_not_with_the_users_own_label_for_none():
    logits, targets = tf.constant([[5.0, 5.0]] * 2), tf.constant([[1.0, 0.0], [0.0, 0.0]])
    assert_allclose(losses_with_none(Classes(("a", "b")), targets, logits), np.log([3, 3]), atol=1e-5)
    assert_allclose(losses_with_none(Classes((NO_CLASS, "b")), targets, logits), np.log([3, 2]), atol=1e-5)


def test_the_probability_of_none_is_shared_among_the_classes():
    # The highest logit equals that of none, so half of the probability is shared, and half is split 3 to 1.
    scores = tf.constant([[[4.0, 4 - np.log(3)]]], tf.float32)
    assert_allclose(Calibration(1, none_logit=4.0)(scores, tf.constant([True])), [[0.625, 0.375]], atol=1e-5)


def test_none_gives_way_where_held_out_texts_fit_no_class_well():
    assert (none_logit(np.full((20, 2), 9.0)), none_logit(np.full((20, 2), 1.0))) == (4, -1)


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run"])
def test_a_quote_counts_only_if_the_senders_own_words_say_too_little(run, request):
    quote, own = "\n\nOn Monday, Ann wrote:\n> My Zephra is not working.", "My Vellix is not working."
    texts = [own + quote, "Zzqx?" + quote, f"Hello,\n\nThanks.\n\n{own}\n\nKind regards,\nAnn Example"]
    answers = tcv_keras.load(request.getfixturevalue(run)).predict(texts)
    found = [(answer["label"], answer["paragraph"]["quoted"]) for answer in answers]
    assert found == [("printing", False), ("phones", True), ("printing", False)]
    assert [entity["name"] for entity in answers[0]["entities"]] == ["Vellix", "Zephra"]
