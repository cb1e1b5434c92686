"""Tells a model's common words from its rare ones, which a TFLite file rounds further or does without."""

from typing import TypeVar

import numpy as np

from tcv_keras.encoders.rounding import RoundedWeights
from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.models.base import TextModel
from tcv_keras.models.tuned import TunedClassifier

Model = TypeVar("Model", bound=TextModel)

_COMMON_WORDS = 1500


def commonest_words(model: TextModel) -> list[str]:
    """The words that are repeated in training, and then the language's most usual ones."""
    words, ranks = unpack_strings(model.conceptualizer.array("word_text")), model.conceptualizer.array("word_ranks")
    return [words[word] for word in np.argsort(ranks, kind="stable")[:_COMMON_WORDS]]


def rounded_weights(model: TextModel, piece_group: int | None = None) -> RoundedWeights:
    """The weights of the model's encoder as its TFLite file has them.

    The default classifier's mean over a text averages the rounding of a rare piece away, so it has those packed.
    """
    assert model.encoder is not None
    usual = 2 if isinstance(model, TunedClassifier) else 1
    return RoundedWeights(model.encoder, piece_group or usual, commonest_words(model))


def as_shipped(model: Model) -> Model:
    """A copy for scoring whose encoder has the `rounded_weights`, if it can be in a TFLite file at all."""
    if model.encoder is None or not model.encoder.fits_tflite:
        return model
    return model.with_encoder(model.encoder.with_weights(rounded_weights(model)))


def without_rare_words(model: Model) -> Model:
    """Drops the words of a public source that are not common, not listed, and no slip away from a correction."""
    knowledge = model.conceptualizer.knowledge()
    if 0 not in knowledge.sources:
        return model
    ranks = model.conceptualizer.array("word_ranks")
    kept = knowledge.listed_words() | (ranks < ranks.max())
    if model.speller:
        kept |= model.speller.would_mend(knowledge.words, np.ones_like(kept))
    return with_only_words(model, np.flatnonzero(kept))


def with_only_words(model: Model, kept: np.ndarray) -> Model:
    """A copy that knows the words whose ids are `kept`, and those without which it would misread them."""
    knowledge = model.conceptualizer.knowledge()
    words = knowledge.reserved_words()
    words[kept] = True
    # A word that is gone can no longer keep a text from being matched or mended to a listed name.
    words[knowledge.entity_words[knowledge.rivals_of(words)]] = True
    if model.speller:
        words |= model.speller.would_mend(knowledge.words, words & knowledge.listed_words())
    words[knowledge.lemmas[words]] = True
    return model.subset(words)
