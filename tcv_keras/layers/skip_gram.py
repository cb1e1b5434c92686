"""Skip-gram, CBOW and text-id training: equations 4 to 9 of the TCV paper.

Looking pairs up one by one is bound by memory traffic. Here a corpus is cut into runs of tokens; each token's
vectors are gathered once, and one small matrix product under a band mask scores all the pairs of a run.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

LOSSES = ("sampled_softmax", "negative_sampling")
NEGATIVES_PER_PAIR = 5


@keras.saving.register_keras_serializable("tcv_keras")
class SkipGram(keras.layers.Layer):
    """Maps runs of unit ids, their texts' ids and noise to the summed loss of TCV's equations 4 and 5.

    The runs and the texts are [runs, length], and unit 0 is padding. The noise is [groups, samples] of unit ids, drawn
    from `noise_probabilities`. The runs of a group share its noise.

    Args:
        units: The number of units (words, phrases or concepts), with the padding.
        width: The width of their vectors.
        window: The greatest distance at which one unit predicts another.
        loss: Either `sampled_softmax` or `negative_sampling`.
        cbow: Whether the neighbours' mean predicts a unit, in place of the unit predicting each neighbour.

    >>> runs, texts, noise = tf.constant([[1, 2, 3]]), tf.constant([[0, 0, 0]]), tf.constant([[4, 5]])
    >>> float(SkipGram(units=6, width=4)(runs, texts, noise)) > 0
    True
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
        inputs, pairs, _ = self._windows(tf.gather(self.inputs.value, runs), runs, texts)
        scores, noise_scores = _scores(inputs, *(tf.gather(self.outputs.value, ids) for ids in (runs, noise)))
        if self.loss == "negative_sampling":
            against = tf.reduce_mean(tf.nn.softplus(noise_scores), -1, keepdims=True) * NEGATIVES_PER_PAIR
            return tf.reduce_sum(pairs * (tf.nn.softplus(-scores) + against))
        return tf.reduce_sum(pairs * tf.nn.softplus(self._noise_odds(scores, noise_scores, runs, noise)[0]))

    def window_step(self, runs: tf.Tensor, texts: tf.Tensor, noise: tf.Tensor, rate: tf.Tensor) -> None:
        """Takes one step of gradient descent on the loss (equations 6 and 7), touching only the rows that it uses."""
        inputs, pairs, band = self._windows(self.inputs.value.sparse_read(runs), runs, texts)
        change = rate * self._move_outputs(inputs, pairs, runs, noise, rate)
        # As in word2vec's CBOW, every neighbour receives the mean's whole gradient.
        _add_to_rows(self.inputs.value, runs, tf.matmul(band, change, transpose_a=True) if self.cbow else change)

    def text_step(
        self,
        text_vectors: tf.Variable,
        runs: tf.Tensor,
        texts: tf.Tensor,
        noise: tf.Tensor,
        text_rate: tf.Tensor,
        rate: tf.Tensor,
    ) -> None:
        """Takes one step on equation 8, in which the vector of each run's text [runs, 1] predicts the run's units."""
        pairs = tf.cast(runs > 0, tf.float32)[:, None]
        direction = self._move_outputs(text_vectors.sparse_read(texts), pairs, runs, noise, rate)
        _add_to_rows(text_vectors, texts, text_rate * direction)

    def _windows(self, vectors: tf.Tensor, runs: tf.Tensor, texts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The predicting vectors, the weight [runs, length, length] of each prediction, and that of each neighbour."""
        places = np.arange(runs.shape[1])
        distance = np.abs(places[:, None] - places)
        # word2vec draws each window's size at random. These are the chances that a neighbour falls inside.
        chances = (np.maximum(self.window + 1 - distance, 0) * (distance > 0) / self.window).astype(np.float32)
        real = runs > 0
        same_text = tf.equal(tf.where(real, texts, -1)[:, :, None], tf.where(real, texts, -2)[:, None])
        band = chances * tf.cast(same_text, tf.float32)
        if not self.cbow:
            return vectors, band, band
        neighbours = tf.reduce_sum(band, -1, keepdims=True)
        itself = tf.eye(len(places)) * tf.cast(neighbours > 0, tf.float32)
        return tf.math.divide_no_nan(band, neighbours) @ vectors, itself, band

    def _move_outputs(
        self, inputs: tf.Tensor, pairs: tf.Tensor, runs: tf.Tensor, noise: tf.Tensor, rate: tf.Tensor
    ) -> tf.Tensor:
        """Moves the output vectors down the gradient of `call`'s loss, and returns that direction for the inputs.

        The gradient is written out, which takes a third less time than deriving it, even under XLA.
        """
        table = self.outputs.value
        outputs, noise_outputs = table.sparse_read(runs), table.sparse_read(noise)
        scores, noise_scores = _scores(inputs, outputs, noise_outputs)
        if self.loss == "negative_sampling":
            pull = pairs * tf.sigmoid(-scores)
            push = tf.reduce_sum(pairs, -1, keepdims=True) * (-NEGATIVES_PER_PAIR / noise.shape[1])
            push *= tf.sigmoid(noise_scores)
        else:
            odds, corrected = self._noise_odds(scores, noise_scores, runs, noise)
            pull = pairs * tf.sigmoid(odds)
            push = -tf.reduce_sum(pull, -1, keepdims=True) * tf.nn.softmax(corrected)
        push = _grouped(push, noise)
        _add_to_rows(table, runs, tf.matmul(rate * pull, inputs, transpose_a=True))
        _add_to_rows(table, noise, tf.matmul(rate * push, _grouped(inputs, noise), transpose_a=True))
        return pull @ outputs + tf.reshape(push @ noise_outputs, inputs.shape)

    def _noise_odds(
        self, scores: tf.Tensor, noise_scores: tf.Tensor, runs: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Computes equations 5 and 9, with the sum over all units estimated from the noise.

        Returns the log-odds of the noise against each output, and the noise's scores less its log frequency.
        """
        own, drawn = (
            tf.math.log(tf.gather(self.noise_probabilities.value, ids) * noise.shape[1] + 1e-12)[:, None]
            for ids in (runs, noise)
        )
        corrected = tf.reshape(_grouped(noise_scores, noise) - drawn, noise_scores.shape)
        return tf.reduce_logsumexp(corrected, -1, keepdims=True) - scores + own, corrected


def _scores(inputs: tf.Tensor, outputs: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Scores each input against its run's outputs [runs, inputs, length] and its noise [runs, inputs, samples]."""
    against_noise = tf.matmul(_grouped(inputs, noise), noise, transpose_b=True)
    return tf.matmul(inputs, outputs, transpose_b=True), tf.reshape(against_noise, [*inputs.shape[:2], -1])


def _grouped(by_run: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return tf.reshape(by_run, [noise.shape[0], -1, by_run.shape[-1]])


# XLA adds rows three times as fast as TensorFlow's own kernel. It would be far slower at the whole step.
@tf.function(jit_compile=True, autograph=False)
def _add_to_rows(table: tf.Variable, rows: tf.Tensor, changes: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterAdd(resource=table.handle, indices=rows, updates=changes)
