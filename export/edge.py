"""Runs an exported TFLite file on a text, or on a pair, and prints JSON. Needs only ai-edge-litert and numpy."""

import argparse
import json
import os

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the .tflite file")
    parser.add_argument("texts", nargs="+", type=os.fsencode, help="one text, or two for a relatedness model")
    flags = parser.parse_args()
    runner = Interpreter(flags.model).get_signature_runner()
    names = sorted(runner.get_input_details())  # `text`, or `text_a` and `text_b`.
    if len(flags.texts) != len(names):
        parser.error(f"this model takes exactly: {' '.join(names)}")
    outputs = runner(**{name: np.frombuffer(text, np.uint8) for name, text in zip(names, flags.texts, strict=True)})
    # `labels` names the probabilities. Every other output is a batch of one.
    answer = {name: values.tolist() if name == "labels" else values.tolist()[0] for name, values in outputs.items()}
    print(json.dumps(answer, ensure_ascii=False, sort_keys=True, default=bytes.decode))


if __name__ == "__main__":
    main()
