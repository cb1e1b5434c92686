"""Made-up texts of no class, and greetings around real ones, from which the encoder learns what does not matter.

Only the encoder and the class vectors learn from these texts. No word of theirs is counted, so none reaches an export.
The frames, greetings and names here are model-written.
"""

import collections
import random
import re
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.scoring.task import Classes
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.text.english import FUNCTION_WORDS

# "None of these" is one more class with a constant logit. That is higher in training, which leaves new texts a margin.
_NONE_LOGIT, _NONE_LOGIT_IN_TRAINING = 4.0, 5.0
_DOUBTED_SHARE, _MARGIN = 0.1, 2.0

_UNSPACED, _PUNCTUATION = r"\u0e00-\u0e7f\u3040-\u9fff", r"!-/:-@\[-`{-~\u2010-\u2027\u3000-\u303f\uff00-\uff20"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}{_PUNCTUATION}]+")
_REPLACED_SHARE = 0.45  # This follows Arora, Jain and Merugu 2024.
_MOST_WORDS = 16  # A longer negative would take more time and teach no more.
_MOST_TEXTS, _COMMON_WORDS = 2000, 8000
_LONGEST_GREETED = 200  # A greeting hardly moves the vector of a text with more characters than this.
_GREETED_SHARE = 0.4
_ASIDE_SHARE = 0.3  # This share of the farewells is a remark of no class instead.
_MIX = {"frame": 3, "corrupted": 2, "line": 1}

# A bar parts the alternatives. Each _ stands for a random word, each * for a person's name, and each # for a digit.
_FRAMES = (
    "what is the _ of _|who _ the _ _|how do I _ a _|can you _ my _|tell me about _ _|where is the _ _|"
    "I want to _ some _|_ me a _ _|when did _ _|is _ a _|how many _ are in _|please _ the _|why do _ _|"
    "I need a _ for my _|what _ should I _|do you have _|my _ is _|_ some _ _"
)
_FRAMES_OF_ANY_LANGUAGE = "_|_ _|_ _ _ _"
_OPENINGS = (
    "Hi,|Hello,|Hi there,|Good morning,|Good afternoon.|Dear team,|Dear customer service,|Hey,|Hi all,|Hi *,|Dear *,|"
    "Hi, this is *.|Hello, my name is *.|Hi, I'm * and|* here.|Sorry to bother you.|I hope this finds you well.|"
    "Message:|Subject:|Description:"
)
_CLOSINGS = (
    "Thanks|Thank you.|Thanks in advance!|Thanks, *|Thank you very much, *|Regards, *|Kind regards,|Best regards, *|"
    "Best, *|Sincerely, *|Yours, *|Have a nice day.|Please help.|*"
)
_DETAILS = (
    "*|Name: *|From: *|Tel. ### ####|Phone: +## ### ######|Mobile: ####-######|Email: _._@_.com|www._.com|"
    "## * Street|Reference: #####|Date: ##/##/20##|Manager, _ _ Ltd|Sent from my iPhone|Sent from my _|"
    "_: _|_: _ _|_ _: ###.##.#.###|_ _: ####-*"
)
_FIRST_NAMES = "Ahmed|David|Emma|Fatima|Grace|John|Julia|Kenji|Lars|Maria|Olga|Pedro|Priya|Sam|Sofia|Wei"
_LAST_NAMES = "Chen|Dubois|Garcia|Jones|Khan|Kim|Müller|Novak|Patel|Rossi|Silva|Smith"
_PLEASANTRIES = f"{_OPENINGS}|{_CLOSINGS}".split("|")


