"""Runs an exported TFLite file, plain or portable. Needs only ai-edge-litert and numpy, so it can be copied anywhere.

As a script, it prints the answer for one text, or for one pair, as JSON.
"""

import argparse
import copy
import json
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

METADATA_NAME = "tcv_keras"
_END = b"\xff"  # This byte closes each text of a batch.
_TEXTS_A_CALL = 16
_GAP = "\n\n"  # This stands for the middle of a text that is too long.

Answer = dict[str, Any]
Tensors = dict[str, np.ndarray]


class EdgeModel:
    """Answers as `tcv_keras.load(run)` does, without TensorFlow. Threads may share one.

    Args:
        path: The file that `tcv export --format=tflite` wrote, or its content.
        threads: How many threads LiteRT may use for one call.

    >>> EdgeModel("model.tflite").predict(["A warm, funny film"])
    [{'text': 'A warm, funny film', 'label': 'positive', 'probability': 0.98, 'reason': None, ...}]
    """

    def __init__(self, path: str | os.PathLike[str] | bytes, threads: int = 1) -> None:
        content = path if isinstance(path, bytes) else Path(path).expanduser().read_bytes()
        if content[4:8] != b"TFL3":
            name = "The content" if content is path else str(path)
            raise ValueError(f"{name} is not a TFLite file. Write one with `tcv export --format=tflite`.")
        self._new_runner = lambda: Interpreter(model_content=content, num_threads=threads).get_signature_runner()
        # Threads that call at once each get an interpreter, up to one more than there are cores.
        self._idle, self._turns = [self._new_runner()], threading.Semaphore(1 + (os.cpu_count() or 1))
        self.description = description = read_description(content)
        self._earlier = None if "fields" in description else _EarlierFile(description, self._idle[0])
        self.inputs: tuple[str, ...] = tuple(description["inputs"])  # They are `text`, or `text_a` and `text_b`.
        self.output: str = description["output"]  # It is `probabilities`, `score` or `vector`.
        self.labels: tuple[str, ...] = tuple(description.get("labels", ()))
        self.multi_label: bool = description.get("multi_label", False)
        self.max_bytes: int | None = description.get("max_bytes")  # It is None if a text may have any length.
        self.threshold: float | None = description.get("threshold")
        if self.max_bytes and not self.labels:
            description["fields"].append({"name": "truncated", "kind": "flag"})

    def predict(self, texts: str | Iterable[str] | Iterable[Sequence[str]]) -> list[Answer]:
        """Gives each text its `label` and the other keys of a classifier's answer, or its `vector`; or each pair its
        `score`."""
        items = [texts] if isinstance(texts, str) else texts
        rows = [item if isinstance(item, tuple | list) else (item,) for item in items]
        found = (
            each for at in range(0, len(rows), _TEXTS_A_CALL) for each in self.batch(rows[at : at + _TEXTS_A_CALL])
        )
        return [decode(self.description, tensors, row) for tensors, row in zip(found, rows, strict=True)]

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """Vectors [texts, width], from a model that was trained without labels. It warns if it cuts a text."""
        if self.output != "vector":
            raise ValueError(f"This file gives {self.output}, and no vectors. Use predict.")
        results = [self.run(text) for text in ([texts] if isinstance(texts, str) else texts)]
        if cut := sum(truncated for _, truncated in results):
            warnings.warn(f"{cut} of the texts were cut to {self.max_bytes} bytes.", stacklevel=2)
        return np.stack([vector for vector, _ in results]) if results else self.run("")[0][None][:0]

    def run(self, *texts: str) -> tuple[np.ndarray, bool]:
        """The main output for one text or one pair, and whether part of a text went unread."""
        (tensors,) = self.batch([texts])
        return tensors[self.output], bool(tensors["truncated"])

    def batch(self, rows: Sequence[Sequence[str]]) -> list[Tensors]:
        """For each text or pair, the main output and the numbers of each field of its answer."""
        if any(len(row) != len(self.inputs) or not all(isinstance(text, str) for text in row) for row in rows):
            raise ValueError(f"This model takes exactly: {' '.join(self.inputs)}. Each is a string.")
        inputs = [[encode(text, self.max_bytes, keeps_end=not self._earlier) for text in row] for row in rows]
        if rows and self.description.get("batches"):
            outputs = self._call([b"".join(own.data + _END for (own,) in inputs)])
            return [by_field(self.description, outputs, own, row) for row, own in enumerate(inputs)]
        calls = (self._call([each.data.ljust(self.max_bytes or 0, b"\0") for each in own]) for own in inputs)
        return [by_field(self.description, outputs, own) for outputs, own in zip(calls, inputs, strict=True)]

    def _call(self, inputs: Sequence[bytes]) -> Tensors:
        with self._turns:
            try:
                runner = self._idle.pop()
            except IndexError:
                runner = self._new_runner()
            outputs = runner(
                **{name: np.frombuffer(data, np.uint8) for name, data in zip(self.inputs, inputs, strict=True)}
            )
            self._idle.append(runner)
        return self._earlier.renamed(outputs) if self._earlier else outputs


