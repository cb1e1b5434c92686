"""One TFLite file, of builtin ops only, that takes the UTF-8 bytes of a text."""

import dataclasses
import logging
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.errors import InputError
from tcv_keras.export.checking import TextColumns, check, check_columns, keras_output
from tcv_keras.export.flatbuffer import rewrite
from tcv_keras.export.pruning import fit_budget, pruning_cost
from tcv_keras.export.saved_model import with_label
from tcv_keras.files.atomic import staged
from tcv_keras.knowledge.arrays import unpack_strings
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.models.classifier import Classifier
from tcv_keras.models.text_model import TextModel
from tcv_keras.startup import silenced
from tcv_keras.text.tokens import as_strings

_LOG = logging.getLogger(__name__)


def export_tflite(
    model: TextModel, path: Path, dev: Examples, quantise: bool = True, max_size_mb: float | None = None
) -> dict[str, Any]:
    """Writes the file if it agrees with the model. Returns the check and, after pruning, what that cost."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file name, such as {path / 'model.tflite'}.")
    if model.encoder is not None:
        raise InputError("A model with an encoder exports only as a SavedModel. Distil it with `tcv train --teacher`.")
    exported, content = model, _convert(model, quantise)
    if max_size_mb is not None:
        exported, content = fit_budget(model, content, lambda smaller: _convert(smaller, quantise), max_size_mb)
    with silenced():
        runner = Interpreter(model_content=content, num_threads=1).get_signature_runner()
        runner(**dict.fromkeys(model.text_inputs, np.zeros(0, np.uint8)))  # The first call announces its delegate.

    def run(columns: TextColumns) -> np.ndarray:
        rows = zip(*(as_strings(column).numpy() for column in columns), strict=True)
        inputs = (
            {name: np.frombuffer(text, np.uint8) for name, text in zip(model.text_inputs, row, strict=True)}
            for row in rows
        )
        return np.concatenate([runner(**texts)[model.main_output] for texts in inputs])

    with staged(path) as draft:
        draft.write_bytes(content)
        result = dataclasses.asdict(check(exported, run, check_columns(dev), draft, path, quantise))
        if exported is not model:
            columns = dev.text_columns
            result["pruning"] = pruning_cost(model, exported, dev, keras_output(model, columns), run(columns))
    return result


def _convert(model: TextModel, quantise: bool) -> bytes:
    _LOG.info("Converting a model of %s words.", f"{model.conceptualizer.vocabulary_size:,}")
    reader = ByteReader(unpack_strings(model.conceptualizer.array("word_text")))

    def serve(*texts: tf.Tensor) -> Tensors:
        outputs = with_label(model, model.answer(*map(reader.read, texts)))
        return outputs | {"labels": tf.constant(model.labels)} if isinstance(model, Classifier) else outputs

    specs = [tf.TensorSpec([None], tf.uint8, name=name) for name in model.text_inputs]
    traced = tf.function(serve, input_signature=specs, autograph=False)
    archive = keras.export.ExportArchive()
    # Only the variables in use: tracking the model would bring its string table along.
    for variable in traced.get_concrete_function().variables:
        archive.track(variable)
    archive.add_endpoint("serving_default", traced)
    with tempfile.TemporaryDirectory() as folder, silenced():
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        content = converter.convert()
    return rewrite(content, quantise)
