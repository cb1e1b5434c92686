"""What a user's own lists add to a classifier: names to mend typos to, glosses for an encoder, and votes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import own_lists
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.speller import Speller
from tcv_keras.recipes import Recipe
from tcv_keras.training.voting import class_votes
from tcv_keras.vectors.lexicon import MAX_ENTITIES


def list_layers(
    knowledge: KnowledgeBase, carried: KnowledgeBase, seen: Sequence[int], recipe: Recipe, labels: Sequence[str]
) -> dict[str, Any]:
    """CCRCNN's `speller`, `glossary` and `votes`, for the part of `knowledge` that the model has `carried` along.

    `seen` has the training words, the commonest first.
    """
    # A huge knowledge base is nobody's own list, and its parts are not worth compiling again to find that out.
    own = None
    if knowledge.entity_count <= MAX_ENTITIES:
        own = own_lists(recipe.kb, recipe.typical_concepts, ColumnFlags.of(recipe))
    concepts = set(own.concept_names) if own else set()
    names = {own.words[word] for word in np.unique(own.entity_words)} if own else set()
    mended_to = list(dict.fromkeys([*seen, *(at for at, word in enumerate(carried.words) if word in names)]))
    is_glossed = recipe.class_cosines and recipe.has_encoder
    return {
        "speller": Speller.of(carried.words, mended_to) if recipe.typos else None,
        "glossary": Glossary.of(carried.concept_names, concepts) if own and is_glossed else None,
        "votes": class_votes(carried, concepts, labels) if own and recipe.ngrams else None,
    }
