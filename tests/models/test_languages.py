"""Other languages: telling them, the flag, and an encoder with SentencePiece from training to TFLite."""

import pytest
from bare_training import TEXTS, outputs, plan_for, plan_of
from checkpoints import write_checkpoint
from conftest import TICKETS
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.encoders.lexicon import own_spellings
from tcv_keras.export.edge import EdgeModel
from tcv_keras.jobs.source import Source
from tcv_keras.plan.defaults import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from tcv_keras.text.language import find_language
from tcv_keras.text.tokens import RULE


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"language": "de"}, (MULTILINGUAL_ENCODER, "none")),
        ({"language": "de", "kb": "waren.csv"}, (MULTILINGUAL_ENCODER, "waren.csv")),
        ({"language": "en-GB"}, (DEFAULT_ENCODER, "wordnet")),
    ],
)
def test_the_language_picks_the_encoder_and_the_knowledge(settings, expected):
    plan = plan_for(**settings)
    assert (plan.settings.encoder, plan.knowledge.kb) == expected


GERMAN = ["Ich habe meine Karte verloren", "Wann kommt die Rechnung?", "Der Drucker geht nicht", "Bitte rufen Sie an"]
TITLES = ["Senior Java Developer", "Chef de Partie", "Sous Chef", "HGV Driver", "Barista", "Data Analyst"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (GERMAN, "de"),
        ([*GERMAN, *TEXTS[:4]], "de"),
        (["我的卡丢了", "打印机不工作", "发票什么时候到"], "zh"),
        (["Я потерял карту", "Принтер не работает", "Когда придёт счёт?"], "ru"),
        ([*GERMAN, *TEXTS], "en"),
        (TITLES, "en"),
        (["negative", "positive"], "en"),
        (["", "12345", "🙂"], "en"),
    ],
)
def test_the_language_is_told_from_the_texts(texts, expected):
    assert find_language(texts) == expected


@pytest.mark.parametrize(("given", "expected"), [({}, MULTILINGUAL_ENCODER), ({"language": "en"}, DEFAULT_ENCODER)])
def test_training_chooses_by_the_texts_and_says_so(given, expected, caplog):
    plan = plan_of(Source(GERMAN * 3, ["a", "b"] * 6), **given)
    assert (plan.settings.encoder, "not English" in caplog.text) == (expected, not given)


def test_a_vector_is_derived_from_a_words_own_spelling():
    assert sorted(own_spellings(["Mã thẻ, mã", "카드 card"], RULE).values()) == ["mã", "thẻ", "카드"]


def test_an_encoder_with_sentencepiece_exports_from_raw_text(tiny, tmp_path):
    settings = tiny | {"encoder": write_checkpoint(tmp_path, "xlm-roberta", TEXTS), "language": "de", "epochs": 2}
    model = tcv_keras.fit(TICKETS, out=tmp_path / "run", **settings)
    texts = [*TEXTS[:5], "", "Éé\u00a0東か ﬁ 🙂", "   the  invoice "]
    assert_exported_and_reported(model, texts)
    model.export(tmp_path / "model.tflite", quantize="none")
    edge = EdgeModel(tmp_path / "model.tflite")
    assert_allclose([edge.run(text)[0] for text in texts], outputs(model.keras_model, texts), atol=1e-4)
