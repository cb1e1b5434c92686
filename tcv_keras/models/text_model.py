"""What every model offers to training and to the exports."""

from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.pipelines import Tensors
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.encoder import Encoder
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.tables import Composite
from tcv_keras.models.task import Task, Vectors


class TextModel(Composite, keras.Model):
    """A model from raw strings. Subclasses create their weights when constructed."""

    task: Task = Vectors()
    conceptualizer: Conceptualizer
    width: int  # Of the vectors, in models that can be a backbone.

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False  # XLA has no string ops.

    @property
    def text_inputs(self) -> tuple[str, ...]:
        return self.task.text_inputs

    @property
    def main_output(self) -> str:
        return self.task.main_output

    @property
    def encoder(self) -> Encoder | None:
        """The pretrained encoder inside, if there is one."""
        inner = (layer.encoder if isinstance(layer, TextModel) else layer for layer in self.layers)
        return next((layer for layer in inner if isinstance(layer, Encoder)), None)

    def answer(self, *texts: Words) -> Tensors:
        """The model's outputs for each of `text_inputs` read. Uses only ops that TFLite has builtin."""
        raise NotImplementedError

    def assess(self, *texts: Words) -> Tensors:
        """The answer, with what tells whether to trust it."""
        return self.answer(*texts)

    def vector(self, words: Words) -> tf.Tensor:
        """The texts' vectors [batch, width]."""
        raise NotImplementedError

    def is_cut(self, words: Words) -> tf.Tensor:
        """Whether each text is longer than the model's network reads."""
        return words.lengths < 0

    def lighter(self) -> "TextModel | None":
        """The model without its encoder, if the rest can answer alone."""
        return None

    def subset(self, words: np.ndarray) -> Self:
        """A copy that knows only the marked words of the vocabulary."""
        raise NotImplementedError

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        return self.answer(self.conceptualizer.read(texts))[self.main_output]

    def replace(self, **changes: Any) -> Self:
        """A copy with other constructor arguments. Layers of the same shape bring their weights along."""
        config = self.get_config() | changes
        copy = type(self)(**config)
        for name, layer in vars(copy).items():
            if isinstance(layer, keras.Layer) and name not in config:
                weights = getattr(self, name).get_weights()
                if [weight.shape for weight in weights] == [weight.shape for weight in layer.weights]:
                    layer.set_weights(weights)
        return copy

    def get_build_config(self) -> Mapping[str, Any] | None:
        return None  # Loading has nothing left to build.
