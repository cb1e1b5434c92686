"""Skip-gram, CBOW and text-id training: equations 4 to 9 of the TCV paper.

Looking pairs up one by one is bound by memory traffic. Here a corpus is cut into runs of tokens; each token's
vectors are gathered once, and one small matrix product under a band mask scores all the pairs of a run.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

LOSSES = ("sampled_softmax", "negative_sampling")
NEGATIVES_PER_PAIR = 5


@keras.saving.register_keras_serializable("tcv_keras")
class SkipGram(keras.layers.Layer):
    """Maps runs of unit ids [runs, length], their texts [runs, length] and noise [groups, samples] to the loss.

    Unit 0 is padding. The runs of a group share its noise, which is drawn from `noise_probabilities`.
    """

    def __init__(
        self,
        units: int,
        width: int,
        window: int = 3,
        loss: str = "sampled_softmax",
        cbow: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {LOSSES}, not {loss!r}.")
        self.units, self.width, self.window, self.loss, self.cbow = units, width, window, loss, cbow
        start = keras.initializers.RandomUniform(-1 / width, 1 / width)
        self.inputs = self.add_weight((units, width), start, name="inputs")
        self.outputs = self.add_weight((units, width), "zeros", name="outputs")
        uniform = keras.initializers.Constant(1 / units)
        self.noise_probabilities = self.add_weight((units,), uniform, trainable=False, name="noise_probabilities")
        self.built = True

    def call(self, runs: tf.Tensor, texts: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        outputs = tf.gather(self.outputs.value, runs), tf.gather(self.outputs.value, noise)
        return self._window_loss(tf.gather(self.inputs.value, runs), *outputs, runs, noise, texts)

    def window_step(self, runs: tf.Tensor, texts: tf.Tensor, noise: tf.Tensor, rate: tf.Tensor) -> None:
        """One step of gradient descent on the loss (equations 6 and 7), touching only the rows it uses."""
        self._descend(self._window_loss, self.inputs.value, runs, runs, noise, texts, rate, rate)

    def text_step(
        self,
        text_vectors: tf.Variable,
        runs: tf.Tensor,
        texts: tf.Tensor,
        noise: tf.Tensor,
        text_rate: tf.Tensor,
        rate: tf.Tensor,
    ) -> None:
        """One step on equation 8: the vector of each run's text [runs, 1] predicts all the run's units."""
        self._descend(self._text_loss, text_vectors, texts, runs, noise, texts, text_rate, rate)

    def _descend(
        self,
        loss: Callable[..., tf.Tensor],
        table: tf.Variable,
        rows: tf.Tensor,
        runs: tf.Tensor,
        noise: tf.Tensor,
        texts: tf.Tensor,
        input_rate: tf.Tensor,
        output_rate: tf.Tensor,
    ) -> None:
        outputs = self.outputs.value

        @tf.function(jit_compile=True, autograph=False)
        def changes(
            vectors: list[tf.Tensor], ids: list[tf.Tensor], rates: list[tf.Tensor], logs: list[tf.Tensor]
        ) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(vectors)
                total = loss(*vectors, *ids, logs)
            return [-rate * gradient for rate, gradient in zip(rates, tape.gradient(total, vectors), strict=True)]

        places = [(table, rows), (outputs, runs), (outputs, noise)]
        vectors = [variable.sparse_read(ids) for variable, ids in places]
        found = changes(
            vectors,
            [runs, noise, texts],
            [input_rate, output_rate, output_rate],
            self._log_noise(runs, noise),
        )
        for (variable, ids), change in zip(places, found, strict=True):
            tf.raw_ops.ResourceScatterAdd(resource=variable.handle, indices=ids, updates=change)

    def _log_noise(self, runs: tf.Tensor, noise: tf.Tensor) -> list[tf.Tensor]:
        if self.loss == "negative_sampling":
            return []
        return [
            tf.math.log(tf.gather(self.noise_probabilities.value, ids) * noise.shape[1] + 1e-12)
            for ids in (runs, noise)
        ]

    def _window_loss(
        self,
        inputs: tf.Tensor,
        outputs: tf.Tensor,
        noise_outputs: tf.Tensor,
        runs: tf.Tensor,
        noise: tf.Tensor,
        texts: tf.Tensor,
        logs: list[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        places = np.arange(runs.shape[1])
        distance = np.abs(places[:, None] - places)
        # word2vec draws each window's size at random. These are the chances that a neighbour falls inside.
        chances = (np.maximum(self.window + 1 - distance, 0) * (distance > 0) / self.window).astype(np.float32)
        real = runs > 0
        band = chances * tf.cast(
            tf.equal(texts[:, :, None], texts[:, None]) & real[:, :, None] & real[:, None], tf.float32
        )
        if self.cbow:
            neighbours = tf.reduce_sum(band, -1, keepdims=True)
            mean = tf.math.divide_no_nan(band, neighbours) @ inputs
            # As in word2vec, every neighbour receives the mean's whole gradient.
            summed = band @ inputs
            inputs = summed + tf.stop_gradient(mean - summed)
            band = tf.eye(len(places)) * tf.cast(neighbours > 0, tf.float32)
        return self._pair_loss(
            inputs, outputs, noise_outputs, band, self._log_noise(runs, noise) if logs is None else logs
        )

    def _text_loss(
        self,
        inputs: tf.Tensor,
        outputs: tf.Tensor,
        noise_outputs: tf.Tensor,
        runs: tf.Tensor,
        noise: tf.Tensor,
        texts: tf.Tensor,
        logs: list[tf.Tensor],
    ) -> tf.Tensor:
        return self._pair_loss(inputs, outputs, noise_outputs, tf.cast(runs > 0, tf.float32)[:, None], logs)

    def _pair_loss(
        self,
        inputs: tf.Tensor,
        outputs: tf.Tensor,
        noise_outputs: tf.Tensor,
        pairs: tf.Tensor,
        logs: list[tf.Tensor],
    ) -> tf.Tensor:
        """`pairs` [runs, inputs, length] weighs each input's prediction of each of its run's outputs."""
        groups, samples = noise_outputs.shape[:2]
        scores = tf.matmul(inputs, outputs, transpose_b=True)
        noise_scores = tf.matmul(tf.reshape(inputs, [groups, -1, self.width]), noise_outputs, transpose_b=True)
        by_input = [-1, inputs.shape[1], 1]
        if self.loss == "negative_sampling":
            against = tf.reduce_sum(tf.nn.softplus(noise_scores), -1) * (NEGATIVES_PER_PAIR / samples)
            return tf.reduce_sum(pairs * (tf.nn.softplus(-scores) + tf.reshape(against, by_input)))
        # Equations 5 and 9, with the sum over all units estimated from the noise.
        normaliser = tf.reduce_logsumexp(noise_scores - logs[1][:, None], -1)
        return tf.reduce_sum(pairs * tf.nn.softplus(tf.reshape(normaliser, by_input) - scores + logs[0][:, None]))
