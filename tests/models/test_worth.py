"""Knowledge must earn its weight, and the report and the explanations say what it was worth."""

import json

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS, accuracy, outcome_of
from conftest import PRODUCTS
from numpy.testing import assert_allclose
from scipy import sparse

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.inference.engine import Scored
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.report.details import details
from tcv_keras.report.worth import with_source_names, worth_of_sources
from tcv_keras.scoring.metrics import difference_interval
from tcv_keras.scoring.task import Classes
from tcv_keras.training.source_scores import Mentions, Source


@pytest.fixture
def garden(tmp_path):
    rows = "Grazer Max,Garden > Mowers\nGrazer Mini,Garden > Mowers\nBoilo,Kitchen > Kettles\n"
    (tmp_path / "garden.csv").write_text("product,category\n" + rows)
    return load_knowledge_base(str(tmp_path / "garden.csv"))


def layer_scores(fit, knowledge, texts):
    reader = Conceptualizer(knowledge)
    words = reader.read(tf.constant(texts))
    return fit.layer(1.0).scores(reader, words, reader.match(words)).numpy()


def test_ancestors_are_scored_by_ridge_regression_and_a_shared_word_stands_in_for_a_name(garden):
    ids = {garden.entity_name(entity): entity for entity in range(1, garden.entity_count + 1)}
    entities = sparse.csr_array(np.eye(garden.entity_count + 1)[[ids["grazer max"], ids["boilo"]]])
    mentions = Mentions(entities, sparse.csr_array((2, len(garden.words))))
    fit = Source(garden, 1).from_names(["a", "b"], None).learned(mentions, np.eye(2), np.ones(2))
    # The rows are orthogonal and of length 1, and the centred targets are ±1/2, so a penalty of 1 leaves ±1/4.
    # "Grazer" is in two names, and has half of their sum over three. "Mowers" has one of the two ancestors.
    word = 0.5 * (2 / 4) / 3
    expected = np.array([-1 / 4, 1 / 4 + word, word, 2**-0.5 / 4, 0])
    found = layer_scores(fit, garden, ["Boilo or Boilo", "Grazer Mini", "a Grazer", "mowers", "nothing"])
    assert_allclose(found, np.stack([expected, -expected], 1), atol=1e-6)


def test_before_any_example_a_concept_counts_for_the_class_that_its_name_says(garden):
    def read(names):
        return np.array([[0.1, 0.9] if name == "kettles" else [0.5, 0.5] for name in names])

    fit = Source(garden, 1).from_names(["Gardens", "hot drinks"], read)
    assert_allclose(layer_scores(fit, garden, ["mowers", "Boilo"]), [[2, 0], np.array([-0.2, 0.2]) / 2**0.5], atol=1e-6)


def test_each_list_earns_its_own_weight_and_the_estimate_is_that_of_the_model_without_it(tiny, tmp_path):
    names = [f"item{number}" for number in range(120)]
    colours = [f"hue{number}" for number in np.random.default_rng(0).permutation(120)]
    for file, terms in (("kinds", names), ("shades", sorted(colours, key=lambda hue: int(hue[3:])))):
        rows = "".join(f"{term},{file}{at % 4}\n" for at, term in enumerate(terms))
        (tmp_path / f"{file}.csv").write_text("item,kind\n" + rows)
    texts, labels = [f"{colour} {name}" for colour, name in zip(colours, names, strict=True)], list("abcd") * 30
    kb = f"{tmp_path / 'kinds.csv'},{tmp_path / 'shades.csv'}"
    outcome = outcome_of(texts[:100], labels[:100], **tiny | {"kb": kb, "epochs": 1, "ngrams": False, "typos": False})
    model, (kinds, shades) = outcome.model, outcome.model.ancestors
    assert kinds.factor > 4 > shades.factor
    assert accuracy(model, texts[100:], labels[100:]) == 1

    scored = Predictor(model).score(Examples(texts[100:], [(label,) for label in labels[100:]]))
    worth = worth_of_sources(scored, outcome.without_sources(texts[100:]), multi_label=False)
    assert worth["1"]["low"] > 0.2
    assert worth["2"]["low"] < worth["2"]["gain"] == 0 < worth["2"]["high"]