class Encoded(NamedTuple):
    """A text as UTF-8. A place beyond its first `head` characters lies `skipped` characters later in the whole text."""

    data: bytes
    head: int
    skipped: int
    is_cut: bool


def encode(text: str, max_bytes: int | None, keeps_end: bool = True) -> Encoded:
    """A text that does not fit keeps as many characters of its two ends as do, or else of its beginning."""
    # Half a character is read as a space anyway, but as three of them, which would shift the places in an answer.
    data = re.sub("[\ud800-\udfff]", " ", text).encode()
    if max_bytes is None or len(data) <= max_bytes:
        return Encoded(data, len(text), 0, False)
    if not keeps_end:
        return Encoded(data[:max_bytes].decode(errors="ignore").encode(), len(text), 0, True)
    half = (max_bytes - len(_GAP)) // 2
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return Encoded((head + _GAP + tail).encode(), len(head), len(text) - len(head + _GAP + tail), True)


def by_field(description: Mapping[str, Any], outputs: Tensors, inputs: Sequence[Encoded], row: int = 0) -> Tensors:
    """Names a row of a file's outputs by the fields that they hold, and makes up for what `encode` left out."""
    main = outputs[description["output"]][row]
    tensors = {description["output"]: main[: len(description["labels"])] if "labels" in description else main}
    if "value_familiarity" in outputs:
        tensors |= {"familiarity": outputs["value_familiarity"][row], "vector": outputs["vector"][row]}
    for field in (field for field in description["fields"] if "output" in field):
        tensors[field["name"]] = values = outputs[field["output"]][row]
        if inputs[0].skipped and field["kind"] in ("span", "spans"):
            values[..., :2] += inputs[0].skipped * (values[..., :2] > inputs[0].head)
    return tensors | {"truncated": np.array(tensors.get("truncated", 0) or any(each.is_cut for each in inputs))}


def decode(description: Mapping[str, Any], tensors: Tensors, texts: Sequence[str]) -> Answer:
    """Turns the numbers for one text or one pair into its answer. The graph has made every decision."""

    def value(field: Mapping[str, Any], numbers: np.ndarray) -> Any:
        match field["kind"]:
            case "flag":
                return bool(numbers)
            case "name":
                return field["names"][int(numbers)]
            case "shares":
                order = np.argsort(-numbers, kind="stable")
                return {field["names"][at]: round(float(numbers[at]), 6) for at in order if numbers[at]}
            case "span":
                return next(iter(decode_spans(description, field, numbers[None], texts[0])), None)
            case "spans":
                return decode_spans(description, field, numbers, texts[0])
        return numbers.astype(float).round(6).tolist() if numbers.ndim else round(float(numbers), 6)

    answer = dict(zip(description["inputs"], texts, strict=True))
    return answer | {field["name"]: value(field, tensors[field["name"]]) for field in description["fields"]}


