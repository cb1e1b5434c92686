"""Keeps the cost of a served batch in step with its texts' total length. A server joins any requests into one."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.indexing import size

_GROUP_BYTES = 16_384  # The most that a group of several texts may hold, if each were as long as its longest.
_MOST_CELLS = 2**19  # Of a padded table of strings, at 24 bytes each. In a batch of 256, a row then holds 2,048.


def in_groups(function: Callable[..., Tensors], columns: Sequence[tf.Tensor], pads: bool = True) -> Tensors:
    """Applies a function of strings [batch] to groups of texts of like length, so that little is padded.

    One that never `pads` takes larger groups, whose texts share more of their words.
    """
    most_bytes = _GROUP_BYTES if pads else 16 * _GROUP_BYTES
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
    # Counted from 1, so that 0 can stand for padding.
    entries = (tf.cumsum(counts, exclusive=True)[:, None] + places + 1) * tf.cast(places < counts[:, None], tf.int32)
    tables = {name: tf.gather(tf.concat([[""], values], 0), entries) for name, values in columns.items()}
    return tables | {"omitted": tf.maximum(counts - width, 0)}
