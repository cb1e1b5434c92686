"""Takes rare words out of a model of a run before version 3, which holds every word of its training texts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tcv_keras.knowledge.arrays import PAIR
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.layers.units import is_phrase
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_concept_vector import TextConceptVector
from tcv_keras.models.text_model import TextModel
from tcv_keras.text.privacy import is_long_number


def publishable(model: TextModel, config: Mapping[str, Any]) -> TextModel:
    """The model to export. The texts are gone, so which words are rare is told from the model's own tables."""
    if not config.get("holds_rare_words"):
        return model
    knowledge, ranks = model.conceptualizer.knowledge(), model.conceptualizer.array("word_ranks")
    # The vocabulary ends in the pretrained words, and only words that training saw once were ranked after those.
    is_rare = (ranks > ranks[-1]) & (ranks < ranks.max())
    for owner, pool in _word_pools(model):
        words, has_one_text = _counted_words(pool)
        is_rare[words[has_one_text]] = True
        if isinstance(owner, TextConceptVector) and owner.pretrained is None:
            is_rare[np.setdiff1d(np.arange(len(ranks)), words)] = True  # They were too rare to get a vector.
    is_private = is_rare | np.array([is_long_number(word) or word == "@" for word in knowledge.words])
    is_listed = knowledge.reserved_words() | (knowledge.lemmas > 0)
    is_listed[knowledge.entity_words] = is_listed[knowledge.spelling_words] = True
    if isinstance(model, CCRCNN) and model.speller:
        # The speller has its words in order of appearance, so the rare ones go even if they are public.
        kept = [word for word in model.speller.array("ids")[1:].tolist() if not is_rare[word]]
        names = np.unique(knowledge.entity_words[knowledge.own_entities]).tolist()
        model = model.replace(speller=Speller.of(knowledge.words, list(dict.fromkeys([*kept, *names]))))
    return model.subset(is_listed | ~is_private)


def _word_pools(model: TextModel) -> Iterator[tuple[TextModel, UnitPool]]:
    """The pools that weigh words by inverse document frequency, each with the model that has it."""
    for layer in model.layers:
        if isinstance(layer, TextModel):
            yield from _word_pools(layer)
        elif isinstance(layer, UnitPool) and layer.distinct and "words" in layer.units.kinds:
            yield model, layer


def _counted_words(pool: UnitPool) -> tuple[np.ndarray, np.ndarray]:
    """The pool's words, and which of them one text had. A pair needed two texts, so those weigh more than any pair."""
    keys, weights = pool.units.array("keys"), pool.array("weights")
    return keys[keys < PAIR], weights[keys < PAIR] > weights[is_phrase(keys)].max(initial=0)
