"""Notices texts that are not English before the English defaults are trained on them."""

import logging
import re
from collections.abc import Sequence

from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.recipes import Recipe
from tcv_keras.recipes.defaults import NEAREST_WORDNET
from tcv_keras.recipes.settings import DEFAULT_ENCODER, DEFAULT_VECTORS
from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.vectors.checkpoint import Checkpoint

_LOG = logging.getLogger(__name__)
_WORD = re.compile(r"[^\W\d_]{3,}")
_LEAST_ENGLISH = 0.5  # Even medical titles are far above this, and German is far below.
_MOST_TEXTS, _MOST_CHARACTERS = 1000, 1000


def warn_unless_english(texts: Sequence[str], knowledge: KnowledgeBase, recipe: Recipe) -> None:
    """The English words are those of whichever English default is in use."""
    model = recipe.encoder if recipe.has_encoder else recipe.vectors
    if not recipe.is_english:
        return
    if {"wordnet", NEAREST_WORDNET} & set(recipe.kb.lower().split(",")):
        english = set(knowledge.words)
    elif model in (DEFAULT_ENCODER, DEFAULT_VECTORS):
        english = set(Checkpoint(model).optional("tokenizer.json")["model"]["vocab"])
    else:
        return
    sampled = texts[:: 1 + len(texts) // _MOST_TEXTS]
    words = [word for text in sampled for word in _WORD.findall(text[:_MOST_CHARACTERS].lower())]
    known = sum(word in english or word in FUNCTION_WORDS for word in words)
    if known < _LEAST_ENGLISH * len(words):
        _LOG.warning(
            "Only %.0f%% of the words are English, and the defaults are for English. "
            "For another language, add --language, as in --language=de.",
            100 * known / len(words),
        )
