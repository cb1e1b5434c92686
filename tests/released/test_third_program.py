"""A user's program, written from the manual of the third release. See README.md before changing this file.

It trains nothing, and works on the runs and the TFLite files that the release stored.
"""

import csv
import json
import shlex
import subprocess
import sys
import urllib.request

import pytest
import released_answers as ask
from released_commands import json_lines, output, run_commands
from released_files import ANSWERS, assert_holds, unpack

import tcv_keras
from tcv_keras.export.edge import EdgeModel

FILES = [name for name in ANSWERS if name.endswith("_tflite")]
# A processor rounds a quantised encoder's activations in its own way.
QUANTIZED = 0.02
LABELLED = [("Paper is stuck inside my Inkara.", "printing"), ("Why was I billed again for Everkeep?", "billing")]
QUESTIONS = shlex.join(ask.LISTED_TEXTS)
COMMANDS = {
    "plain": f"tcv predict --run=plain_tflite/model.tflite {QUESTIONS}",
    "portable": f"tcv predict --run=portable_tflite/model.tflite {QUESTIONS}",
    "mail": f"tcv predict --run=plain_tflite/model.tflite {shlex.join(ask.MAILS[3:4])}",
    "routed": "tcv predict --run=tuned --data=inbox.csv --threshold=0.5 --out=routed.csv",
    "sample": "tcv review --run=tuned --data=inbox.csv --sample --count=3 --out=sample.csv",
    "evaluate": "tcv evaluate --run=tuned --data=labelled.csv --threshold=0.5",
    "compare": "tcv compare tuned updated --data=labelled.csv",
    "check": "tcv kb check --kb=knowledge_base --data=inbox.csv",
}


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def write_table(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("third")
    for name in ("3/tuned", "3/updated", "3/knowledge_base", *FILES):
        unpack(name, folder)
    write_table(folder / "inbox.csv", ("id", "text"), *enumerate(ask.LISTED_TEXTS))
    write_table(folder / "labelled.csv", ("text", "label"), *LABELLED)
    return folder


@pytest.fixture(scope="module")
def done(folder):
    return run_commands(folder, COMMANDS)


@pytest.fixture(scope="module")
def model(folder):
    return tcv_keras.load(folder / "tuned")


@pytest.mark.parametrize("name", FILES)
def test_a_stored_tflite_file_gives_its_answers(folder, name):
    found = EdgeModel(folder / name.removeprefix("3/") / "model.tflite").predict(ask.TEXTS + ask.LISTED_TEXTS)
    assert_holds(found, ANSWERS[name]["predictions"], QUANTIZED)


@pytest.mark.parametrize("form", ["plain", "portable"])
def test_predict_runs_a_stored_tflite_file(done, form):
    assert_holds(json_lines(done[form]), ANSWERS[f"3/{form}_tflite"]["predictions"][len(ask.TEXTS) :], QUANTIZED)


def test_predict_leaves_out_a_quotation_for_a_stored_tflite_file(done):
    (answer,) = json_lines(done["mail"])
    assert_holds(answer, ANSWERS["3/plain_tflite"]["predictions"][0] | {"text": ask.MAILS[3]}, QUANTIZED)


@pytest.mark.parametrize("form", ["plain", "portable"])
def test_serve_runs_a_stored_tflite_file(folder, form):
    command = [sys.executable, "-m", "tcv_keras.serve", f"--run={folder / f'{form}_tflite/model.tflite'}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            body, opener = {"instances": ask.LISTED_TEXTS}, urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{url}:predict", json.dumps(body).encode(), timeout=60) as response:
                predictions = json.load(response)["predictions"]
        finally:
            server.terminate()
    for found, stored in zip(predictions, ANSWERS[f"3/{form}_tflite"]["predictions"][len(ask.TEXTS) :], strict=True):
        assert (found["label"], found["reason"]) == (stored["label"] or "", stored.get("reason", ""))
        assert (found["truncated"], found["unfamiliar"]) == (stored["truncated"], stored["unfamiliar"])
        assert found["answered"] == (stored["label"] is not None)
        assert sum(found["probabilities"]) == pytest.approx(1, abs=1e-3)
        assert_holds(json.loads(found["entities"]), stored["entities"], 0)


def test_an_entity_has_its_place_name_codes_and_concepts(model):
    (entity,) = model.predict("My mw310 jams.")[0]["entities"]
    wanted = {"text": "mw310", "start": 3, "end": 8, "name": "Grazer", "codes": ["MW-310"]}
    assert_holds(entity, wanted | {"concepts": ["printer", "goods"]}, 0)


def test_a_declined_text_has_a_reason_and_a_branch_can_be_the_label(model):
    assert [(each["label"], each["reason"]) for each in model.predict([""], threshold=0.5)] == [(None, "empty")]
    answers = model.predict(ask.TEXTS + ask.LISTED_TEXTS, threshold=0.7)
    assert {each.get("reason") for each in answers} == {None, "empty", "no_class"}
    assert "devices" in {each["label"] for each in answers} - set(model.labels)


def test_predict_adds_its_columns_to_the_users_file(folder, done, model):
    output(done["routed"])
    rows, answers = read_table(folder / "routed.csv"), model.predict(ask.LISTED_TEXTS, threshold=0.5)
    assert [(row["id"], row["text"]) for row in rows] == [(str(at), text) for at, text in enumerate(ask.LISTED_TEXTS)]
    for row, answer in zip(rows, answers, strict=True):
        assert (row["label"], row["reason"]) == (answer["label"] or "", answer.get("reason") or "")
        assert all(entity["name"] in row["entity_names"] for entity in answer["entities"])
    assert {"entity_codes", "entity_concepts"} <= rows[0].keys()


def test_review_draws_a_sample_to_check(folder, done):
    output(done["sample"])
    rows = read_table(folder / "sample.csv")
    assert [(row["text"] in ask.LISTED_TEXTS, row["label"]) for row in rows] == 3 * [(True, "")]


def test_evaluate_and_compare_apply_the_renames_that_the_run_remembers(done):
    scores, comparison = json.loads(output(done["evaluate"])), json.loads(output(done["compare"]))
    assert (scores["accuracy"], scores["precision"], scores["coverage"]) == (1, 1, 1)
    assert (comparison["verdict"], comparison["gain"]) == ("too_few_texts", 0)
    assert {"interval", "p", "gained", "lost"} <= comparison.keys()


def test_kb_check_reads_a_compiled_knowledge_base(done):
    assert "charge" in output(done["check"])


def test_an_export_declines_as_its_run_does(folder):
    model = tcv_keras.load(folder / "updated")
    report = model.export(folder / "new.tflite", quantize="none", threshold=0.5)
    assert report["agreement"] == 1
    stored = ANSWERS["3/updated"]["sure_predictions"][:2]
    assert_holds(EdgeModel(folder / "new.tflite").predict(ask.TEXTS[:2]), stored, QUANTIZED)
