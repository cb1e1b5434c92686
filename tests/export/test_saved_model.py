"""The SavedModel as TF Serving meets it, and the kit in export/.

`export/replay.py` loads the models in a fresh process: in the wheels of the pinned image's version if
`make runtimes` has installed them, and otherwise in this environment.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
from conftest import PRODUCTS
from exporting import KIT, RUNTIMES, exported_stored_run, need, stored_run
from google.protobuf import text_format, wrappers_pb2
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import tcv_keras
from tcv_keras.export.saved_model import in_groups, padded_tables
from tcv_keras.export.string_reader import StringReader
from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.text.tokens import CAPITALS, DOTTED, END, tokenize

SERVING_PYTHON = RUNTIMES / "serving" / "bin" / "python"
HAS_SERVING_WHEELS = (RUNTIMES / "serving" / "installed").exists()
# Only the exports of version 0.1.0, and of its runs with an encoder, have such ops. Serving's model_servers/BUILD links
# tensorflow-text's `ops_lib`, which has `normalize_ops_cc`, `whitespace_tokenizer_v2_cc` and `wordpiece_tokenizer_cc`.
LINKED_TEXT_OPS = {
    "CaseFoldUTF8",
    "NormalizeUTF8",
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "WordpieceTokenizeWithOffsets",
}
PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
OUTPUTS = {"classifier": {"label", "probabilities"}, "vector": {"vector"}, "pair": {"score"}}
OLD_KINDS = ["released_export", "released_encoder"]
TEXTS = ["The geese and a PELIX ate apples", "", "“Naïve” — 東京 🙂", "zzqx"]

# Prints by how many megabytes a batch raises the peak that its long text had set alone.
LONG_AMONG_SHORT = """
import json, resource, sys
sys.modules.update(tensorflow_text=None, tcv_keras=None)
import tensorflow as tf

def peak_after(signature, texts):
    assert all(len(output) == len(texts) for output in signature(text=tf.constant(texts, tf.string)).values())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

