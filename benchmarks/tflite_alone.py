"""Runs a TFLite file on one thread, in a process without TensorFlow. Used by deployment.py.

usage: tflite_alone.py FILE < rows.json, where each row lists one text or a pair.
"""

import json
import statistics
import sys
import time

from tcv_keras.export.edge import EdgeModel


def main(path: str) -> None:
    model = EdgeModel(path)
    outputs, seconds = [], []
    for row in json.load(sys.stdin):
        start = time.perf_counter()
        output, _ = model.run(*row)
        seconds.append(time.perf_counter() - start)
        outputs.append(output.tolist())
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
