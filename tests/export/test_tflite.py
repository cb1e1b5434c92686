import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from conftest import PRODUCTS
from hypothesis import given, settings
from hypothesis import strategies as st

import tcv_keras
from tcv_keras.errors import InputError
from tcv_keras.export import shrinking
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.runs.run import Run
from tcv_keras.text.byte_tokens import spell
from tcv_keras.text.characters import Characters
from tcv_keras.text.tokens import RESERVED_WORDS, tokenize

AWKWARD = [b"", b" ", b"\xff\xfe broken \xe2\x82", "ÉCOLE “Straße” — 🙂 東京 ﬁ".encode(), b"zzqx", b"...", b"a" * 600]


@tf.function(input_signature=[tf.TensorSpec([None], tf.uint8)], autograph=False)
def spelt(data):
    return spell(Characters.of_bytes(data))[:2]


def from_bytes(data):
    points, token = (part.numpy() for part in spelt(np.frombuffer(data, np.uint8)))
    return ["".join(map(chr, points[(token == index) & (points > 0)])) for index in range(token[-1])]


def from_string_ops(data):
    return [token.decode() for token in tokenize(tf.constant([data])).values.numpy()[:-1]]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("ÉCOLE, Straße!", "ecole , strasse !"),
        ("“It’s” well-made—ok", '" it \' s " well made — ok'),
        ("👍🏽ok❤️", "👍 🏽 ok ❤"),
        ("U.S. v2.0...now", "u s . v2 0 . . now"),
        ("東京ﬁ½", "東 京 fi1 ⁄ 2"),
    ],
)
def test_both_tokenisers_give_the_stated_tokens(text, tokens):
    assert from_bytes(text.encode()) == from_string_ops(text.encode()) == tokens.split()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(
        st.one_of(
            st.characters(codec="utf-8").map(str.encode),
            st.sampled_from([b".", b" ", b"a", b"-"]),
            st.binary(max_size=3),
        ),
        max_size=12,
    )
)
def test_the_tokenisers_agree_on_any_bytes(parts):
    data = b"".join(parts)
    # Sorted within a token, because the string ops put stacked combining marks in their canonical order.
    assert list(map(sorted, from_bytes(data))) == list(map(sorted, from_string_ops(data)))


def test_the_reader_finds_words_by_hash_and_ends_the_text():
    reader = ByteReader([*RESERVED_WORDS, "listen", "silent", "東"])
    first = len(RESERVED_WORDS)
    words = reader.read(tf.constant(list("Silent enlist 東 LISTEN.".encode()), tf.uint8))
    assert words.ids.numpy().tolist() == [first + 1, 1, first + 2, first, 2, 0]


def test_the_reader_reads_a_text_as_the_string_ops_do():
    conceptualizer = Conceptualizer(load_knowledge_base(str(PRODUCTS)))
    reader = ByteReader(conceptualizer.knowledge().words)
    for text in [*AWKWARD, b"Nimbus Mini. "]:
        found, expected = reader.read(tf.constant(list(text), tf.uint8)), conceptualizer.read([text])
        assert [part.numpy().tolist() for part in found[:3]] == [part.numpy().tolist() for part in expected[:3]]


def test_a_token_knows_where_it_was_written():
    characters = Characters.of_strings(tf.constant(["", " ﬁne-day½!"]))
    assert np.transpose(spell(characters).spans())[1:-1].tolist() == [[2, 4], [6, 9], [9, 9], [9, 9], [10, 10]]


def run_file(path, names, rows, output):
    runner = Interpreter(str(path)).get_signature_runner()
    feeds = ({name: np.frombuffer(text, np.uint8) for name, text in zip(names, row, strict=True)} for row in rows)
    return np.concatenate([runner(**feed)[output] for feed in feeds])


def served(run, names, rows, output):
    loaded = tf.saved_model.load(str(run / "saved_model" / "1"))
    columns = dict(zip(names, map(tf.constant, zip(*rows, strict=True)), strict=True))
    return loaded.signatures["serving_default"](**columns)[output].numpy()


def texts_of(run):
    texts = [text.encode() for text in Run(run).dev().texts[:40]]
    return [*AWKWARD, *texts, b" ".join(texts * 3)]


