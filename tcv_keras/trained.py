"""A trained model, opened from its run folder."""

import contextlib
import functools
import logging
import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.frames import Frame, is_frame
from tcv_keras.data.lists import dataset_from_lists, text_row
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.user_files import Columns, dataset_from_frame, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.evaluation.scoring import score
from tcv_keras.files.dialect import reading_as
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
from tcv_keras.startup import refuse_forked_process
from tcv_keras.text.batching import stretches

_LOG = logging.getLogger(__name__)

Answer = dict[str, Any]
Texts = str | Iterable[str] | Iterable[Sequence[str]] | os.PathLike[str] | Frame


class TrainedModel:
    """What `tcv_keras.fit` and `tcv_keras.load` return. Methods take a list of texts, one text, a data frame,
    or a file as a `pathlib.Path`."""

    def __init__(self, run: str | Path) -> None:
        self.run = Path(run).expanduser()
        self.config: dict[str, Any] = run_folder.read_run(self.run, run_folder.CONFIG)
        self.metrics: dict[str, Any] = run_folder.read_run(self.run, run_folder.METRICS)
        refuse_forked_process()
        self._model: TextModel | bytes = load_run_model(self.run)

    def __getstate__(self) -> dict[str, Any]:
        """Traced functions are left out. The model stays packed until it is used, since unpacking it in a forked
        worker must fail, and `multiprocessing` hangs if that happens while a task is received."""
        traced = {name for name, value in vars(TrainedModel).items() if isinstance(value, functools.cached_property)}
        state = {name: value for name, value in vars(self).items() if name not in traced}
        return state | {"_model": self._model if isinstance(self._model, bytes) else pickle.dumps(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    @property
    def keras_model(self) -> TextModel:
        refuse_forked_process()
        if isinstance(self._model, bytes):
            self._model = pickle.loads(self._model)
        return cast(TextModel, self._model)

    @keras_model.setter
    def keras_model(self, model: TextModel) -> None:
        self._model = model

    @property
    def labels(self) -> tuple[str, ...]:
        return self.keras_model.labels if isinstance(self.keras_model, Classifier) else ()

    @property
    def takes_pairs(self) -> bool:
        return isinstance(self.keras_model.task, Pairs)

    def predict(self, texts: Texts, *, top: int = 1) -> list[Answer]:
        """For each text its `label` and `probability`, or for each pair its `score`.

        With `top` above 1, the next likeliest labels follow as `runners_up`.
        """
        return list(self.stream(texts, top=top))

    def explain(self, texts: Texts) -> list[Answer]:
        """As `predict`, with an `explanation`: the words and concepts that drove the answer."""
        return list(self.stream(texts, explain=True))

    def stream(self, texts: Texts, explain: bool = False, *, top: int = 1) -> Iterator[Answer]:
        """Yields the answers in order, holding only a few thousand texts in memory."""
        model = self.keras_model
        if not model.task.main_metric:
            raise InputError(f"{self.run} was trained without labels, so it gives only vectors. Use embed.")
        if explain and self.takes_pairs:
            raise InputError("Only classifiers explain their answers. Leave out --explain.")
        if top < 1 or (top > 1 and self.takes_pairs):
            raise InputError("--top takes a number from 1 up, and only a classifier has runners-up.")
        cut = 0
        for batch in stretches(self._rows(texts, len(model.text_inputs))):
            outputs = self._answer(*zip(*batch, strict=True))
            cut += int(outputs["is_cut"].sum())
            for row, output in zip(batch, outputs[model.main_output], strict=True):
                answer: Answer = dict(zip(model.text_inputs, row, strict=True))
                answer |= model.task.answer(output)
                if top > 1:
                    answer["runners_up"] = [
                        {"label": self.labels[at], "probability": round(float(output[at]), 6)}
                        for at in np.argsort(-output, kind="stable")[1:top]
                    ]
                if explain:
                    answer["explanation"] = self._explainer.explain(answer["text"], answer["label"])
                yield answer
        if cut:
            _LOG.warning(
                "The network read only the start of %d of the texts, %d tokens at most.", cut, model.max_length
            )

    def embed(self, texts: Texts) -> np.ndarray:
        """Vectors [texts, width]."""
        return self._vector([text for (text,) in self._rows(texts, 1)])

    def stream_vectors(self, texts: Texts) -> Iterator[tuple[list[str], np.ndarray]]:
        """Yields batches of texts, in order, with their vectors."""
        for batch in stretches(text for (text,) in self._rows(texts, 1)):
            yield batch, self._vector(batch)

    def vector_rows(self, texts: Texts) -> Iterator[Answer]:
        """Yields each `text` with its `vector` as a list."""
        for batch, vectors in self.stream_vectors(texts):
            for text, vector in zip(batch, vectors.astype(float).round(6).tolist(), strict=True):
                yield {"text": text, "vector": vector}

    def nearest(self, texts: Texts, count: int = 5, among: Texts | None = None) -> list[Answer]:
        """Each text's nearest `texts` of `among`, by default the run's sample, and its nearest `concepts`."""
        if count < 1:
            raise InputError("--nearest must be at least 1.")
        queries = [text for (text,) in self._rows(texts, 1)]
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

    def conceptualize(self, texts: Texts) -> list[Answer]:
        """Each text's entities, with the concept chosen for each."""
        return list(self._describer.describe(text for (text,) in self._rows(texts, 1)))

    def evaluate(
        self,
        data: str | os.PathLike[str] | Iterable[Any] | Examples,
        labels: Iterable[Any] | None = None,
        columns: Columns | None = None,
        *,
        encoding: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
    ) -> dict[str, Any]:
        """Metrics on a labelled file or data frame, or on lists as `fit` takes them."""
        columns = (columns or Columns()).after(self.config)
        if is_frame(data) and labels is not None:
            data = dataset_from_frame(data, labels, columns).train
        elif isinstance(data, str | os.PathLike) or is_frame(data):
            given = (encoding, separator, header)
            several = isinstance(self.keras_model, Classifier) and self.keras_model.multi_label
            with contextlib.nullcontext() if given == (None, None, None) else reading_as(*given):
                data = read_examples(data if is_frame(data) else str(data), columns, several_labels=several)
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

    def _rows(self, texts: Texts, width: int) -> Iterator[tuple[str, ...]]:
        if isinstance(texts, os.PathLike) or is_frame(texts):
            source = texts if is_frame(texts) else str(texts)
            yield from stream_texts(source, Columns().after(self.config), pairs=width == 2)
            return
        if isinstance(texts, str) and os.path.isfile(texts):  # noqa: PTH113  # Path fails on a long text.
            _LOG.warning("%r is taken as a text. To read that file, give it as a pathlib.Path.", texts)
        is_one = isinstance(texts, str | bytes) or not isinstance(texts, Iterable)
        for number, item in enumerate([texts] if is_one else texts, start=1):
            if (row := text_row(item, width)) is None:
                wanted = "a pair of strings" if width == 2 else "a string"
                raise InputError(f"Item {number} is {item!r:.60}, but this model takes {wanted}.")
            yield row

    @functools.cached_property
    def _answer(self) -> OverTexts:
        model = self.keras_model

        def answer(*texts: Words) -> Tensors:
            return model.answer(*texts) | {"is_cut": model.is_cut(texts[0])}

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
