"""The SavedModel: raw strings in, for TF Serving or `tf.saved_model.load`.

Its graph has core TensorFlow ops only, unless the run has an encoder from version 0.1.0.
"""

from collections.abc import Callable
from pathlib import Path

import filelock
import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.evaluation.abstaining import Threshold
from tcv_keras.export.batches import in_groups, padded_tables
from tcv_keras.export.checking import AWKWARD_TEXTS, Check, TextColumns, check, check_columns
from tcv_keras.export.string_reader import StringReader
from tcv_keras.files.atomic import staged, write_json
from tcv_keras.files.cache import cache_dir, value_digest
from tcv_keras.knowledge.arrays import unpack_strings
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.pieces import WordPieces
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.entities import find_entities
from tcv_keras.models.text_model import TextModel
from tcv_keras.runs.run_folder import saved_model_versions
from tcv_keras.text.batching import batches
from tcv_keras.text.tokens import as_strings


def export_saved_model(model: TextModel, base: Path, dev: Examples, threshold: Threshold | None = None) -> Check:
    """Writes the next numbered version under `base`. Serving never sees it half written or unchecked."""
    with filelock.FileLock(cache_dir("locks") / value_digest(str(base.resolve()))[:20]):
        version = 1 + max(saved_model_versions(base), default=0)
        return write_checked(model, base / str(version), dev, threshold)


def write_checked(model: TextModel, target: Path, dev: Examples, threshold: Threshold | None = None) -> Check:
    """Writes one SavedModel, which appears as `target` only if it gives the model's answers."""
    with staged(target) as draft:
        _write(model, draft, threshold)
        loaded = tf.saved_model.load(str(draft))

        def run(columns: TextColumns) -> np.ndarray:
            serve = loaded.signatures["serving_default"]
            inputs = (map(as_strings, zip(*batch, strict=True)) for batch in batches(zip(*columns, strict=True)))
            return np.concatenate(
                [serve(**dict(zip(model.text_inputs, texts, strict=True)))[model.main_output] for texts in inputs]
            )

        return check(model, run, check_columns(dev), draft, target, quantised=False)


def answering(model: TextModel, threshold: Threshold | None) -> Callable[..., Tensors]:
    """The model's `answer`. With a threshold, it also has `answered`, which is 1 or 0."""

    def answer(*texts: Words) -> Tensors:
        if threshold is None:
            return model.answer(*texts)
        assessed = model.assess(*texts)
        passes = threshold.passes(tf.reduce_max(assessed["probabilities"], 1), assessed["familiarity"])
        return {"probabilities": assessed["probabilities"], "answered": tf.cast(passes, tf.float32)}

    return answer


def with_label(model: TextModel, answer: Tensors) -> Tensors:
    """The label is empty where the text is not `answered`."""
    if not isinstance(model, Classifier):
        return answer
    number = (1 + tf.argmax(answer["probabilities"], 1, tf.int32)) * tf.cast(answer.get("answered", 1), tf.int32)
    return answer | {"label": tf.gather(tf.constant(["", *model.labels]), number)}


def _endpoints(
    model: TextModel, threshold: Threshold | None
) -> dict[str, tuple[tuple[str, ...], Callable[..., Tensors]]]:
    """Each signature's inputs and function."""
    reader = StringReader(model.conceptualizer)
    concept_names = unpack_strings(model.conceptualizer.array("concept_text"))
    pads = isinstance(model, CCRCNN) or model.encoder is not None

    def answer(*columns: tf.Tensor) -> Tensors:
        return with_label(
            model, in_groups(lambda *texts: answering(model, threshold)(*map(reader.read, texts)), columns, pads)
        )

    def vector(column: tf.Tensor) -> Tensors:
        return in_groups(lambda texts: {"vector": model.vector(reader.read(texts))}, [column], pads)

    def concepts(column: tf.Tensor) -> Tensors:
        # The reader needs at least one text, and an empty one has no entities.
        found = find_entities(model.conceptualizer, *reader.read_with_tokens(tf.concat([column, [""]], 0)))
        strings = {"entities": found["words"], "concepts": tf.gather(tf.constant(concept_names), found["sense"])}
        return padded_tables(strings, found["in"], tf.size(column))

    return {
        "serving_default": (model.text_inputs, answer),
        "vector": (("text",), vector),
        "concepts": (("text",), concepts),
    }


def _write(model: TextModel, folder: Path, threshold: Threshold | None) -> None:
    endpoints = _endpoints(model, threshold)
    archive = keras.export.ExportArchive()
    # Tracking the whole model would also trace and save every function that its layers keep, used or not.
    archive.track(model.conceptualizer.word_table)
    if model.encoder is not None and isinstance(model.encoder.pieces, WordPieces):
        archive.track(model.encoder.pieces.piece_table)
    for name, (inputs, function) in endpoints.items():
        specs = [tf.TensorSpec([None], tf.string, name=input_name) for input_name in inputs]
        traced = tf.function(function, specs, autograph=False)
        for variable in traced.get_concrete_function().variables:
            archive.track(variable)
        archive.add_endpoint(name, traced)
    archive.write_out(str(folder), verbose=False)

    extra = folder / "assets.extra"
    extra.mkdir()
    if isinstance(model, Classifier):
        write_json(extra / "labels.json", model.labels)
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as writer:
        for name, (inputs, _) in endpoints.items():
            for texts in (AWKWARD_TEXTS[-1:], AWKWARD_TEXTS):
                log = prediction_log_pb2.PredictionLog()
                log.predict_log.request.model_spec.signature_name = name
                for input_name in inputs:
                    log.predict_log.request.inputs[input_name].CopyFrom(tf.make_tensor_proto(texts, tf.string))
                writer.write(log.SerializeToString())
