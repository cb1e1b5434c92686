"""The settings and recipes of Text Concept Vector: alone, as a classifier of documents, and for pairs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tcv_keras.plan.defaults import LARGE_ENCODER, NEAREST_WORDNET, OTHER_WORDS, PAIR_ENCODER, UNITS
from tcv_keras.plan.family import DataFacts, Family, Values, batch_size_for, names_encoder
from tcv_keras.plan.settings import (
    AS_IN_THE_PAPERS,
    Attending,
    Classifying,
    EarlyStopping,
    Encoding,
    ModelSettings,
    Supervised,
    setting,
)
from tcv_keras.plan.tuned import CHARACTER_BUDGET


@dataclasses.dataclass(frozen=True)
class TextVectorSettings(ModelSettings):
    applies_to = "the model tcv"

    dimensions: int = setting(200, "The width of trained concept and text vectors.", (2, 2048))
    window: int = setting(3, "Neighbours on each side that a concept predicts.", (1, 15))
    units: tuple[str, ...] = setting(
        UNITS, "What a text is made of. Other words are those in no entity.", (*UNITS, OTHER_WORDS)
    )
    loss: str = setting("negative_sampling", "How vectors are trained.", ("sampled_softmax", "negative_sampling"))
    cbow: bool = setting(False, "Predict a concept from its neighbours, instead of them from it.")
    skip_gram_epochs: int = setting(0, "Passes that train concept vectors; 0 suits them to the corpus.")
    text_epochs: int = setting(0, "Passes that train text vectors; 0 suits them to the corpus.")
    subsample: float = setting(1e-3, "Thin out units more frequent than this share; 0 keeps all.", (0, 1))
    max_units: int = setting(200_000, "The most words, phrases and concepts that get a vector.", (1, 5_000_000))
    workers: int = setting(
        1, "Threads that conceptualize and train vectors. Above 1, a seed no longer fixes the result.", (1, 256)
    )
    inference_steps: int = 0  # So many steps solve for a text's vector. With 0, it is the TF-IDF mean.
    pretrained_share: float = 0.5  # This share of a text's vector comes from `vectors`.


@dataclasses.dataclass(frozen=True)
class DocumentSettings(TextVectorSettings, Classifying, EarlyStopping):
    """The settings of the text vectors, and those of the classifier on top."""


@dataclasses.dataclass(frozen=True)
class PairSettings(TextVectorSettings, Supervised, EarlyStopping):
    applies_to = "the model tcv on pairs"

    pair_projection: int = setting(512, "Learn to map both vectors of a pair to this width; 0 does not.")
    pair_hidden: int = setting(128, "Hidden units of the relatedness head; 0 is the paper's.")


@dataclasses.dataclass(frozen=True)
class EncodedPairSettings(PairSettings, Encoding, Attending):
    """The settings for pairs, and those of an encoder beside the text vectors."""


_USUAL_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 3, 12, 150  # These are for pairs with a tuned encoder.

_RECIPES: dict[str, Values] = {
    "default": {
        "encoder": PAIR_ENCODER,
        "vectors": "encoder",
        "tune_encoder": True,
        "tuned_blocks": 3,
        "encoder_rate": 1e-4,
        "max_length": 128,
        "concept_width": 128,
    },
    "small": {"epochs": 20, "dropout": 0.1, "patience": 10},
    "accurate": {"encoder": LARGE_ENCODER, "max_length": 128, "concept_width": 128, "patience": 10},
    "paper": AS_IN_THE_PAPERS
    | {
        "vectors": "none",
        # Probase made an entity of five words in six. Where WordNet has none, the word stands for itself.
        "units": (OTHER_WORDS, "concepts"),
        "kb": NEAREST_WORDNET,
        "loss": "sampled_softmax",
        "inference_steps": 6,
        "optimizer": "sgd",
        "learning_rate": 0.02,
        "epochs": 50,
        "patience": 10,
        "dropout": 0.0,
        "pair_projection": 0,
        "pair_hidden": 0,
    },
}
_FOR_PAIRS: dict[str, Values] = {
    "default": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.1, "pair_projection": 0},
    "small": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.5},
    "accurate": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.4, "pair_projection": 0},
    "paper": {"optimizer": "adagrad", "learning_rate": 0.05, "batch_size": 25},
}


def _values(recipe: str, data: DataFacts, given: Mapping[str, Any]) -> Values:
    if recipe == "default" and data.kind != "pairs":  # Only pairs have an encoder beside the text vectors.
        recipe = "small"
    values = {"batch_size": batch_size_for(data.rows)} | _RECIPES[recipe]
    if data.kind == "pairs":
        values |= _FOR_PAIRS[recipe]
        return values | _for_tuning(data, given) if recipe == "default" and given.get("tune_encoder", True) else values
    if data.kind == "unlabelled":  # The vectors are all that there is to train, so the epochs are theirs.
        return values | dict.fromkeys(("skip_gram_epochs", "text_epochs"), given.get("epochs", 0))
    if recipe == "paper" or not data.has_documents():
        return values
    # A large corpus gains nothing from pretrained vectors or from WordNet, which would only slow it down.
    return values | {"vectors": "none", "kb": "none"}


def _for_tuning(data: DataFacts, given: Mapping[str, Any]) -> Values:
    """Few pairs need more epochs for the head to learn, and very many can afford only one."""
    batch_size = given.get("batch_size") or min(batch_size_for(data.rows), 32)
    wanted = min(max(_USUAL_EPOCHS, _FEWEST_STEPS * batch_size / data.rows), _MOST_EPOCHS)
    affordable = CHARACTER_BUDGET / max(2 * data.characters(), 1)
    return {"batch_size": batch_size, "epochs": max(round(min(wanted, affordable)), 1)}


def _settings_type(kind: str, values: Mapping[str, Any]) -> type[TextVectorSettings]:
    if kind == "pairs":
        return EncodedPairSettings if names_encoder(values) else PairSettings
    return DocumentSettings if kind == "classes" else TextVectorSettings


FAMILY = Family(
    name="tcv",
    title="Text Concept Vector",
    recipes={
        "pairs": ("default", "small", "paper", "accurate"),
        **dict.fromkeys(("classes", "unlabelled"), ("small", "paper", "default")),
    },
    values=_values,
    settings_type=_settings_type,
)
