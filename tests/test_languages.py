"""Other languages: the flag, the warning, and an encoder with SentencePiece from training to TFLite."""

import pytest
from bare_training import TEXTS
from checkpoints import write_checkpoint
from conftest import TICKETS
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras import recipes
from tcv_keras.evaluation.language import warn_unless_english
from tcv_keras.export.edge import EdgeModel
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.recipes.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from tcv_keras.text.tokens import RULE
from tcv_keras.vectors.lexicon import own_spellings


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"language": "de"}, (MULTILINGUAL_ENCODER, "none")),
        ({"language": "de", "kb": "waren.csv"}, (MULTILINGUAL_ENCODER, "waren.csv")),
        ({"language": "en-GB"}, (DEFAULT_ENCODER, "wordnet")),
    ],
)
def test_the_language_picks_the_encoder_and_the_knowledge(settings, expected):
    recipe = recipes.resolve("default", "ccrcnn", **settings)
    assert (recipe.encoder, recipe.kb) == expected


@pytest.mark.parametrize(
    ("text", "language", "warns"),
    [
        ("Er hat seine Karte verloren", "en", True),
        ("Er hat seine Karte", "de", False),
        ("He lost the hat", "en", False),
    ],
)
def test_texts_that_do_not_suit_the_english_defaults_get_a_warning(text, language, warns, caplog):
    knowledge = load_knowledge_base("none").with_words(["hat", "lost"])
    warn_unless_english([text], knowledge, recipes.Recipe(language=language))
    assert ("--language" in caplog.text) == warns


def test_a_vector_is_derived_from_a_words_own_spelling():
    assert sorted(own_spellings(["Mã thẻ, mã", "카드 card"], RULE).values()) == ["mã", "thẻ", "카드"]


def test_an_encoder_with_sentencepiece_exports_from_raw_text(tiny, tmp_path):
    settings = tiny | {"encoder": write_checkpoint(tmp_path, "xlm-roberta", TEXTS), "language": "de", "epochs": 2}
    model = tcv_keras.fit(TICKETS, out=tmp_path / "run", **settings)
    texts = [*TEXTS[:5], "", "Éé\u00a0東か ﬁ 🙂", "   the  invoice "]
    assert_exported_and_reported(model, texts)
    model.export(tmp_path / "model.tflite", quantize="none")
    edge = EdgeModel(tmp_path / "model.tflite")
    assert_allclose([edge.run(text)[0] for text in texts], model.predict_proba(texts), atol=1e-4)
