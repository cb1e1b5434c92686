"""What each release stored still opens and gives its answers. See README.md before changing this file."""

import functools
import json
import re

import numpy as np
import pytest
import released_answers as ask
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from exporting import exported_stored_run
from numpy.testing import assert_allclose
from released_files import ANSWERS, STORED, assert_holds, unpack

import tcv_keras
from tcv_keras.models import CCRCNN, TunedClassifier
from tcv_keras.plan.planner import Plan
from tcv_keras.runs.older_runs import publishable
from tcv_keras.text.tokens import normal_forms

KNOWLEDGE_BASES = ["1/knowledge_base", "2/knowledge_base", "3/knowledge_base"]
RUNS = [name for name in ANSWERS if name not in KNOWLEDGE_BASES and not name.endswith("_tflite")]
WITHOUT_TFLITE = ["1/bert_classifier", "1/roberta_pairs"]
# Converting is slow, and the other models of format 2 differ little from those of format 1.
AS_TFLITE = [name for name in RUNS if name.startswith("1/") and name not in WITHOUT_TFLITE] + ["2/tuned"]
# The releases explained each token by itself. Now those of "don't", of "Wi-Fi" or of one Thai letter go together.
JOINED_WORD = re.compile(r"\w['’._-]\w|\u0e33")


def unchanged_rows(model):
    """The texts or pairs with no rare training word, nor a slip for one. A new export leaves those words out."""
    keras_model, reader = model.keras_model, model.keras_model.conceptualizer
    known = set(publishable(keras_model, model.config).conceptualizer.knowledge().words)
    is_gone = np.array([word not in known for word in reader.knowledge().words])
    words = reader.read([" ".join(row.values()) for row in inputs_of(model)])
    if getattr(keras_model, "speller", None):
        words = keras_model.reading(words).words
    rows = sorted(set(range(len(ask.TEXTS))) - set(words.text.numpy()[is_gone[words.ids]].tolist()))
    assert len(rows) >= 5
    return rows


def assert_exported_answers(outputs, name, labels, rows):
    """`outputs` are those of `serving_default`, for all the texts or pairs."""
    outputs = {key: values[rows] for key, values in outputs.items()}
    if "predictions" not in ANSWERS[name]:
        assert_allclose(outputs["vector"], np.array(ANSWERS[name]["vectors"])[rows], atol=1e-3)
        return
    stored = [ANSWERS[name]["predictions"][row] for row in rows]
    if not labels:
        assert_allclose(outputs["score"], [row["score"] for row in stored], atol=1e-3)
        return
    for label, row in zip(outputs["label"], stored, strict=True):
        assert label.decode() == row["label"] or label.decode() == row["text"] == ""
    chosen = [found[labels.index(row["label"])] for found, row in zip(outputs["probabilities"], stored, strict=True)]
    assert_allclose(chosen, [row["probability"] for row in stored], atol=1e-3)


def inputs_of(model):
    if model.takes_pairs:
        return [{"text_a": text_a, "text_b": text_b} for text_a, text_b in ask.PAIRS]
    return [{"text": text} for text in ask.TEXTS]


def assert_serves(folder, name, model, compared):
    loaded, rows = tf.saved_model.load(str(folder)), inputs_of(model)
    outputs = loaded.signatures["serving_default"](**{key: tf.constant([row[key] for row in rows]) for key in rows[0]})
    assert_exported_answers({key: values.numpy() for key, values in outputs.items()}, name, model.labels, compared)
    texts = tf.constant(ask.TEXTS)
    vectors = loaded.signatures["vector"](text=texts)["vector"].numpy()
    assert_allclose(vectors[compared], np.array(ANSWERS[name]["vectors"])[compared], atol=1e-3)
    found = loaded.signatures["concepts"](text=texts)
    for output, key in (("entities", "text"), ("concepts", "concept")):
        stored = [[entity[key] for entity in row["entities"]] for row in ANSWERS[name]["entities"]]
        assert [[each.decode() for each in row if each] for row in found[output].numpy()] == stored


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("stored")
    for name in ANSWERS:
        unpack(name, unpacked / name.partition("/")[0])
    return unpacked


@pytest.fixture(scope="module")
def load(folder):
    return functools.cache(lambda name: tcv_keras.load(folder / name))


def test_every_kind_of_run_is_stored():
    assert len(RUNS) == 9 + 8 + 6
    assert set(STORED.glob("*/*.tar.xz")) == {STORED / f"{name}.tar.xz" for name in ANSWERS}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_settings_and_metrics(folder, load, name):
    config, metrics = (json.loads((folder / name / file).read_bytes()) for file in ("config.json", "metrics.json"))
    del config["settings"]["model"]  # The releases called the default classifier "ccrcnn".
    assert_holds(load(name).config, {key: config[key] for key in ("dataset", "columns", "recipe", "settings")}, 0)
    assert_holds(load(name).metrics, metrics, 0)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_names_the_model_whose_layers_answer(load, name):
    run = load(name)
    model = {TunedClassifier: "encoder"}.get(type(run.keras_model), "tcv")
    assert run.config["settings"]["model"] == ("ccrcnn" if isinstance(run.keras_model, CCRCNN) else model)
    kind = "pairs" if run.takes_pairs else "classes" if run.labels else "unlabelled"
    assert Plan.from_config(run.config, kind).family.name in (run.config["settings"]["model"], "encoder")


