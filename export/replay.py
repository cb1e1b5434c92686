"""Loads SavedModels into a session, as TF Serving does, and replays their warm-up and both clients' requests.

Run it with the TensorFlow wheels of your server's version. It prints one JSON line of answers for each model, and
fails if a model does not load or a request raises an error. It needs tensorflow-serving-api, and not tcv_keras.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import Any

import grpc_client
import rest_client
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

TEXTS = ["A warm, funny film", "", "“Naïve” — 東京 🙂", "zzqx"]


def unknown_ops(folder: Path) -> list[str]:
    """The graph's ops that this process does not have."""
    (meta_graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    functions = meta_graph.graph_def.library.function
    nodes = [*meta_graph.graph_def.node, *(node for function in functions for node in function.node_def)]
    return sorted(op for op in {node.op for node in nodes} if not op_def_registry.get(op))


def from_rest(body: bytes) -> PredictRequest:
    """The request that Serving makes of a JSON body in row format."""
    parsed = json.loads(body)
    rows = parsed["instances"]
    return PredictRequest(
        model_spec={"name": "tcv", "signature_name": parsed["signature_name"]},
        inputs={name: tf.make_tensor_proto([row[name] for row in rows]) for name in rows[0]},
    )


def replay(folder: Path, texts: list[str]) -> dict[str, Any]:
    """The rows that answer the warm-up requests and the clients' requests."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        pairs = len(signatures["serving_default"].inputs) == 2

        def predict(request: PredictRequest) -> list[dict[str, Any]]:
            signature = signatures[request.model_spec.signature_name]
            if set(request.inputs) != set(signature.inputs):
                raise ValueError(f"The request has {list(request.inputs)}, not {list(signature.inputs)}.")
            feeds = {signature.inputs[name].name: tf.make_ndarray(value) for name, value in request.inputs.items()}
            outputs = session.run({name: output.name for name, output in signature.outputs.items()}, feeds)
            protos = {name: tf.make_tensor_proto(value) for name, value in outputs.items()}
            return grpc_client.read_response(PredictResponse(outputs=protos))

        records = tf.compat.v1.io.tf_record_iterator(str(folder / "assets.extra" / "tf_serving_warmup_requests"))
        warm_up = [PredictionLog.FromString(record).predict_log.request for record in records]
        return {
            "warm_up": [(request.model_spec.signature_name, predict(request)) for request in warm_up],
            "rest": predict(from_rest(rest_client.build_request("serving_default", texts, pairs))),
            "grpc": predict(grpc_client.build_request("tcv", "serving_default", texts, pairs)),
            "concepts": predict(grpc_client.build_request("tcv", "concepts", texts)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="numbered versions, such as runs/mr/saved_model/1")
    parser.add_argument("--texts", nargs="+", default=TEXTS, help="what the clients ask; an even number of texts")
    flags = parser.parse_args()
    if len(flags.texts) % 2:
        parser.error("--texts needs an even number of texts, since a relatedness model takes them two by two")
    for folder in flags.folders:
        if not (folder / "saved_model.pb").is_file():
            sys.exit(f"Error: {folder} has no saved_model.pb. Give a numbered version, such as RUN/saved_model/1.")
    # Listed first, while this process still has the core ops alone.
    text_ops = [unknown_ops(folder) for folder in flags.folders]
    for folder, ops in zip(flags.folders, text_ops, strict=True):
        if ops:
            importlib.import_module("tensorflow_text")
        found = {"path": str(folder), "tensorflow": tf.__version__, "text_ops": ops} | replay(folder, flags.texts)
        print(json.dumps(found, default=bytes.decode), flush=True)


if __name__ == "__main__":
    main()
