"""The named recipes, and how each suits itself to the training data."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Protocol

from tcv_keras.errors import InputError
from tcv_keras.recipes.settings import DEFAULT_VECTORS, MODELS, Recipe

RECIPES = ("default", "paper", "accurate")


class TrainingData(Protocol):
    """What a recipe asks of `Examples`."""

    @property
    def kind(self) -> str: ...

    @property
    def texts(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...


_PAPER: dict[str, Any] = {"cosine_decay": False, "sense_prior": False, "all_vote": False}
_SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("ccrcnn", "default"): {},
    ("ccrcnn", "paper"): _PAPER
    | {
        "optimizer": "adadelta",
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
        "ngrams": False,
    },
    ("ccrcnn", "accurate"): {
        "encoder": "FacebookAI/roberta-base",
        "add_concepts": False,
        "concept_width": 96,
        "encoder_blocks": -1,
        "pooled_blocks": 4,
        "max_length": 128,
        "learning_rate": 1e-3,
        "projection": 192,
    },
    ("tcv", "accurate"): {"encoder": DEFAULT_VECTORS, "max_length": 128, "concept_width": 128, "patience": 10},
    ("tcv", "default"): {"epochs": 20, "dropout": 0.1, "patience": 10},
    ("tcv", "paper"): _PAPER
    | {
        "vectors": "none",
        "units": ("concepts",),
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
_FOR_PAIRS: dict[str, dict[str, Any]] = {
    "default": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.5},
    "accurate": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.4, "pair_projection": 0},
    "paper": {"optimizer": "adagrad", "learning_rate": 0.05, "batch_size": 25},
}

# The benchmarks of long documents have enough text of their own: pretrained vectors only slow them down.
_DOCUMENT_TASKS = ("imdb", "yelp")
_LEAST_ROWS, _ENOUGH_ROWS = 400, 4000
_CHARACTER_BUDGET = 30e6  # What the default CCRCNN reads in all, unless that is under three epochs.


def default_model(task: str | None, kind: str, has_encoder: bool = False) -> str:
    return "ccrcnn" if kind == "classes" and (has_encoder or task not in _DOCUMENT_TASKS) else "tcv"


def resolve(
    name: str, model: str, train: TrainingData | None = None, task: str | None = None, /, **overrides: Any
) -> Recipe:
    """The named recipe for a model, suited to the training data, with `overrides` on top."""
    for flag, value, allowed in (("recipe", name, RECIPES), ("model", model, MODELS)):
        if value not in allowed:
            raise InputError(f"--{flag} takes {', '.join(allowed)}, not {value!r}.")
    if unknown := set(overrides) - {field.name for field in dataclasses.fields(Recipe)}:
        raise InputError(f"There is no setting {min(unknown)!r}. `tcv train --helpfull` lists them.")
    settings = {**_SETTINGS[model, name], "model": model}
    recipe = Recipe.from_json(settings | overrides)
    if train is None:
        return recipe
    rows = min(len(train), recipe.train_size or len(train))
    if train.kind == "pairs":
        settings |= _FOR_PAIRS[name]
    if train.kind == "unlabelled" and overrides.get("epochs"):  # The vectors are all that there is to train.
        settings |= dict.fromkeys(("skip_gram_epochs", "text_epochs"), overrides["epochs"])
    if (model, name) == ("ccrcnn", "default"):
        settings |= _for_size(rows)
    if model == "tcv" and task in _DOCUMENT_TASKS:
        settings["vectors"] = "none"
    recipe = Recipe.from_json(settings | overrides)
    characters = rows * sum(min(len(text), 6 * recipe.max_length) for text in train.texts) / len(train)
    epochs = min(10 * (8000 / rows) ** 0.35, _CHARACTER_BUDGET / max(characters, 1), 30)
    return dataclasses.replace(
        recipe,
        batch_size=recipe.batch_size or min(max(2 ** round(math.log2(0.7 * rows**0.5)), 8), 512),
        epochs=recipe.epochs or max(round(epochs), 3),
    )


def _for_size(rows: int) -> dict[str, float]:
    """The fewer the texts, the more dropout, the smaller the steps, and the more that concepts must say."""
    scarcity = min(max(math.log(_ENOUGH_ROWS / rows) / math.log(_ENOUGH_ROWS / _LEAST_ROWS), 0), 1)
    return {
        "learning_rate": round(Recipe.learning_rate * 0.3**scarcity, 6),
        "input_dropout": round(Recipe.input_dropout + 0.2 * scarcity, 3),
        "word_dropout": round(Recipe.word_dropout + 0.25 * scarcity, 3),
        "stand_in_weight": round(Recipe.stand_in_weight + scarcity, 3),
    }