def decode_spans(description: Mapping[str, Any], field: Mapping[str, Any], rows: np.ndarray, text: str) -> list[Answer]:
    """Each row has a start, an end, an entry in the field's table that is 0 for padding, and the field's flags."""
    return [
        {"text": text[start:end], "start": start, "end": end}
        | (copy.deepcopy(description[field["table"]][entry]) if "table" in field else {})
        | dict(zip(field["flags"], map(bool, flags), strict=True))
        for start, end, entry, *flags in rows[rows[:, 2] > 0].astype(int).tolist()
    ]


def read_description(content: bytes) -> dict[str, Any]:
    """The description in a TFLite file's metadata. It is empty if the file has none."""
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_NAME.encode():
            return json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes())
    return {}


class _EarlierFile:
    """A file from before version 0.4.0, whose outputs hold only part of an answer. This completes its description."""

    _REASONS = (None, "unsure", "no_class", "empty")

    def __init__(self, description: dict[str, Any], runner: Any) -> None:
        if not description:  # Version 0.1.0 wrote none.
            inputs = sorted(runner.get_input_details())
            outputs = runner(**dict.fromkeys(inputs, np.zeros(0, np.uint8)))
            (output,) = outputs.keys() & {"probabilities", "score", "vector"}
            description |= {"inputs": inputs, "output": output}
            description |= {"labels": [label.decode() for label in outputs["labels"]]} if "labels" in outputs else {}
        self._description, self._labels = description, description.get("labels", [])
        self._choices = [{"name": label, "labels": [at]} for at, label in enumerate(self._labels)]
        self._choices += description.get("branches", [])
        fields: Any = [
            {"name": "label", "kind": "name", "names": [None, *(each["name"] for each in self._choices)]},
            {"name": "probability", "kind": "number"},
            description.get("multi_label") and {"name": "labels", "kind": "shares", "names": self._labels},
            {"name": "reason", "kind": "name", "names": self._REASONS},
            {"name": "truncated", "kind": "flag"},
            {"name": "unfamiliar", "kind": "flag"},
            "things" in description and {"name": "entities", "kind": "spans", "table": "things", "flags": []},
        ]
        fields = filter(None, fields) if self._labels else [{"name": description["output"], "kind": "number"}]
        description["fields"] = [field | {"output": field["name"]} for field in fields]

    def renamed(self, outputs: Tensors) -> Tensors:
        if not self._labels:
            return outputs
        shares, last = np.split(outputs["probabilities"][0], [len(self._labels)])
        threshold = self._description.get("threshold") or 0
        choice, reason, marks = int(shares.argmax()), int(0 in outputs.get("answered", last)), [0, 0]
        if "verdict" in outputs:
            choice, reason, *marks = outputs["verdict"]
        elif "reason" in outputs:
            reason = self._REASONS.index(outputs["reason"][0].decode() or None)
            marks = [outputs["truncated"][0], outputs["unfamiliar"][0]]
            if not reason and shares.max() < threshold:
                choice = max(
                    at for at, each in enumerate(self._choices) if each["name"].encode() == outputs["label"][0]
                )
        is_given = (shares >= max(0.5, threshold)) & (np.array(self._labels) != "(no class)") & (not reason)
        found = {"probabilities": shares, "label": 0 if reason else 1 + choice, "labels": shares * is_given}
        found |= {"probability": shares[self._choices[choice]["labels"]].sum(), "reason": reason}
        found |= {"truncated": marks[0], "unfamiliar": marks[1], "entities": outputs.get("things", 0)}
        return {name: np.array([values]) for name, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the .tflite file")
    parser.add_argument("texts", nargs="+", help="one text, or two for a relatedness model")
    flags = parser.parse_args()
    try:
        model = EdgeModel(flags.model)
        (tensors,) = model.batch([flags.texts])
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    answer = decode(model.description, tensors, flags.texts) | {model.output: tensors[model.output].tolist()}
    print(json.dumps(({"labels": model.labels} if model.labels else {}) | answer, ensure_ascii=False, sort_keys=True))


if __name__ == "__main__":
    main()
