"""A TFLite file in each of LiteRT's two interfaces, as a function from columns of texts to the main output."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel

from tcv_keras.export.checking import TextColumns
from tcv_keras.export.edge import EdgeModel, encode, read_description
from tcv_keras.startup import silenced

_SIGNATURE = "serving_default"


def interpreted(path: Path) -> Callable[[TextColumns], np.ndarray]:
    """In the `Interpreter`, through the client that users get."""
    with silenced():
        model = EdgeModel(path)
        model.run(*[""] * len(model.inputs))  # The first call announces its delegate.
    return lambda columns: np.stack([model.run(*row)[0] for row in zip(*columns, strict=True)])


def compiled(path: Path) -> Callable[[TextColumns], np.ndarray]:
    """A portable file in `CompiledModel`, called as the Kotlin example calls it."""

    def run(columns: TextColumns) -> np.ndarray:
        with silenced():  # It logs when it starts, and again when its last buffer is freed.
            return _run_compiled(path, columns)

    return run


def _run_compiled(path: Path, columns: TextColumns) -> np.ndarray:
    max_bytes = read_description(path.read_bytes())["max_bytes"]
    model = CompiledModel.from_file(str(path))
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    (details,) = model.get_output_tensor_details(_SIGNATURE).values()
    shape = details["shape"][1:]
    rows = []
    for texts in zip(*columns, strict=True):
        for buffer, text in zip(inputs, texts, strict=True):
            buffer.write(np.frombuffer(encode(text, max_bytes)[0].ljust(max_bytes, b"\0"), np.uint8))
        model.run_by_index(0, inputs, outputs)
        rows.append(outputs[0].read(int(np.prod(shape)), np.float32).reshape(shape))
    return np.stack(rows)
