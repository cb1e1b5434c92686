"""Runs a TFLite file on one thread, in a process without TensorFlow. Used by deployment.py.

usage: tflite_alone.py FILE OUTPUT < rows.json, where each row maps input names to texts.
"""

import json
import statistics
import sys
import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def main(path: str, output: str) -> None:
    runner = Interpreter(path, num_threads=1).get_signature_runner()
    outputs, seconds = [], []
    for row in json.load(sys.stdin):
        start = time.perf_counter()
        answer = runner(**{name: np.frombuffer(text.encode(), np.uint8) for name, text in row.items()})
        seconds.append(time.perf_counter() - start)
        outputs.append(answer[output][0].tolist())
    assert "tensorflow" not in sys.modules
    print(
        json.dumps(
            {
                "outputs": outputs,
                "median_ms": 1000 * statistics.median(seconds),
                "mean_ms": 1000 * statistics.mean(seconds),
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
