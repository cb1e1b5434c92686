"""The settings and recipes of CCRCNN over one vector for each word."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from tcv_keras.errors import InputError, option
from tcv_keras.plan.family import ENOUGH_ROWS, DataFacts, Family, Values, batch_size_for
from tcv_keras.plan.settings import AS_IN_THE_PAPERS, FRACTION, Attending, EarlyStopping, ShortTexts, setting

CHARACTERS_A_TOKEN = 6
_FEWEST_ROWS = 400  # Fewer rows than this get the same settings as this many.
_CHARACTER_BUDGET = 30e6  # Training reads this many characters in all, unless that is under three epochs.


@dataclasses.dataclass(frozen=True)
class CCRCNNSettings(ShortTexts, Attending, EarlyStopping):
    """The defaults of these fields are the recipe `small`."""

    applies_to = "the model ccrcnn"

    projection: int = setting(128, "Learn to narrow word vectors to this width; 0 keeps them.")
    context_units: int = setting(48, "GRU units a direction.", (1, 4096))
    join_context: bool = True  # The CNN reads the GRU's states too.
    filter_widths: tuple[int, ...] = setting((1, 2, 3), "The CNN's filter widths.", (1, 50))
    filters: int = setting(100, "Filters a width.", (1, 4096))
    mean_pool: bool = True  # The mean word and concept vector is added to the CNN's features.
    input_dropout: float = setting(0.2, "Dropout on the word vectors and on what the CNN reads.", FRACTION)
    word_dropout: float = setting(0.1, "Hide whole words, but not their concepts, this often.", FRACTION)
    max_norm: float = 0.0  # Each class's output weights are limited to this length, unless it is 0.
    tune_vectors: bool = setting(False, "Train the word vectors too.")
    add_concepts: bool = setting(True, "Add a word's concept vector to its own, instead of joining them.")
    stand_in_weight: float = 1.0  # This scales the concepts of a word that has no vector.

    def __post_init__(self) -> None:
        if self.add_concepts and self.concept_width:
            raise InputError(
                f"Concepts can be added only to vectors of their own width. Give {option('add_concepts', False)}."
            )


_PAPER: Values = AS_IN_THE_PAPERS | {
    "typos": False,
    "optimizer": "adadelta",
    "max_norm": 3.0,
    "learning_rate": 1.0,
    "epochs": 25,
    "batch_size": 50,
    "tune_vectors": True,
    "projection": 0,
    "add_concepts": False,
    "concept_name_weight": 0.0,
    "context_units": 150,
    "join_context": False,
    "filter_widths": (3, 4, 5),
    "mean_pool": False,
    "input_dropout": 0.0,
    "word_dropout": 0.0,
}


def _values(recipe: str, data: DataFacts, given: Mapping[str, Any]) -> Values:
    if recipe == "paper":
        return _PAPER
    characters = max(data.characters(CHARACTERS_A_TOKEN * given.get("max_length", ShortTexts.max_length)), 1)
    # The fewer the texts, the more dropout there is, the smaller the steps are, and the more the concepts must say.
    scarcity = min(max(math.log(ENOUGH_ROWS / data.rows) / math.log(ENOUGH_ROWS / _FEWEST_ROWS), 0), 1)
    return {
        "batch_size": batch_size_for(data.rows),
        "epochs": max(round(min(10 * (8000 / data.rows) ** 0.35, _CHARACTER_BUDGET / characters, 30)), 3),
        "learning_rate": round(CCRCNNSettings.learning_rate * 0.3**scarcity, 6),
        "input_dropout": round(CCRCNNSettings.input_dropout + 0.2 * scarcity, 3),
        "word_dropout": round(CCRCNNSettings.word_dropout + 0.25 * scarcity, 3),
        "stand_in_weight": round(CCRCNNSettings.stand_in_weight + scarcity, 3),
    }


FAMILY = Family(
    name="ccrcnn",
    title="CCRCNN on word vectors",
    recipes={"classes": ("small", "paper")},
    values=_values,
    settings_type=lambda *_: CCRCNNSettings,
)
