"""The one way from Python strings to answers. It needs no TensorFlow."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tcv_keras.errors import InputError, option
from tcv_keras.export.edge import Answer, Tensors, decode
from tcv_keras.text.batching import stretches
from tcv_keras.text.mail import sender_text
from tcv_keras.text.markup import placed_in_mail, plain_text

_LOG = logging.getLogger(__name__)
_READERS: dict[str, Callable[[str], str]] = {"as_given": str, "plain_text": plain_text, "sender_text": sender_text}

Row = tuple[str, ...]  # This is one text, or a pair.
Compute = Callable[[Sequence[Row]], Iterable[Tensors]]
Explain = Callable[[str, str, Answer | None], Answer]


class Answerer:
    """Turns mail and HTML into text, has an engine run the graph on that, and decodes what comes out.

    Args:
        description: Names the graph's outputs. Its `reader` says how the model's training texts were read.
        engine: Gives the graph's outputs for each row, with Keras or with LiteRT.
    """

    def __init__(self, description: Mapping[str, Any], engine: Compute) -> None:
        self.description, self._engine = description, engine
        self.inputs: Row = tuple(description["inputs"])
        self.labels: tuple[str, ...] = tuple(description.get("labels", ()))

    def read(self, texts: Iterable[str]) -> list[str]:
        """The texts as the graph gets them."""
        return list(map(_READERS[self.description["reader"]], texts))

    def stream(self, rows: Iterable[Row], top: int = 1, explain: Explain | None = None) -> Iterator[Answer]:
        """Yields the answers in order, holding only a few thousand of them in memory.

        Args:
            top: Above 1, the next likeliest labels follow as `runners_up`.
            explain: Gives the `explanation` of a text as it was read, from its likeliest label and its `paragraph`.
        """
        if top < 1 or (top > 1 and not self.labels):
            raise InputError(f"{option('top')} takes a number from 1 up, and only a classifier has runners-up.")
        cut = 0
        for batch in stretches(rows):
            for answer, _ in self.answers(batch, top, explain):
                cut += answer.get("truncated", False)
                yield answer
        if cut:
            _LOG.warning("The model read only part of %d of the texts. Their answers are marked as truncated.", cut)

    def answers(
        self, rows: Sequence[Row], top: int = 1, explain: Explain | None = None
    ) -> Iterator[tuple[Answer, Tensors]]:
        """Each row's answer, and the tensors that it was decoded from."""
        read_rows = [tuple(self.read(row)) for row in rows]
        for row, read, tensors in zip(rows, read_rows, self._engine(read_rows), strict=True):
            answer = decode(self.description, tensors, read)
            if top > 1:
                shares = tensors["probabilities"]
                answer["runners_up"] = [
                    {"label": self.labels[at], "probability": round(float(shares[at]), 6)}
                    for at in np.argsort(-shares, kind="stable")[1:top]
                ]
            if explain:
                answer["explanation"] = explain(
                    read[0], self.labels[tensors["probabilities"].argmax()], answer.get("paragraph")
                )
            yield answer if read == tuple(row) else self._placed_in(row[0], answer), tensors

    def probabilities(self, texts: Iterable[str]) -> np.ndarray:
        """A classifier's probabilities [texts, classes]."""
        batches = ([(text,) for text in self.read(batch)] for batch in stretches(texts))
        found = [tensors["probabilities"] for batch in batches for tensors in self._engine(batch)]
        return np.array(found, np.float32).reshape(-1, len(self.labels))

    def _placed_in(self, source: str, answer: Answer) -> Answer:
        """Moves the places in an answer from the text that was read to its source."""
        placed: Answer = {"text": source}
        for name, kind in ((field["name"], field["kind"]) for field in self.description["fields"]):
            if kind == "spans":
                placed[name] = placed_in_mail(answer[name], source)
            elif kind == "span" and answer[name]:  # A long span may have tags inside, so it keeps its plain text.
                placed[name] = placed_in_mail([answer[name]], source)[0] | {"text": answer[name]["text"]}
        return answer | placed
