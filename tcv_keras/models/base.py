"""The base classes. `TextModel` is what training and the exports ask of any model, and the others add classes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.encoders.encoder import Encoder
from tcv_keras.layers.ancestors import SourceScores
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.layers.class_scores import Calibration
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Reader, Words
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.stand_ins import StandIns
from tcv_keras.layers.table_layers import Composite
from tcv_keras.layers.units import UnitPool
from tcv_keras.models.reading import Reading
from tcv_keras.scoring.task import UNKNOWN_TEXT, Classes, Task, Vectors, classes
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.text.characters import Characters, sum_by
from tcv_keras.text.paragraphs import MOST_CHARACTERS

_PLAIN_PROBABILITY = 0.9  # A guessed name cannot change an answer that the rest of the text makes this likely.

Tensors = dict[str, tf.Tensor]


class Pooled(NamedTuple):
    """A classifier's scores for whole texts."""

    scores: tf.Tensor  # [sources, texts, classes]
    informed: tf.Tensor  # [texts] This is true if the model knows anything in the text.
    shares: tf.Tensor | None = None  # [paragraphs] This is the share that each paragraph has in its text's scores.
    support: tf.Tensor | None = None  # [paragraphs] This is the part of that share that speaks for the likeliest class.


class TextModel(Composite, keras.Model):
    """A model that takes raw strings, and by default gives their vectors. Its constructor creates its weights."""

    task: Task = Vectors()
    conceptualizer: Conceptualizer
    speller: Speller | None = None
    stand_ins: StandIns | None = None
    pooling: ParagraphPooling | None = None  # A classifier that has this reads each paragraph as a text of its own.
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
    def takes_batches(self) -> bool:
        """Whether its TFLite file can answer several texts in one call. Some layers convert only for a single text."""
        return self.pooling is not None

    @property
    def lists_entities(self) -> bool:
        """Whether an answer also says which entities of the user's lists its text names."""
        return False

    def read(self, texts: tf.Tensor, reader: Reader | None = None, most_characters: int = MOST_CHARACTERS) -> Words:
        """Turns texts into the words that the other methods take. An export has a `reader` of its own."""
        reader = reader or self.conceptualizer
        if isinstance(reader, ByteReader) and self.takes_batches:
            characters = Characters.of_bytes(texts, several=True)
            split = self.pooling and self.pooling.split(characters, most_characters)
            return reader.read_characters(split.characters if split else characters)._replace(paragraphs=split)
        if self.pooling is None:
            return reader.read(texts)
        paragraphs = self.pooling.split(Characters.of_strings(tf.reshape(texts, [-1])), most_characters)
        words = reader.read(paragraphs.characters.strings())
        return words._replace(characters=paragraphs.characters, paragraphs=paragraphs)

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
        """Marks the texts that the model cannot read in full: those that are `truncated`, empty or raw markup."""
        is_cut, paragraphs = self.is_cut(words), words.paragraphs
        if paragraphs is None:
            return {"truncated": is_cut, "is_empty": words.lengths < 1}
        return {
            "truncated": paragraphs.any_by_text(is_cut) | paragraphs.is_cut,
            "is_empty": ~paragraphs.any_by_text(words.lengths > 0),
            "is_markup": paragraphs.is_markup,
        }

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
        return self.answer(self.read(texts))[self.main_output]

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
    def lists_entities(self) -> bool:
        return self.conceptualizer.has_listings

    def scores(self, words: Words, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores [sources, batch, classes] for each text or paragraph, and whether anything in it is known."""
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

    def pooled(self, words: Words, training: bool = False) -> Pooled:
        """The `scores` of each whole text."""
        words = self.read_once(words)
        return words.reading.once(self._pool, words, training)

    def _pool(self, words: Words, training: bool) -> Pooled:
        scores, informed = self.scores(words, training)
        if self.pooling is None:
            return Pooled(scores, informed)
        assert words.paragraphs is not None, "The words must come from this model's `read`."
        paragraphs, by_paragraph = words.paragraphs, tf.transpose(scores, [1, 0, 2])
        logits, lengths = self.pooling_logits(scores), paragraphs.lengths * tf.cast(informed, tf.int32)
        likeness = paragraphs.likeness_to_a_title()
        is_signature = (likeness > 0) & paragraphs.follows_a_sentence()
        ranks = self.ranking_logits(scores, likeness)
        shares = self.paragraph_shares(ranks, paragraphs.text, lengths, paragraphs.is_quoted, is_signature)
        summed = sum_by(paragraphs.text, by_paragraph * tf.expand_dims(shares, 1), paragraphs.text_count)
        scores = tf.transpose(summed, [1, 0, 2])
        best = tf.argmax(sum_by(paragraphs.text, logits * shares, paragraphs.text_count), 1, tf.int32)
        is_best = tf.one_hot(tf.gather(best, paragraphs.text), len(self.labels))
        if self.multi_label:  # Each label has its own paragraphs, and those of the likeliest stand for the text.
            support = shares = shares * is_best
        else:
            first, *others = tf.unstack(scores, self.calibration.sources)
            scores = tf.stack([first + ParagraphPooling.lift(logits, shares, paragraphs.text), *others])
            support = shares * tf.nn.softmax(logits) * is_best
        return Pooled(scores, paragraphs.any_by_text(informed), tf.reduce_sum(shares, 1), tf.reduce_sum(support, 1))

    def pooled_vectors(self, words: Words, vectors: tf.Tensor) -> tf.Tensor:
        """Mixes the `vectors` of each text's paragraphs as their scores are mixed."""
        if (paragraphs := words.paragraphs) is None:
            return vectors
        return sum_by(paragraphs.text, tf.expand_dims(self.pooled(words).shares, 1) * vectors, paragraphs.text_count)

    def pooling_logits(self, scores: tf.Tensor) -> tf.Tensor:
        """How plainly each paragraph speaks for each class [paragraphs, classes], in the units of the `pooling`."""
        logits = self.calibration.logits(scores)
        return -tf.math.log(1 + tf.exp(-tf.maximum(logits, -30.0))) if self.multi_label else tf.nn.log_softmax(logits)

    def ranking_logits(self, scores: tf.Tensor, likeness_to_a_title: tf.Tensor) -> tf.Tensor:
        """The `pooling_logits` as they count towards a paragraph's share."""
        return self.pooling_logits(scores)

    def paragraph_shares(self, logits: tf.Tensor, *paragraphs: tf.Tensor) -> tf.Tensor:
        """The shares [paragraphs, 1] of `ParagraphPooling`, or with several labels a text [paragraphs, classes]."""
        assert self.pooling is not None
        # A greeting has no class, and must not outweigh a request because that is so plain.
        is_class = np.array(self.labels) != NO_CLASS
        highest = tf.reduce_max(logits + np.where(is_class, 0, UNKNOWN_TEXT).astype(np.float32), 1, keepdims=True)
        return self.pooling.shares(tf.where(is_class, logits, highest) if self.multi_label else highest, *paragraphs)

    def answer(self, *texts: Words) -> Tensors:
        return {"probabilities": self.calibration(*self.pooled(texts[0])[:2])}

    def assess(self, *texts: Words) -> Tensors:
        """Gives the answer with its `familiarity`, which is the highest logit.

        Unlike a probability, that is low for a text that fits no class, even if one fits it better than the others.
        A model that reads by paragraphs also gives the `paragraph` that spoke most for the answer.
        """
        scores, informed, _, support = self.pooled(texts[0])
        assessed, paragraphs = self.assess_scores(scores, informed), texts[0].paragraphs
        return assessed if paragraphs is None else assessed | {"paragraph": paragraphs.greatest(support)}

    def assess_scores(self, scores: tf.Tensor, informed: tf.Tensor) -> Tensors:
        familiarity = tf.where(informed, tf.reduce_max(self.calibration.logits(scores), 1), UNKNOWN_TEXT)
        return {"probabilities": self.calibration(scores, informed), "familiarity": familiarity}

    def call(self, texts: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.calibration(*self.pooled(self.read(texts), training)[:2])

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
        encoded = features["encoded"] if "encoded" in features else self.encode(features, training)
        return self.output_layer(self.dropout(encoded, training=training))

    def encoded_features(self, words: Words, training: bool = False) -> Tensors:
        """The `features` with what `encode` makes of them, which the scores and the vector share."""
        words = self.read_once(words)
        return words.reading.once(self._encode_words, words, training)

    def _encode_words(self, words: Words, training: bool) -> Tensors:
        features = self.features(words)
        return features | {"encoded": self.encode(features, training)}

    def vector(self, words: Words) -> tf.Tensor:
        words = self.read_once(words)
        return self.pooled_vectors(words, self.encoded_features(words)["encoded"])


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
