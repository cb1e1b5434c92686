"""CCRCNN over an encoder's states, on a tiny encoder: what its answer rests on, its exports and its update."""

import numpy as np
import pytest
import tensorflow as tf
from bare_training import TEXTS, outputs, train
from conftest import PRODUCTS, TICKETS
from exporting import assert_same_answers
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.export.edge import EdgeModel
from tcv_keras.models import CCRCNN

# Attention has something to choose only if a product has several concepts.
LIST = PRODUCTS.read_text() + "".join(f"{row.split(',')[0]},ware\n" for row in PRODUCTS.read_text().splitlines()[1:])
ASKED = ["My Vellix is not working.", "", "“Naïve” — 東京 🙂", "word " * 300, *TEXTS[:8]]


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ccrcnn")
    (folder / "list.csv").write_text(LIST)
    settings = tiny | {"model": "ccrcnn", "kb": folder / "list.csv", "epochs": 8, "learning_rate": 5e-3}
    return tcv_keras.fit(TICKETS, out=folder / "run", **settings)


def test_it_learns_and_tunes_its_encoder(model, tiny):
    assert (type(model.keras_model), model.config["recipe"]) == (CCRCNN, "default")
    assert model.metrics["test"]["accuracy"] >= 0.7
    before, after = Checkpoint(tiny["encoder"]).transformer(), model.keras_model.encoder.transformer
    assert np.abs(after.blocks[-1].query.kernel - before.blocks[-1].query.kernel).max() > 1e-3


def test_the_answer_rests_on_the_gru_and_the_attention_and_only_a_list_goes_round_the_cnn(model):
    network, texts = model.keras_model.replace(ancestors=[]), TEXTS[:20]
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.math.log(network(tf.constant(texts))[:, 0]))
    gradients = tape.gradient(loss, [network.context.recurrent_kernel, network.attention.kernel])
    assert all(np.abs(gradient).max() > 1e-6 for gradient in gradients)

    assert np.ptp(outputs(network, texts), axis=0).max() > 0.5
    network.convolution.set_weights([0 * weight for weight in network.convolution.get_weights()])
    assert_allclose(np.ptp(outputs(network, texts), axis=0), 0, atol=1e-6)


def test_a_product_that_no_text_names_is_routed(model):
    answers = model.predict([f"My {name} is not working." for name in ("Vellix", "Zephra")])
    assert [answer["label"] for answer in answers] == ["printing", "phones"]


def test_the_exports_answer_as_the_model_does(model, tmp_path):
    assert_exported_and_reported(model, ASKED)
    file = EdgeModel(model.export(tmp_path / "model.tflite")["path"])
    assert_same_answers(file.predict(ASKED), model.predict(ASKED))
    in_floats = EdgeModel(model.export(tmp_path / "floats.tflite", quantize="none")["path"])
    assert_allclose([in_floats.run(text)[0] for text in ASKED], outputs(model.keras_model, ASKED), atol=1e-4)


def test_an_update_adds_a_product(model, tmp_path, no_exports):
    (tmp_path / "more.csv").write_text(LIST + "Orvane,printer\n")
    updated = model.update(kb=tmp_path / "more.csv", out=tmp_path / "run")
    assert [entity["text"] for entity in updated.predict(["My Orvane broke."])[0]["entities"]] == ["Orvane"]
    assert_allclose(outputs(updated.keras_model, TEXTS[:20]), outputs(model.keras_model, TEXTS[:20]), atol=1e-5)


def test_it_trains_over_an_encoder_that_stays_as_it_is(tiny):
    network, history = train(model="ccrcnn", tune_encoder=False, epochs=3, ngrams=True, **tiny)
    assert not network.encoder.trainable_variables
    assert history[-1]["train_loss"] < history[0]["train_loss"]
