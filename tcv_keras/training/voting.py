"""Finds the concepts of a user's own taxonomy that are named like classes."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.files.names import words_and_signs
from tcv_keras.knowledge.arrays import narrowed, owners_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.class_votes import ClassVotes
from tcv_keras.layers.indexing import Words, longest_list
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.inference import OverTexts
from tcv_keras.text import english

_LOG = logging.getLogger(__name__)
_MOST_MEMBERS = 200


def class_votes(knowledge: KnowledgeBase, own_concepts: Collection[str], labels: Sequence[str]) -> ClassVotes | None:
    """None, where no concept is named like a class.

    Letter case, punctuation and a plural make no difference, but signs such as those of "C++" do.
    """
    keys = [tuple(words_and_signs(label)) for label in labels]
    # A name that fits two classes votes for neither.
    names = {key: number if keys.count(key) == 1 else 0 for number, key in enumerate(keys, 1) if key}
    numbers = {
        (*start, form): number
        for (*start, last), number in names.items()
        for form in (*english.inflected(last), *english.singulars(last))
    } | names
    classes = np.array(
        [
            numbers.get(tuple(words_and_signs(name)), 0) if name in own_concepts else 0
            for name in knowledge.concept_names
        ]
    )
    if not classes.any():
        return None
    _LOG.info("Classes that are concepts of your taxonomy: %d of %d.", len(set(classes) - {0}), len(labels))
    return ClassVotes({"classes": narrowed(classes)}, len(labels), longest_list(knowledge.concept_starts))


def vote_scores(model: CCRCNN, votes: ClassVotes, texts: Sequence[str]) -> np.ndarray:
    def scores(words: Words) -> tf.Tensor:
        reading = model.reading(words)
        return votes.scores(model.conceptualizer, reading.words, reading.matches)

    return OverTexts(model.conceptualizer, scores)(texts)


def class_members(knowledge: KnowledgeBase, votes: ClassVotes) -> list[list[str]]:
    """For each class, a sample of the terms below it."""
    rng, owners = np.random.default_rng(0), owners_of(knowledge.concept_starts)
    classes = votes.array("classes")[knowledge.concepts]
    members = (np.unique(owners[classes == number]) for number in range(1, votes.class_count + 1))
    return [list(map(knowledge.entity_name, rng.permutation(own)[:_MOST_MEMBERS])) for own in members]
