"""Every setting of a training run, and the named sets of them. Importing this does not import TensorFlow."""

import dataclasses
import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import DEV_SHARE
from tcv_keras.errors import InputError
from tcv_keras.knowledge.defaults import TOP_CONCEPTS, TYPICAL_CONCEPTS, UNAMBIGUOUS_PERCENT, UNITS

RECIPES = ("default", "paper", "accurate")
MODELS = ("ccrcnn", "tcv")
DEFAULT_VECTORS = "sentence-transformers/all-mpnet-base-v2"
_FRACTION = (0, 0.95)


def _setting(default: Any, meaning: str, allowed: tuple[Any, ...] = (0, math.inf)) -> Any:
    """`allowed` is the lowest and highest number, or the words to choose from."""
    return dataclasses.field(default=default, metadata={"help": meaning, "allowed": allowed})


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The values here are those of the default CCRCNN. Each field is also a flag of `train`."""

    model: str = _setting("ccrcnn", "ccrcnn, or tcv for Text Concept Vector.", MODELS)
    kb: str = _setting("wordnet", "wordnet, hearst, none, a taxonomy file or a compiled folder. Commas merge.")
    vectors: str = _setting(DEFAULT_VECTORS, "A vector file, a Hugging Face model to derive them from, or none.")
    seed: int = _setting(0, "Seeds the weights, dropout and order of examples.", (0, 2**31 - 10_000))

    # Splits.
    split_seed: int = _setting(0, "Seeds the cutting of test and development data.")
    folds: int = _setting(0, "Cross-validate over this many folds; 0 holds out one tenth.", (0, 100))
    max_folds: int = _setting(0, "Run only the first folds; 0 runs all.")
    seeds: int = _setting(1, "Train this many times, with seeds counting up from --seed.", (1, 100))
    dev_share: float = _setting(DEV_SHARE, "The share of the training part kept for development.", (0.01, 0.5))
    train_size: int = _setting(0, "Train on only this many texts, development data included; 0 uses all.")

    # Knowledge.
    typical_concepts: int = _setting(TYPICAL_CONCEPTS, "Concepts kept for each entity.", (1, 100))
    top_concepts: int = _setting(TOP_CONCEPTS, "Concepts that CCRCNN attends over.", (1, 100))
    unambiguous_percent: int = _setting(UNAMBIGUOUS_PERCENT, "Entities of a text that count as unambiguous.", (0, 100))
    sense_prior: bool = _setting(True, "Weigh equation 2 by how likely each sense is.")
    all_vote: bool = _setting(True, "Let vague entities support one another's senses too.")
    shuffle_kb: bool = _setting(False, "Give every entity the concepts of another, as a control.")

    # Fitting.
    epochs: int = _setting(0, "The most passes over labelled data; 0 suits them to its size.")
    patience: int = _setting(4, "Stop after this many epochs without progress on development data.", (1, math.inf))
    batch_size: int = _setting(0, "Examples a step; 0 suits it to the data's size.")
    optimizer: str = _setting("adam", "The optimizer.", ("adam", "adadelta", "adagrad", "sgd"))
    learning_rate: float = _setting(2.5e-3, "The peak learning rate.", (1e-9, 100))
    cosine_decay: bool = _setting(True, "Warm the learning rate up, then lower it along a cosine.")
    dropout: float = _setting(0.5, "Dropout before the output layer.", _FRACTION)
    class_weights: str = _setting("none", "balanced makes every class count alike.", ("none", "balanced"))

    # CCRCNN.
    tune_vectors: bool = _setting(False, "Train the word vectors too.")
    projection: int = _setting(128, "Learn to narrow word vectors to this width; 0 keeps them.")
    add_concepts: bool = _setting(True, "Add a word's concept vector to its own, instead of joining them.")
    stand_in_weight: float = _setting(1.0, "Scale the concepts of a word that has no vector by this.", (0, 10))
    concept_width: int = _setting(0, "Narrow joined concept vectors to this width; 0 keeps them.")
    concept_name_weight: float = _setting(0.5, "The share of a concept's own name in its vector.", (0, 1))
    context_units: int = _setting(48, "GRU units a direction.", (1, 4096))
    join_context: bool = _setting(True, "Let the CNN read the GRU's states too.")
    filter_widths: tuple[int, ...] = _setting((1, 2, 3), "The CNN's filter widths.", (1, 50))
    filters: int = _setting(100, "Filters a width.", (1, 4096))
    mean_pool: bool = _setting(True, "Add the mean word and concept vector to the CNN's features.")
    input_dropout: float = _setting(0.2, "Dropout on the word vectors and on what the CNN reads.", _FRACTION)
    word_dropout: float = _setting(0.1, "Hide whole words, but not their concepts, this often.", _FRACTION)
    ngrams: bool = _setting(True, "Add a linear model of words, word pairs and concepts.")
    max_length: int = _setting(400, "Tokens of a text that the network reads.", (1, 100_000))

    # A pretrained encoder.
    encoder: str = _setting("none", "A Hugging Face model, by name or folder, that represents the words; or none.")
    encoder_blocks: int = _setting(0, "Its blocks to use. 0 is all, and -1 all but the last.", (-100, 100))
    pooled_blocks: int = _setting(1, "Average the outputs of this many of the last blocks used.", (1, 100))
    tune_encoder: bool = _setting(False, "Train the encoder too. This wants a GPU.")
    encoder_rate: float = _setting(2e-5, "The peak learning rate of a tuned encoder.", (1e-9, 1))

    # Distillation.
    teacher: str = _setting("", "A finished run whose answers this model learns too.")
    augmentations: int = _setting(2, "Altered copies of each training text for the teacher to label.", (0, 50))
    unlabelled: str = _setting("", "A file of more texts for the teacher to label.")

    # Text Concept Vector.
    dimensions: int = _setting(200, "The width of trained concept and text vectors.", (2, 2048))
    window: int = _setting(3, "Neighbours on each side that a concept predicts.", (1, 15))
    units: tuple[str, ...] = _setting(UNITS, "What a text is made of.", UNITS)
    loss: str = _setting("negative_sampling", "How vectors are trained.", ("sampled_softmax", "negative_sampling"))
    cbow: bool = _setting(False, "Predict a concept from its neighbours, instead of them from it.")
    skip_gram_epochs: int = _setting(0, "Passes that train concept vectors; 0 suits them to the corpus.")
    text_epochs: int = _setting(0, "Passes that train text vectors; 0 suits them to the corpus.")
    vector_rate: float = _setting(0.025, "The first learning rate of those passes.", (1e-9, 1))
    subsample: float = _setting(1e-3, "Thin out units more frequent than this share; 0 keeps all.", (0, 1))
    max_units: int = _setting(200_000, "The most words, phrases and concepts that get a vector.", (1, 5_000_000))
    workers: int = _setting(
        1, "Threads that conceptualize and train vectors. Above 1, a seed no longer fixes the result.", (1, 256)
    )
    inference_steps: int = _setting(0, "Steps that solve for a text's vector; 0 takes the TF-IDF mean.", (0, 50))
    pretrained_share: float = _setting(0.5, "The share of a text's vector that comes from --vectors.", _FRACTION)
    pretrained_width: int = _setting(256, "Narrow those vectors to this width; 0 keeps them.")
    pair_projection: int = _setting(512, "Learn to map both vectors of a pair to this width; 0 does not.")
    pair_hidden: int = _setting(128, "Hidden units of the relatedness head; 0 is the paper's.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, allowed = getattr(self, field.name), field.metadata["allowed"]
            if isinstance(allowed[0], str):
                words = value if isinstance(value, tuple) else (value,)
                if not words or not set(words) <= set(allowed):
                    raise InputError(f"--{field.name} takes {', '.join(allowed)}, not {value!r}.")
            elif not isinstance(value, str):
                numbers = value if isinstance(value, tuple) else (value,)
                if not numbers or not all(allowed[0] <= number <= allowed[1] for number in numbers):
                    limits = f"at least {allowed[0]}" + (f" and at most {allowed[1]}" * (allowed[1] < math.inf))
                    raise InputError(f"--{field.name} must be {limits}, not {value}.")
        if self.folds == 1:
            raise InputError("--folds must be at least 2. Leave it out to hold out one tenth.")
        if self.model == "ccrcnn" and self.add_concepts and self.has_encoder:
            raise InputError("--encoder goes with --recipe=accurate, or else with --noadd_concepts. Add one of them.")
        if self.model == "ccrcnn" and self.add_concepts and self.concept_width:
            raise InputError("Concepts can be added only to vectors of their own width. Give --noadd_concepts.")
        if self.unlabelled and not self.teacher:
            raise InputError("--unlabelled gives texts for a teacher to label. Add --teacher=RUN.")

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> "Recipe":
        return cls(**{name: _typed(name, value, getattr(cls, name)) for name, value in settings.items()})

    @property
    def conceptualizing(self) -> tuple[int, int, bool, bool]:
        """A `Conceptualizer`'s arguments after its knowledge base."""
        return self.top_concepts, self.unambiguous_percent, self.sense_prior, self.all_vote

    @property
    def has_encoder(self) -> bool:
        return self.encoder.lower() != "none"


