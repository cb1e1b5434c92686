"""Class scores: cosines with class vectors, a correction for real traffic, and their calibration into probabilities."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.indexing import Words, unit_length
from tcv_keras.layers.table_layers import Table, TableLayer
from tcv_keras.layers.units import UnitPool, character_keys
from tcv_keras.text.byte_tokens import Spelling

NAME_WEIGHT = 0.4  # A class's name has this weight, where the centroid of its examples has 1.

_UNINFORMED_FACTOR = 0.01  # This shrinks the scores of a text with no known word, and keeps their order.
_UNINFORMED_SCORE = -2.0  # In a multi-label task, such a text gives each class a probability of 0.12.


@keras.saving.register_keras_serializable("tcv_keras")
class ClassCosines(keras.layers.Layer):
    """Maps vectors [batch, width] to logits [batch, classes], by their cosine with each class's vector.

    The vectors are centred first, since an encoder may put all texts into one narrow cone.

    Args:
        classes: The number of classes.
        width: The width of the vectors.
        scale: The factor that turns a cosine into a logit.

    >>> ClassCosines(classes=3, width=8)(tf.ones((2, 8))).shape
    TensorShape([2, 3])
    """

    def __init__(self, classes: int, width: int, scale: float = 12.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes, self.width, self.scale = classes, width, scale
        self.class_vectors = self.add_weight((classes, width), "random_normal", name="class_vectors")
        self.centre = self.add_weight((width,), "zeros", trainable=False, name="centre")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")
        self.built = True

    def centred(self, vectors: tf.Tensor) -> tf.Tensor:
        return unit_length(unit_length(vectors) - self.centre)

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        classes = unit_length(self.class_vectors.value)
        return self.scale * tf.matmul(self.centred(vectors), classes, transpose_b=True) + self.bias

    def start_from(self, vectors: np.ndarray, targets: np.ndarray, names: np.ndarray, multi_label: bool) -> None:
        """Puts each class at the centroid of its examples, moved towards the vector of its name."""
        self.centre.assign(tf.reduce_mean(unit_length(vectors), 0))
        centroids = unit_length(targets.T @ self.centred(vectors).numpy())
        names = unit_length(names).numpy()
        self.class_vectors.assign(unit_length(centroids + NAME_WEIGHT * unit_length(names - names.mean(axis=0))))
        if multi_label:
            self.balance(vectors, targets)

    def balance(self, vectors: np.ndarray, targets: np.ndarray) -> None:
        """Sets each class's bias so that its threshold lies halfway between its own examples and the others."""
        logits = self(vectors).numpy() - self.bias.numpy()
        means = [(logits * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1) for rows in (targets, 1 - targets)]
        self.bias.assign(-np.mean(means, axis=0))


@keras.saving.register_keras_serializable("tcv_keras")
class TrafficScores(TableLayer):
    """What real traffic adds to the logits: a `bias`, and a linear model of a text's vector and of its `characters`."""

    def __init__(self, kernel: Table, bias: Table, characters: UnitPool, **kwargs: Any) -> None:
        super().__init__({"kernel": kernel, "bias": bias}, **kwargs)
        self.characters = characters

    def scores(self, vectors: tf.Tensor, words: Words, spelling: Spelling) -> tf.Tensor:
        runs = self.characters.pool_keys(words, character_keys(spelling), spelling.text)
        return tf.matmul(vectors, self.tables["kernel"].value) + self.tables["bias"].value + runs


@keras.saving.register_keras_serializable("tcv_keras")
class Calibration(keras.layers.Layer):
    """Maps scores [sources, batch, classes] to probabilities [batch, classes], by temperature scaling.

    Each source has one factor, which is fitted on development data. The second input, `informed` [batch], is false for
    a text with no known word, whose probabilities are then nearly equal.

    Args:
        sources: The number of models whose scores are summed.
        multi_label: Whether each class gets its own sigmoid, in place of one softmax.
        none_logit: The constant score of "none of these" in the first source, if the model has learned that. Its
            probability is shared equally among the classes, so a text that fits none has no likely class.

    >>> Calibration(sources=1)(tf.zeros((1, 1, 2)), tf.constant([True])).numpy().tolist()
    [[0.5, 0.5]]
    """

    def __init__(self, sources: int, multi_label: bool = False, none_logit: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sources, self.multi_label, self.none_logit = sources, multi_label, none_logit
        self.factors = self.add_weight((sources,), "ones", trainable=False, name="factors")
        self.built = True

    def logits(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(scores * self.factors.value[:, None, None], 0)

    def call(self, scores: tf.Tensor, informed: tf.Tensor) -> tf.Tensor:
        logits = self.logits(scores)
        logits = tf.where(informed[:, None], logits, _UNINFORMED_FACTOR * logits + _UNINFORMED_SCORE)
        if self.multi_label or self.none_logit is None:
            return tf.sigmoid(logits) if self.multi_label else tf.nn.softmax(logits)
        # Whether a text has a class was learned at the first source's own scale, and calibration says which one it has.
        has_class = tf.sigmoid(tf.reduce_max(logits, 1, keepdims=True) / self.factors.value[0] - self.none_logit)
        return has_class * tf.nn.softmax(logits) + (1 - has_class) / tf.cast(tf.shape(logits)[1], tf.float32)