@pytest.fixture(scope="module")
def float_file(classifier_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("tflite") / "float.tflite"
    tcv_keras.load(classifier_run).export(path, "tflite", quantize="none")
    return path


def test_float_classifier_equals_the_saved_model(classifier_run, float_file):
    rows = [(text,) for text in texts_of(classifier_run)]
    found = run_file(float_file, ["text"], rows, "probabilities")
    np.testing.assert_allclose(found, served(classifier_run, ["text"], rows, "probabilities"), atol=1e-4)
    assert list(run_file(float_file, ["text"], rows, "label")) == list(served(classifier_run, ["text"], rows, "label"))


def test_the_file_runs_without_tensorflow_and_names_its_labels(classifier_run, float_file):
    script = (
        "import json, sys, numpy; from ai_edge_litert.interpreter import Interpreter;"
        "answer = Interpreter(sys.argv[1]).get_signature_runner()(text=numpy.frombuffer(b'hello', numpy.uint8));"
        "print(json.dumps([[label.decode() for label in answer['labels']], 'tensorflow' in sys.modules]))"
    )
    done = subprocess.run([sys.executable, "-c", script, float_file], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == [list(tcv_keras.load(classifier_run).labels), False]
    assert "unaligned" not in done.stderr


def test_int8_text_vectors_point_the_same_way(vector_run, tmp_path):
    tcv_keras.load(vector_run).export(tmp_path / "vector.tflite", "tflite")
    rows = [(text,) for text in texts_of(vector_run)]
    found, expected = (
        run_file(tmp_path / "vector.tflite", ["text"], rows, "vector"),
        served(vector_run, ["text"], rows, "vector"),
    )
    known = expected.any(axis=1)
    assert (found * expected).sum(axis=1)[known].min() >= 0.999
    assert not known[0] and not found[~known].any()


def test_int8_relatedness_gives_the_same_scores(pair_run, tmp_path):
    tcv_keras.load(pair_run).export(tmp_path / "pairs.tflite", "tflite")
    texts, names = texts_of(pair_run), ["text_a", "text_b"]
    rows = list(zip(texts, reversed(texts), strict=True))
    np.testing.assert_allclose(
        run_file(tmp_path / "pairs.tflite", names, rows, "score"), served(pair_run, names, rows, "score"), atol=0.02
    )


@pytest.mark.parametrize("fixture", ["classifier_run", "vector_run"])
def test_a_subset_answers_alike_for_texts_of_the_words_it_keeps(fixture, request):
    run = request.getfixturevalue(fixture)
    model = tcv_keras.load(run).keras_model
    texts, knowledge = tf.constant(Run(run).dev().texts[:5]), model.conceptualizer.knowledge()
    words = knowledge.reserved_words()
    read = model.conceptualizer.read(texts)
    words[model.reading(read).words.ids if model.task.main_metric else read.ids] = True  # With their typos mended.
    words[knowledge.lemmas[words]] = True
    smaller = model.subset(words)
    assert smaller.conceptualizer.vocabulary_size < model.conceptualizer.vocabulary_size
    np.testing.assert_allclose(smaller(texts), model(texts), atol=1e-5)


def test_a_budget_is_met_and_its_cost_reported(classifier_run, float_file, tmp_path, monkeypatch):
    monkeypatch.setattr(
        shrinking, "_FEWEST_WORDS", 20
    )  # The example has hardly more words than the usual least number.
    budget = float_file.stat().st_size / 1e6 - 0.02
    result = tcv_keras.load(classifier_run).export(tmp_path / "small.tflite", "tflite", "none", budget)
    assert (tmp_path / "small.tflite").stat().st_size <= budget * 1e6
    assert result["pruning"]["words_after"] < result["pruning"]["words_before"]
    assert result["pruning"]["dev_accuracy_before"] == tcv_keras.load(classifier_run).metrics["dev"]["accuracy"]


def test_an_export_that_disagrees_leaves_the_old_file(classifier_run, float_file, tmp_path, monkeypatch):
    trained = tcv_keras.load(classifier_run)
    output = trained.keras_model.output_layer
    output.kernel.assign(-50 * output.kernel)
    monkeypatch.setattr(shrinking, "convert", lambda *_: Flatbuffer(float_file.read_bytes()))
    earlier = b"\0\0\0\0TFL3, the last good export"
    (tmp_path / "model.tflite").write_bytes(earlier)
    with pytest.raises(InputError, match="differs from the model"):
        trained.export(tmp_path / "model.tflite", "tflite", "none", overwrite=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_only_an_export_of_the_same_run_is_replaced_unasked(classifier_run, vector_run, float_file, tmp_path):
    file = Path(shutil.copy(float_file, tmp_path))
    assert tcv_keras.load(classifier_run).export(file)["path"] == str(file)
    own = file.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        tcv_keras.load(vector_run).export(file)
    assert file.read_bytes() == own
