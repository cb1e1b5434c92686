"""The groups of settings that the models share.

A field that `setting` declares is also a flag of `tcv train`. Only the recipes set the other fields.
"""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from tcv_keras.errors import InputError, option
from tcv_keras.plan import defaults

FRACTION = (0, 0.95)
# The recipe `paper` leaves out these improvements of ours.
AS_IN_THE_PAPERS = {"cosine_decay": False, "sense_prior": False, "all_vote": False, "ngrams": False, "longest_name": 5}


def setting(default: Any, meaning: str, allowed: tuple[Any, ...] = (0, math.inf)) -> Any:
    """Declares a field. `allowed` has the lowest and the highest number, or else the words to choose from."""
    return dataclasses.field(default=default, metadata={"help": meaning, "allowed": allowed})


def validate(field: dataclasses.Field, value: Any) -> Any:
    """Returns `value` in the field's own type, or raises `InputError` if the field cannot have it."""
    value, allowed = _typed(field.name, value, field.default), field.metadata.get("allowed", (0, math.inf))
    items = value if isinstance(value, tuple) else (value,)
    if isinstance(allowed[0], str):
        if not items or not set(items) <= set(allowed):
            raise InputError(f"{option(field.name)} takes {', '.join(allowed)}, not {value!r}.")
    elif not isinstance(value, str) and not (items and all(allowed[0] <= item <= allowed[1] for item in items)):
        most = f" and at most {allowed[1]}" if allowed[1] < math.inf else ""
        raise InputError(f"{option(field.name)} must be at least {allowed[0]}{most}, not {value}.")
    return value


def _typed(name: str, value: Any, default: Any) -> Any:
    """Python callers may give a path for a string, a list for a tuple, or one of NumPy's numbers."""
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return tuple(_typed(name, item, default[0]) for item in value)
    accepted = {str: str | os.PathLike, int: Integral, float: Real}.get(type(default), type(default))
    if not isinstance(value, accepted):
        raise InputError(f"{option(name)} takes a value like {default!r}, not {value!r}.")
    return type(default)(value)


def is_english(language: str) -> bool:
    return re.split("[-_]", language.strip().lower())[0] in ("", "en", "eng", "english")


@dataclasses.dataclass(frozen=True)
class Settings:
    """A group of settings. The warning about an unused one says which models it `applies_to`."""

    applies_to: ClassVar[str] = "every model"

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Takes those of the `values` that the group has, and checks them."""
        given = (field for field in dataclasses.fields(cls) if field.name in values)
        return cls(**{field.name: validate(field, values[field.name]) for field in given})


@dataclasses.dataclass(frozen=True)
class Splitting(Settings):
    split_seed: int = setting(0, "Seeds the cutting of test and development data.")
    folds: int = setting(0, "Cross-validate over this many folds; 0 holds out one tenth.", (0, 100))
    max_folds: int = setting(0, "Run only the first folds; 0 runs all.")
    seeds: int = setting(1, "Train this many times, with seeds counting up from --seed.", (1, 100))
    dev_share: float = setting(defaults.DEV_SHARE, "The share of the training part kept for development.", (0.01, 0.5))
    train_size: int = setting(0, "Take only this many of the training texts; 0 takes all.")
    per_class: int = setting(0, "Draw this many texts of each class by --split_seed, and learn no others; 0 takes all.")


@dataclasses.dataclass(frozen=True)
class KnowledgeSettings(Settings):
    kb: str = setting(
        "wordnet", "wordnet, wordnet-nearest, hearst, none, a taxonomy file or a compiled folder. Commas merge."
    )
    instance_column: str = setting("", "The column of a taxonomy's terms, by name or by number from 1.")
    concept_column: str = setting("", "The column of their concepts, or several, broadest first.")
    alias_column: str = setting("", "The columns of their synonyms and codes, or none.")
    count_column: str = setting("", "The column of a taxonomy's counts, or none.")
    typical_concepts: int = setting(defaults.TYPICAL_CONCEPTS, "Concepts kept for each entity.", (1, 100))
    top_concepts: int = setting(defaults.TOP_CONCEPTS, "Concepts that attention chooses among.", (1, 100))
    longest_name: int = setting(defaults.LONGEST_NAME, "The most tokens of an entity.", (1, defaults.LONGEST_NAME))
    unambiguous_percent: int = setting(
        defaults.UNAMBIGUOUS_PERCENT, "Entities of a text that count as unambiguous.", (0, 100)
    )
    sense_prior: bool = setting(True, "Weigh equation 2 by how likely each sense is.")
    all_vote: bool = setting(True, "Let vague entities support one another's senses too.")
    shuffle_kb: bool = setting(False, "Give every entity the concepts of another, as a control.")

    @property
    def conceptualizing(self) -> tuple[int, int, bool, bool]:
        """The arguments that a `Conceptualizer` takes after its knowledge base."""
        return self.top_concepts, self.unambiguous_percent, self.sense_prior, self.all_vote


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    """Every family's own type of settings starts from this one."""

    seed: int = setting(0, "Seeds the weights, dropout and order of examples.", (0, 2**31 - 10_000))
    language: str = setting(
        "auto", "The texts' language, such as en or de. auto tells it from them. Any but en gets multilingual defaults."
    )
    vectors: str = setting(
        defaults.LARGE_ENCODER, "A vector file, a Hugging Face model to derive them from, encoder, or none."
    )
    epochs: int = setting(0, "The most passes over the data; 0 suits them to its size.")


