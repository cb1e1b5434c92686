"""A trained model, opened from its run folder. Each method checks its arguments, and hands the work on."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.data.examples import Examples
from tcv_keras.data.in_memory import dataset_from_lists, text_rows
from tcv_keras.data.renaming import Renames, still_needed
from tcv_keras.data.user_files import as_data, dataset_from_frame, read_examples, reading_of, stream_texts
from tcv_keras.errors import InputError, option
from tcv_keras.export.edge import Answer
from tcv_keras.files.paths import PathLike
from tcv_keras.plan.options import check_declining
from tcv_keras.scoring.task import Classes, Pairs
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.frames import Frame, is_frame
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.tables.text_files import Dialect, names_a_file
from tcv_keras.text.batching import stretches

if TYPE_CHECKING:
    from tcv_keras.models.base import TextModel

Texts = str | Iterable[str] | Iterable[Sequence[str]] | os.PathLike[str] | Frame


class TrainedModel:
    """What `tcv_keras.fit` and `tcv_keras.load` return.

    `texts` is one text, a list of texts or of pairs, a data frame, or a file as a `pathlib.Path`. A method with
    `**reading` takes the keywords of `fit` that say how to read a file or frame, such as `sheet` and `text_column`.

    Args:
        run: The folder that training wrote.

    >>> model = tcv_keras.load("runs/first")
    >>> model.predict("My Vellix is not working.")[0]["label"]
    'printing'
    """

    def __init__(self, run: str | Path) -> None:
        self._loaded = LoadedRun(run)
        self.run, self.config, self.metrics = self._loaded.run.folder, self._loaded.run.config, self._loaded.run.metrics

    @property
    def keras_model(self) -> "TextModel":
        return self._loaded.model

    @property
    def labels(self) -> tuple[str, ...]:
        return self._loaded.task.labels if isinstance(self._loaded.task, Classes) else ()

    @property
    def takes_pairs(self) -> bool:
        return isinstance(self._loaded.task, Pairs)

    def predict(
        self,
        texts: Texts,
        *,
        top: int = 1,
        threshold: float | str | None = None,
        min_precision: float | None = None,
        **reading: Any,
    ) -> list[Answer]:
        """Gives each text's `label` and `probability`, or each pair's `score`.

        A classifier's answer has a `reason`, which is None unless the label is, and says whether its text was
        `truncated` or is `unfamiliar`. It may also have the `paragraph` that decided it, and the listed `entities`.

        Args:
            top: Above 1, the next likeliest labels follow as `runners_up`.
            threshold: The label is None below this probability, and for a text that is unlike any in training.
                As in "0.7,other=0.95", a class can have its own.
            min_precision: Chooses the threshold, so that at least this share of the labels are right.
        """
        return list(self.stream(texts, top=top, threshold=threshold, min_precision=min_precision, **reading))

    def predict_proba(self, texts: Texts, **reading: Any) -> np.ndarray:
        """Gives probabilities [texts, classes], in the order of `labels`."""
        self._loaded.classes("gives probabilities")
        return self._loaded.answerer().probabilities(self._texts(texts, **reading))

    def explain(self, texts: Texts, **reading: Any) -> list[Answer]:
        """Answers as `predict` does, with an `explanation`: the words and concepts that drove the answer."""
        return list(self.stream(texts, explain=True, **reading))

    def stream(
        self,
        texts: Texts,
        explain: bool = False,
        *,
        top: int = 1,
        threshold: float | str | None = None,
        min_precision: float | None = None,
        **reading: Any,
    ) -> Iterator[Answer]:
        """Yields the answers of `predict` or `explain` in order, holding only a few thousand texts in memory."""
        chosen = self._loaded.threshold(threshold, min_precision)
        if not self._loaded.task.main_metric:
            raise InputError(f"{self.run} was trained without labels, so it gives only vectors. Use embed.")
        if explain and self.takes_pairs:
            raise InputError(f"Only classifiers explain their answers. Leave out {option('explain', True)}.")
        rows = self._rows(texts, len(self._loaded.task.text_inputs), reading)
        yield from self._loaded.answerer(chosen).stream(rows, top, self._loaded.explainer.explain if explain else None)

    def embed(self, texts: Texts, **reading: Any) -> np.ndarray:
        """Gives vectors [texts, width]."""
        return self._loaded.predictor.vectors(self._loaded.answerer().read(self._texts(texts, **reading)))

    def stream_vectors(self, texts: Texts) -> Iterator[tuple[list[str], np.ndarray]]:
        """Yields batches of texts, in order, with their vectors."""
        for batch in stretches(self._texts(texts)):
            yield batch, self._loaded.predictor.vectors(self._loaded.answerer().read(batch))

    def vector_rows(self, texts: Texts) -> Iterator[Answer]:
        """Yields each `text` with its `vector` as a list."""
        for batch, vectors in self.stream_vectors(texts):
            for text, vector in zip(batch, vectors.astype(float).round(6).tolist(), strict=True):
                yield {"text": text, "vector": vector}

    def nearest(self, texts: Texts, count: int = 5, among: Texts | None = None) -> list[Answer]:
        """Gives each text's `count` nearest `concepts`, and its nearest `texts` of `among` or of the run's sample."""
        if count < 1:
            raise InputError(f"{option('nearest')} must be at least 1.")
        if not (queries := list(self._texts(texts))):
            return []
        predictor = self._loaded.predictor
        from tcv_keras.inference import neighbours

        candidates = list(dict.fromkeys(self._loaded.run.dev().all_texts)) if among is None else among
        vectors, concepts = self.embed(queries), neighbours.concept_blocks(predictor)
        near_texts = neighbours.nearest(vectors, self.stream_vectors(candidates), count, "text")
        near_concepts = neighbours.nearest(vectors, concepts, count, "concept")
        return [
            {"text": text, "texts": others, "concepts": near}
            for text, others, near in zip(queries, near_texts, near_concepts, strict=True)
        ]

    def conceptualize(self, texts: Texts, **reading: Any) -> list[Answer]:
        """Gives each text's entities, with the concept chosen for each."""
        return list(self._loaded.describer.describe(self._texts(texts, **reading)))

    def evaluate(
        self,
        data: PathLike | Iterable[Any] | Examples,
        labels: Iterable[Any] | None = None,
        columns: Columns | None = None,
        *,
        threshold: float | str | None = None,
        min_precision: float | None = None,
        rename: Renames = None,
        thresholds: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Gives the metrics on the rows that the model has not learned, and counts the others in `left_out`.

        Args:
            data: A labelled file or data frame, or a list of texts or pairs.
            labels: The labels or scores of a list.
            columns: Which columns to read, if not those of the training file.
            threshold, min_precision: As for `predict`. They add `precision` and `coverage`, and allow rows of no class.
            rename: New names for the data's classes, as for `fit`. Those that training was given apply by themselves.
            thresholds: Adds the thresholds for the precisions that these texts can show.
        """
        from tcv_keras.jobs.evaluate import evaluate

        chosen, (columns, dialect) = self._loaded.threshold(threshold, min_precision), self._reading(reading, columns)
        if is_frame(data) and labels is not None:
            data = dataset_from_frame(data, labels, columns).train
        elif isinstance(data, str | os.PathLike) or is_frame(data):
            several = isinstance(self._loaded.task, Classes) and self._loaded.task.multi_label
            data = read_examples(
                as_data(data), columns, False, several, bool(chosen) or NO_CLASS in self.labels, dialect=dialect
            )
        elif not isinstance(data, Examples):
            data = dataset_from_lists(data, labels).train
        return evaluate(self._loaded.run, self._loaded.engine, self._loaded.as_read(data), chosen, rename, thresholds)

    def compare(
        self,
        old: "PathLike | TrainedModel",
        data: PathLike | Frame | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        rename: Renames = None,
        columns: Columns | None = None,
        min_precision: float = 0.9,
        **reading: Any,
    ) -> dict[str, Any]:
        """Says whether this classifier is better than the `old` one, on texts that neither has learned.

        Args:
            data: Labelled texts. Without them, the two runs' own test rows are taken.
            out: The sheet for the answers that changed, by default changed.csv, or a free name like it.
            overwrite: Whether `out` may exist already.
            rename: New names for the classes of the old run and of the data.
            columns: Which columns to read, if not those of the training file.
            min_precision: The precision at which it says how much each run routes.
        """
        check_declining(None, min_precision)
        from tcv_keras.jobs.compare import Side, compare_runs
        from tcv_keras.tables.sheets import check_sheet_path

        free = (Path(f"changed{f'-{number}' if number > 1 else ''}.csv") for number in itertools.count(1))
        path = Path(out).expanduser() if out else next(each for each in free if not each.exists())
        check_sheet_path(path, overwrite, data)
        models = old if isinstance(old, TrainedModel) else TrainedModel(Path(old)), self
        classifiers = [each._loaded.classes("can be compared") for each in models]
        is_multi_label = any(each.multi_label for each in classifiers)
        (columns, dialect), keeps_blank = (
            self._reading(reading, columns),
            any(NO_CLASS in each.labels for each in models),
        )
        if data is not None:
            data = read_examples(as_data(data), columns, False, is_multi_label, keeps_blank, dialect=dialect)
        before, after = (Side(each._loaded) for each in models)
        return compare_runs(before, after, data, rename, path, min_precision)

    def review(
        self,
        data: PathLike | Frame,
        out: PathLike,
        count: int = 100,
        columns: Columns | None = None,
        overwrite: bool = False,
        sample: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Writes a sheet of the labels in `data` that are most likely wrong, and of the texts most worth labelling.

        Args:
            out: The .csv, .tsv, .xlsx or .jsonl file to write. With `overwrite`, it may exist already.
            count: The most rows of each kind.
            sample: Draws `count` rows at random instead. Once they are labelled, they are a file for `checked`.
            columns: Which columns to read, if not those of the training file.
        """
        from tcv_keras.data.answer_sheets import ReviewedFile
        from tcv_keras.inference.review import write_review, write_sample
        from tcv_keras.tables.sheets import check_sheet_path

        task = self._loaded.classes("can review texts")
        if count < 1:
            raise InputError(f"{option('count')} must be at least 1.")
        check_sheet_path(Path(out).expanduser(), overwrite, data)
        file = ReviewedFile.read(as_data(data), *self._reading(reading, columns))
        file = dataclasses.replace(file, texts=self._loaded.answerer().read(file.texts))
        if sample:
            return write_sample(self._loaded.engine, task, file, Path(out).expanduser(), count)
        file = file.renamed(still_needed(self.config["renames"], self.labels))
        return write_review(self._loaded.engine, task, self._loaded.run.seen(), file, Path(out).expanduser(), count)

    def monitor(
        self,
        data: PathLike | Frame,
        date_column: str | int | None = None,
        *,
        threshold: float | str | None = None,
        min_precision: float | None = None,
        out: PathLike | None = None,
        count: int = 100,
        overwrite: bool = False,
        audited: PathLike | Sequence[PathLike] = (),
        encoder: str | None = None,
        columns: Columns | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Gives a `verdict` on whether new texts look like those that the model was measured on, and what has changed.

        Args:
            date_column: The column of the dates. It adds `periods`.
            threshold, min_precision: As for `predict`. By default the threshold is 0.5.
            out: A sheet to write of `count` routed texts, for a person to check. With `overwrite`, it may exist.
            audited: Such sheets with their labels. They give the precision, and the threshold for `min_precision`.
            encoder: The pretrained model that compares the texts.
        """
        from tcv_keras.data.piles import Pile
        from tcv_keras.jobs.audits import Audits, write_audit
        from tcv_keras.jobs.monitor import Monitor
        from tcv_keras.tables.sheets import check_sheet_path

        check_declining(threshold, min_precision)
        if count < 1:
            raise InputError(f"{option('count')} must be at least 1.")
        sheets, path = (
            [audited] if isinstance(audited, str | os.PathLike) else list(audited),
            Path(out).expanduser() if out else None,
        )
        if path and path.resolve() in (Path(each).expanduser().resolve() for each in sheets):
            raise InputError(f"{option('out')} is among the {option('audited')} sheets. Choose another name.")
        if path:
            check_sheet_path(path, overwrite, data)
        wanted = None if threshold is None else self._loaded.threshold(threshold, None)
        audits, advice = Audits.read(self._loaded, sheets, wanted) if sheets else None, {}
        if audits and min_precision is not None:
            chosen, advice["advice"] = audits.threshold_for(min_precision)
        elif audits and threshold is None:
            chosen = audits.floor
        else:
            chosen = self._loaded.routing_threshold(threshold, min_precision)
        columns, dialect = self._reading(reading, columns)
        pile = Pile.read(as_data(data), dataclasses.replace(columns, label="none"), dialect, date_column)
        monitor = Monitor(self._loaded, chosen, pile)
        found = monitor.report(encoder) | ({"audit": audits.precision(chosen)} if audits else {}) | advice
        return found | (write_audit(self._loaded, chosen, pile, monitor.answers, path, count) if path else {})

    def export(
        self,
        out: str | Path | None = None,
        format: str | None = None,
        quantize: str = "int8",
        max_size_mb: float | None = None,
        portable: bool = False,
        max_bytes: int | None = None,
        web_runtime: str | Path | None = None,
        threshold: float | str | None = None,
        min_precision: float | None = None,
        title: str | None = None,
        description: str | None = None,
        example: str | Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Writes a checked artifact, and returns its path, size, latency and agreement, and what it `carries`.

        Args:
            out: Where to write it. By default it goes into the run.
            format: "saved_model", "tflite" or "web". By default it is TFLite for a .tflite file or with `portable`.
            quantize: For TFLite and the web, "int8" or "none".
            max_size_mb: Drops the least useful words until the file has this size.
            portable: Gives a TFLite file a fixed input of `max_bytes`, as phones and browsers need.
            web_runtime: A folder in which LiteRT.js is installed, for a page that needs no other host.
            threshold, min_precision: As for `predict`.
            title, description, example: A web page's heading, the sentence below it, and texts for visitors to try.
            overwrite: Whether `out` may hold a TFLite file or a page of another run.
        """
        from tcv_keras.export.request import Request
        from tcv_keras.export.writing import export_run

        form = out, format, quantize, max_size_mb, portable, max_bytes, web_runtime
        request = Request.of(self.run, *form, threshold, min_precision, title, description, example, overwrite)
        chosen = self._loaded.threshold(threshold, min_precision)
        return export_run(self._loaded.run, self._loaded.engine, lambda: self.keras_model, request, chosen)

    def update(
        self,
        kb: PathLike | Frame,
        out: PathLike | None = None,
        overwrite: bool = False,
        data_dir: PathLike | None = None,
        **reading: Any,
    ) -> "TrainedModel":
        """Makes a new run with another knowledge base, without training. Its `metrics["update"]` says what changed.

        Args:
            kb: All the sources that the new model is to know.
            out: Its folder, by default beside this run's. It gets the exports that this run holds.
            overwrite: Whether `out` may hold a finished run.
            data_dir: A folder with the files of the public knowledge bases.
            reading: The keywords of a dialect, and the taxonomy's columns, such as `concept_column`.
        """
        model = self.keras_model
        from tcv_keras.jobs.source import Source, options_of
        from tcv_keras.jobs.update import export_again, update_run
        from tcv_keras.knowledge.columns import ColumnFlags
        from tcv_keras.runs.draft import free_folder

        given = ColumnFlags.pop_from(reading)
        beside = self.run.resolve().with_name(f"{self.run.resolve().name}-updated")
        path = Path(out).expanduser() if out else free_folder(beside, self.config)
        source = Source(data_dir=data_dir, dialect=self._reading(reading)[1])
        with options_of("default", given | {"kb": kb}) as options:
            update_run(self._loaded.run, self._loaded.engine, model, dict(options.given), source, path, overwrite)
        updated = TrainedModel(path)
        export_again(self._loaded.run, path, updated.export)
        return updated

    def _reading(self, keywords: dict[str, Any], columns: Columns | None = None) -> tuple[Columns, Dialect]:
        return reading_of(keywords, columns, self.config)

    def _texts(self, texts: Texts, **reading: Any) -> Iterator[str]:
        return (text for (text,) in self._rows(texts, 1, reading))

    def _rows(self, texts: Texts, width: int, reading: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        columns, dialect = self._reading(reading)
        if isinstance(texts, os.PathLike) or is_frame(texts):
            return stream_texts(as_data(texts), columns, pairs=width == 2, dialect=dialect)
        # Reading the file would let whoever writes a server's texts read that server's files.
        if isinstance(texts, str) and names_a_file(texts):
            raise InputError(f"{texts!r} looks like a file. Give a Path to read it, or a list if it is a text.")
        return text_rows(texts, width)
