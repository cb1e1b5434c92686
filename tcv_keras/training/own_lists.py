"""What a user's own lists add to a classifier: names to mend typos to, glosses for an encoder, and votes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.speller import Speller
from tcv_keras.recipes import Recipe
from tcv_keras.training.voting import class_votes


def list_layers(knowledge: KnowledgeBase, seen: Sequence[int], recipe: Recipe, labels: Sequence[str]) -> dict[str, Any]:
    """CCRCNN's `speller`, `glossary` and `votes`. `seen` has the training words, the commonest first."""
    concepts = {knowledge.concept_names[concept] for concept in knowledge.own_concepts}
    is_glossed = recipe.class_cosines and recipe.has_encoder
    return {
        "speller": speller(knowledge, seen) if recipe.typos else None,
        "glossary": Glossary.of(knowledge.concept_names, concepts) if concepts and is_glossed else None,
        "votes": class_votes(knowledge, concepts, labels) if concepts and recipe.ngrams else None,
    }


def speller(knowledge: KnowledgeBase, seen: Sequence[int]) -> Speller:
    """Mends typos to the `seen` words, and after them to the words of the user's own names."""
    name_words = np.unique(knowledge.entity_words[knowledge.own_entities]).tolist()
    return Speller.of(knowledge.words, list(dict.fromkeys([*seen, *name_words])))