model, long = tf.saved_model.load(sys.argv[1]), "My Pelix and my Vellix broke. " * 35_000
alone = max(peak_after(signature, texts) for signature in model.signatures.values() for texts in ([], [long]))
print(max(peak_after(signature, ["My Pelix broke."] * 255 + [long]) for signature in model.signatures.values()) - alone)
"""

each_kind = pytest.mark.parametrize("kind", OUTPUTS)


def graph_nodes(folder):
    (meta_graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    graph = meta_graph.graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def python(*arguments, executable=sys.executable):
    direct = os.environ | {"no_proxy": "*", "no_grpc_proxy": "127.0.0.1"}
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, encoding="utf-8", env=direct)


def json_lines(*arguments, **options):
    done = python(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def assert_same_rows(found, expected):
    for row, wanted in zip(found, expected, strict=True):
        assert row.keys() == wanted.keys()
        for name, value in wanted.items():
            if name in ("entities", "concepts"):
                assert list(filter(None, row[name])) == list(filter(None, value))
            else:
                assert row[name] == pytest.approx(value, abs=1e-4)


@pytest.fixture(scope="module")
def runs(classifier_run, vector_run, pair_run, tmp_path_factory):
    old = {
        "released_export": stored_run("ccrcnn", tmp_path_factory.mktemp("released")),
        "released_encoder": exported_stored_run(tmp_path_factory, "bert_classifier")[0],
    }
    return {"classifier": classifier_run, "vector": vector_run, "pair": pair_run, **old}


@pytest.fixture(scope="module")
def folders(runs):
    return {kind: run / "saved_model" / "1" for kind, run in runs.items()}


@pytest.fixture(scope="module")
def replayed(folders):
    executable = SERVING_PYTHON if HAS_SERVING_WHEELS else sys.executable
    lines = json_lines(KIT / "replay.py", *folders.values(), "--texts", *TEXTS, executable=executable)
    return dict(zip(folders, lines, strict=True))


def test_the_replay_ran_in_the_version_of_the_pinned_image(replayed):
    need(HAS_SERVING_WHEELS, "Serving's version of TensorFlow is not installed. Run `make runtimes`.")
    (version,) = {each["tensorflow"] for each in replayed.values()}
    assert f"image: tensorflow/serving:{version}\n" in (KIT / "compose.yaml").read_text()


@each_kind
def test_warm_up_covers_every_signature_and_a_row_does_not_depend_on_its_batch(kind, replayed):
    """The second is what lets Serving join requests. Each signature is asked a text alone, then last of four."""
    warm_up = replayed[kind]["warm_up"]
    further = {"classes", "probability", "entities", "paragraph", "reason", "truncated", "unfamiliar"}
    answer = OUTPUTS[kind] | (further if kind == "classifier" else set())
    outputs = {"serving_default": answer, "vector": {"vector"}, "concepts": {"entities", "concepts", "omitted"}}
    assert {name: set(rows[0]) for name, rows in warm_up} == outputs
    for (_, alone), (_, together) in zip(warm_up[::2], warm_up[1::2], strict=True):
        assert len(together) == 4
        assert_same_rows(together[-1:], alone)


@pytest.mark.parametrize("kind", [*OUTPUTS, *OLD_KINDS])
def test_both_clients_requests_get_the_keras_models_answers(kind, runs, replayed):
    model = tcv_keras.load(runs[kind]).keras_model
    columns = [TEXTS[::2], TEXTS[1::2]] if kind == "pair" else [TEXTS]
    expected = Predictor(model).outputs(*columns)
    assert_same_rows(replayed[kind]["rest"], replayed[kind]["grpc"])
    np.testing.assert_allclose([row[model.task.main_output] for row in replayed[kind]["grpc"]], expected, atol=1e-4)


def test_labels_json_names_the_probabilities(folders, replayed):
    labels = json.loads((folders["classifier"] / "assets.extra" / "labels.json").read_bytes())
    rows = replayed["classifier"]["grpc"]
    assert [row["label"] for row in rows] == [
        "" if row["reason"] else labels[np.argmax(row["probabilities"])] for row in rows
    ]
    assert all(row["classes"] == labels for row in rows)


def test_concepts_are_padded_with_empty_strings(replayed):
    first, empty, _, unknown = replayed["classifier"]["concepts"]
    assert "pelix" in first["entities"]
    assert all(first["concepts"])
    padding = [""] * len(first["entities"])
    assert empty == unknown == {"entities": padding, "concepts": padding, "omitted": 0}


def test_one_long_text_does_not_cost_the_memory_of_a_batch_of_them(folders):
    """The process has no tensorflow-text, and also asks for an empty batch. Padding it all took over 700 MB."""
    assert json_lines("-c", LONG_AMONG_SHORT, folders["classifier"])[0] < 200


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 60, 900, 9000, 40_000]), st.integers(0, 50)), max_size=40))
@example([])
def test_groups_are_bounded_and_their_rows_return_in_order(grouped, sizes):
    columns = [[letter * row[at] for row in sizes] for at, letter in enumerate("ab")]
    found = grouped(*(tf.constant(column, tf.string) for column in columns))
    assert [text.decode() for text in found["joined"].numpy()] == list(map("".join, zip(*columns, strict=True)))
    assert all(count == 1 or count * longest <= 16_384 for count, longest in found["group"].numpy())


@pytest.fixture(scope="module")
def grouped():
    def describe(first, second):
        group = tf.stack([tf.size(first), tf.reduce_max(tf.strings.length(first + second))])
        return {"joined": first + second, "group": tf.tile(group[None], [tf.size(first), 1])}

    return tf.function(lambda *columns: in_groups(describe, columns), [tf.TensorSpec([None], tf.string)] * 2)


@pytest.mark.parametrize(("row_count", "width"), [(1, 600_000), (2, 600_000), (256, 4687)])
def test_a_table_is_cut_only_where_padding_would_dwarf_it_and_says_so(row_count, width):
    strings = tf.strings.as_string(tf.range(600_000))
    found = padded_tables({"names": strings}, tf.fill([600_000], row_count - 1), tf.constant(row_count))
    assert found["omitted"].numpy().tolist() == [0] * (row_count - 1) + [600_000 - width]
    assert found["names"].shape == (row_count, width)
    assert tf.reduce_all(found["names"][-1] == strings[:width]) and tf.reduce_all(found["names"][:-1] == "")


@pytest.fixture(scope="module")
def readers():
    conceptualizer = Conceptualizer(load_knowledge_base(str(PRODUCTS)))
    return conceptualizer, StringReader(conceptualizer)


# Arabic, Hebrew and Thai letters with marks, which Unicode puts in an order of its own.
STACKED = ["\u062f\u0651\u064e\u064d", "\u05e9\ufb2a\u05c1\u05bc\u05b8", "\u0e01\u0e48\u0e38\u0301"]
WORDS = st.one_of(st.text(letters, max_size=4).map(f" {letters[0]}".__add__) for letters in STACKED)
OTHERS = st.characters(codec="utf-8", exclude_categories=["Cn", "M"]) | st.sampled_from([".", " ", "Pelix"])
PARTS = (WORDS | OTHERS).map(str.encode) | st.binary(max_size=1)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(PARTS, max_size=8).map(b"".join), min_size=1, max_size=4))
@example(["مُحَم\u0651\u064eد ก\u0e48\u0e38ม".encode(), b"", b"a" * 600])
@example([b"  US us  .NET net. US", b" ", b"us,US .net\tus ", "x \u0301 x\u0301 \u0301".encode()])
def test_the_served_reader_finds_the_tokens_that_training_did(readers, texts):
    conceptualizer, reader = readers
    (found, tokens), expected = reader.read_with_tokens(tf.constant(texts)), conceptualizer.read(texts)
    assert [token or END.encode() for token in tokens.numpy()] == list(tokenize(tf.constant(texts)).values.numpy())
    assert [part.numpy().tolist() for part in found[:3]] == [part.numpy().tolist() for part in expected[:3]]


def test_a_repeated_word_keeps_the_marks_of_how_it_was_written_each_time(readers):
    found = readers[1].read(tf.constant(["US us  US", ".net net .net"]))
    assert found.marks.numpy().tolist() == [CAPITALS, 0, CAPITALS, 0, DOTTED, 0, DOTTED, 0]


@pytest.mark.parametrize("kind", [*OUTPUTS, *OLD_KINDS])
def test_the_graph_has_only_ops_that_serving_links(kind, folders, replayed):
    assert set(replayed[kind]["text_ops"]) <= (LINKED_TEXT_OPS if kind in OLD_KINDS else set())
    nodes = graph_nodes(folders[kind])
    assert not PYTHON_OPS & {node.op for node in nodes}
    # Serving compiles nothing with XLA unless a flag asks it to.
    assert not [node.name for node in nodes if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b]


@each_kind
def test_no_optimizer_state_or_second_copy_of_the_weights_is_saved(kind, runs, folders):
    saved = tf.train.list_variables(str(folders[kind] / "variables" / "variables"))
    assert not [name for name, _ in saved if "optimizer" in name.lower()]
    own = tcv_keras.load(runs[kind]).keras_model.variables
    assert 0 < sum(np.prod(shape) for _, shape in saved if shape) <= sum(np.prod(variable.shape) for variable in own)


def test_the_model_config_parses_and_compose_mounts_what_it_names():
    (model,) = text_format.Parse((KIT / "models.config").read_text(), ModelServerConfig()).model_config_list.config
    assert (model.name, model.model_platform) == ("tcv", "tensorflow")
    compose = (KIT / "compose.yaml").read_text()
    assert f"/saved_model:{model.base_path}:ro" in compose
    mounted = {target: source for source, target in re.findall(r"- \./(\S+):(\S+):ro", compose)}
    assert {flag: mounted[path] for flag, path in re.findall(r"--(\w+_file)=(\S+)", compose)} == {
        "model_config_file": "models.config",
        "batching_parameters_file": "batching.config",
    }


def test_the_batching_config_neither_splits_nor_pads():
    """tensorflow-serving-api lacks `BatchingParameters`, so each field is parsed as the type that it has there."""
    lines = [line for line in (KIT / "batching.config").read_text().splitlines() if not line.startswith("#")]
    fields = dict(re.fullmatch(r"(\w+) \{(.*)\}", line).groups() for line in lines)
    assert set(fields) == {"max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"}
    values = {name: text_format.Parse(body, wrappers_pb2.Int64Value()).value for name, body in fields.items()}
    assert f"at most {values['max_batch_size']} texts" in (KIT / "README.md").read_text()


def test_the_rest_client_explains_an_odd_pair_and_a_missing_server():
    with socket.socket() as reserved:  # Bound but not listening, so it refuses.
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1/models/tcv"
        assert python(KIT / "rest_client.py", f"--url={url}", "a").stderr.startswith(f"No answer from {url}")
        assert "even number" in python(KIT / "rest_client.py", f"--url={url}", "--pairs", "a").stderr


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH")
@each_kind
def test_the_clients_against_a_real_model_server(kind, folders, replayed, tmp_path):
    config = tmp_path / "models.config"
    config.write_text((KIT / "models.config").read_text().replace("/models/tcv", str(folders[kind].parent)))
    grpc_port, rest_port = free_port(), free_port()
    rest = KIT / "rest_client.py", f"--url=http://127.0.0.1:{rest_port}/v1/models/tcv"
    grpc = KIT / "grpc_client.py", f"--address=127.0.0.1:{grpc_port}"
    flags = {
        "port": grpc_port,
        "rest_api_port": rest_port,
        "model_config_file": config,
        "enable_batching": "true",
        "batching_parameters_file": KIT / "batching.config",
    }
    server = subprocess.Popen(["tensorflow_model_server", *(f"--{name}={value}" for name, value in flags.items())])
    try:
        deadline = time.monotonic() + 120
        while (attempt := python(*rest, "--signature=vector", "ready")).returncode:
            assert server.poll() is None and time.monotonic() < deadline, attempt.stderr
            time.sleep(0.5)
        texts = ["--pairs", *TEXTS] if kind == "pair" else TEXTS
        assert_same_rows(json_lines(*grpc, *texts), replayed[kind]["grpc"])
        rows = json_lines(*rest, *texts)
        named = rows if kind == "classifier" else [dict.fromkeys(OUTPUTS[kind], row) for row in rows]
        assert_same_rows(named, replayed[kind]["rest"])
        assert_same_rows(json_lines(*rest, "--signature=concepts", *TEXTS), replayed[kind]["concepts"])
    finally:
        server.kill()
        server.wait()
