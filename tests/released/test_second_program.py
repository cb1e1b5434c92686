"""A user's program, written from the manual of the second release. See README.md before changing this file.

It trains nothing, and works on the runs that the release stored.
"""

import csv
import importlib
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from released_files import unpack
from sklearn.base import clone, is_classifier

import tcv_keras

TEXTS = ["My Vellix is not working.", "Please send the receipts for Everkeep to a different address.", "zzqx", ""]
PRODUCTS = Path(__file__).parents[2] / "examples" / "products.csv"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tcv_keras.load(unpack("2/tuned", tmp_path_factory.mktemp("second")))


def test_the_estimator_takes_the_keywords_of_fit():
    classifier = clone(tcv_keras.TextClassifier(kb="examples/products.csv", vectors="none", recipe="small", epochs=2))
    assert is_classifier(classifier)
    expected = {"kb": "examples/products.csv", "vectors": "none", "recipe": "small", "epochs": 2}
    assert classifier.get_params().items() >= expected.items()


def test_predict_gives_runners_up_and_probabilities_agree(model):
    probabilities = model.predict_proba(TEXTS)
    assert probabilities.shape == (len(TEXTS), len(model.labels))
    for answer, row in zip(model.predict(TEXTS, top=3), probabilities, strict=True):
        ranked = [answer, *answer["runners_up"]]
        assert_allclose([each["probability"] for each in ranked], np.sort(row)[:-4:-1], atol=1e-4)
        if answer["text"]:  # An empty text gets no label any more, as the changelog says.
            assert [model.labels.index(each["label"]) for each in ranked] == list(np.argsort(-row)[:3])


def test_a_threshold_takes_away_only_the_label(model):
    plain, careful = model.predict(TEXTS), model.predict(TEXTS, threshold=0.5)
    assert [answer["label"] for answer in careful] == [None, "billing", None, None]
    for ours, theirs in zip(careful, plain, strict=True):
        assert ours | {"label": None, "reason": None} == theirs | {"label": None, "reason": None}


def test_review_writes_the_users_columns_and_then_its_own(model, tmp_path):
    inbox = pd.DataFrame({"id": ["a", "b", "c"], "text": ["It broke again.", "Vellix or Zephra?", "Any gnomes?"]})
    inbox.to_csv(tmp_path / "inbox.csv", index=False)
    assert model.review(tmp_path / "inbox.csv", tmp_path / "sheet.csv", count=2)["texts_to_label"] == 2
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, *rows = csv.reader(stream)
    assert (header[:7], len(rows)) == (["id", "text", "label", "suggestion", "probability", "suggestion_2", "row"], 2)


def test_update_knows_a_new_product_and_replaces_only_the_files_of_a_stored_run(model, tmp_path):
    (tmp_path / "products.csv").write_text(PRODUCTS.read_text() + "Aaxor,goods > printer\n")
    out = unpack("2/vectors", tmp_path)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(tcv_keras.InputError, match="overwrite"):
        model.update(tmp_path / "products.csv", out)
    assert (out / "vectors.txt").exists()

    updated = model.update(tmp_path / "products.csv", out, overwrite=True)
    assert "aaxor" in updated.metrics["update"]["added"]["names"]
    assert [len(each.conceptualize("My Aaxor")[0]["entities"]) for each in (model, updated)] == [0, 1]
    assert updated.predict("My Aaxor is not working.")[0]["label"] == "printing"
    assert (updated.run, updated.labels) == (out, model.labels)
    assert ((out / "notes.txt").read_text(), (out / "vectors.txt").exists()) == ("mine", False)
    # Its words are still those of the old run, so its exports must go on leaving out the rare ones.
    assert updated.config["holds_rare_words"]


def test_the_edge_model_answers_as_predict_does(tmp_path):
    from tcv_keras.export.edge import EdgeModel

    model = tcv_keras.load(unpack("2/tcv_classifier", tmp_path))
    model.export(tmp_path / "model.tflite", format="tflite", quantize="none")
    (answer,) = EdgeModel(tmp_path / "model.tflite").predict(TEXTS[:1])
    assert answer == pytest.approx(model.predict(TEXTS[0])[0], abs=1e-3)


@pytest.mark.parametrize(
    ("module", "name", "arguments"),
    [
        ("concept_attention", "ConceptAttention", (4, 6)),
        ("context", "BidirectionalGRU", (4, 3)),
        ("convolution", "ConvolutionPool", (4, [1, 2], 8)),
        ("relatedness", "RelatednessHead", (4,)),
        ("skip_gram", "SkipGram", (12, 4)),
        ("text_inference", "TextInference", (np.eye(4),)),
    ],
)
def test_a_public_layer_keeps_its_place_and_its_arguments(module, name, arguments):
    layer = getattr(importlib.import_module(f"tcv_keras.layers.{module}"), name)(*arguments)
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert type(copy) is getattr(importlib.import_module("tcv_keras.layers"), name)
    assert [weight.shape for weight in copy.weights] == [weight.shape for weight in layer.weights]
