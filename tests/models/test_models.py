"""What every model and layer promises, and what training must achieve on the example."""

import csv
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS, accuracy, outputs, train
from conftest import PRODUCTS, TICKETS
from gensim.models import KeyedVectors
from numpy.testing import assert_allclose, assert_array_equal

import tcv_keras
from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.data.splits import Split
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.concept_attention import ConceptAttention
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.convolution import ConvolutionPool
from tcv_keras.layers.relatedness import RelatednessHead
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.models.tcv_heads import DocumentClassifier
from tcv_keras.plan.planner import Plan
from tcv_keras.text.tokens import normal_forms

MIXED = [TEXTS[0], "", "Pelix", " ".join(TEXTS[:12]), "zzqx 🙂", TEXTS[1]]
NOTHING_KNOWN = ["", " \t", "zzqx vvkj", "🙂🙂", "?!"]
TEAMS = {"phone": "phones", "speaker": "audio", "printer": "printing", "router": "network", "subscription": "billing"}
SMALL_CNN = {"kb": "none", "epochs": 4, "learning_rate": 0.01, "filters": 16, "projection": 32}


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


@pytest.fixture(scope="module")
def classifier(classifier_run):
    return tcv_keras.load(classifier_run)


@pytest.fixture(scope="module")
def vectors(vector_run):
    return tcv_keras.load(vector_run)


@pytest.fixture(scope="module")
def pairs(pair_run):
    return tcv_keras.load(pair_run)


@pytest.fixture(scope="module")
def documents(vectors):
    model = DocumentClassifier(vectors.keras_model, ["a", "b", "c"])
    model.output_layer.kernel.assign(np.random.default_rng(0).normal(size=model.output_layer.kernel.shape))
    model.calibration.factors.assign([0.5])
    return model


@pytest.fixture(scope="module")
def plain_cnn():
    return train(**SMALL_CNN)[0]


@pytest.fixture
def model(request):
    found = request.getfixturevalue(request.param)
    return getattr(found, "keras_model", found)


every_model = pytest.mark.parametrize("model", ["classifier", "vectors", "pairs", "documents"], indirect=True)


@every_model
def test_a_text_gets_the_same_result_alone_and_in_a_batch(model):
    together = outputs(model, MIXED)
    assert np.isfinite(together).all()
    assert not np.allclose(together[0], together[-1], atol=1e-4)
    assert_allclose(np.concatenate([outputs(model, [text]) for text in MIXED]), together, atol=1e-5)


@every_model
def test_a_model_survives_saving_and_loading(model, tmp_path):
    copy = reloaded(model, tmp_path)
    assert type(copy) is type(model)
    assert_array_equal(outputs(copy, MIXED), outputs(model, MIXED))


@every_model
def test_a_model_can_be_part_of_a_functional_model(model):
    inputs = [keras.Input((), dtype="string") for _ in model.text_inputs]
    outer = keras.Model(inputs, model(inputs if len(inputs) > 1 else inputs[0]))
    found = outer([tf.constant(MIXED), tf.constant([TEXTS[2]] * len(MIXED))][: len(inputs)])
    assert outer.output_shape == (None, *found.shape[1:])
    assert_array_equal(found, outputs(model, MIXED))


@pytest.mark.parametrize("model", ["classifier", "documents"], indirect=True)
def test_a_text_with_nothing_known_gets_no_confident_label(model):
    assert_allclose(outputs(model, NOTHING_KNOWN), 1 / len(model.labels), atol=0.02)
    assert outputs(model, TEXTS[:20]).max() > 0.9


def test_a_text_with_nothing_known_gets_a_zero_vector(vectors):
    assert not vectors.embed(NOTHING_KNOWN).any()
    assert_allclose(np.linalg.norm(vectors.embed(TEXTS[:20]), axis=1), 1, atol=1e-5)


