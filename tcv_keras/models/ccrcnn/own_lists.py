"""Where a user's own list changes a classifier's answer.

Compiling decides what a text names, and what that is:

- A list adds its names, aliases and other spellings to the dictionary (`knowledge/lists.py`). It replaces WordNet
  unless the option `kb` names both.
- Its terms are matched before any others (`layers/matching.py`), and its concepts outweigh the others' three to one
  (`knowledge/sources.py`). A model keeps all of them, however large the knowledge base is.

Like any knowledge base, a list then gives its entities the concepts that CCRCNN attends to (`CCRCNN.attend`) and that
the linear model counts (`Reading.linear_scores`). This module builds the three layers that only an own list gets:

- The speller mends typos to the list's names.
- The glossary writes an entity's concept into the input of an encoder, if the model has one.
- The votes count a concept for the class that it is named like, if the model has a linear part. With no examples to
  learn from, that concept's terms also place the class (`tuned/from_names.py`).

`tuned/list_check.py` takes the last two away again if the training texts speak against the list.
`CCRCNN.scores` brings them all together.
"""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import narrowed, owners_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.class_scores import ClassVotes
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.indexing import Words, longest_list
from tcv_keras.layers.speller import Speller
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.tables.names import words_and_signs
from tcv_keras.text import english

_LOG = logging.getLogger(__name__)
_MOST_MEMBERS = 200


def list_layers(
    knowledge: KnowledgeBase, seen: Sequence[int], labels: Sequence[str], *, mends: bool, glosses: bool, votes: bool
) -> dict[str, Any]:
    """Those of CCRCNN's `speller`, `glossary` and `votes` that are asked for and that the lists allow.

    `seen` has the ids of the training words, the commonest first.
    """
    concepts = {knowledge.concept_names[concept] for concept in knowledge.own_concepts}
    return {
        "speller": speller(knowledge, seen) if mends else None,
        "glossary": Glossary.of(knowledge.concept_names, concepts) if concepts and glosses else None,
        "votes": class_votes(knowledge, concepts, labels) if concepts and votes else None,
    }


def speller(knowledge: KnowledgeBase, seen: Sequence[int]) -> Speller:
    """Mends typos to the `seen` words, and after them to the words of the user's own names."""
    name_words = np.unique(knowledge.entity_words[knowledge.own_entities]).tolist()
    return Speller.of(knowledge.words, list(dict.fromkeys([*seen, *name_words])))


def class_votes(knowledge: KnowledgeBase, own_concepts: Collection[str], labels: Sequence[str]) -> ClassVotes | None:
    """Gives each of the user's concepts a vote for the class that it is named like, or returns None if none is.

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

    return BatchRunner(model.conceptualizer, scores)(texts)


def class_members(knowledge: KnowledgeBase, votes: ClassVotes) -> list[list[str]]:
    """For each class, a sample of the terms below it."""
    rng, owners = np.random.default_rng(0), owners_of(knowledge.concept_starts)
    classes = votes.array("classes")[knowledge.concepts]
    members = (np.unique(owners[classes == number]) for number in range(1, votes.class_count + 1))
    return [list(map(knowledge.entity_name, rng.permutation(own)[:_MOST_MEMBERS])) for own in members]
