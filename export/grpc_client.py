"""Asks TF Serving over gRPC, and prints one JSON line a text. Needs tensorflow-serving-api."""

import argparse
import json
import sys
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub


def build_request(model: str, signature: str, texts: list[str], pairs: bool = False) -> PredictRequest:
    columns = {"text_a": texts[::2], "text_b": texts[1::2]} if pairs else {"text": texts}
    return PredictRequest(
        model_spec={"name": model, "signature_name": signature},
        inputs={name: tf.make_tensor_proto(column, tf.string) for name, column in columns.items()},
    )


def read_response(response: PredictResponse) -> list[dict[str, Any]]:
    """One row a text. Strings are bytes."""
    columns = {name: tf.make_ndarray(tensor).tolist() for name, tensor in sorted(response.outputs.items())}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--address", default="localhost:8500")
    parser.add_argument("--model", default="tcv")
    parser.add_argument("--signature", default="serving_default", help="or vector, or concepts")
    parser.add_argument("--pairs", action="store_true", help="take the texts two by two, for a relatedness model")
    flags = parser.parse_args()
    if flags.pairs and len(flags.texts) % 2:
        parser.error("--pairs needs an even number of texts")
    request = build_request(flags.model, flags.signature, flags.texts, flags.pairs)
    try:
        with grpc.insecure_channel(flags.address) as channel:
            response = PredictionServiceStub(channel).Predict(request, timeout=30)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name} from {flags.address}: {error.details()}")
    for row in read_response(response):
        print(json.dumps(row, ensure_ascii=False, default=bytes.decode))


if __name__ == "__main__":
    main()
