"""An output layer of cosines, which can start from a few examples of each class."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.layers.indexing import unit_length

NAME_WEIGHT = 0.4  # Beside the centroid of a class's examples.


@keras.saving.register_keras_serializable("tcv_keras")
class ClassCosines(keras.layers.Layer):
    """Maps vectors [batch, width] to logits [batch, classes]: `scale` times the cosine with each class's vector.

    The vectors are centred first, since an encoder may put all texts into one narrow cone.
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
        """Has each class decide alone, halfway between its examples and the others."""
        logits = self(vectors).numpy() - self.bias.numpy()
        means = [(logits * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1) for rows in (targets, 1 - targets)]
        self.bias.assign(-np.mean(means, axis=0))