def _typed(name: str, value: Any, default: Any) -> Any:
    """`value` as the type of `default`, from what Python callers may well give: a path, a list, a NumPy number."""
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return tuple(_typed(name, item, default[0]) for item in value)
    accepted = {str: str | os.PathLike, int: Integral, float: Real}.get(type(default), type(default))
    if not isinstance(value, accepted):
        raise InputError(f"{name} takes a value like {default!r}, not {value!r}.")
    return type(default)(value)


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
    name: str, model: str, train: Examples | None = None, task: str | None = None, /, **overrides: Any
) -> Recipe:
    """The named recipe for a model, suited to the training data, with `overrides` on top."""
    for flag, value, allowed in (("recipe", name, RECIPES), ("model", model, MODELS)):
        if value not in allowed:
            raise InputError(f"--{flag} takes {', '.join(allowed)}, not {value!r}.")
    if unknown := set(overrides) - {field.name for field in dataclasses.fields(Recipe)}:
        raise InputError(f"There is no setting {min(unknown)!r}. `tcv train --help` lists them.")
    settings = {**_SETTINGS[model, name], "model": model}
    recipe = Recipe.from_json(settings | overrides)
    if train is None:
        return recipe
    rows = min(len(train), recipe.train_size or len(train))
    if train.kind == "pairs":
        settings |= _FOR_PAIRS[name]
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
