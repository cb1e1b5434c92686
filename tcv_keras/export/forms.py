"""Makes the plain or the portable TFLite file from a model's graph, with its threshold. It needs no TensorFlow.

The portable form has zero-padded inputs of a fixed length, and only numeric outputs of fixed shapes. LiteRT.js,
`CompiledModel` and Swift have no string tensors, and the first needs every shape to be fixed.
"""

from collections.abc import Mapping
from typing import Any

from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.tables.labels import NO_CLASS

_PLAIN_OUTPUTS = ("label", "labels", "reason", "truncated", "unfamiliar", "value_familiarity", "vector")


def file_content(graph: Flatbuffer, threshold: Threshold, max_bytes: int | None, origin: Mapping[str, str]) -> bytes:
    """With `max_bytes` the file is portable, and the `graph` is then used up. A plain file still holds the whole graph.

    The `origin` goes into the description: the `run` that the model is from, and the `reader` of its texts.
    """
    description: dict[str, Any] = {**graph.description, **origin, "max_bytes": max_bytes}
    description |= threshold.described
    names = [field["output"] for field in description["fields"]]
    if "labels" in description:
        for name, values in threshold.limits(description["labels"])._asdict().items():
            graph.set_constant(name, values)
        description["least_familiarity"] = threshold.familiarity
        names += ["probabilities", *(["things"] if "things" in description else [])]
        names += ["verdict"] if max_bytes else _PLAIN_OUTPUTS
        names += ["answered"] if not max_bytes and (threshold or NO_CLASS in description["labels"]) else []
    outputs = {name: graph.named[name] for name in names}
    if max_bytes:
        outputs |= {"probabilities": graph.named["probabilities_and_answered"]} if threshold else {}
        outputs = {
            name: graph.fixed(at, _fixed_shape(name, graph.shape(at), max_bytes)) for name, at in outputs.items()
        }
        description["batches"] = False
    graph.set_interface(outputs, max_bytes)
    return graph.content(description | {"outputs": sorted(outputs)})


def _fixed_shape(name: str, shape: list[int], max_bytes: int) -> list[int]:
    """The shape of an output for one text. A table of spans gets as many rows as a text can have spans."""
    most = max_bytes // 2 + 1  # A name and the space after it take at least two bytes.
    if name in ("things", "verdict"):  # These two have no axis for the text.
        return [most, 3] if name == "things" else [4]
    return [1, *(most if size < 0 else size for size in shape[1:])]
