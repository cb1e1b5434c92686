"""Rounds dense layers of an encoder to four bits a weight, so that their outputs change as little as they can.

This is GPTQ (Frantar et al. 2023), in which each weight makes up for the errors of those that were rounded before it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import linalg

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.encoders.rounding import Rows
from tcv_keras.encoders.transformer import Weights

_CUT_OFFS = (0.55, 0.7, 0.85, 1.0)
_DAMPING = 0.1  # This keeps the rounding from suiting only the sample's inputs.
_ROWS_AT_ONCE = 64
_SAMPLE_SHAPE = (160, 12)  # The sample has this many texts of this many words.


class Layer(NamedTuple):
    """A dense layer's `kernel` [inputs, outputs], and the summed products [inputs, inputs] of some usual inputs."""

    kernel: np.ndarray
    moments: np.ndarray


def four_bit_kernels(encoder: Encoder, names: Sequence[str], commonest_first: Sequence[str]) -> dict[int, Rows]:
    """Rounds the layers of these `names` in every block, as they act on texts that are drawn from the words.

    Real texts would be a better sample, but the export is checked on those, and that check must not be flattered.
    """
    chances = 1 / (10 + np.arange(len(commonest_first)))
    sample = np.random.default_rng(0).choice(commonest_first, _SAMPLE_SHAPE, p=chances / chances.sum())
    layout = encoder.read(tf.constant(list(map(" ".join, sample))))
    watcher = _Watcher([getattr(block, name).kernel for block in encoder.transformer.blocks for name in names])
    encoder.transformer.apply(layout.ids, layout.present, watcher)
    return watcher.kernels


class _Watcher(Weights):
    def __init__(self, watched: Sequence[keras.Variable]) -> None:
        super().__init__()
        self._watched, self.kernels = set(map(id, watched)), dict[int, Rows]()

    def product(self, states: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        if id(kernel) in self._watched:
            inputs = states.numpy()
            codes, steps = rounded(Layer(kernel.numpy(), inputs.T @ inputs))
            self.kernels[id(kernel)] = Rows(np.ascontiguousarray(codes.T), steps)
        return super().product(states, kernel)


def rounded(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The kernel as codes from -7 to 7, and the step [outputs] in which they count."""
    steps, energy = _steps(layer.kernel), np.diag(layer.moments)
    order = np.argsort(energy)  # The rows are rounded from the last, which meets the largest inputs.
    exact, moments = layer.kernel[order] / steps, layer.moments[order][:, order]
    moments[np.diag_indices_from(moments)] += _DAMPING * np.median(energy) + 1e-6 * energy.max()
    shares = linalg.cholesky(moments, check_finite=False)
    shares /= np.diag(shares)[:, None]  # Row i says how much of each later row's error row i takes over.
    codes, errors = np.zeros_like(exact), np.zeros_like(exact)
    for end in range(len(exact), 0, -_ROWS_AT_ONCE):
        start = max(end - _ROWS_AT_ONCE, 0)
        wanted = exact[start:end] + shares[start:end, end:] @ errors[end:]
        for row in reversed(range(start, end)):
            codes[row] = np.rint(wanted[row - start] + shares[row, row:end] @ errors[row:end]).clip(-7, 7)
            errors[row] = exact[row] - codes[row]
    return codes[np.argsort(order)].astype(np.int8), steps


def _steps(kernel: np.ndarray) -> np.ndarray:
    """Chooses each column's step. Cutting a few large weights off makes it finer for the others."""
    steps = np.multiply.outer(_CUT_OFFS, np.abs(kernel).max(axis=0) / 7).astype(np.float32) + np.float32(1e-12)
    errors = [np.square(np.rint(kernel / each).clip(-7, 7) * each - kernel).sum(axis=0) for each in steps]
    return steps[np.argmin(errors, axis=0), np.arange(kernel.shape[1])]
