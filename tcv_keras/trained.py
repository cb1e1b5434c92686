"""A trained model, opened from its run folder."""

import contextlib
import functools
import logging
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from tcv_keras.data.answer_sheets import ReviewedFile
from tcv_keras.data.examples import Examples
from tcv_keras.data.in_memory import dataset_from_lists, text_rows
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.user_files import Columns, dataset_from_frame, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.inference import neighbours
from tcv_keras.inference.declining import Threshold, choose_threshold, score_abstaining
from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.inference.explaining import Explainer
from tcv_keras.inference.predictor import score
from tcv_keras.inference.review import write_review
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.indexing import Words
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.models.task import Pairs
from tcv_keras.plan.settings import check_abstaining
from tcv_keras.runs import run as run_folder
from tcv_keras.runs.draft import free_folder
from tcv_keras.runs.held_out import HeldOut
from tcv_keras.runs.loading import load_run_model
from tcv_keras.runs.own_files import record_export
from tcv_keras.startup import refuse_forked_process
from tcv_keras.stored.older_runs import held_out_of
from tcv_keras.tables.formats import Frame, is_frame, names_a_file
from tcv_keras.tables.sheets import check_sheet_path
from tcv_keras.tables.text_files import reading_as
from tcv_keras.text.batching import stretches

