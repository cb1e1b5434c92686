"""Where a user's own list changes a classifier's answer.

Compiling decides what a text names, and what that is:

- A list adds its names, aliases and other spellings to the dictionary (`knowledge/lists.py`). It replaces WordNet
  unless the option `kb` names both.
- Its terms are matched before any others (`layers/matching.py`), and its concepts outweigh the others' three to one
  (`knowledge/sources.py`). A model keeps all of them, however large the knowledge base is.
- The speller mends typos to its names. Such a guess overrules no plain text (`with_guesses` in `models/base.py`).

The list then reaches the answer in one way: the ancestors of what a text names add scores to the logits
(`layers/ancestors.py`). `training/ancestors.py` fits those scores, and finds the weight that each list has earned.
Before any example, a concept's scores follow from its name. `CCRCNN` also attends to the concepts, as in its paper.

After `tcv update`, the encoder reads a thing that was added or has moved as its concept (`layers/stand_ins.py`).
"""

import itertools
from collections.abc import Sequence

import numpy as np

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.speller import Speller
from tcv_keras.tables.names import words_and_signs
from tcv_keras.text import english, word_lists

_COMMON_WORDS = 10_000


def speller(knowledge: KnowledgeBase, seen: Sequence[int], is_english: bool = False) -> Speller:
    """Mends typos to the user's own names, to the `seen` words, and to the commonest English words that it knows.

    Those stand in for the rarer training words, which a model must not show.
    """
    if is_english:
        ids = {word: at for at, word in enumerate(knowledge.words)}
        common = itertools.islice(word_lists.english_words(), _COMMON_WORDS)
        seen = [*seen, *(ids[word] for word in common if word in ids)]
    other_forms = np.intersect1d(np.array(seen, int), np.flatnonzero(knowledge.listed_words()))
    listed = np.union1d(knowledge.entity_words[knowledge.own_entities], other_forms)
    return Speller.of(knowledge.words, seen, listed.tolist())


def named_classes(knowledge: KnowledgeBase, labels: Sequence[str]) -> np.ndarray:
    """For each concept, the class that it is named like, counted from 1. It is 0 unless the concept is the user's.

    Letter case, punctuation and a plural make no difference, but signs such as those of "C++" do.
    """
    keys = [tuple(words_and_signs(label)) for label in labels]
    # A name that fits two classes counts for neither.
    names = {key: number if keys.count(key) == 1 else 0 for number, key in enumerate(keys, 1) if key}
    numbers = {
        (*start, form): number
        for (*start, last), number in names.items()
        for form in (*english.inflected(last), *english.singulars(last))
    } | names
    classes = np.zeros(knowledge.concept_count + 1, int)
    for concept in knowledge.own_concepts:
        classes[concept] = numbers.get(tuple(words_and_signs(knowledge.concept_names[concept])), 0)
    return classes