@dataclasses.dataclass(frozen=True)
class Supervised(ModelSettings):
    applies_to = "models that learn from labels or scores"

    batch_size: int = setting(0, "Examples a step; 0 suits it to the data's size.")
    optimizer: str = setting("adam", "The optimizer.", ("adam", "adadelta", "adagrad", "sgd"))
    learning_rate: float = setting(2.5e-3, "The peak learning rate.", (1e-9, 100))
    cosine_decay: bool = True  # The learning rate warms up, and then falls along a cosine.
    dropout: float = setting(0.5, "Dropout before the output layer of ccrcnn and tcv.", FRACTION)
    teacher: str = setting("", "A finished run whose answers this model learns too.")
    augmentations: int = setting(2, "Altered copies of each training text for a teacher to label.", (0, 50))
    unlabelled: str = setting("", "A file of more texts to learn from, which need no labels.")


@dataclasses.dataclass(frozen=True)
class EarlyStopping(Settings):
    applies_to = "the models ccrcnn and tcv, with labels or scores"

    patience: int = setting(4, "Stop after this many epochs without progress on development data.", (1, math.inf))


@dataclasses.dataclass(frozen=True)
class Classifying(Supervised):
    applies_to = "classifiers"

    class_weights: str = setting("none", "balanced makes every class count alike.", ("none", "balanced"))
    ngrams: bool = setting(True, "Add a linear model of words, word pairs and concepts.")


@dataclasses.dataclass(frozen=True)
class LengthLimit(Settings):
    applies_to = "the models encoder and ccrcnn, and pairs with an encoder"

    max_length: int = setting(400, "Tokens of a text that the network reads.", (1, 100_000))


@dataclasses.dataclass(frozen=True)
class ShortTexts(Classifying, LengthLimit):
    applies_to = "the models encoder and ccrcnn"

    typos: bool = setting(True, "Mend slips in unknown words, and give the linear model characters too.")
    time_budget: float = setting(0.0, "End training after this many seconds; 0 sets no limit.")


@dataclasses.dataclass(frozen=True)
class Attending(Settings):
    applies_to = "the model ccrcnn, and pairs with an encoder"

    concept_width: int = setting(0, "Narrow joined concept vectors to this width; 0 keeps them.")
    concept_name_weight: float = 0.5  # This share of a concept's vector comes from its own name.


@dataclasses.dataclass(frozen=True)
class Encoding(LengthLimit):
    applies_to = "models with an encoder"

    encoder: str = setting("none", "A Hugging Face model, by name or folder, that represents the words; or none.")
    encoder_prompt: str = setting("auto", "What the encoder reads before every text. auto is the model's own.")
    encoder_blocks: int = setting(0, "The encoder's blocks to use. 0 is all, and -1 all but the last.", (-100, 100))
    tune_encoder: bool = setting(False, "Train the encoder too.")
    tuned_blocks: int = setting(
        0, "Tune only this many of its last blocks; 0 tunes all, and the piece table.", (0, 100)
    )
    encoder_rate: float = setting(2e-5, "The peak learning rate of a tuned encoder.", (1e-9, 1))