def losses_with_none(task: Classes, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The task's losses, where a row with no target belongs to one more class, whose logit is constant."""
    is_none = tf.cast(tf.reduce_max(targets, 1, keepdims=True) <= 0, tf.float32)
    # The user's own label for texts of no class is no wrong answer to a made-up one.
    logits -= 1e4 * is_none * (np.array(task.labels) == NO_CLASS)
    return task.losses(
        tf.concat([targets, is_none], 1), tf.pad(logits, [[0, 0], [0, 1]], constant_values=_NONE_LOGIT_IN_TRAINING)
    )


def none_logit(held_out: np.ndarray) -> float:
    """The logit of "none of these" in answers, a margin below nearly all the `held_out` texts' highest logits.

    It is therefore low where many texts fit no class well, as mixed reviews fit neither praise nor blame.
    """
    return min(_NONE_LOGIT, float(np.quantile(held_out.max(axis=1), _DOUBTED_SHARE)) - _MARGIN)


class TextMaker:
    """Makes up texts to go with the training `texts`, whose classes are marked in `targets` [texts, classes].

    Random words come from the encoder's `vocabulary`, which has the commonest first.
    """

    def __init__(
        self, texts: Sequence[str], targets: np.ndarray, vocabulary: Sequence[str], is_english: bool, seed: int
    ) -> None:
        self._rng = random.Random(seed)
        self._frames = f"{_FRAMES_OF_ANY_LANGUAGE}|{_FRAMES}" if is_english else _FRAMES_OF_ANY_LANGUAGE
        self._texts: list[str] = []
        self._classes: dict[str, set[int]] = collections.defaultdict(set)
        for row in self._rng.sample(range(len(texts)), min(len(texts), _MOST_TEXTS)):
            if words := list(_WORD.finditer(texts[row][: 20 * _MOST_WORDS]))[:_MOST_WORDS]:
                self._texts.append(texts[row][: words[-1].end() + 1])
            for word in words:
                self._classes[word[0].casefold()].update(np.flatnonzero(targets[row]))
        # A word in another script would give a negative away.
        letters = set("".join(self._classes))
        common = [word for word in vocabulary if word.isalpha() and word.casefold() not in FUNCTION_WORDS]
        spelt_alike = [word for word in common if letters.issuperset(word.casefold())]
        self._words = [word for word in spelt_alike if len(word.encode()) > 2][:_COMMON_WORDS] or common or ["none"]

    def pleasantries(self) -> list[str]:
        """One greeting or farewell of each kind."""
        return list(map(self._fill, _PLEASANTRIES))

    def negatives(self, count: int, is_class: Sequence[bool]) -> list[str]:
        """Texts of no class. `is_class` marks the `pleasantries` to leave out, since the user has a class for them."""
        lines = "|".join(
            [_DETAILS, *(line for line, marked in zip(_PLEASANTRIES, is_class, strict=True) if not marked)]
        )
        made = []
        for kind in self._rng.choices(list(_MIX), list(_MIX.values()), k=count):
            if kind == "line":
                made.append(self._fill(lines))
            elif kind == "frame" or not self._texts:
                made.append(self.greeted(self._fill(self._frames) + self._fill("||?|.")))
            else:
                made.append(self.greeted(self.corrupted(self._rng.choice(self._texts))))
        return made

    def corrupted(self, text: str) -> str:
        """The text with random words in place of those that occur in the fewest classes."""
        words = list(_WORD.finditer(text))
        words.sort(key=lambda word: (len(self._classes[word[0].casefold()]), self._rng.random()))
        replaced = {word.start() for word in words[: max(round(_REPLACED_SHARE * len(words)), 1)]}
        return _WORD.sub(lambda word: self._rng.choice(self._words) if word.start() in replaced else word[0], text)

    def greeted(self, text: str) -> str:
        """The text as it is, or by chance with a greeting before it, a farewell after it, or both."""
        if len(text) > _LONGEST_GREETED or not text.strip() or self._rng.random() >= _GREETED_SHARE:
            return text
        closings = self._frames if self._rng.random() < _ASIDE_SHARE else _CLOSINGS
        opening, closing = self._fill(_OPENINGS), self._fill(closings)
        return self._rng.choice((f"{opening} {text}", f"{text} {closing}", f"{opening} {text} {closing}"))

    def _fill(self, frames: str) -> str:
        choose = self._rng.choice

        def filling(blank: re.Match[str]) -> str:
            if blank[0] == "*":
                return self._fill(_FIRST_NAMES) + choose(("", f" {self._fill(_LAST_NAMES)}"))
            return choose(self._words) if blank[0] == "_" else choose("0123456789")

        return re.sub("[_*#]", filling, choose(frames.split("|")))
