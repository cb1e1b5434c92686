"""Takes rare words out of a model of a run before version 3, which holds every word of its training texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tcv_keras.knowledge.arrays import PAIR
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.unit_pool import UnitPool
from tcv_keras.layers.units import is_phrase
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_model import TextModel
from tcv_keras.text.privacy import is_long_number


def publishable(model: TextModel, config: Mapping[str, Any]) -> TextModel:
    """The model to export. The texts are gone, so which words are rare is told from the model's own tables."""
    if not config.get("holds_rare_words"):
        return model
    knowledge, ranks = model.conceptualizer.knowledge(), model.conceptualizer.array("word_ranks")
    # The vocabulary ends in the pretrained words, and only words that training saw once were ranked after those.
    is_rare = (ranks > ranks[-1]) & (ranks < ranks.max())
    for pool in _word_pools(model):
        is_rare[_words_of_one_text(pool)] = True
    is_private = is_rare | np.array([is_long_number(word) or word == "@" for word in knowledge.words])
    is_listed = knowledge.reserved_words() | (knowledge.lemmas > 0)
    is_listed[knowledge.entity_words] = is_listed[knowledge.spelling_words] = True
    if isinstance(model, CCRCNN) and model.speller:
        # The speller has its words in order of appearance, so the rare ones go even if they are public.
        kept = [word for word in model.speller.array("ids")[1:].tolist() if not is_rare[word]]
        names = np.unique(knowledge.entity_words[knowledge.own_entities]).tolist()
        model = model.replace(speller=Speller.of(knowledge.words, list(dict.fromkeys([*kept, *names]))))
    return model.subset(is_listed | ~is_private)


def _word_pools(model: TextModel) -> list[UnitPool]:
    """The pools that weigh words by inverse document frequency."""
    pools = [layer for layer in model.layers if isinstance(layer, UnitPool)]
    inner = [pool for layer in model.layers if isinstance(layer, TextModel) for pool in _word_pools(layer)]
    return [pool for pool in pools if pool.distinct and "words" in pool.units.kinds] + inner


def _words_of_one_text(pool: UnitPool) -> np.ndarray:
    """A word pair needed two texts to be counted, so a word that weighs more than any pair had only one."""
    keys, weights = pool.units.array("keys"), pool.array("weights")
    return keys[(keys < PAIR) & (weights > weights[is_phrase(keys)].max(initial=0))]
