"""Another knowledge base for a trained classifier."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from bare_training import TEXTS, accuracy
from conftest import PRODUCTS, assert_refused, call_command, run_command
from exporting import stored_run
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.export.edge import EdgeModel
from tcv_keras.files.cache import content_digest
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.training.swapping import with_knowledge

ASKED = [f"My {name} is not working." for name in ("Aaxor", "Zephra", "Brumel Ten", "Aaxorr")]


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    """One product is new, one has moved, one is gone, and one is of a new kind below a known one."""
    rows = PRODUCTS.read_text().replace("Zephra,phone", "Zephra,printer").replace("Vellix,printer\n", "")
    path = tmp_path_factory.mktemp("catalogue") / "products.csv"
    path.write_text(rows + "Aaxor,printer\nBrumel Ten,phone > foldable\n")
    return path


def test_the_command_knows_the_changes_and_leaves_the_old_run_alone(classifier_run, catalogue, tmp_path):
    old = shutil.copytree(classifier_run, tmp_path / "old", ignore=shutil.ignore_patterns("exports.json"))
    tcv_keras.load(old).export(old / "phone.tflite", threshold=0.3)
    before = content_digest(old / "model.keras")
    printed = json.loads(call_command("update", f"--run={old}", f"--kb={catalogue}", f"--out={tmp_path / 'new'}"))
    assert {"aaxor", "brumel ten"} <= set(printed["added"]["names"])
    assert [printed[kind]["names"] for kind in ("moved", "removed", "new_concepts")] == [
        ["zephra"],
        ["vellix"],
        ["foldable"],
    ]
    assert (printed["dev"], printed["test"]) == (None, None)  # The model has learned those texts.
    assert content_digest(old / "model.keras") == before

    model, expected = tcv_keras.load(tmp_path / "new"), ["printing", "printing", "phones", "printing"]
    assert [answer["label"] for answer in model.predict(ASKED)] == expected
    assert not model.metrics.keys() & {"test", "dev", "baseline", "knowledge"}
    assert model.conceptualize("Vellix")[0]["entities"] == []
    serve = tf.saved_model.load(tmp_path / "new" / "saved_model" / "2").signatures["serving_default"]
    assert [label.decode() for label in serve(text=tf.constant(ASKED))["label"].numpy()] == expected
    # The old run's export is made again, with its threshold.
    answers = EdgeModel(tmp_path / "new" / "phone.tflite").predict([*ASKED, ""])
    assert [answer["label"] for answer in answers] == [*expected, None]


@pytest.mark.parametrize("run", ["classifier_run", "encoder_run"])
@pytest.mark.usefixtures("no_exports")
def test_a_new_product_is_treated_like_its_kind_and_nothing_else_changes(run, request, tmp_path):
    model = tcv_keras.load(request.getfixturevalue(run))
    (tmp_path / "more.csv").write_text(PRODUCTS.read_text() + "Aaxor,printer\nAabel,aardvark\n")
    updated = model.update(tmp_path / "more.csv", tmp_path / "new")
    texts = [*TEXTS[:20], "My Vellx broke"]
    assert_allclose(updated.keras_model(np.array(texts, object)), model.keras_model(np.array(texts, object)), atol=1e-4)
    # A new row can change the step by which the TFLite file rounds its table.
    assert_allclose(updated.predict_proba(texts), model.predict_proba(texts), atol=5e-3)
    assert updated.predict(ASKED[0])[0]["label"] == "printing"


@pytest.mark.usefixtures("no_exports")
def test_the_encoder_forgets_the_name_of_a_thing_that_moved_to_another_class(encoder_run, tmp_path):
    rows = PRODUCTS.read_text().replace("Quillon,phone", "Quillon,printer")
    (tmp_path / "moved.csv").write_text(rows)
    (tmp_path / "more.csv").write_text(rows + "Aaxor,printer\n")
    first, held_out = (
        tcv_keras.load(encoder_run),
        json.loads((encoder_run / "held_out.json").read_bytes())["examples"]["texts"],
    )
    model = first.update(tmp_path / "moved.csv", tmp_path / "new")
    for updated in (model, model.update(tmp_path / "more.csv", tmp_path / "newer")):
        moved, plain, kept, other = updated.embed([f"My {x} broke" for x in ("Quillon", "printer", "Pelix", "phone")])
        assert_allclose(moved, plain, atol=1e-5)
        assert abs(kept - other).max() > 1e-3
    assert model.metrics["update"]["answers"]["changed"] == sum(
        old["label"] != new["label"]
        for old, new in zip(*(each.predict(held_out) for each in (first, model)), strict=True)
    )
    (answer,) = model.predict("My Quillon is not working.")
    assert (answer["label"], answer["entities"][0]["text"]) == ("printing", "Quillon")
    assert model.export(tmp_path / "moved.tflite", quantize="none")["largest_difference"] < 1e-3


def test_the_spelling_of_an_added_name_does_not_sway_the_encoder(encoder_run, tmp_path):
    (tmp_path / "more.csv").write_text(PRODUCTS.read_text() + "Orvane,printer\nMoney Back 3,printer\n")
    model = tcv_keras.load(encoder_run).update(tmp_path / "more.csv", tmp_path / "new")
    first, second = model.predict([f"My {name} is not working." for name in ("Orvane", "Money Back 3")], threshold=0.5)
    assert (first["label"], second["label"], first["unfamiliar"]) == ("printing", "printing", False)
    assert_allclose(*model.embed(["My Money Back 3 broke", "My printer broke"]), atol=1e-5)


def test_an_update_that_makes_answers_wrong_grants_less_and_its_server_still_declines(classifier_run, tmp_path, caplog):
    old = shutil.copytree(classifier_run, tmp_path / "old")
    (old / "exports.json").write_text(json.dumps({"saved_model": {"threshold": None, "min_precision": 0.85}}))
    model, rows = tcv_keras.load(old), [line.split(",") for line in PRODUCTS.read_text().splitlines()[1:]]
    kinds = sorted({kind for _, kind in rows})
    moved = "".join(f"{name},{kinds[kinds.index(kind) - 1]}\n" for name, kind in rows)
    (tmp_path / "moved.csv").write_text(f"product,category\n{moved}")
    updated = model.update(tmp_path / "moved.csv", tmp_path / "new")
    assert updated.metrics["update"]["answers"]["changed"] > 5
    assert model.predict(TEXTS[0], min_precision=0.85)
    with pytest.raises(tcv_keras.InputError, match="correct the old labels and train again"):
        updated.predict(TEXTS[0], min_precision=0.85)
    assert "declines texts as the old one did, but at a precision of" in caplog.text
    (served,) = (updated.run / "saved_model").iterdir()
    assert tf.saved_model.load(served).signatures["serving_default"](text=tf.constant([""]))["answered"] == 0
    assert json.loads((updated.run / "exports.json").read_bytes())["saved_model"]["min_precision"] == 0.85


def test_what_was_learned_follows_a_concept_into_another_list_and_through_later_updates(encoder_run, catalogue):
    model = tcv_keras.load(encoder_run)
    (catalogue.parent / "shops.csv").write_text("shop,kind\nOrbis,store\n")
    updated = model.keras_model
    for kb in (f"{catalogue.parent / 'shops.csv'},{catalogue}", str(catalogue)):
        settings = KnowledgeSettings.of(model.config["settings"] | {"kb": kb})
        updated = with_knowledge(updated, load_knowledge_base(kb), settings)
        assert accuracy(updated, [ASKED[0], ASKED[2]], ["printing", "phones"]) == 1


@pytest.mark.usefixtures("no_exports")
def test_giving_only_the_new_entries_gets_a_warning(classifier_run, tmp_path, caplog):
    (tmp_path / "new.csv").write_text("product,category\nAaxor,printer\n")
    tcv_keras.load(classifier_run).update(tmp_path / "new.csv", tmp_path / "new")
    assert "--kb replaces examples/products.csv" in caplog.text


@pytest.mark.parametrize("out", ["", "inner"])
def test_the_old_run_is_never_the_new_one(classifier_run, out):
    flags = f"--run={classifier_run}", f"--kb={PRODUCTS}", f"--out={classifier_run / out}", "--overwrite"
    assert_refused(run_command("update", *flags, check=False), "another --out")


def test_what_cannot_be_updated_says_why(classifier_run, pair_run, tmp_path):
    old = stored_run("ccrcnn", tmp_path / "old")
    for run, kb, wanted in [
        (old, PRODUCTS, "too old"),
        (pair_run, PRODUCTS, "cannot take another"),
        (classifier_run, "none", "needs"),
    ]:
        with pytest.raises(tcv_keras.InputError, match=wanted):
            tcv_keras.load(run).update(kb, tmp_path / "new")
    assert not (tmp_path / "new").exists()
