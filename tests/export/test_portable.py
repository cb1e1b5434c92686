"""The portable TFLite file, and the Python client of both forms."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from conftest import assert_refused, run_command
from exporting import KIT, MAX_BYTES, assert_same_answers, rows_for, shared_page, stored_run
from hypothesis import given, settings
from hypothesis import strategies as st

import tcv_keras
from tcv_keras.answering.engines import engine_answerer
from tcv_keras.export import tflite
from tcv_keras.export.edge import EdgeModel, encode, read_description
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.inference.predictor import Predictor
from tcv_keras.runs.older_runs import publishable

OUTPUTS = {"classifier": "probabilities", "vector": "vector", "pair": "score"}
WITHOUT_TENSORFLOW = "import runpy, sys; sys.modules.update(tensorflow=None, keras=None); "


@pytest.fixture(scope="module")
def pages(classifier_run, vector_run, pair_run, tmp_path_factory):
    runs = {"classifier": classifier_run, "vector": vector_run, "pair": pair_run}
    return {kind: shared_page(tmp_path_factory, run) for kind, run in runs.items()}


@pytest.fixture(scope="module")
def files(pages):
    return {kind: page["folder"] / "model.tflite" for kind, page in pages.items()}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_the_file_has_fixed_inputs_and_numeric_outputs_and_describes_itself(kind, pages, files):
    runner = Interpreter(str(files[kind])).get_signature_runner()
    names = ["text_a", "text_b"] if kind == "pair" else ["text"]
    inputs = {name: (each["dtype"], list(each["shape_signature"])) for name, each in runner.get_input_details().items()}
    assert inputs == dict.fromkeys(names, (np.uint8, [MAX_BYTES]))
    (name, output), *others = runner.get_output_details().items()
    further = (
        [("things", np.int32, [MAX_BYTES // 2 + 1, 3]), ("verdict", np.int32, [4])] if kind == "classifier" else []
    )
    assert [
        (other, each["dtype"], list(each["shape_signature"])) for other, each in others[:1] + others[-1:]
    ] == further
    assert all(each["dtype"] == np.float32 and min(each["shape_signature"]) > 0 for _, each in others[1:-1])
    assert (name, output["dtype"], min(output["shape_signature"])) == (OUTPUTS[kind], np.float32, 1)
    inside = read_description(files[kind].read_bytes())
    assert (inside["inputs"], inside["max_bytes"]) == (names, MAX_BYTES)
    assert inside["outputs"] == list(runner.get_output_details())
    assert inside.get("labels", []) == pages[kind]["labels"]
    assert inside.items() <= json.loads(files[kind].with_name("model.tflite.json").read_bytes()).items()


@pytest.mark.parametrize("kind", OUTPUTS)
def test_the_client_and_compiled_model_answer_as_the_run_does(kind, pages, files):
    model, rows = EdgeModel(files[kind]), pages[kind]["rows"]
    assert_same_answers(model.predict(rows), [{"truncated": False} | answer for answer in pages[kind]["answers"]])
    compiled = tflite.compiled_runner(files[kind])(rows if kind == "pair" else list(zip(rows)))
    assert_same_answers([{"truncated": False} | answer for answer, _ in compiled], model.predict(rows))


def test_the_file_runs_by_index_and_without_a_delegate_as_in_swift(pages, files):
    without_delegate = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(files["classifier"]), experimental_op_resolver_type=without_delegate)
    interpreter.allocate_tensors()
    (text,), (output, things, *_) = interpreter.get_input_details(), interpreter.get_output_details()
    for answer in pages["classifier"]["answers"]:
        interpreter.set_tensor(text["index"], np.frombuffer(answer["text"].encode().ljust(MAX_BYTES, b"\0"), np.uint8))
        interpreter.invoke()
        assert interpreter.get_tensor(output["index"]).max() == pytest.approx(answer["probability"], abs=2e-4)
        places = [[start, end] for start, end, number in interpreter.get_tensor(things["index"]) if number]
        assert places == [[entity["start"], entity["end"]] for entity in answer["entities"]]


@settings(derandomize=True)
@given(st.text(), st.integers(16, 40))
def test_a_long_text_keeps_as_many_whole_characters_of_each_end_as_fit(text, limit):
    data, head, skipped, is_cut = encode(text, limit)
    kept = data.decode()
    assert len(data) <= limit and is_cut == (len(text.encode()) > limit) and (is_cut or kept == text)
    if is_cut:
        assert (kept[:head], kept[head + 2 :]) == (text[:head], text[head + 2 + skipped :])
        assert min(len(each.encode()) for each in (text[: head + 1], text[head + 1 + skipped :])) > limit // 2 - 1


def test_the_client_says_when_it_has_cut_a_text(files):
    start = "Vellix " + "🙂" * 62  # One byte short of the limit.
    whole, full, cut = EdgeModel(files["classifier"]).predict([start, start + " ", start + "é Zephra"])
    assert not whole["truncated"] and not full["truncated"] and cut["truncated"]
    assert [(each["text"], each["start"]) for each in cut["entities"]] == [("Vellix", 0), ("Zephra", 71)]
    assert EdgeModel(files["pair"]).predict([("short", "long " * 60)])[0]["truncated"]
    vectors = EdgeModel(files["vector"])
    with pytest.warns(UserWarning, match="1 of the texts were cut to 256 bytes"):
        found = vectors.embed([start, start + "é Zephra"])
    assert np.abs(found[0] - found[1]).max() > 0.01
    assert vectors.embed([]).shape == (0, found.shape[1])


def test_the_client_refuses_what_it_cannot_use(files):
    with pytest.raises(ValueError, match="not a TFLite file"):
        EdgeModel(KIT / "README.md")
    for kind, item in [("pair", "ab"), ("classifier", ("a", "b")), ("classifier", None), ("vector", b"a")]:
        with pytest.raises(ValueError, match="takes exactly"):
            EdgeModel(files[kind]).predict([item])
    with pytest.raises(ValueError, match="Use predict"):
        EdgeModel(files["classifier"]).embed("a")


def test_the_plain_form_gives_several_labels_as_predict_does_and_needs_no_description(tmp_path):
    trained = tcv_keras.load(stored_run("several_labels", tmp_path))
    path, texts = trained.export(tmp_path / "plain.tflite", quantize="none")["path"], [*rows_for(trained), "a " * 3000]
    exported = Predictor(publishable(trained.keras_model, trained.config))  # An old run's export has no rare words.
    expected = list(engine_answerer(exported, "as_given", trained._loaded.threshold(None, None)).stream(zip(texts)))
    assert any(answer["labels"] for answer in expected)
    assert_same_answers(EdgeModel(path).predict(texts), expected)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["plain.tflite", "several_labels"]
    graph = Flatbuffer(Path(path).read_bytes())
    kept = "label", "labels", "probabilities", "reason", "truncated", "unfamiliar"
    graph.set_interface({name: graph.named[name] for name in kept}, None)
    Path(path).write_bytes(graph.content({}))  # As in a file of version 0.1.0.
    assert [answer["label"] for answer in EdgeModel(path).predict(texts)] == [answer["label"] for answer in expected]


def test_the_client_can_be_imported_or_copied_without_tensorflow(pages, files, tmp_path):
    def python(script, *arguments):
        command = [sys.executable, "-c", WITHOUT_TENSORFLOW + script, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)

    expected = pages["classifier"]["answers"][2]
    imported = "from tcv_keras.export.edge import *; print(EdgeModel(sys.argv[1]).predict(sys.argv[2])[0]['label'])"
    assert python(imported, files["classifier"], expected["text"]).stdout.strip() == expected["label"]
    copy = shutil.copy(KIT / "edge.py", tmp_path)
    copied = f"sys.modules.update(tcv_keras=None); runpy.run_path({copy!r}, run_name='__main__')"
    answer = json.loads(python(copied, files["classifier"], expected["text"]).stdout)
    assert (answer["label"], answer["labels"]) == (expected["label"], pages["classifier"]["labels"])
    assert max(answer["probabilities"]) == pytest.approx(expected["probability"], abs=1e-4)
    assert "takes exactly: text" in python(copied, files["classifier"], "a", "b").stderr


def test_the_command_writes_a_portable_file_and_warns_of_texts_that_would_be_cut(tmp_path):
    run = stored_run("tcv_classifier", tmp_path)
    done = run_command("export", f"--run={run}", "--portable", "--max_bytes=32")
    report = json.loads(done.stdout)
    assert (report["path"], report["max_bytes"]) == (str(run / "portable.tflite"), 32)
    converting, warning = done.stderr.splitlines()
    assert converting.startswith("Converting")
    assert warning.startswith(f"{report['truncated_texts']} development texts are over 32 bytes")
    assert json.loads((run / "portable.tflite.json").read_bytes())["max_bytes"] == 32


def test_a_file_that_fails_in_compiled_model_is_not_written(pair_run, tmp_path, monkeypatch):
    monkeypatch.setattr(tflite, "_run_compiled", lambda _, rows: [np.zeros((len(rows), 1))])
    with pytest.raises(tcv_keras.InputError, match="differs from the model"):
        tcv_keras.load(pair_run).export(tmp_path / "pairs.tflite", portable=True, max_bytes=MAX_BYTES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format=onnx", "saved_model, tflite or web"),
        ("--format=saved_model --portable", "--portable is for --format=tflite"),
        ("--format=tflite --max_bytes=100", "--max_bytes is for --portable"),
        ("--portable --max_bytes=0", "from 16 to"),
        ("--portable --web_runtime=.", "--web_runtime is for --format=web"),
        ("--format=web --web_runtime=.", "npm install @litertjs/core@"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message, tmp_path):
    assert_refused(run_command("export", "--run=any", *flags.split(), cwd=tmp_path, check=False), message)