_LOG = logging.getLogger(__name__)
_EXPORTING = ("format", "quantize", "max_size_mb", "portable", "max_bytes", "web_runtime", "threshold", "min_precision")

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

    def predict(
        self, texts: Texts, *, top: int = 1, threshold: float | None = None, min_precision: float | None = None
    ) -> list[Answer]:
        """For each text its `label` and `probability`, or for each pair its `score`.

        With `top` above 1, the next likeliest labels follow as `runners_up`. With `threshold`, or with one chosen for
        `min_precision`, the label is None below that probability, and for a text unlike any in training.
        """
        return list(self.stream(texts, top=top, threshold=threshold, min_precision=min_precision))

    def predict_proba(self, texts: Texts) -> np.ndarray:
        """Probabilities [texts, classes], in the order of `labels`."""
        self._classifier("gives probabilities")
        return self._answer([text for (text,) in self._rows(texts, 1)])["probabilities"]

    def explain(self, texts: Texts) -> list[Answer]:
        """As `predict`, with an `explanation`: the words and concepts that drove the answer."""
        return list(self.stream(texts, explain=True))

    def stream(
        self,
        texts: Texts,
        explain: bool = False,
        *,
        top: int = 1,
        threshold: float | None = None,
        min_precision: float | None = None,
    ) -> Iterator[Answer]:
        """Yields the answers in order, holding only a few thousand texts in memory."""
        yield from self._stream(texts, explain, top, self._threshold(threshold, min_precision))

    def _stream(self, texts: Texts, explain: bool, top: int, threshold: Threshold | None) -> Iterator[Answer]:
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
            for number, (row, output) in enumerate(zip(batch, outputs[model.main_output], strict=True)):
                answer: Answer = dict(zip(model.text_inputs, row, strict=True))
                answer |= model.task.answer(output)
                if top > 1:
                    answer["runners_up"] = [
                        {"label": self.labels[at], "probability": round(float(output[at]), 6)}
                        for at in np.argsort(-output, kind="stable")[1:top]
                    ]
                if explain:
                    answer["explanation"] = self._explainer.explain(answer["text"], answer["label"])
                if threshold:
                    passes = dict(
                        zip(self.labels, threshold.passes(output, outputs["familiarity"][number]), strict=True)
                    )
                    answer["label"] = answer["label"] if passes[answer["label"]] else None
                    if "labels" in answer:
                        answer["labels"] = {label: share for label, share in answer["labels"].items() if passes[label]}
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
        sheet: str | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
    ) -> dict[str, Any]:
        """Metrics on a labelled file or data frame, or on lists as `fit` takes them.

        Rows that the model has learned are not scored, and `left_out` counts them.
        With `threshold` or `min_precision`, they include `precision` and `coverage`, and texts may have no class.
        """
        chosen = self._threshold(threshold, min_precision)
        columns = (columns or Columns()).after(self.config)
        if is_frame(data) and labels is not None:
            data = dataset_from_frame(data, labels, columns).train
        elif isinstance(data, str | os.PathLike) or is_frame(data):
            given = (encoding, separator, header, sheet)
            several = isinstance(self.keras_model, Classifier) and self.keras_model.multi_label
            with contextlib.nullcontext() if given == (None,) * len(given) else reading_as(*given):
                data = read_examples(data if is_frame(data) else str(data), columns, False, several, bool(chosen))
        elif not isinstance(data, Examples):
            data = dataset_from_lists(data, labels).train
        task = self.keras_model.task
        if not task.main_metric or not chosen:
            task.truth(data)  # Refuses data that this model cannot be scored on.
        is_learned = np.isin(np.fromiter(data.fingerprints(), np.int64), run_folder.read_seen(self.run))
        if is_learned.all():
            return self._recorded_metrics(data, may_use_record=not chosen)
        unseen, left_out = data.take(np.flatnonzero(~is_learned)), int(is_learned.sum())
        if left_out:
            _LOG.warning("%d of the %d rows are left out, because the model has learned them.", left_out, len(data))
        if chosen:
            return score_abstaining(self._classifier("can decline to answer"), unseen, chosen) | {"left_out": left_out}
        return score(self.keras_model, unseen).metrics() | {"left_out": left_out}

    def _recorded_metrics(self, data: Examples, may_use_record: bool) -> dict[str, Any]:
        """For data that the model has learned in full: the score of its test rows, as they were answered before."""
        tested = self._held_out.where(self._held_out.is_test)
        places = {key: place for place, key in enumerate(tested.examples.fingerprints())}
        found = {row: places[key] for row, key in enumerate(data.fingerprints()) if key in places}
        # A threshold was chosen on the recorded answers, and an update has another model than the one that gave them.
        if not found or not may_use_record or "update" in self.metrics:
            raise InputError(
                f"The model has learned all {len(data):,} of these rows. Score it on texts that are new to it."
            )
        _LOG.warning(
            "The model has learned all these rows. The score is of the %d that it answered before that.", len(found)
        )
        task = self.keras_model.task
        metrics = task.metrics(task.truth(data.take(found)), tested.outputs[list(found.values())])
        return metrics | {"left_out": len(data) - len(found)}

    def review(
        self,
        data: str | os.PathLike[str] | Frame,
        out: str | os.PathLike[str],
        count: int = 100,
        columns: Columns | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Writes the sheet of `tcv review`: the labels most likely wrong, and the texts most worth labelling."""
        model, path = self._classifier("can review texts"), Path(out).expanduser()
        if count < 1:
            raise InputError("--count must be at least 1.")
        check_sheet_path(path, overwrite, data)
        file = ReviewedFile.read(data if is_frame(data) else str(data), (columns or Columns()).after(self.config))
        return write_review(model, run_folder.read_seen(self.run), file, path, count)

    def export(
        self,
        out: str | Path | None = None,
        format: str | None = None,
        quantize: str = "int8",
        max_size_mb: float | None = None,
        portable: bool = False,
        max_bytes: int | None = None,
        web_runtime: str | Path | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
    ) -> dict[str, Any]:
        """Writes a checked artifact, by default into the run, and returns its path, size, latency and agreement.

        The arguments are the flags of `tcv export`. Without `format`, it is TFLite if `out` ends in .tflite or
        `portable` is set, and otherwise a SavedModel.
        """
        from tcv_keras.export.request import Request
        from tcv_keras.export.writing import write_export

        request = Request.of(self.run, out, format, quantize, max_size_mb, portable, max_bytes, web_runtime)
        chosen = self._threshold(threshold, min_precision)
        held_out = self._held_out if max_size_mb is not None and self.keras_model.task.main_metric else None
        result, written = write_export(self.keras_model, self.config, request, chosen, held_out)
        runtime = web_runtime and str(Path(web_runtime).expanduser().resolve())
        given = request.format, quantize, max_size_mb, portable, max_bytes, runtime, threshold, min_precision
        plain = (value.item() if isinstance(value, np.generic) else value for value in given)
        record_export(self.run, request.out, written, dict(zip(_EXPORTING, plain, strict=True)))
        return result

    def update(
        self,
        kb: str | os.PathLike[str],
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        data_dir: str | os.PathLike[str] | None = None,
        **columns: str,
    ) -> "TrainedModel":
        """A new run that has the knowledge base `kb`, without training. Its `metrics["update"]` says what changed.

        It is written to `out`, or else beside this run, and gets the exports that this run holds. `columns` are
        keywords such as `concept_column`.
        """
        from tcv_keras.jobs.update import update_run

        beside = self.run.resolve().with_name(f"{self.run.resolve().name}-updated")
        path = Path(out).expanduser() if out else free_folder(beside, self.config)
        folder = Path(data_dir).expanduser() if data_dir else None
        exports = run_folder.read_exports(self.run)
        update_run(self.run, self.keras_model, str(kb), path, ColumnFlags(**columns), folder, overwrite)
        updated = TrainedModel(path)
        for name, arguments in exports.items():
            _LOG.info("Exporting %s again.", name)
            try:
                updated.export(path / name, **{key: arguments[key] for key in arguments.keys() & _EXPORTING})
            except InputError as error:
                raise InputError(f"{path} is updated, but its {name} could not be exported: {error}") from error
        return updated

    def _classifier(self, ability: str) -> Classifier:
        if not isinstance(self.keras_model, Classifier):
            raise InputError(f"Only a classifier {ability}, and {self.run} is none. Train on texts with labels.")
        return self.keras_model

    def _threshold(self, threshold: float | None, min_precision: float | None) -> Threshold | None:
        check_abstaining(threshold, min_precision)
        return None if threshold is None and min_precision is None else self._chosen(threshold, min_precision)

    @functools.cached_property
    def _chosen(self) -> Callable[..., Threshold]:
        model = self._classifier("can decline to answer")
        rows = self.metrics.get("learned_rows") or self.metrics["rows"]["train"] + self.metrics["rows"]["dev"]
        return functools.cache(functools.partial(choose_threshold, model.task, self._held_out, labelled_rows=int(rows)))

    @functools.cached_property
    def _held_out(self) -> HeldOut:
        return held_out_of(self.run, self.keras_model)

    def _rows(self, texts: Texts, width: int) -> Iterator[tuple[str, ...]]:
        if isinstance(texts, os.PathLike) or is_frame(texts):
            source = texts if is_frame(texts) else str(texts)
            yield from stream_texts(source, Columns().after(self.config), pairs=width == 2)
            return
        # Reading the file would let whoever writes a server's texts read that server's files.
        if isinstance(texts, str) and names_a_file(texts):
            raise InputError(
                f"{texts!r} looks like a file. Give Path({texts!r}) to read it, or [{texts!r}] if it is a text."
            )
        yield from text_rows(texts, width)

    @functools.cached_property
    def _answer(self) -> BatchRunner:
        model = self.keras_model

        def answer(*texts: Words) -> Tensors:
            return model.assess(*texts) | {"is_cut": model.is_cut(texts[0])}

        return BatchRunner(model.conceptualizer, answer, len(model.text_inputs))

    @functools.cached_property
    def _vector(self) -> BatchRunner:
        return BatchRunner(self.keras_model.conceptualizer, self.keras_model.vector)

    @functools.cached_property
    def _describer(self) -> EntityDescriber:
        return EntityDescriber(self.keras_model.conceptualizer)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.keras_model)
