"""The SavedModel as TF Serving meets it, and the kit in export/.

Run as a script, this file is the fresh process that loads SavedModels into a session, as Serving does.
"""

import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format, wrappers_pb2
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import tcv_keras

KIT = Path(__file__).parents[1] / "export"
REST, GRPC = (runpy.run_path(str(KIT / f"{name}_client.py")) for name in ("rest", "grpc"))
# Serving's model_servers/BUILD links tensorflow-text's `ops_lib`. These come from its `normalize_ops_cc` and
# `whitespace_tokenizer_v2_cc`. Look there before adding one.
LINKED_TEXT_OPS = {"CaseFoldUTF8", "NormalizeUTF8", "TFText>WhitespaceTokenizeWithOffsetsV2"}
PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
OUTPUTS = {"classifier": {"label", "probabilities"}, "vector": {"vector"}, "pair": {"score"}}
TEXTS = ["The geese and a PELIX ate apples", "", "“Naïve” — 東京 🙂", "zzqx"]

each_kind = pytest.mark.parametrize("kind", OUTPUTS)


def graph_nodes(folder):
    (meta_graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    graph = meta_graph.graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def from_rest(body):
    """The request that Serving makes of a JSON body in row format."""
    parsed = json.loads(body)
    rows = parsed["instances"]
    return PredictRequest(
        model_spec={"name": "tcv", "signature_name": parsed["signature_name"]},
        inputs={name: tf.make_tensor_proto([row[name] for row in rows]) for name in rows[0]},
    )


def replay(folder, pairs):
    """The rows that answer the warm-up requests and the clients' requests."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def

        def predict(request):
            signature = signatures[request.model_spec.signature_name]
            assert set(request.inputs) == set(signature.inputs)
            feeds = {signature.inputs[name].name: tf.make_ndarray(value) for name, value in request.inputs.items()}
            outputs = session.run({name: output.name for name, output in signature.outputs.items()}, feeds)
            protos = {name: tf.make_tensor_proto(value) for name, value in outputs.items()}
            return GRPC["read_response"](PredictResponse(outputs=protos))

        records = tf.compat.v1.io.tf_record_iterator(str(folder / "assets.extra" / "tf_serving_warmup_requests"))
        warm_up = [PredictionLog.FromString(record).predict_log.request for record in records]
        return {
            "warm_up": [(request.model_spec.signature_name, predict(request)) for request in warm_up],
            "rest": predict(from_rest(REST["build_request"]("serving_default", TEXTS, pairs))),
            "grpc": predict(GRPC["build_request"]("tcv", "serving_default", TEXTS, pairs)),
            "concepts": predict(GRPC["build_request"]("tcv", "concepts", TEXTS)),
        }


def replay_all(folders):
    # Before tensorflow-text is imported, the registry holds just the core ops.
    assert "tensorflow_text" not in sys.modules
    used = {kind: {node.op for node in graph_nodes(folder)} for kind, folder in folders.items()}
    added = {kind: [op for op in ops if not op_def_registry.get(op)] for kind, ops in used.items()}
    import tensorflow_text  # noqa: F401

    return {kind: replay(folder, kind == "pair") | {"added_ops": added[kind]} for kind, folder in folders.items()}


def python(*arguments):
    direct = os.environ | {"no_proxy": "*", "no_grpc_proxy": "127.0.0.1"}
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", env=direct)


def json_lines(*arguments):
    done = python(*arguments)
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
def runs(classifier_run, vector_run, pair_run):
    return {"classifier": classifier_run, "vector": vector_run, "pair": pair_run}


@pytest.fixture(scope="module")
def folders(runs):
    return {kind: run / "saved_model" / "1" for kind, run in runs.items()}


@pytest.fixture(scope="module")
def replayed(folders):
    return json_lines(__file__, *folders.values())[0]


@each_kind
def test_warm_up_covers_every_signature_and_a_row_does_not_depend_on_its_batch(kind, replayed):
    """The second is what lets Serving join requests. Each signature is asked a text alone, then last of four."""
    warm_up = replayed[kind]["warm_up"]
    outputs = {"serving_default": OUTPUTS[kind], "vector": {"vector"}, "concepts": {"entities", "concepts"}}
    assert {name: set(rows[0]) for name, rows in warm_up} == outputs
    for (_, alone), (_, together) in zip(warm_up[::2], warm_up[1::2], strict=True):
        assert len(together) == 4
        assert_same_rows(together[-1:], alone)


@each_kind
def test_both_clients_requests_get_the_keras_models_answers(kind, runs, replayed):
    model = tcv_keras.load(runs[kind]).keras_model
    columns = [TEXTS[::2], TEXTS[1::2]] if kind == "pair" else [TEXTS]
    expected = model.answer(*map(model.conceptualizer.read, columns))[model.main_output].numpy()
    assert_same_rows(replayed[kind]["rest"], replayed[kind]["grpc"])
    np.testing.assert_allclose([row[model.main_output] for row in replayed[kind]["grpc"]], expected, atol=1e-4)


def test_labels_json_names_the_probabilities(folders, replayed):
    labels = json.loads((folders["classifier"] / "assets.extra" / "labels.json").read_bytes())
    rows = replayed["classifier"]["grpc"]
    assert [row["label"] for row in rows] == [labels[np.argmax(row["probabilities"])] for row in rows]


def test_concepts_are_padded_with_empty_strings(replayed):
    first, empty, _, unknown = replayed["classifier"]["concepts"]
    assert "pelix" in first["entities"]
    assert all(first["concepts"])
    assert empty == unknown == {name: [""] * len(first["entities"]) for name in ("entities", "concepts")}


@each_kind
def test_the_graph_has_only_ops_that_serving_links(kind, folders, replayed):
    assert set(replayed[kind]["added_ops"]) == LINKED_TEXT_OPS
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


def test_the_edge_example_gives_the_saved_models_answer_without_tensorflow(classifier_run, replayed, tmp_path):
    path = tmp_path / "model.tflite"
    tcv_keras.load(classifier_run).export(path, "tflite", "none")
    block = "import runpy, sys; sys.modules.update(tensorflow=None, tcv_keras=None)"
    run = f"{block}; runpy.run_path({str(KIT / 'edge.py')!r}, run_name='__main__')"
    (answer,) = json_lines("-c", run, path, TEXTS[0])
    assert answer.pop("labels")[np.argmax(answer["probabilities"])] == answer["label"]
    assert_same_rows([answer], replayed["classifier"]["grpc"][:1])
    assert "takes exactly: text" in python(KIT / "edge.py", path, "a", "b").stderr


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


if __name__ == "__main__":
    print(json.dumps(replay_all(dict(zip(OUTPUTS, map(Path, sys.argv[1:]), strict=True))), default=bytes.decode))
