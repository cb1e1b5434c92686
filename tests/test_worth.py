"""Knowledge must earn its weight, and the report and the explanations say what it was worth."""

import json
import math

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS, train
from conftest import PRODUCTS

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.models.ccrcnn.swapping import with_knowledge
from tcv_keras.models.tuned.list_check import evidence
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.report.details import details, worth_of_knowledge

TWO_CLASSES = np.eye(2)[[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("entities", "concepts", "expected"),
    [
        ([1, 2, 3, 4], [[1], [1], [2], [2]], 4 * math.log(0.7 + 0.3 * 2)),  # Each is foretold, at twice the chance.
        ([1, 2, 3, 4], [[1], [2], [1], [2]], 4 * math.log(0.7)),
        ([1, 1, 2, 2], [[1], [1], [2], [2]], 0),  # A name is no evidence for its own concept.
        ([1, 2, 3, 4], [[3, 1], [4, 1], [2, 0], [2, 0]], 4 * math.log(1.3)),  # The nearest that others have too.
    ],
)
def test_the_evidence_for_a_taxonomy(entities, concepts, expected):
    assert evidence(np.arange(4), np.array(entities), np.array(concepts), TWO_CLASSES) == pytest.approx(expected)


def test_a_taxonomy_that_cuts_across_the_classes_is_not_glossed_even_after_an_update(tiny, tmp_path, caplog):
    names = [f"item{number}" for number in range(60)]
    (tmp_path / "kinds.csv").write_text("item,kind\n" + "".join(f"{n},kind{at // 4}\n" for at, n in enumerate(names)))
    settings = tiny | {"kb": str(tmp_path / "kinds.csv"), "epochs": 1, "ngrams": False, "typos": False}
    model, _ = train([f"about {name}" for name in names], ["a", "b", "c", "d"] * 15, **settings)
    assert "say nothing about the classes" in caplog.text
    for each in (model, with_knowledge(model, load_knowledge_base(settings["kb"]), KnowledgeSettings.of(settings))):
        written = each.reading(each.conceptualizer.read(tf.constant(["about item7"]))).written
        assert "".join(map(chr, written.characters.points)) == "about item7 "


def test_hiding_the_concepts_leaves_unseen_products_to_chance(classifier_run):
    model = tcv_keras.load(classifier_run).keras_model
    teams = {"phone": "phones", "printer": "printing", "router": "network"}
    rows = [line.split(",") for line in PRODUCTS.read_text().splitlines()[1:]]
    unseen = [(name, teams[kind]) for name, kind in rows if kind in teams and name not in " ".join(TEXTS)]
    examples = Examples([f"My {name} is not working." for name, _ in unseen], [(team,) for _, team in unseen])
    predictor = Predictor(model)
    worth = worth_of_knowledge(predictor, predictor.score(examples))
    assert (worth["examples"], worth["with_concepts"]) == (len(unseen), 1)
    assert worth["concepts_hidden"] < 0.7
    assert predictor.score(Examples(TEXTS, [(label,) for label in LABELS])).metrics()["accuracy"] > 0.9


def test_the_report_says_what_knowledge_was_worth(classifier_run):
    metrics = json.loads((classifier_run / "metrics.json").read_text())
    worth = metrics["knowledge"]
    assert worth["with_concepts"] == metrics["test"]["accuracy"] > worth["concepts_hidden"]
    assert f"<b>{worth['concepts_hidden']:.3f}</b> when they are hidden" in (classifier_run / "report.html").read_text()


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
