"""Which models a setting applies to. A scope's title heads its flags in `--helpfull`, and completes a warning."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Scope(NamedTuple):
    title: str
    applies: Callable[[Any, str], bool]  # Given the recipe and the kind of data.


EVERY_MODEL = Scope("every model", lambda recipe, kind: True)
SCORED = Scope("models that learn from labels or scores", lambda recipe, kind: kind != "unlabelled")
EARLY_STOPPING = Scope(
    "models that stop early, which the default classifier does not",
    lambda recipe, kind: kind != "unlabelled" and not (recipe.class_cosines and recipe.has_encoder),
)
CLASSIFIERS = Scope("classifiers", lambda recipe, kind: kind == "classes")
CCRCNN = Scope("CCRCNN", lambda recipe, kind: recipe.model == "ccrcnn")
STATIC_CCRCNN = Scope(
    "CCRCNN without an encoder", lambda recipe, kind: recipe.model == "ccrcnn" and not recipe.has_encoder
)
ATTENDING = Scope(
    "CCRCNN, and pairs with an encoder", lambda recipe, kind: recipe.model == "ccrcnn" or recipe.has_encoder
)
ENCODED_CCRCNN = Scope("CCRCNN with an encoder", lambda recipe, kind: recipe.model == "ccrcnn" and recipe.has_encoder)
ENCODER = Scope("models with an encoder", lambda recipe, kind: recipe.has_encoder)
TUNED_ENCODER = Scope("models with a tuned encoder", lambda recipe, kind: recipe.has_encoder and recipe.tune_encoder)
STUDENTS = Scope("models with a --teacher", lambda recipe, kind: bool(recipe.teacher))
TEXT_VECTORS = Scope("Text Concept Vector", lambda recipe, kind: recipe.model == "tcv")
PAIRS = Scope("relatedness of pairs", lambda recipe, kind: kind == "pairs")
