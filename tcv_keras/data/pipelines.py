"""tf.data pipelines: features are computed once, cached, and then shuffled and bucketed for each epoch."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tcv_keras.text.tokens import as_strings

Tensors = dict[str, tf.Tensor]

_BUCKET_LENGTHS = [7, 10, 13, 17, 22, 28, 36, 48, 64, 96, 128, 192, 256, 384]
_SHUFFLE_BUFFER = 200_000

# AutoGraph would spend seconds rewriting code that has no Python control flow over tensors.
_as_written = tf.autograph.experimental.do_not_convert


class Batches(Protocol):
    """What the training loop asks of its data. A batch is features, targets and weights, as in `signature`."""

    @property
    def lengths(self) -> np.ndarray: ...

    @property
    def signature(self) -> tuple: ...

    def steps(self, batch_size: int) -> int: ...

    def batches(self, batch_size: int) -> Iterable[tuple]: ...

    def epochs(self, batch_size: int, seed: int, first: int = 0) -> Iterable[tuple]: ...


class Feed(NamedTuple):
    """Single examples of features, target and weight. Sequences have the feature `words`."""

    examples: tf.data.Dataset
    lengths: np.ndarray

    @property
    def signature(self) -> tuple:
        return tf.nest.map_structure(
            lambda one: tf.TensorSpec([None, *one.shape], one.dtype), self.examples.element_spec
        )

    def steps(self, batch_size: int) -> int:
        return int(np.ceil(np.bincount(np.digitize(self.lengths, _BUCKET_LENGTHS)) / batch_size).sum())

    def batches(self, batch_size: int) -> tf.data.Dataset:
        """Batches of similar length."""
        if "words" in self.examples.element_spec[0]:
            sizes = [batch_size] * (len(_BUCKET_LENGTHS) + 1)
            return self.examples.bucket_by_sequence_length(_length, _BUCKET_LENGTHS, sizes)
        return self.examples.batch(batch_size)

    def epochs(self, batch_size: int, seed: int, first: int = 0) -> tf.data.Dataset:
        """Epoch after epoch of `steps` shuffled batches, as one data set, because starting one is slow."""
        shuffled = self._replace(examples=self.examples.shuffle(min(len(self.lengths), _SHUFFLE_BUFFER), seed))
        return shuffled.batches(batch_size).repeat().skip(first * self.steps(batch_size)).prefetch(2)


def sequence_feed(
    texts: Sequence[str], features: Callable[[tf.Tensor], Tensors], targets: np.ndarray, weights: np.ndarray
) -> Feed:
    """`features` maps strings [batch] to tensors [batch] or [batch, length, ...], with `words` 0 in the padding."""

    def trim(padded: Tensors, target: tf.Tensor, weight: tf.Tensor) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        length = tf.maximum(tf.math.count_nonzero(padded["words"]), 1)
        return (
            {name: values[:length] if values.shape.rank else values for name, values in padded.items()},
            target,
            weight,
        )

    # Files are often sorted by class, which a shuffle buffer smaller than the data would not undo.
    order = np.random.default_rng(0).permutation(len(texts))
    rows = tf.data.Dataset.from_tensor_slices(
        (as_strings([texts[row] for row in order]), targets[order], weights[order])
    )
    read = _as_written(lambda text, *rest: (features(text), *rest))
    examples = rows.batch(128).map(read).unbatch().map(_as_written(trim)).cache()
    return Feed(examples, np.concatenate(list(examples.map(_length).batch(4096).as_numpy_iterator())))


def array_feed(features: dict[str, np.ndarray], targets: np.ndarray, weights: np.ndarray) -> Feed:
    order = np.random.default_rng(0).permutation(len(targets))
    columns = tf.nest.map_structure(lambda column: column[order], (features, targets, weights))
    return Feed(tf.data.Dataset.from_tensor_slices(columns), np.zeros(len(targets)))


def _length(features: Tensors, *_: Any) -> tf.Tensor:
    return tf.shape(features["words"])[0]
