"""Every runtime gives the same whole answer to the same text. Only rounding may differ."""

import base64
import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from browsing import PREDICT, chromium, hosting
from conftest import OFFLINE, call_command, read_tickets, write_empty_saved_model
from exporting import AWKWARD, HAS_LITERT_JS, KIT, RUNTIMES, assert_same_answers, need
from servers import ask, serving

import tcv_keras
from tcv_keras.export.edge import EdgeModel, encode

MAX_BYTES = 1024
KOTLINC, ORG_JSON = RUNTIMES / "kotlin/libexec/kotlin/bin/kotlinc", Path("/usr/share/java/json-android.jar")
TICKETS, TEAMS = read_tickets()
QUOTE = "On Monday, 3 May, Ann <ann@example.com> wrote:\n> My Zephra will not charge.\n> Thanks"
TEXTS = [
    *AWKWARD,
    *TICKETS[:10],
    *(f"{one} {other}" for one, other in zip(TICKETS[10:30], TICKETS[100:120], strict=True)),
    "🙂 My Velix and my Zephra broke",
    'It says "error\\4"\tagain 👎',
    f"Hello,\n\n{TICKETS[0]}\n\nKind regards,\nAnn Example\nTel. 555 0100",
    f"{TICKETS[1]}\r\n\r\n{QUOTE}",
    f"Any update?\n\n{QUOTE}",
    f"Name: Ann\nOrder: 1234\nMessage: {TICKETS[2]}",
    " ".join(TICKETS[:15]),
    "\n".join(f"line {number}" for number in range(100)),
]
MARKUP = [
    "<b>Vellix</b>",
    "<html><body><p>Hello,</p><p>My <b>Vellix</b> isn&#39;t working.</p></body></html>",
    "From: ann@example.com\nMIME-Version: 1.0\nContent-Type: text/plain\n\nMy Vellix is not working.",
]
# This prints a SavedModel's answers as a client of TF Serving gets them.
IN_TENSORFLOW = """
import json, sys
sys.modules.update(tcv_keras=None, tensorflow_text=None)
import tensorflow as tf
model, texts = tf.saved_model.load(sys.argv[1]), json.load(sys.stdin)
outputs = model.signatures["serving_default"](tf.constant(texts))
outputs = {name: each.numpy().tolist() for name, each in outputs.items()}
print(json.dumps([dict(zip(outputs, row)) for row in zip(*outputs.values())], default=bytes.decode))
"""
IN_A_COPY_OF_EDGE = """
import json, sys
sys.modules.update(tcv_keras=None, tensorflow=None)
from edge import EdgeModel
print(json.dumps(EdgeModel(sys.argv[1]).predict(json.load(sys.stdin))))
"""