def test_the_text_vector_uses_all_of_a_long_text(vectors):
    filler = "zzqx " * 30_000
    long, short, start = vectors.embed([f"{TEXTS[0]} {filler} {TEXTS[1]}", f"{TEXTS[0]} zzqx {TEXTS[1]}", TEXTS[0]])
    assert_allclose(long, short, atol=1e-5)
    assert long @ start < 0.95


def test_a_pair_scores_the_same_in_either_order(pairs):
    rows = list(zip(TEXTS[:30], TEXTS[30:60], strict=True))
    scores = [answer["score"] for answer in pairs.predict(rows)]
    assert scores == [answer["score"] for answer in pairs.predict([row[::-1] for row in rows])]
    assert 1 <= min(scores) < max(scores) <= 5


def test_a_pair_with_nothing_known_gets_the_lowest_score(pairs):
    assert [answer["score"] for answer in pairs.predict([("zzqx", "vvkj"), ("", ""), (TEXTS[0], "🙂")])] == [1, 1, 1]


def test_evaluate_takes_a_file_or_lists_and_no_method_takes_a_dict_of_texts(classifier):
    assert classifier.evaluate(TICKETS) == classifier.evaluate(TEXTS, LABELS)
    for method in (classifier.predict, classifier.embed, classifier.evaluate, tcv_keras.fit):
        with pytest.raises(tcv_keras.InputError, match="not a table"):
            method(dict(zip(TEXTS, LABELS, strict=True)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epochs": "5"}, "epochs takes a value like 0"), ({"text_column": "body"}, "no column 'body'")],
)
def test_fit_checks_its_keywords(settings, message):
    with pytest.raises(tcv_keras.InputError, match=message):
        tcv_keras.fit(TICKETS, **settings)


def test_layers_work_in_a_users_own_classifier(tmp_path):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    conceptualizer = Conceptualizer(load_knowledge_base(str(PRODUCTS)), top_concepts=2)

    def table(size, width, tunable):
        return VectorTable(np.arange(size), np.pad(rng.normal(size=(size - 1, width)), [(1, 0), (0, 0)]), tunable)

    text = keras.Input((), dtype="string")
    ids = conceptualizer(text)
    words = table(conceptualizer.vocabulary_size, 4, tunable=True)(ids["words"])
    concepts = table(conceptualizer.concept_count + 1, 6, tunable=False)(ids["concepts"])
    relevant, _ = ConceptAttention(4, 6)(words, concepts, ids["concepts"] > 0)
    pooled = ConvolutionPool(10, [1, 2], 8)(keras.layers.Concatenate()([words, relevant]), ids["words"] > 0)
    own = keras.Model(text, keras.layers.Dense(5, activation="softmax")(pooled))
    own.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    batch = tf.data.Dataset.from_tensors((TEXTS, np.unique(LABELS, return_inverse=True)[1]))
    losses = own.fit(batch, epochs=15, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert_array_equal(reloaded(own, tmp_path)(tf.constant(MIXED)), own(tf.constant(MIXED)))


def test_layers_work_in_a_users_own_pair_model(tmp_path):
    rng = np.random.default_rng(0)
    inference = TextInference(rng.normal(size=(20, 4)), steps=3, l2=2.0)
    means = [keras.Input((4,)), keras.Input((4,))]
    own = keras.Model(means, RelatednessHead(4, projection=3, hidden=2, dropout=0.1)(*map(inference, means)))
    batch = list(rng.normal(size=(2, 7, 4)))
    assert own.output_shape == (None, 5)
    assert_array_equal(reloaded(own, tmp_path)(batch), own(batch))


def test_skip_gram_works_in_a_users_own_model(tmp_path):
    rng = np.random.default_rng(0)
    layer = SkipGram(12, 4, window=2, loss="negative_sampling", cbow=True)
    layer.outputs.assign(rng.normal(size=(12, 4)))
    batch = [
        tf.constant(rng.integers(1, top, shape), tf.int32) for top, shape in [(12, (2, 6)), (2, (2, 6)), (12, (1, 5))]
    ]
    inputs = [keras.Input(batch_shape=part.shape, dtype="int32") for part in batch]
    own = keras.Model(inputs, layer(*inputs))
    assert float(reloaded(own, tmp_path)(batch)) == float(layer(*batch)) > 0


def test_a_product_that_no_ticket_names_is_classified_by_its_concept(classifier, plain_cnn):
    seen = " ".join(TEXTS).lower()
    with PRODUCTS.open(encoding="utf-8", newline="") as stream:
        unseen = [row for row in csv.DictReader(stream) if row["product"].lower() not in seen]
    texts, teams = (
        [f"My {row['product']} is not working." for row in unseen],
        [TEAMS[row["category"]] for row in unseen],
    )
    assert len(texts) == 10
    assert [answer["label"] for answer in classifier.predict(texts)] == teams
    assert accuracy(plain_cnn, TEXTS, LABELS) > 0.8, "The control must have learned the tickets that it saw."
    assert accuracy(plain_cnn, texts, teams) <= 0.6


def test_with_few_texts_concepts_count_double_only_for_a_word_without_a_vector(classifier):
    model = classifier.keras_model
    features = model.features(model.conceptualizer.read(tf.constant(["Pelix Zephra"])))  # No ticket names the second.
    own = model.word_vectors(features["words"])[0].numpy()
    single, doubled = (each.attend(features)[0][0] - own for each in (model.replace(stand_in_weight=1), model))
    assert own.any(axis=1).tolist()[:2] == [True, False]
    assert np.abs(single[:2]).max(axis=1).all()
    assert_allclose(doubled[:2], single[:2] * np.array([[1], [2]]), atol=1e-6)


def test_removing_the_top_ranked_words_hurts_more_than_removing_random_ones(classifier):
    rng = random.Random(0)
    answers = classifier.explain(TEXTS[:30])
    asked = [classifier.labels.index(answer["label"]) for answer in answers]

    def fall(choose):
        texts = []
        for answer in answers:
            words = answer["explanation"]["words"]
            removed, in_order = choose(words), sorted(words, key=lambda word: word["position"])
            whole, joined = normal_forms([answer["text"], " ".join(word["text"] for word in in_order)])
            assert joined.split() == whole.split()
            texts.append(" ".join(word["text"] for word in in_order if word not in removed))
        left = outputs(classifier.keras_model, texts)[np.arange(len(texts)), asked]
        return np.mean([answer["probability"] for answer in answers]) - left.mean()

    assert fall(lambda words: words[:2]) > fall(lambda words: rng.sample(words, 2)) + 0.2


def test_an_explanation_gives_words_as_they_were_written(classifier):
    (answer,) = classifier.explain("The Café's Wi-Fi won't reach my Nimbus  Mini in the Café!")
    words = sorted(answer["explanation"]["words"], key=lambda word: word["position"])
    written = ["The", "Café's", "Wi-Fi", "won't", "reach", "my", "Nimbus  Mini", "in", "the", "Café", "!"]
    assert [word["text"] for word in words] == written
    assert [word["text"] for word in words if word["concepts"]] == ["Nimbus  Mini"]


@pytest.mark.usefixtures("no_exports")
def test_lists_with_several_labels_a_text_train(tmp_path):
    texts = [*TEXTS, *(f"Urgent! {text}" for text in TEXTS)]
    labels = [*([label] for label in LABELS), *([label, "urgent"] for label in LABELS)]
    trained = tcv_keras.fit(texts, labels, out=tmp_path / "run", vectors="none", **SMALL_CNN)
    calm, urgent, unknown = trained.predict([TEXTS[6], f"Urgent! {TEXTS[6]}", "zzqx"])
    assert set(calm["labels"]) == {LABELS[6]}
    assert set(urgent["labels"]) == {LABELS[6], "urgent"}
    assert unknown["labels"] == {}


def test_balanced_class_weights_undo_a_skew():
    # The text is for the rare class one time in four, but is half of that class and a tenth of the other.
    texts = ["fine"] * 270 + ["unsure"] * 30 + ["unsure"] * 10 + ["broken"] * 10
    texts = [f"{text} {number}" for number, text in enumerate(texts)]  # A word must be in two distinct texts.
    labels = ["common"] * 300 + ["rare"] * 20
    steady = SMALL_CNN | {"word_dropout": 0.0, "input_dropout": 0.0, "dropout": 0.0, "ngrams": False}
    for class_weights, label in [("none", "common"), ("balanced", "rare")]:
        model, _ = train(texts, labels, class_weights=class_weights, **steady)
        assert model.labels[outputs(model, ["unsure"]).argmax()] == label


def test_the_paper_recipe_of_ccrcnn_trains():
    model, history = train(recipe="paper", epochs=10, batch_size=20, context_units=8)
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    assert accuracy(model, TEXTS, LABELS) > 0.7
    assert model.word_vectors.trainable_weights


def test_the_paper_recipe_of_text_concept_vector_trains_with_cbow():
    # Concepts alone need neighbours to learn from, so each document is four tickets of one team.
    rows = sorted(zip(LABELS, TEXTS, strict=True))
    teams = [[text for label, text in rows if label == team] for team in sorted(set(LABELS))]
    rng = random.Random(0)
    texts = [" ".join(rng.sample(tickets, 4)) for tickets in teams for _ in range(30)]
    labels = [team for team in sorted(set(LABELS)) for _ in range(30)]
    model, _ = train(texts, labels, "paper", model="tcv", cbow=True, dimensions=16, epochs=10, units=("concepts",))
    assert accuracy(model, texts, labels) > 0.9
    assert not model.backbone(tf.constant(["is not working"])).numpy().any()


def test_the_paper_recipe_replaces_entities_by_their_concepts_and_keeps_the_other_words():
    backbone = train(recipe="paper", model="tcv", dimensions=16, epochs=1)[0].backbone
    texts = ["my Aurora 9 is not working", "my Quillon is not working", "my Quillon is working", "my is not working"]
    long_name, short_name, affirmed, nameless = backbone(tf.constant(texts)).numpy()
    assert_allclose(long_name, short_name, atol=1e-6)
    assert np.abs(short_name - [affirmed, nameless]).max(axis=1).min() > 0.01


def test_max_norm_limits_the_weights_of_each_class(plain_cnn):
    limited = train(**SMALL_CNN, of_recipe={"max_norm": 0.1})[0]
    assert np.linalg.norm(plain_cnn.output_layer.kernel, axis=0).min() > 0.2
    assert_allclose(np.linalg.norm(limited.output_layer.kernel, axis=0), 0.1, rtol=1e-3)
    assert limited.replace().output_layer.kernel.constraint.max_value == 0.1


def test_gensim_reads_the_vectors(vector_run):
    found = KeyedVectors.load_word2vec_format(vector_run / "vectors.txt")
    assert found.vector_size == 32
    assert {"working", *(f"concept:{category}" for category in TEAMS)} <= set(found.index_to_key)
    assert np.isfinite(found.vectors).all()
    assert found.vectors.any(axis=1).all()


def same_weights(one, other):
    return all(np.array_equal(*pair) for pair in zip(one.get_weights(), other.get_weights(), strict=True))


def test_the_seed_fixes_a_classifiers_weights(plain_cnn):
    assert same_weights(train(**SMALL_CNN)[0], plain_cnn)


def test_the_seed_fixes_text_vectors(vectors):
    plan, everything = Plan.from_config(vectors.config, "unlabelled"), dataset_from_lists(TEXTS, None).train
    again = train_model(plan, Split(everything, everything, everything), load_knowledge_base(plan.knowledge.kb)).model
    assert same_weights(again, vectors.keras_model)
