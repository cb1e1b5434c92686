"""Runs a model over Python strings, in batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.startup import refuse_forked_process
from tcv_keras.text.batching import batches_by_length
from tcv_keras.text.tokens import as_strings

STRINGS = tf.TensorSpec([None], tf.string)


class BatchRunner:
    """Applies a function of `Words` to columns of strings, in batches. The function is traced once."""

    def __init__(self, conceptualizer: Conceptualizer, function: Callable[..., Any], columns: int = 1) -> None:
        self._traced = tf.function(
            lambda *texts: function(*map(conceptualizer.read, texts)),
            input_signature=[STRINGS] * columns,
            autograph=False,
        )

    def batch(self, *columns: Sequence[str]) -> Any:
        """The function's result for one batch, as NumPy arrays."""
        refuse_forked_process()
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), self._traced(*map(as_strings, columns)))

    def __call__(self, *columns: Sequence[str], progress: str | None = None) -> Any:
        """The function's results, which have one row a text, in the order of the texts."""
        if not columns[0]:
            return tf.nest.map_structure(lambda array: array[:0], self.batch(*[[""]] * len(columns)))
        groups = list(batches_by_length([sum(map(len, row)) for row in zip(*columns, strict=True)]))
        results = []
        hidden = None if progress else True
        with tqdm(total=len(columns[0]), desc=progress, unit="text", delay=3, leave=False, disable=hidden) as bar:
            for rows in groups:
                results.append(self.batch(*([column[row] for row in rows] for column in columns)))
                bar.update(len(rows))
        restore = np.argsort(np.concatenate(groups))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts)[restore], *results)
