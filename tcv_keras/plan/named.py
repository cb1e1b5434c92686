"""The named recipes, and how each suits itself to the training data."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Protocol

from tcv_keras.errors import InputError
from tcv_keras.plan.defaults import NEAREST_WORDNET, OTHER_WORDS
from tcv_keras.plan.settings import DEFAULT_ENCODER, DEFAULT_VECTORS, MODELS, MULTILINGUAL_ENCODER, Recipe

RECIPES = ("default", "small", "paper", "accurate")


class TrainingData(Protocol):
    """What a recipe asks of `Examples`."""

    @property
    def kind(self) -> str: ...

    @property
    def texts(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...


_PAPER: dict[str, Any] = {
    "cosine_decay": False,
    "sense_prior": False,
    "all_vote": False,
    "ngrams": False,
    "typos": False,
    "longest_name": 5,
}
_TUNED: dict[str, Any] = {
    "vectors": "encoder",
    "class_cosines": True,
    "tune_encoder": True,
    "tuned_blocks": 6,
    "encoder_rate": 1e-4,
    "learning_rate": 1e-3,
    "batch_size": 16,
    "max_length": 256,
    "add_concepts": False,
    "concept_width": 32,
    "projection": 64,
    "context_units": 32,
    "filters": 64,
}
_SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("ccrcnn", "default"): _TUNED | {"encoder": DEFAULT_ENCODER},
    ("ccrcnn", "small"): {},
    ("ccrcnn", "paper"): _PAPER
    | {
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
    },
    ("ccrcnn", "accurate"): _TUNED | {"encoder": DEFAULT_VECTORS},
    ("tcv", "accurate"): {"encoder": DEFAULT_VECTORS, "max_length": 128, "concept_width": 128, "patience": 10},
    ("tcv", "small"): {"epochs": 20, "dropout": 0.1, "patience": 10},
    ("tcv", "paper"): _PAPER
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
_FOR_PAIRS: dict[str, dict[str, Any]] = {
    "small": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.5},
    "accurate": {"pretrained_share": 0.8, "learning_rate": 1e-3, "epochs": 12, "dropout": 0.4, "pair_projection": 0},
    "paper": {"optimizer": "adagrad", "learning_rate": 0.05, "batch_size": 25},
}

# With one of these, the default is `small`: they are about static word vectors, or ask for a student.
_STATIC_SETTINGS = ("vectors", "tune_vectors", "add_concepts", "teacher")
_UNNAMED = ("none", "encoder")  # Values of --encoder and --vectors that name no model.
_LEAST_ROWS, _ENOUGH_ROWS = 400, 4000
_CHARACTER_BUDGET = 30e6  # What the small CCRCNN reads in all, unless that is under three epochs.
_TUNING_BUDGET = 2e6  # The characters that a tuned encoder reads in all, unless that is under one epoch.
_MOST_TUNING_EPOCHS, _LEAST_TUNING_STEPS = 4, 60
_LONG_TEXT = 500  # The mean number of characters from which texts count as documents.
_LARGE_CORPUS = 20e6  # Characters. Such a corpus of documents has enough text to learn its own vectors from.


def default_model(task: str | None, kind: str, has_encoder: bool = False, train: TrainingData | None = None) -> str:
    """Text Concept Vector classifies a large corpus of documents. Without `train`, a benchmark's size is known."""
    is_large = task in ("imdb", "yelp") if train is None else _has_documents(train, _LARGE_CORPUS)
    return "ccrcnn" if kind == "classes" and (has_encoder or not is_large) else "tcv"


