"""What a model may remember of its training texts. Whoever has an export can read all the words that it knows.

A model shows that its texts had a word, a pair of words or a run of letters only if `FEWEST_TEXTS` unlike texts have
it. Words that give nobody away are exempt (`harmless_words` in `encoders/lexicon.py`). Links, addresses, codes and
the names that a text announces are never counted. Hashing would not protect them, because anybody can hash every
phone number.
"""

import re
import string
from collections.abc import Iterable, Sequence
from typing import NewType

import numpy as np

from tcv_keras.files.streaming import Collector
from tcv_keras.text import people
from tcv_keras.text.near_copies import copy_groups

FEWEST_TEXTS = 5
MASK = "\ue000"  # This private-use character is a token of its own, so it makes no pair of its two neighbours.
_SHORTEST_CODE = 5

UniqueTexts = NewType("UniqueTexts", Sequence[str])

# Each pattern starts only at the start of a word and never backs up, so that its time is linear in the text.
_MAIL_ADDRESS = re.compile(r"(?<![\w.+'%-])[\w.+'%-]++ ?[@＠] ?[\w-]++(?:\.[\w-]++)++")
_LINK = re.compile(r"(?<![\w.-])(?:[A-Za-z]++://|www\.|[\w-]++(?:\.[A-Za-z][\w-]*+)++[/?])[!-~]++", re.ASCII)
_CODE = r"[A-Za-z]*+\d[A-Za-z\d]*+"
_CODES_IN_A_ROW = re.compile(rf"(?<![A-Za-z\d]){_CODE}(?:[\W_]{{1,3}}+{_CODE})*+")
_ANNOUNCED_NAME = re.compile(
    rf"\b((?i:(?:{'|'.join(people.TITLES)})\.?|(?:{'|'.join(people.CLOSINGS)}|thank you),?"
    rf"|{'|'.join(people.GREETINGS)}|i am|i['’]m|my name is|this is))"
    r"(?:\s{1,4}+[A-ZÀ-ÖØ-Þ][^\W\dA-Z][\w'’-]*+){1,3}"
)
_QUOTED_LINE = re.compile(r"(?m)^ {0,3}>.*+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")
_NOT_WORDING = dict.fromkeys(map(ord, string.punctuation + string.digits + string.whitespace + "‘’“”\u00a0" + MASK))


def masked_unique_texts(texts: Iterable[str]) -> UniqueTexts:
    """The texts to count a model's words in, `masked`, and with all that was written only once left in once.

    Near copies count as one text. Quoted lines go, and so does a sentence or a line that came before, as a signature
    or an unmarked quote has.
    """
    collected = Collector()
    for text in texts:
        collected.append(masked(_QUOTED_LINE.sub("", text)))
    every = collected.done()
    rows = np.unique(copy_groups(every)).tolist()

    wordings = (part.casefold().translate(_NOT_WORDING) for row in rows for part in _SENTENCE_END.split(every[row]))
    keys = np.fromiter(map(hash, wordings), np.int64)
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    kept, marks = Collector(), iter(is_first)
    for row in rows:
        parts = [part if next(marks) or not part else MASK for part in _SENTENCE_END.split(every[row])]
        if set(parts) - {MASK, ""}:
            kept.append(" ".join(parts))
    return UniqueTexts(kept.done())


def masked(text: str) -> str:
    """Replaces links, mail addresses, codes, and the names after words such as "Mr" or "Regards," with MASK."""
    if "@" in text or "＠" in text:
        text = _MAIL_ADDRESS.sub(f" {MASK} ", text)
    text = _ANNOUNCED_NAME.sub(rf"\1 {MASK} ", _LINK.sub(f" {MASK} ", text))
    return _CODES_IN_A_ROW.sub(lambda codes: f" {MASK} " if _is_code(codes[0]) else codes[0], text)


def _is_code(text: str) -> bool:
    """A code has four digits in a row, or five characters in all. They may be in groups, as in a postcode."""
    return sum(map(str.isalnum, text)) >= _SHORTEST_CODE or bool(re.search(r"\d{4}", text))


def is_long_number(text: str) -> bool:
    return sum(map(str.isdigit, text)) >= _SHORTEST_CODE
