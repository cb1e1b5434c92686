"""A trained model, opened from its run folder."""

import functools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.lists import dataset_from_lists, refuse_table
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.user_files import Columns, read_examples
from tcv_keras.errors import InputError
from tcv_keras.evaluation.scoring import score
from tcv_keras.layers.indexing import Words
from tcv_keras.models import neighbours
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.conceptualizing import EntityDescriber
from tcv_keras.models.explaining import Explainer
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.task import Pairs
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs import run_folder
from tcv_keras.runs.loading import load_run_model
from tcv_keras.text.batching import batches

_LOG = logging.getLogger(__name__)

Answer = dict[str, Any]


class TrainedModel:
    """What `tcv_keras.fit` and `tcv_keras.load` return. Methods take a list of texts, or one text."""

    def __init__(self, run: str | Path) -> None:
        self.run = Path(run).expanduser()
        self.config: dict[str, Any] = run_folder.read_run(self.run, run_folder.CONFIG)
        self.metrics: dict[str, Any] = run_folder.read_run(self.run, run_folder.METRICS)
        self.keras_model: TextModel = load_run_model(self.run)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.keras_model.labels if isinstance(self.keras_model, Classifier) else ()

    @property
    def takes_pairs(self) -> bool:
        return isinstance(self.keras_model.task, Pairs)

    def predict(self, texts: str | Iterable[str] | Iterable[tuple[str, str]]) -> list[Answer]:
        """For each text its `label` and `probability`, or for each pair its `score`."""
        return list(self.stream(texts))

    def explain(self, texts: str | Iterable[str]) -> list[Answer]:
        """As `predict`, with an `explanation`: the words and concepts that drove the answer."""
        return list(self.stream(texts, explain=True))

    def stream(self, texts: str | Iterable[str] | Iterable[tuple[str, ...]], explain: bool = False) -> Iterator[Answer]:
        """Yields the answers in order, holding only a batch in memory."""
        model = self.keras_model
        if not model.task.main_metric:
            raise InputError(f"{self.run} was trained without labels, so it gives only vectors. Use embed.")
        if explain and self.takes_pairs:
            raise InputError("Only classifiers explain their answers. Leave out --explain.")
        cut = 0
        for batch in batches(_rows(texts, len(model.text_inputs))):
            outputs = self._answer.batch(*zip(*batch, strict=True))
            cut += int((outputs["tokens"] > getattr(model, "max_length", np.inf)).sum())
            for row, output in zip(batch, outputs[model.main_output], strict=True):
                answer: Answer = dict(zip(model.text_inputs, row, strict=True))
                answer |= model.task.answer(output)
                if explain:
                    answer["explanation"] = self._explainer.explain(answer["text"], answer["label"])
                yield answer
        if cut:
            _LOG.warning("The network read only the first %d tokens of %d of the texts.", model.max_length, cut)

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """Vectors [texts, width]."""
        return self._vector([text for (text,) in _rows(texts, 1)])

    def stream_vectors(self, texts: str | Iterable[str]) -> Iterator[tuple[list[str], np.ndarray]]:
        """Yields batches of texts, in order, with their vectors."""
        for batch in batches(text for (text,) in _rows(texts, 1)):
            yield batch, self._vector.batch(batch)

    def vector_rows(self, texts: str | Iterable[str]) -> Iterator[Answer]:
        """Yields each `text` with its `vector` as a list."""
        for batch, vectors in self.stream_vectors(texts):
            for text, vector in zip(batch, vectors.astype(float).round(6).tolist(), strict=True):
                yield {"text": text, "vector": vector}

    def nearest(self, texts: str | Iterable[str], count: int = 5, among: Iterable[str] | None = None) -> list[Answer]:
        """Each text's nearest `texts` of `among`, by default the run's sample, and its nearest `concepts`."""
        if count < 1:
            raise InputError("--nearest must be at least 1.")
        queries = [text for (text,) in _rows(texts, 1)]
        if not queries:
            return []
        vectors = self.embed(queries)
        candidates = list(dict.fromkeys(run_folder.read_dev(self.run).all_texts)) if among is None else among
        near_texts = neighbours.nearest(vectors, self.stream_vectors(candidates), count, "text")
        near_concepts = neighbours.nearest(
            vectors, neighbours.concept_blocks(self.keras_model, self.embed), count, "concept"
        )
        return [
            {"text": text, "texts": others, "concepts": concepts}
            for text, others, concepts in zip(queries, near_texts, near_concepts, strict=True)
        ]

    def conceptualize(self, texts: str | Iterable[str]) -> list[Answer]:
        """Each text's entities, with the concept chosen for each."""
        return list(self._describer.describe(text for (text,) in _rows(texts, 1)))

    def evaluate(
        self,
        data: str | os.PathLike[str] | Iterable[Any] | Examples,
        labels: Iterable[Any] | None = None,
        columns: Columns | None = None,
    ) -> dict[str, Any]:
        """Metrics on a labelled file, or on lists as `fit` takes them."""
        if isinstance(data, str | os.PathLike):
            data = read_examples(str(data), (columns or Columns()).after(self.config))
        elif not isinstance(data, Examples):
            data = dataset_from_lists(data, labels).train
        return score(self.keras_model, data).metrics()

    def export(
        self,
        out: str | Path | None = None,
        format: str | None = None,
        quantize: str = "int8",
        max_size_mb: float | None = None,
        portable: bool = False,
        max_bytes: int | None = None,
        web_runtime: str | Path | None = None,
    ) -> dict[str, Any]:
        """Writes a checked artifact, by default into the run, and returns its path, size, latency and agreement.

        The arguments are the flags of `tcv export`. Without `format`, it is TFLite if `out` ends in .tflite or
        `portable` is set, and otherwise a SavedModel.
        """
        from tcv_keras.export.request import Request
        from tcv_keras.export.writing import write_export

        request = Request.of(self.run, out, format, quantize, max_size_mb, portable, max_bytes, web_runtime)
        return write_export(self.keras_model, request)

    @functools.cached_property
    def _answer(self) -> OverTexts:
        model = self.keras_model

        def answer(*texts: Words) -> Tensors:
            return model.answer(*texts) | {"tokens": texts[0].lengths}

        return OverTexts(model.conceptualizer, answer, len(model.text_inputs))

    @functools.cached_property
    def _vector(self) -> OverTexts:
        return OverTexts(self.keras_model.conceptualizer, self.keras_model.vector)

    @functools.cached_property
    def _describer(self) -> EntityDescriber:
        return EntityDescriber(self.keras_model.conceptualizer)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.keras_model)


def _rows(texts: str | Iterable[str] | Iterable[Sequence[str]], width: int) -> Iterator[tuple[str, ...]]:
    refuse_table(texts)
    for number, item in enumerate([texts] if isinstance(texts, str) else texts, start=1):
        row = tuple(item) if isinstance(item, tuple | list) else (item,)
        if len(row) != width or not all(isinstance(text, str) for text in row):
            wanted = "a pair of strings" if width == 2 else "a string"
            raise InputError(f"Item {number} is {item!r:.60}, but this model takes {wanted}.")
        yield row
