"""The optimizers, and the course of their learning rate."""

import math

import keras
import tensorflow as tf

from tcv_keras.recipes import Recipe


class _FusedAdam(keras.optimizers.Adam):
    """Keras's Adam in one op for each variable, which passes over an encoder's millions of weights once."""

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


def build_optimizer(name: str, variables: list[keras.Variable]) -> keras.Optimizer:
    # Kim's CNN, which the paper builds on, runs Adadelta with this epsilon. Keras's is too small to get going.
    config = {"epsilon": 1e-6} if name == "adadelta" else {}
    optimizer = (
        _FusedAdam(name=name) if name == "adam" else keras.optimizers.get({"class_name": name, "config": config})
    )
    optimizer.build(variables)
    return optimizer


def rate_share(recipe: Recipe, done: float, steps: int) -> float:
    """The share of the peak learning rate, once `done` of the `steps` are."""
    warm_up = steps // 20
    if not recipe.cosine_decay:
        return 1.0
    if done < warm_up:
        return 0.1 + 0.9 * done / warm_up
    return (1 + math.cos(math.pi * (done - warm_up) / (steps - warm_up))) / 2
