"""usage: in_compiled_model.py FILE < rows.json

Runs a portable TFLite file in `CompiledModel`, as the Kotlin example does, and prints its outputs in NumPy's format.
Each row is one text or a pair, already cut to fit. It imports nothing but LiteRT and numpy.
"""

import io
import json
import sys

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel

_SIGNATURE = "serving_default"


def main(path: str) -> None:
    model = CompiledModel.from_file(path)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    (max_bytes,) = {details["shape"][0] for details in model.get_input_tensor_details(_SIGNATURE).values()}
    details = [each for _, each in sorted(model.get_output_tensor_details(_SIGNATURE).items())]
    found: list[list[np.ndarray]] = [[] for _ in outputs]
    for texts in json.load(sys.stdin):
        for buffer, text in zip(inputs, texts, strict=True):
            buffer.write(np.frombuffer(text.encode().ljust(max_bytes, b"\0"), np.uint8))
        model.run_by_index(0, inputs, outputs)
        for rows, buffer, each in zip(found, outputs, details, strict=True):
            rows.append(buffer.read(int(np.prod(each["shape"])), np.dtype(each["dtype"]).type).reshape(each["shape"]))
    np.savez(packed := io.BytesIO(), *found)
    sys.stdout.buffer.write(packed.getvalue())


if __name__ == "__main__":
    main(sys.argv[1])
