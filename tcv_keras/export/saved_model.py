"""Writes and checks the SavedModel, which takes raw strings in TF Serving or `tf.saved_model.load`.

`in_groups` and `padded_tables` bound the memory of a request. The graph has core TensorFlow ops only, unless the run
has an encoder from version 0.1.0.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
import keras
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tcv_keras.data.examples import Examples
from tcv_keras.encoders.first_tokenizers import WordPieces
from tcv_keras.export.checking import AWKWARD_TEXTS, EXACT, Check, Found, Rows, check, check_rows
from tcv_keras.export.halved_weights import HalvedWeights
from tcv_keras.export.string_outputs import parsed_outputs, string_outputs
from tcv_keras.export.string_reader import StringReader
from tcv_keras.files.cache import lock_file
from tcv_keras.files.writing import staged, write_json
from tcv_keras.inference.answer_graph import AnswerGraph
from tcv_keras.inference.entities import find_entities
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import NO_THRESHOLD, Threshold
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.indexing import size
from tcv_keras.models.base import Classifier, Tensors, TextModel
from tcv_keras.runs.run import saved_model_versions
from tcv_keras.text.batching import batches
from tcv_keras.text.tokens import as_strings

_GROUP_BYTES = 4096  # A group of several texts holds at most this much, once each is padded to the longest.
_MOST_CELLS = 2**19  # A padded table of strings may have this many cells, which take 24 bytes each.


def export_saved_model(model: TextModel, base: Path, dev: Examples, threshold: Threshold = NO_THRESHOLD) -> Check:
    """Writes the next numbered version under `base`. Serving never sees it half written or unchecked."""
    with filelock.FileLock(lock_file(str(base.resolve()))):
        version = 1 + max(saved_model_versions(base), default=0)
        return write_checked(model, base / str(version), dev, threshold)


def write_checked(model: TextModel, target: Path, dev: Examples, threshold: Threshold = NO_THRESHOLD) -> Check:
    """Writes one SavedModel, which appears as `target` only if it gives the model's answers."""
    with staged(target) as draft:
        _write(model, draft, threshold)
        loaded = tf.saved_model.load(str(draft))

        serve, description = loaded.signatures["serving_default"], AnswerGraph(model).describe(threshold)

        def run(rows: Rows) -> Iterator[Found]:
            for batch in batches(rows):
                outputs = serve(**dict(zip(model.text_inputs, map(as_strings, zip(*batch, strict=True)), strict=True)))
                arrays = {name: values.numpy() for name, values in outputs.items()}
                for at in range(len(batch)):
                    own = {name: values[at] for name, values in arrays.items()}
                    yield parsed_outputs(description, own), own[model.main_output]

        return check(Predictor(model), threshold, [run], check_rows(dev), draft, target, EXACT)


def endpoints(model: TextModel, threshold: Threshold) -> dict[str, tuple[tuple[str, ...], Callable[..., Tensors]]]:
    """Each signature's inputs and function."""
    reader, graph = StringReader(model.conceptualizer), AnswerGraph(model)
    concept_names, description = unpack_strings(model.conceptualizer.array("concept_text")), graph.describe(threshold)

    def answer_group(*texts: tf.Tensor) -> Tensors:
        return string_outputs(description, graph(threshold, *(model.read(each, reader) for each in texts)), texts[0])

    def answer(*columns: tf.Tensor) -> Tensors:
        return in_groups(answer_group, columns, model.pads)

    def vector(column: tf.Tensor) -> Tensors:
        return in_groups(lambda texts: {"vector": model.vector(model.read(texts, reader))}, [column], model.pads)

    def concepts(column: tf.Tensor) -> Tensors:
        # The reader needs at least one text, and an empty one has no entities.
        words, tokens = reader.read_with_tokens(tf.concat([column, [""]], 0))
        found = find_entities(model.conceptualizer, model.read_once(words), tokens)
        strings = {"entities": found["words"], "concepts": tf.gather(tf.constant(concept_names), found["concept"])}
        return padded_tables(strings, found["in"], tf.size(column))

    return {
        "serving_default": (model.text_inputs, answer),
        "vector": (("text",), vector),
        "concepts": (("text",), concepts),
    }


