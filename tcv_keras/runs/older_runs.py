"""Supplies what runs before version 3 did not store.

`held_out_of` rebuilds their record of held-out answers, and `publishable` takes the rare words out of their exports.
"""

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.inference.engine import Engine
from tcv_keras.knowledge.packing import PAIR
from tcv_keras.layers.speller import Speller
from tcv_keras.layers.units import UnitPool, is_phrase
from tcv_keras.models.base import TextModel
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_concept_vector import TextConceptVector
from tcv_keras.scoring.task import Classes
from tcv_keras.text.privacy import is_long_number


def held_out_of(model_file: Path, dev: Examples, engine: Engine) -> HeldOut:
    """Makes a record of the answers to the development texts from what an older run has."""
    task = engine.task
    with zipfile.ZipFile(model_file) as archive:
        stored = json.loads(json.loads(archive.read("config.json"))["config"].get("held_out_json", "null"))
    if stored is None or not isinstance(task, Classes):  # Such a model never learned its development texts.
        scored = engine.score(dev)
        return HeldOut.of(dev, scored.outputs, scored.familiarity, is_test=False, is_learned=False)
    probability, is_right, familiarity = np.reshape(stored["answers"], (3, -1))
    dev = dev.take(np.arange(len(probability)) % len(dev))
    outputs = _outputs_like(task, dev, probability, is_right > 0)
    marks = np.zeros(len(dev), bool), np.ones(len(dev), bool)
    return HeldOut(dev, outputs, familiarity, *marks, stored.get("lighter_accuracy"))


def _outputs_like(task: Classes, dev: Examples, probability: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Version 2 kept only the probability of each text's best label, and whether that label was right."""
    truth = task.truth(dev)
    outputs = np.zeros_like(truth)
    # With several labels a text, the best alone would flatter the precision. Below a half, none counts as given.
    best = 0.4 * probability if task.multi_label else probability
    outputs[np.arange(len(dev)), np.where(is_right, truth.argmax(axis=1), truth.argmin(axis=1))] = best
    return outputs


def publishable(model: TextModel, config: Mapping[str, Any]) -> TextModel:
    """Returns the model without rare words. The training texts are gone, so its own tables tell which those are."""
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
        model = model.replace(speller=Speller.of(knowledge.words, kept))
    return model.subset(is_listed | ~is_private)


def _word_pools(model: TextModel) -> Iterator[tuple[TextModel, UnitPool]]:
    """The pools that weigh words by inverse document frequency, each with the model that has it."""
    for layer in model.layers:
        if isinstance(layer, TextModel):
            yield from _word_pools(layer)
        elif isinstance(layer, UnitPool) and layer.distinct and "words" in layer.units.kinds:
            yield model, layer


def _counted_words(pool: UnitPool) -> tuple[np.ndarray, np.ndarray]:
    """The pool's words, and which of them only one training text had.

    Rarer units weigh more, and a word pair was kept only if two texts had it. A word that outweighs every pair
    therefore had just one text.
    """
    keys, weights = pool.units.array("keys"), pool.array("weights")
    return keys[keys < PAIR], weights[keys < PAIR] > weights[is_phrase(keys)].max(initial=0)
