"""What training a model gives back."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tcv_keras.models.base import TextModel
from tcv_keras.training.progress import Epoch


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A `model` that has not seen the test rows, and a way to teach it those once they are scored.

    Args:
        history: What each epoch measured.
        learn_rest: Learns the rows that were cut out of the user's data, and returns the model to ship. It goes on
            from the weights of `model`, which must not be used afterwards.
        dev_answers: A classifier's `probabilities` and `familiarity` for the development rows, before it learned any.
        has_learned_dev: Whether `model` has learned the development rows already.
        accuracy_without_encoder: The development accuracy of the linear part, where that can answer alone.
    """

    model: TextModel
    history: list[Epoch] = dataclasses.field(default_factory=list)
    learn_rest: Callable[[], TextModel] | None = None
    dev_answers: dict[str, np.ndarray] | None = None
    has_learned_dev: bool = False
    accuracy_without_encoder: float | None = None
