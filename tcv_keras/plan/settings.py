"""Every setting of a training run, with its meaning, its range and the models that it applies to."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.plan import scopes
from tcv_keras.plan.defaults import (
    DEV_SHARE,
    LONGEST_NAME,
    OTHER_WORDS,
    TOP_CONCEPTS,
    TYPICAL_CONCEPTS,
    UNAMBIGUOUS_PERCENT,
    UNITS,
)
from tcv_keras.plan.scopes import Scope

MODELS = ("ccrcnn", "tcv")
DEFAULT_ENCODER = "intfloat/e5-small-v2"
NAMES_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"  # Untuned, it is far better than the default.
DEFAULT_VECTORS = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A publisher can change a model under its name, so the defaults are these commits, which the zoo measured.
PINNED_REVISIONS = {
    DEFAULT_ENCODER: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    NAMES_ENCODER: "a50ef00143b4d5391434df20ae11632588ac25be",
    DEFAULT_VECTORS: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    MULTILINGUAL_ENCODER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
_FRACTION = (0, 0.95)


def _setting(default: Any, scope: Scope, meaning: str, allowed: tuple[Any, ...] = (0, math.inf)) -> Any:
    """`allowed` is the lowest and highest number, or the words to choose from."""
    return dataclasses.field(default=default, metadata={"scope": scope, "help": meaning, "allowed": allowed})


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The values here are those of the `small` CCRCNN. Each field is also a flag of `train`."""

    model: str = _setting("ccrcnn", scopes.EVERY_MODEL, "ccrcnn, or tcv for Text Concept Vector.", MODELS)
    kb: str = _setting(
        "wordnet",
        scopes.EVERY_MODEL,
        "wordnet, wordnet-nearest, hearst, none, a taxonomy file or a compiled folder. Commas merge.",
    )
    vectors: str = _setting(
        DEFAULT_VECTORS,
        scopes.EVERY_MODEL,
        "A vector file, a Hugging Face model to derive them from, encoder, or none.",
    )
    seed: int = _setting(
        0, scopes.EVERY_MODEL, "Seeds the weights, dropout and order of examples.", (0, 2**31 - 10_000)
    )

    # Splits.
    split_seed: int = _setting(0, scopes.EVERY_MODEL, "Seeds the cutting of test and development data.")
    folds: int = _setting(0, scopes.SCORED, "Cross-validate over this many folds; 0 holds out one tenth.", (0, 100))
    max_folds: int = _setting(0, scopes.SCORED, "Run only the first folds; 0 runs all.")
    seeds: int = _setting(1, scopes.SCORED, "Train this many times, with seeds counting up from --seed.", (1, 100))
    dev_share: float = _setting(
        DEV_SHARE, scopes.SCORED, "The share of the training part kept for development.", (0.01, 0.5)
    )
    train_size: int = _setting(
        0, scopes.EVERY_MODEL, "Train on only this many texts, development data included; 0 uses all."
    )

    # Knowledge.
    typical_concepts: int = _setting(TYPICAL_CONCEPTS, scopes.EVERY_MODEL, "Concepts kept for each entity.", (1, 100))
    top_concepts: int = _setting(TOP_CONCEPTS, scopes.ATTENDING, "Concepts that CCRCNN attends over.", (1, 100))
    unambiguous_percent: int = _setting(
        UNAMBIGUOUS_PERCENT, scopes.EVERY_MODEL, "Entities of a text that count as unambiguous.", (0, 100)
    )
    sense_prior: bool = _setting(True, scopes.EVERY_MODEL, "Weigh equation 2 by how likely each sense is.")
    all_vote: bool = _setting(True, scopes.EVERY_MODEL, "Let vague entities support one another's senses too.")
    shuffle_kb: bool = _setting(False, scopes.EVERY_MODEL, "Give every entity the concepts of another, as a control.")

    # Fitting.
    epochs: int = _setting(0, scopes.EVERY_MODEL, "The most passes over the data; 0 suits them to its size.")
    patience: int = _setting(
        4, scopes.EARLY_STOPPING, "Stop after this many epochs without progress on development data.", (1, math.inf)
    )
    batch_size: int = _setting(0, scopes.SCORED, "Examples a step; 0 suits it to the data's size.")
    optimizer: str = _setting("adam", scopes.SCORED, "The optimizer.", ("adam", "adadelta", "adagrad", "sgd"))
    learning_rate: float = _setting(2.5e-3, scopes.SCORED, "The peak learning rate.", (1e-9, 100))
    cosine_decay: bool = _setting(True, scopes.SCORED, "Warm the learning rate up, then lower it along a cosine.")
    dropout: float = _setting(0.5, scopes.SCORED, "Dropout before the output layer.", _FRACTION)
    class_weights: str = _setting(
        "none", scopes.CLASSIFIERS, "balanced makes every class count alike.", ("none", "balanced")
    )

    # CCRCNN.
    tune_vectors: bool = _setting(False, scopes.STATIC_CCRCNN, "Train the word vectors too.")
    projection: int = _setting(128, scopes.CCRCNN, "Learn to narrow word vectors to this width; 0 keeps them.")
    add_concepts: bool = _setting(
        True, scopes.CCRCNN, "Add a word's concept vector to its own, instead of joining them."
    )
    stand_in_weight: float = _setting(
        1.0, scopes.STATIC_CCRCNN, "Scale the concepts of a word that has no vector by this.", (0, 10)
    )
    concept_width: int = _setting(0, scopes.ATTENDING, "Narrow joined concept vectors to this width; 0 keeps them.")
    concept_name_weight: float = _setting(
        0.5, scopes.ATTENDING, "The share of a concept's own name in its vector.", (0, 1)
    )
    context_units: int = _setting(48, scopes.CCRCNN, "GRU units a direction.", (1, 4096))
    join_context: bool = _setting(True, scopes.CCRCNN, "Let the CNN read the GRU's states too.")
    filter_widths: tuple[int, ...] = _setting((1, 2, 3), scopes.CCRCNN, "The CNN's filter widths.", (1, 50))
    filters: int = _setting(100, scopes.CCRCNN, "Filters a width.", (1, 4096))
    mean_pool: bool = _setting(True, scopes.CCRCNN, "Add the mean word and concept vector to the CNN's features.")
    input_dropout: float = _setting(
        0.2, scopes.CCRCNN, "Dropout on the word vectors and on what the CNN reads.", _FRACTION
    )
    word_dropout: float = _setting(
        0.1, scopes.CCRCNN, "Hide whole words, but not their concepts, this often.", _FRACTION
    )
    ngrams: bool = _setting(True, scopes.CLASSIFIERS, "Add a linear model of words, word pairs and concepts.")
    max_length: int = _setting(400, scopes.ATTENDING, "Tokens of a text that the network reads.", (1, 100_000))

    # A pretrained encoder.
    encoder: str = _setting(
        "none", scopes.EVERY_MODEL, "A Hugging Face model, by name or folder, that represents the words; or none."
    )
    encoder_blocks: int = _setting(
        0, scopes.ENCODER, "Its blocks to use. 0 is all, and -1 all but the last.", (-100, 100)
    )
    pooled_blocks: int = _setting(
        1, scopes.ENCODER, "Average the outputs of this many of the last blocks used.", (1, 100)
    )
    tune_encoder: bool = _setting(False, scopes.ENCODER, "Train the encoder too.")
    encoder_rate: float = _setting(2e-5, scopes.TUNED_ENCODER, "The peak learning rate of a tuned encoder.", (1e-9, 1))

    # Distillation.
    teacher: str = _setting("", scopes.SCORED, "A finished run whose answers this model learns too.")
    augmentations: int = _setting(
        2, scopes.STUDENTS, "Altered copies of each training text for the teacher to label.", (0, 50)
    )
    unlabelled: str = _setting("", scopes.SCORED, "A file of more texts to learn from, which need no labels.")

    # Text Concept Vector.
    dimensions: int = _setting(200, scopes.TEXT_VECTORS, "The width of trained concept and text vectors.", (2, 2048))
    window: int = _setting(3, scopes.TEXT_VECTORS, "Neighbours on each side that a concept predicts.", (1, 15))
    units: tuple[str, ...] = _setting(
        UNITS, scopes.TEXT_VECTORS, "What a text is made of. Other words are those in no entity.", (*UNITS, OTHER_WORDS)
    )
    loss: str = _setting(
        "negative_sampling", scopes.TEXT_VECTORS, "How vectors are trained.", ("sampled_softmax", "negative_sampling")
    )
    cbow: bool = _setting(False, scopes.TEXT_VECTORS, "Predict a concept from its neighbours, instead of them from it.")
    skip_gram_epochs: int = _setting(
        0, scopes.TEXT_VECTORS, "Passes that train concept vectors; 0 suits them to the corpus."
    )
    text_epochs: int = _setting(0, scopes.TEXT_VECTORS, "Passes that train text vectors; 0 suits them to the corpus.")
    vector_rate: float = _setting(0.025, scopes.TEXT_VECTORS, "The first learning rate of those passes.", (1e-9, 1))
    subsample: float = _setting(
        1e-3, scopes.TEXT_VECTORS, "Thin out units more frequent than this share; 0 keeps all.", (0, 1)
    )
    max_units: int = _setting(
        200_000, scopes.TEXT_VECTORS, "The most words, phrases and concepts that get a vector.", (1, 5_000_000)
    )
    workers: int = _setting(
        1,
        scopes.TEXT_VECTORS,
        "Threads that conceptualize and train vectors. Above 1, a seed no longer fixes the result.",
        (1, 256),
    )
    inference_steps: int = _setting(
        0, scopes.TEXT_VECTORS, "Steps that solve for a text's vector; 0 takes the TF-IDF mean.", (0, 50)
    )
    pretrained_share: float = _setting(
        0.5, scopes.TEXT_VECTORS, "The share of a text's vector that comes from --vectors.", _FRACTION
    )
    pretrained_width: int = _setting(256, scopes.TEXT_VECTORS, "Narrow those vectors to this width; 0 keeps them.")
    pair_projection: int = _setting(512, scopes.PAIRS, "Learn to map both vectors of a pair to this width; 0 does not.")
    pair_hidden: int = _setting(128, scopes.PAIRS, "Hidden units of the relatedness head; 0 is the paper's.")

    # Later settings come last, where they leave the order of the released ones alone.
    time_budget: float = _setting(0.0, scopes.CCRCNN, "End training after this many seconds; 0 sets no limit.")
    typos: bool = _setting(
        True, scopes.CCRCNN, "Mend slips in unknown words, and give the linear model characters too."
    )
    class_cosines: bool = _setting(
        False, scopes.ENCODED_CCRCNN, "Start each class from its examples and its name, and let CCRCNN correct that."
    )
    tuned_blocks: int = _setting(
        0, scopes.TUNED_ENCODER, "Tune only this many of its last blocks; 0 tunes all, and the piece table.", (0, 100)
    )
    encoder_prompt: str = _setting("auto", scopes.ENCODER, "What it reads before every text. auto is the model's own.")

    # Taxonomies. A column is given by its name, or by its number from 1.
    instance_column: str = _setting("", scopes.EVERY_MODEL, "The column of a taxonomy's terms.")
    concept_column: str = _setting("", scopes.EVERY_MODEL, "The column of their concepts, or several, broadest first.")
    alias_column: str = _setting("", scopes.EVERY_MODEL, "The columns of their synonyms and codes, or none.")
    count_column: str = _setting("", scopes.EVERY_MODEL, "The column of a taxonomy's counts, or none.")
    longest_name: int = _setting(LONGEST_NAME, scopes.EVERY_MODEL, "The most tokens of an entity.", (1, LONGEST_NAME))

    language: str = _setting(
        "auto",
        scopes.EVERY_MODEL,
        "The texts' language, such as en or de. auto tells it from them. Any but en gets a multilingual encoder.",
    )
    max_norm: float = _setting(0.0, scopes.CCRCNN, "Limit each class's output weights to this length; 0 does not.")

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
            raise InputError(
                "Concepts cannot be added to an encoder's states. Give --noadd_concepts or --encoder=none."
            )
        if self.vectors == "encoder" and not self.has_encoder:
            raise InputError("--vectors=encoder takes them from an encoder. Name one with --encoder.")
        if self.model == "ccrcnn" and self.add_concepts and self.concept_width:
            raise InputError("Concepts can be added only to vectors of their own width. Give --noadd_concepts.")

    @classmethod
    def check_types(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _typed(name, value, getattr(cls, name)) for name, value in settings.items()}

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> "Recipe":
        return cls(**cls.check_types(settings))

    def idle(self, names: Iterable[str], kind: str) -> dict[str, Scope]:
        """Those of the named settings that have no effect on this model and kind of data, each with its scope."""
        own = {field.name: field.metadata["scope"] for field in dataclasses.fields(self)}
        return {name: own[name] for name in names if not own[name].applies(self, kind)}

    @property
    def conceptualizing(self) -> tuple[int, int, bool, bool]:
        """A `Conceptualizer`'s arguments after its knowledge base."""
        return self.top_concepts, self.unambiguous_percent, self.sense_prior, self.all_vote

    @property
    def is_english(self) -> bool:
        return re.split("[-_]", self.language.strip().lower())[0] in ("", "auto", "en", "eng", "english")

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


def check_abstaining(threshold: float | None, min_precision: float | None) -> None:
    if threshold is not None and min_precision is not None:
        raise InputError("Give either --threshold or --min_precision, not both.")
    for name, value in (("threshold", threshold), ("min_precision", min_precision)):
        if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
            raise InputError(f"--{name} takes a number from 0 to 1, such as 0.95, not {value}.")