def resolve(
    name: str, model: str, train: TrainingData | None = None, task: str | None = None, /, **overrides: Any
) -> Recipe:
    """The named recipe for a model, suited to the training data, with `overrides` on top. `task` has no say."""
    for flag, value, allowed in (("recipe", name, RECIPES), ("model", model, MODELS)):
        if value not in allowed:
            raise InputError(f"--{flag} takes {', '.join(allowed)}, not {value!r}.")
    if unknown := set(overrides) - {field.name for field in dataclasses.fields(Recipe)}:
        raise InputError(f"There is no setting {min(unknown)!r}. `tcv train --helpfull` lists them.")
    Recipe.check_types(overrides)
    if name == "default" and not _suits_encoder(model, train, overrides):
        name = "small"
    elif (model, name) == ("ccrcnn", "accurate") and str(overrides.get("encoder", "")).lower() == "none":
        # Released programs rely on this: `small`, with the concepts joined to the words.
        name, overrides = "small", {"add_concepts": False} | overrides
    settings = {**_SETTINGS[model, name], "model": model}
    if not Recipe(language=overrides.get("language", "en")).is_english:
        pretrained = [key for key in ("encoder", "vectors") if settings.get(key, getattr(Recipe, key)) not in _UNNAMED]
        settings |= {"kb": "none"} | dict.fromkeys(pretrained, MULTILINGUAL_ENCODER)
    if train is None:
        return Recipe.from_json(settings | overrides)
    rows = min(len(train), overrides.get("train_size") or len(train))
    if train.kind == "pairs":
        settings |= _FOR_PAIRS[name]
    if train.kind == "unlabelled" and overrides.get("epochs"):  # The vectors are all that there is to train.
        settings |= dict.fromkeys(("skip_gram_epochs", "text_epochs"), overrides["epochs"])
    if (model, name) == ("ccrcnn", "small"):
        settings |= _for_size(rows)
    is_tuned = model == "ccrcnn" and name in ("default", "accurate")
    if is_tuned:  # The development rows are learned later, so a small set can hold more of them out.
        settings |= {"dev_share": 0.2} if rows < _ENOUGH_ROWS else {"batch_size": 32}
    if model == "tcv" and train.kind == "classes" and _has_documents(train, _LARGE_CORPUS):
        settings["vectors"] = "none"  # Pretrained vectors would only slow it down.
    recipe = Recipe.from_json(settings | overrides)
    batch_size = recipe.batch_size or min(max(2 ** round(math.log2(0.7 * rows**0.5)), 8), 512)
    characters = max(rows * sum(min(len(text), 6 * recipe.max_length) for text in train.texts) / len(train), 1)
    if is_tuned:
        most = min(max(_MOST_TUNING_EPOCHS, _LEAST_TUNING_STEPS * batch_size / rows), 12)
        epochs = max(round(min(_TUNING_BUDGET / characters, most)), 1)
    else:
        epochs = max(round(min(10 * (8000 / rows) ** 0.35, _CHARACTER_BUDGET / characters, 30)), 3)
    return dataclasses.replace(recipe, batch_size=batch_size, epochs=recipe.epochs or epochs)


def _suits_encoder(model: str, train: TrainingData | None, overrides: dict[str, Any]) -> bool:
    if model != "ccrcnn":
        return False
    if "encoder" in overrides:
        # Released programs rely on a named encoder with --noadd_concepts being `small` over it, frozen unless told.
        return str(overrides["encoder"]).lower() != "none" and overrides.get("add_concepts") is not False
    if any(overrides.get(name) and overrides[name] != "encoder" for name in _STATIC_SETTINGS):
        return False
    return train is None or not _has_documents(train, _TUNING_BUDGET, overrides.get("train_size"))


def _has_documents(train: TrainingData, least_characters: float, rows: int | None = None) -> bool:
    """Whether the texts are long, and `rows` of them, or all, hold more than so many characters."""
    sampled = train.texts[:: 1 + len(train) // 10_000]
    mean = sum(map(len, sampled)) / max(len(sampled), 1)
    return mean > _LONG_TEXT and mean * min(len(train), rows or len(train)) > least_characters


def _for_size(rows: int) -> dict[str, float]:
    """The fewer the texts, the more dropout, the smaller the steps, and the more that concepts must say."""
    scarcity = min(max(math.log(_ENOUGH_ROWS / rows) / math.log(_ENOUGH_ROWS / _LEAST_ROWS), 0), 1)
    return {
        "learning_rate": round(Recipe.learning_rate * 0.3**scarcity, 6),
        "input_dropout": round(Recipe.input_dropout + 0.2 * scarcity, 3),
        "word_dropout": round(Recipe.word_dropout + 0.25 * scarcity, 3),
        "stand_in_weight": round(Recipe.stand_in_weight + scarcity, 3),
    }
