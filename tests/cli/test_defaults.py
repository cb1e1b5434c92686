"""Every command and every member of the model, given only the arguments that it cannot do without."""

import json
import shutil

import numpy as np
import pytest
from bare_training import LABELS, TEXTS
from conftest import TICKETS, user_environment
from numpy.testing import assert_allclose
from released.released_commands import json_lines, output, run_commands
from stand_in_downloads import stand_in_downloads

import tcv_keras

TEXT = "The geese ate my Vellix."
RUN = "--run=runs/tickets"
COMMANDS = {
    "train": "tcv train --data=tickets.csv",
    "predict": f"tcv predict {RUN} '{TEXT}'",
    "evaluate": f"tcv evaluate {RUN} --data=tickets.csv",
    "embed": f"tcv embed {RUN} '{TEXT}'",
    "nearest": f"tcv embed {RUN} --nearest=2 '{TEXT}'",
    "conceptualize": f"tcv conceptualize '{TEXT}'",
    "export": f"tcv export {RUN}",
    "tflite": f"tcv export {RUN} --format=tflite",
    "show": "tcv kb show geese",
    "build": "tcv kb build wordnet --out=my_kb",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("defaults")


@pytest.fixture(scope="module")
def done(folder):
    shutil.copy(TICKETS, folder / "tickets.csv")
    return run_commands(folder, COMMANDS, env=user_environment() | stand_in_downloads(folder), input="")


@pytest.fixture(scope="module", params=["classifier_run", "vector_run", "pair_run"])
def model(request):
    return tcv_keras.load(request.getfixturevalue(request.param))


def test_train_names_its_run_after_the_data_and_the_run_answers(done, folder):
    assert "runs/tickets/report.html" in output(done["train"])
    assert json.loads((folder / "runs/tickets/config.json").read_bytes())["settings"]["kb"] == "wordnet"
    (answer,) = json_lines(done["predict"])
    assert (answer["text"], answer["label"] in LABELS) == (TEXT, True)
    assert json.loads(output(done["evaluate"]))["examples"] == 25


def test_embed_gives_a_vector_or_the_nearest_of_the_runs_own_texts(done):
    (row,), (near,) = json_lines(done["embed"]), json_lines(done["nearest"])
    assert np.any(row["vector"])
    assert [other["text"] in TEXTS for other in near["texts"]] == [True, True]


def test_export_writes_into_the_run(done, folder):
    saved_model, tflite = (json.loads(output(done[name]))["path"] for name in ("export", "tflite"))
    assert (saved_model, tflite) == ("runs/tickets/saved_model/2", "runs/tickets/model.tflite")
    assert (folder / saved_model / "saved_model.pb").is_file()
    assert (folder / tflite).is_file()


def test_the_knowledge_base_is_wordnet(done):
    assert json.loads(output(done["show"]))["entity"] == "goose"
    assert list(json.loads(output(done["build"]))["sources"]) == ["wordnet"]
    (row,) = json_lines(done["conceptualize"])
    assert [entity["text"] for entity in row["entities"]] == ["geese"]


def test_every_model_gives_vectors_and_entities(model):
    vectors = model.embed(TEXT)
    ((texts, streamed),), (row,) = model.stream_vectors(TEXT), model.vector_rows(TEXT)
    assert texts == [row["text"]] == [TEXT]
    assert_allclose([streamed[0], row["vector"]], [vectors[0]] * 2, atol=1e-5)
    assert [entity["concept"] for entity in model.conceptualize(TEXT)[0]["entities"]] == ["printer"]


def test_every_model_finds_the_five_nearest_of_its_own_texts(model):
    (row,) = model.nearest(TEXT)
    cosines = [other["cosine"] for other in row["texts"]]
    assert len({other["text"] for other in row["texts"]} & set(TEXTS)) == len(row["concepts"]) == 5
    assert cosines == sorted(cosines, reverse=True)


def test_every_model_answers_explains_and_evaluates_or_says_why_not(model):
    if model.labels:
        (answer,) = model.predict(TEXT)
        assert list(model.stream(TEXT)) == [answer]
        assert model.explain(TEXT)[0]["label"] == answer["label"] == "printing"
        recorded = model.metrics["test"]["accuracy"]  # The model has learned every row of the file.
        assert model.evaluate(TICKETS)["accuracy"] == model.evaluate(TEXTS, LABELS)["accuracy"] == recorded
    elif model.takes_pairs:
        pairs = [(TEXT, text) for text in TEXTS[:20]]
        answers = model.predict(pairs)
        assert list(model.stream(pairs)) == answers
        assert model.evaluate(pairs, [answer["score"] for answer in answers])["pearson"] == pytest.approx(1, abs=1e-3)
        with pytest.raises(tcv_keras.InputError, match="classifiers"):
            model.explain(TEXT)
    else:
        for member, argument in ((model.predict, TEXT), (model.explain, TEXT), (model.evaluate, TICKETS)):
            with pytest.raises(tcv_keras.InputError, match=r"labels|vectors"):
                member(argument)