def test_the_worth_is_counted_on_the_answers_that_would_change():
    examples = Examples(list("wxyz"), [("a",), ("a",), ("a",), ("b",)])
    scored = Scored(Classes(("a", "b")), examples, np.array([[0.9, 0.1], [0.6, 0.4], [0.6, 0.4], [0.6, 0.4]]))
    worth = worth_of_sources(scored, {0: np.zeros((4, 2)), 2: np.array([[0, 1.0]] * 4)}, multi_label=False)
    named = with_source_names(worth, ["wordnet", "mine.csv", "hearst"], [0, 2])
    assert {name: (own["without"], own["gain"]) for name, own in named.items()} == {
        "wordnet,hearst": (0.75, 0),
        "mine.csv": (0.5, 0.25),
    }
    # With one more of each kind of change, 3 of 6 gain and 2 lose.
    margin = 1.96 * ((5 / 6 - 1 / 36) / 6) ** 0.5
    assert difference_interval(np.array([1, 1, 1, 0]) > 0, np.array([1, 0, 0, 1]) > 0) == pytest.approx(
        (1 / 6 - margin, 1 / 6 + margin)
    )


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run"])
def test_products_that_no_training_text_names_are_routed(run, request):
    model = tcv_keras.load(request.getfixturevalue(run)).keras_model
    teams = {"phone": "phones", "printer": "printing", "router": "network"}
    rows = [line.split(",") for line in PRODUCTS.read_text().splitlines()[1:]]
    unseen = {f"My {name} is not working.": teams[kind] for name, kind in rows if kind in teams}
    unseen = {text: team for text, team in unseen.items() if text.split(" is")[0][3:] not in " ".join(TEXTS)}
    assert len(unseen) == 6
    assert accuracy(model, list(unseen), list(unseen.values())) == 1
    assert accuracy(model, TEXTS, LABELS) > 0.9


def test_the_report_gives_a_worth_only_where_it_can_know_one(encoder_run, classifier_run):
    metrics = json.loads((encoder_run / "metrics.json").read_text())
    worth = metrics["knowledge"][str(PRODUCTS)]
    assert worth["without"] + worth["gain"] == pytest.approx(metrics["test"]["accuracy"])
    assert f"{worth['low']:+.3f} to {worth['high']:+.3f}" in (encoder_run / "report.html").read_text()
    # CCRCNN's network has learned from the concepts, so taking them away afterwards would flatter them.
    assert "knowledge" not in json.loads((classifier_run / "metrics.json").read_text())
    assert "Only a second training can tell" in (classifier_run / "report.html").read_text()


def test_an_explanation_has_only_the_concepts_that_bore_on_the_answer(classifier_run):
    model = tcv_keras.load(classifier_run)

    def explained(text):
        explanation = model.explain(text)[0]["explanation"]
        return {word["text"]: word["concepts"] for word in explanation["words"]}, explanation["concepts"]

    words, leading = explained("Velix broke")  # With a slip.
    assert (words["Velix"][0]["concept"], leading[0]["concept"]) == ("printer", "printer")
    assert entities_shown(model.keras_model) == ["Vellix"]

    # The entity is still found, but nothing that is known of it has any weight.
    keras_model = model.keras_model
    keras_model.concept_vectors.tables["vectors"].assign(0 * keras_model.concept_vectors.array("vectors"))
    keras_model.calibration.factors.assign(np.eye(keras_model.calibration.sources)[0])
    assert model.conceptualize("Vellix broke")[0]["entities"][0]["concept"] == "printer"
    assert explained("Vellix broke") == ({"Vellix": [], "broke": []}, [])
    assert entities_shown(keras_model) == []


def entities_shown(model):
    """Those that the report shows for a text with a wrong label."""
    predictor = Predictor(model)
    scored = predictor.score(Examples(["Vellix broke"] * 2, [("billing",), ("audio",)]))
    return [entity["text"] for entity in details(predictor, scored)["mistakes"][0]["texts"][0]["entities"]]
