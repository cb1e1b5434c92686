"""The base classes. `TextModel` is what training and the exports ask of any model, and the others add classes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.ancestors import SourceScores
from tcv_keras.layers.class_scores import Calibration
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.stand_ins import StandIns
from tcv_keras.layers.table_layers import Composite
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.reading import Reading
from tcv_keras.models.task import Classes, Task, Vectors, classes

UNKNOWN_TEXT = -1e9  # This is the familiarity of a text in which the model knows nothing.
_PLAIN_PROBABILITY = 0.9  # A guessed name cannot change an answer that the rest of the text makes this likely.

Tensors = dict[str, tf.Tensor]


class TextModel(Composite, keras.Model):
    """A model that takes raw strings, and by default gives their vectors. Its constructor creates its weights."""

    task: Task = Vectors()
    conceptualizer: Conceptualizer
    speller: Speller | None = None
    stand_ins: StandIns | None = None
    max_length: int  # A model that overrides `is_cut` sets this to the most tokens that it reads.
    width: int  # A model that can be a backbone sets this to the width of its vectors.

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

    @property
    def pads(self) -> bool:
        """Whether each text of a batch costs as much as the longest."""
        return self.encoder is not None

    @property
    def names_things(self) -> bool:
        """Whether an answer also says which things of the user's lists its text names."""
        return False

    def reading(self, words: Words) -> Reading:
        return words.reading or Reading(self.conceptualizer, words, self.speller, self.stand_ins)

    def read_once(self, words: Words) -> Words:
        """The words with their reading, so that several outputs of one graph do not each mend and match them."""
        return words._replace(reading=self.reading(words))

    def answer(self, *texts: Words) -> Tensors:
        """Gives the outputs for the words of each of `text_inputs`, using only ops that TFLite has builtin."""
        return {"vector": self.vector(*texts)}

    def assess(self, *texts: Words) -> Tensors:
        """Gives the answer, and any further outputs that say whether to trust it."""
        return self.answer(*texts)

    def vector(self, words: Words) -> tf.Tensor:
        """The texts' vectors [batch, width]."""
        raise NotImplementedError

    def is_cut(self, words: Words) -> tf.Tensor:
        """Whether each text is longer than the model's network reads."""
        return words.lengths < 0

    def gaps(self, words: Words) -> Tensors:
        """Marks the texts that the model cannot read in full: those that are `truncated`, and those with no token."""
        return {"truncated": self.is_cut(words), "is_empty": words.lengths < 1}

    def with_encoder(self, encoder: Encoder) -> Self:
        """A copy that has this `encoder` in place of its own."""
        parts = self.get_config().items()
        inner = {name: part.with_encoder(encoder) for name, part in parts if isinstance(part, TextModel)}
        return self.replace(**inner, **{name: encoder for name, part in parts if isinstance(part, Encoder)})

    def lighter(self) -> "TextModel | None":
        """The model without its encoder, if the rest can answer alone."""
        return None

    def subset(self, words: np.ndarray) -> Self:
        """A copy that knows only the marked words of the vocabulary."""
        raise NotImplementedError

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        return self.answer(self.conceptualizer.read(texts))[self.main_output]

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], self.width))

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


class Classifier(TextModel):
    """Maps strings [batch] to probabilities [batch, classes], by a calibrated sum of `sources` of scores.

    A subclass's own subclass, as in `earlier_classifiers.py`, can add `further_sources`.
    """

    task: Classes
    ngrams: UnitPool | None = None
    ancestors: Sequence[SourceScores] = ()

    def __init__(
        self, labels: Sequence[str], multi_label: bool, sources: int, further_sources: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.labels, self.multi_label = tuple(labels), multi_label
        self.task = classes(labels, multi_label)
        self.calibration = Calibration(sources + further_sources, multi_label)

    @property
    def names_things(self) -> bool:
        return self.conceptualizer.has_listings

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores [sources, batch, classes], and whether anything in each text is known."""
        raise NotImplementedError

    def with_guesses(self, scores: Sequence[tf.Tensor], reading: Reading, place: int = -1) -> tf.Tensor:
        """Stacks the scores. Those of the ancestors, at `place`, gain the guessed names that overrule nothing."""
        sure = tf.stack(scores)
        if not (reading.guesses_names and self.ancestors):
            return sure
        guessing = list(scores)
        guessing[place] = reading.ancestor_scores(self.ancestors, reading.matches)
        before, after = self.calibration.logits(sure), self.calibration.logits(tf.stack(guessing))
        is_plain = tf.reduce_max((tf.sigmoid if self.multi_label else tf.nn.softmax)(before), 1) >= _PLAIN_PROBABILITY
        overrules = is_plain & tf.not_equal(tf.argmax(before, 1), tf.argmax(after, 1))
        guessing[place] = tf.where(tf.expand_dims(overrules, 1), scores[place], guessing[place])
        return tf.stack(guessing)

    def answer(self, *texts: Words) -> Tensors:
        return {"probabilities": self.calibration(*self.scores(texts[0]))}

    def assess(self, *texts: Words) -> Tensors:
        """Gives the answer with its `familiarity`, which is the highest logit.

        Unlike a probability, that is low for a text that fits no class, even if one fits it better than the others.
        """
        return self.assess_scores(*self.scores(texts[0]))

    def assess_scores(self, scores: tf.Tensor, informed: tf.Tensor) -> Tensors:
        familiarity = tf.where(informed, tf.reduce_max(self.calibration.logits(scores), 1), UNKNOWN_TEXT)
        return {"probabilities": self.calibration(scores, informed), "familiarity": familiarity}

    def call(self, texts: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.calibration(*self.scores(self.conceptualizer.read(texts), training))

    def compute_output_spec(self, texts: keras.KerasTensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], len(self.labels)))


class NetworkClassifier(Classifier):
    """A classifier whose first scores come from a dense layer over a network's vector of this `width`.

    `features` is the part with nothing to train, which training works out once for each text. `logits` is the rest.
    """

    def __init__(
        self, labels: Sequence[str], multi_label: bool, width: int, dropout: float, sources: int, **kwargs: Any
    ) -> None:
        super().__init__(labels, multi_label, sources, **kwargs)
        self.dropout = keras.layers.Dropout(dropout)
        self.output_layer = keras.layers.Dense(len(labels), kernel_initializer="zeros")
        self.output_layer.build((None, width))

    def features(self, words: Words) -> Tensors:
        raise NotImplementedError

    def encode(self, features: Tensors, training: bool = False) -> tf.Tensor:
        raise NotImplementedError

    def logits(self, features: Tensors, training: bool = False) -> tf.Tensor:
        return self.output_layer(self.dropout(self.encode(features, training), training=training))

    def vector(self, words: Words) -> tf.Tensor:
        return self.encode(self.features(words))


def linear_subset(model: Classifier, words: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """The model's reading and linear parts with only the marked words, and the marks of the concepts that are left."""
    conceptualizer, concepts = model.conceptualizer.subset(words)
    parts = {
        "conceptualizer": conceptualizer,
        "speller": model.speller and model.speller.subset(words),
        "ngrams": model.ngrams and model.ngrams.subset(words, concepts),
        "ancestors": [each.subset(words, concepts) for each in model.ancestors],
    }
    return parts, concepts