@pytest.mark.parametrize(
    ("name", "question"), [(name, kind) for name in RUNS for kind in ANSWERS[name] if kind != "explanations"]
)
def test_a_run_gives_its_answers(load, name, question):
    assert_holds(getattr(ask, question)(load(name)), ANSWERS[name][question], 1e-4)


def by_position(explanation):
    return sorted(explanation["words"], key=lambda word: word["position"])


def assert_explains_alike(found, stored):
    def in_fixed_order(explanation, least_weight):
        """Weights that are all but equal can change places on another processor, and the faintest can vanish."""
        words = by_position(explanation)
        words = [word | {"concepts": {each["concept"]: each for each in word["concepts"]}} for word in words]
        concepts = {each["concept"]: each for each in explanation["concepts"] if each["weight"] > least_weight}
        return explanation | {"words": words, "concepts": concepts}

    # Near a probability of 1, float32's last bit is worth 0.004 in log-odds, and processors differ in that bit.
    assert_holds(in_fixed_order(found, -1), in_fixed_order(stored, 0.003), 0.02)


@pytest.mark.parametrize("name", [name for name in RUNS if "explanations" in ANSWERS[name]])
def test_a_run_gives_its_explanations(load, name):
    model = load(name)
    for answer, stored in zip(ask.explanations(model), ANSWERS[name]["explanations"], strict=True):
        assert_holds(answer, {key: stored[key] for key in stored.keys() - {"explanation"}}, 1e-4)
        found, wanted = answer["explanation"], stored["explanation"]
        if name.startswith("3/"):
            assert_explains_alike(found, wanted)
            continue
        has_same_words = not JOINED_WORD.search(answer["text"])
        if has_same_words:
            forms = normal_forms([word["text"] for word in found["words"]], model.keras_model.conceptualizer.rule)
            found["words"] = [word | {"text": form} for word, form in zip(found["words"], forms, strict=True)]
            places = [[(word["position"], word["text"]) for word in by_position(each)] for each in (found, wanted)]
            assert places[0] == places[1]
        # The releases explained a text's folded tokens with spaces between them, which an encoder reads differently.
        if model.keras_model.encoder or not has_same_words:
            found = model._loaded.explainer.explain(
                " ".join(word["text"] for word in by_position(wanted)), stored["label"]
            )
        assert_explains_alike(found, wanted)


@pytest.mark.parametrize("name", ["2/ccrcnn", "2/tuned", "2/tcv_classifier"])
def test_a_run_grants_only_the_precision_that_its_development_texts_show(load, name):
    with pytest.raises(tcv_keras.InputError, match=r"held-out texts show a precision of 0\.\d+ at most") as refusal:
        load(name).predict(ask.TEXTS, min_precision=0.95)
    most = float(re.search(r"of ([\d.]+) at most", str(refusal.value))[1])
    labels = [answer["label"] for answer in load(name).predict(ask.TEXTS, min_precision=most)]
    assert any(labels)
    assert labels[ask.TEXTS.index("")] is None
    assert all(label in (None, row["label"]) for label, row in zip(labels, ANSWERS[name]["predictions"], strict=True))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("2/class_names", "precision is unknown"), ("2/tuned_several_labels", "precision of 0 at most")],
)
def test_a_run_that_kept_no_evidence_grants_no_precision(load, name, wanted):
    with pytest.raises(tcv_keras.InputError, match=wanted):
        load(name).predict(ask.TEXTS, min_precision=0.5)


# Training exports every kind as a SavedModel. These are the kinds with no other export, and the one that has version 1.
@pytest.mark.parametrize("name", ["1/ccrcnn", *WITHOUT_TFLITE])
def test_a_run_exports_a_saved_model_with_its_answers(load, name, tmp_path_factory):
    run, exported = exported_stored_run(tmp_path_factory, name.removeprefix("1/"))
    assert exported == run / "saved_model" / ("2" if name == "1/ccrcnn" else "1")
    assert_serves(exported, name, load(name), unchanged_rows(load(name)))


def test_the_stored_saved_model_gives_its_answers(folder, load):
    assert_serves(folder / "1/ccrcnn/saved_model/1", "1/ccrcnn", load("1/ccrcnn"), list(range(len(ask.TEXTS))))


@pytest.mark.parametrize("name", AS_TFLITE)
def test_a_run_exports_a_tflite_file_with_its_answers(load, name, tmp_path):
    model = load(name)
    model.export(tmp_path / "model.tflite", "tflite", "none")
    runner = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    rows = [
        runner(**{key: np.frombuffer(text.encode(), np.uint8) for key, text in row.items()}) for row in inputs_of(model)
    ]
    outputs = {key: np.concatenate([row[key] for row in rows]) for key in rows[0] if key != "labels"}
    assert_exported_answers(outputs, name, model.labels, unchanged_rows(model))


@pytest.mark.parametrize("name", KNOWLEDGE_BASES)
def test_a_compiled_knowledge_base_finds_its_entities(folder, name):
    from tcv_keras.inference.entities import EntityDescriber, describe_term
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer

    knowledge = load_knowledge_base(str(folder / name))
    describer = EntityDescriber(Conceptualizer(knowledge))
    texts = {"entities": ask.TEXTS, "listed_entities": ask.LISTED_TEXTS[3:]}
    found = {question: list(describer.describe(texts[question])) for question in texts.keys() & ANSWERS[name].keys()}
    assert_holds(found | {"terms": [describe_term(knowledge, "jaguar")]}, ANSWERS[name], 1e-4)