@pytest.fixture(scope="module", params=["branches", "several labels"])
def case(request, tiny, tmp_path_factory):
    """A run with a list, its exports with a threshold, and Python's answers."""
    folder = tmp_path_factory.mktemp("contract")
    if request.param == "branches":
        labels = [team if team == "billing" else f"devices > {team}" for team in TEAMS]
    else:
        labels = [[team, "question"] if "?" in text else [team] for text, team in zip(TICKETS, TEAMS, strict=True)]
    with pytest.MonkeyPatch.context() as patch:  # Only the SavedModel with the threshold is needed.
        patch.setattr("tcv_keras.export.run_files.write_checked", write_empty_saved_model)
        # Processors round eight bits in their own ways, which would hide a small fault, so the weights stay floats.
        patch.setattr("tcv_keras.export.run_files.can_convert", lambda model: False)
        model = tcv_keras.fit(TICKETS, labels, out=folder / "run", **OFFLINE | tiny)
    # The threshold lies in the widest gap near the middle, so that rounding tips no answer.
    likeliest = np.sort(model.predict_proba(TEXTS).max(axis=1))[len(TEXTS) // 3 : -len(TEXTS) // 3]
    threshold = float(likeliest[np.diff(likeliest).argmax() :][:2].mean())
    exact = {"quantize": "none", "threshold": threshold}
    model.export(folder / "plain.tflite", **exact)
    runtime = RUNTIMES / "web" if HAS_LITERT_JS else None
    model.export(folder / "page", "web", max_bytes=MAX_BYTES, web_runtime=runtime, **exact)
    answers = model.predict([*TEXTS, *MARKUP], threshold=threshold)
    return types.SimpleNamespace(model=model, folder=folder, threshold=threshold, answers=answers)


def python(script, argument, **options):
    command = [sys.executable, "-c", script, argument]
    return json.loads(subprocess.check_output(command, input=json.dumps([*TEXTS, *MARKUP]), text=True, **options))


def from_outputs(rows, case):
    """The answers in the outputs of a SavedModel, which spell a name as a string and a structure as JSON."""
    answers = []
    for text, row in zip([*TEXTS, *MARKUP], rows, strict=True):
        assert (row.pop("classes"), row.pop("answered")) == (list(case.model.labels), not row["reason"])
        assert len(row.pop("probabilities")) == len(case.model.labels)
        parsed = {name: json.loads(row[name]) for name in row.keys() & {"entities", "paragraph", "labels"}}
        answers.append(row | parsed | {"text": text, "label": row["label"] or None, "reason": row["reason"] or None})
    return answers


def assert_same_or_markup(found, case):
    """A bare graph has no reader of HTML or MIME before it, so it declines those."""
    assert_same_answers(found[: len(TEXTS)], case.answers[: len(TEXTS)])
    assert [(answer["label"], answer["reason"]) for answer in found[len(TEXTS) :]] == [(None, "markup")] * len(MARKUP)


def with_pythons_places(text, answer):
    """JavaScript and Kotlin count an emoji as two characters."""
    for span in filter(None, [*answer["entities"], answer["paragraph"]]):
        for end in (end for end in ("start", "end") if span[end] is not None):
            span[end] = len(text.encode("utf-16-le")[: 2 * span[end]].decode("utf-16-le"))
    return {name: value for name, value in answer.items() if name != "ranking"} | {"text": text}


def test_the_texts_reach_every_kind_of_answer(case):
    answers = case.answers
    assert len({tuple(answer) for answer in answers}) == 1
    assert {answer["reason"] for answer in answers} >= {None, "empty", "no_class"}
    assert all(answer["label"] is None for answer in answers if not answer["text"].strip())
    assert {entity["guessed"] for answer in answers for entity in answer["entities"]} == {True, False}
    assert any(answer["paragraph"] and answer["paragraph"]["start"] for answer in answers)
    assert all(answer["entities"][0]["name"] == "Vellix" for answer in answers[len(TEXTS) :])
    assert any(answer["labels"] if "labels" in answer else answer["label"] == "devices" for answer in answers)


def test_predict_on_the_run_and_on_a_file(case, tmp_path):
    rows = tmp_path / "texts.jsonl"
    rows.write_text("".join(json.dumps({"id": at, "text": text}) + "\n" for at, text in enumerate([*TEXTS, *MARKUP])))
    for flags in (
        [f"--run={case.model.run}", f"--threshold={case.threshold}"],
        [f"--run={case.folder / 'plain.tflite'}"],
    ):
        printed = call_command("predict", *flags, f"--data={rows}")
        expected = [answer | {"text": answer["text"].strip()} for answer in case.answers]  # A file's cells are trimmed.
        assert_same_answers(list(map(json.loads, printed.split("\n")[:-1])), expected)


def test_serve(case):
    with serving(case.model.run, f"--threshold={case.threshold}") as url:
        rows = ask(url, {"instances": [*TEXTS, *MARKUP]})[1]["predictions"]
    assert_same_answers(from_outputs(rows, case), case.answers)


def test_the_saved_model(case):
    path = case.model.export(threshold=case.threshold)["path"]
    assert_same_or_markup(from_outputs(python(IN_TENSORFLOW, path), case), case)


def test_both_tflite_forms_and_a_copy_of_their_client(case, tmp_path):
    assert_same_or_markup(EdgeModel(case.folder / "plain.tflite").predict([*TEXTS, *MARKUP]), case)
    shutil.copy(KIT / "edge.py", tmp_path)
    assert_same_or_markup(python(IN_A_COPY_OF_EDGE, case.folder / "page" / "model.tflite", cwd=tmp_path), case)


def test_the_page(case):
    need(HAS_LITERT_JS, "LiteRT.js is not installed. Run `make runtimes`.")
    with chromium() as browser, hosting(case.folder / "page") as address:
        page = browser.new_page()
        page.goto(address)
        found = page.evaluate(PREDICT, [*TEXTS, *MARKUP])[0]
        assert_same_answers(list(map(with_pythons_places, [*TEXTS, *MARKUP], found)), case.answers)
        answer = next(each for each in case.answers if each["label"] and each["paragraph"]["start"])
        page.fill("#text", answer["text"])
        page.wait_for_selector("#result[aria-busy=false] #paragraph")
        assert page.inner_text("#verdict") == ", ".join(answer.get("labels") or [answer["label"]])
        assert answer["paragraph"]["text"] in page.inner_text("#paragraph")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """The kit's Kotlin client, compiled with stand-ins for Android's and LiteRT's classes."""
    need(KOTLINC.exists() and ORG_JSON.exists(), "Run `make runtimes`, and install libandroid-json-org-java.")
    jar, sources = tmp_path_factory.mktemp("kotlin") / "app.jar", Path(__file__).with_name("android")
    command = [KOTLINC, KIT / "Classifier.kt", sources, "-classpath", ORG_JSON, "-include-runtime", "-d", jar]
    subprocess.run([*command, "-J-XX:TieredStopAtLevel=1"], check=True)
    return jar


def test_the_kotlin_client_on_recorded_tensors(case, app, tmp_path):
    file = case.folder / "page" / "model.tflite"
    texts, recorded = [*TEXTS, "Vellix " + "🙂 é " * 300 + "Zephra"], {}
    runner, description = Interpreter(str(file)).get_signature_runner(), EdgeModel(file).description
    for text in texts:
        data = encode(text, MAX_BYTES).data.ljust(MAX_BYTES, b"\0")
        outputs = runner(text=np.frombuffer(data, np.uint8))
        recorded[base64.b64encode(data).decode()] = [outputs[name].ravel().tolist() for name in description["outputs"]]
    shutil.copy(f"{file}.json", tmp_path)
    (tmp_path / "model.tflite.recorded").write_text(json.dumps(recorded))
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    subprocess.run(["java", "-classpath", f"{app}:{ORG_JSON}", "MainKt", tmp_path], check=True)
    found = json.loads((tmp_path / "answers.json").read_bytes())
    expected = [*case.answers[: len(TEXTS)], *EdgeModel(file).predict(texts[-1])]
    assert expected[-1]["truncated"] and expected[-1]["entities"][-1]["end"] == len(texts[-1])
    assert_same_answers(list(map(with_pythons_places, texts, found)), expected)