def _write(model: TextModel, folder: Path, threshold: Threshold) -> None:
    archive = keras.export.ExportArchive()
    if model.encoder is not None and (weights := HalvedWeights.of(model.encoder.transformer)):
        model = model.with_encoder(model.encoder.with_weights(weights))
        archive.track(weights)
        archive.add_variable_collection("halved_weights", [weights.stored])
    signatures = endpoints(model, threshold)
    # Tracking the whole model would also trace and save every function that its layers keep, used or not.
    archive.track(model.conceptualizer.word_table)
    if model.encoder is not None and isinstance(model.encoder.pieces, WordPieces):
        archive.track(model.encoder.pieces.piece_table)
    for name, (inputs, function) in signatures.items():
        specs = [tf.TensorSpec([None], tf.string, name=input_name) for input_name in inputs]
        _add_endpoint(archive, name, function, specs)
    archive.write_out(str(folder), verbose=False)

    extra = folder / "assets.extra"
    extra.mkdir()
    if isinstance(model, Classifier):
        write_json(extra / "labels.json", model.labels)
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as writer:
        for name, (inputs, _) in signatures.items():
            for texts in (AWKWARD_TEXTS[-1:], AWKWARD_TEXTS):
                log = prediction_log_pb2.PredictionLog()
                log.predict_log.request.model_spec.signature_name = name
                for input_name in inputs:
                    log.predict_log.request.inputs[input_name].CopyFrom(tf.make_tensor_proto(texts, tf.string))
                writer.write(log.SerializeToString())


def _add_endpoint(
    archive: keras.export.ExportArchive, name: str, function: Callable[..., Tensors], specs: Sequence[tf.TensorSpec]
) -> None:
    """Tracks only the variables that the function uses."""
    graph = tf.function(function, specs, autograph=False).get_concrete_function()
    for variable in graph.variables:
        archive.track(variable)
    # Saving traces an endpoint again, which takes no time if it only calls a finished graph.
    archive.add_endpoint(name, tf.function(lambda *inputs: graph(*inputs), specs, autograph=False))


def in_groups(function: Callable[..., Tensors], columns: Sequence[tf.Tensor], pads: bool = True) -> Tensors:
    """Applies a function of strings [batch] to groups of texts of like length, so that little is padded.

    A function that never `pads` takes larger groups, whose texts share more of their words.
    """
    most_bytes = _GROUP_BYTES if pads else 64 * _GROUP_BYTES
    traced = tf.function(function, [tf.TensorSpec([None], tf.string)] * len(columns), autograph=False)
    outputs = traced.get_concrete_function().structured_outputs
    lengths = tf.add_n([tf.strings.length(column) for column in columns]) + 1
    order = tf.argsort(lengths)
    ascending = tf.cast(tf.gather(lengths, order), tf.int64)

    def add_group(start: tf.Tensor, done: Tensors) -> tuple[tf.Tensor, Tensors]:
        padded_sizes = ascending[start:] * tf.cumsum(tf.ones_like(ascending[start:]))
        end = start + tf.maximum(tf.reduce_sum(tf.cast(padded_sizes <= most_bytes, tf.int32)), 1)
        group = traced(*(tf.gather(column, order[start:end]) for column in columns))
        return end, {name: tf.concat([done[name], group[name]], 0) for name in done}

    _, done = tf.while_loop(
        lambda start, _: start < size(order),
        add_group,
        (0, {name: tf.zeros([0, *output.shape[1:]], output.dtype) for name, output in outputs.items()}),
        (tf.TensorShape([]), {name: tf.TensorShape([None, *output.shape[1:]]) for name, output in outputs.items()}),
        parallel_iterations=1,
    )
    return {name: tf.gather(values, tf.math.invert_permutation(order)) for name, values in done.items()}


def padded_tables(columns: Tensors, rows: tf.Tensor, row_count: tf.Tensor) -> Tensors:
    """Lays strings [n] out as tables [row_count, width], by their ascending `rows`, padded with empty strings.

    One row that is far longer than the others is cut, and `omitted` [row_count] says how much each row has lost.
    """
    counts = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, row_count)
    room = tf.maximum(_MOST_CELLS, 2 * size(rows)) // tf.maximum(row_count, 1)
    width = tf.clip_by_value(tf.reduce_max(counts), 0, room)
    places = tf.range(width)
    # The entries are counted from 1, so that 0 can stand for padding.
    entries = (tf.cumsum(counts, exclusive=True)[:, None] + places + 1) * tf.cast(places < counts[:, None], tf.int32)
    tables = {name: tf.gather(tf.concat([[""], values], 0), entries) for name, values in columns.items()}
    return tables | {"omitted": tf.maximum(counts - width, 0)}
