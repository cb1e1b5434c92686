"""What a model may remember of its training texts. Whoever has an export can read all the words that it knows.

A model knows a word, a pair of words or a run of letters only if `FEWEST_TEXTS` distinct texts have it, or if the word
is public anyway. Long numbers and mail addresses are never counted. Hashing would not protect them, because
anybody can hash every phone number.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NewType

from tcv_keras.files.streaming import Collector

FEWEST_TEXTS = 2
MASK = "\ue000"  # This private-use character is a token of its own, so it makes no pair of its two neighbours.
_FEWEST_DIGITS = 5

CountableTexts = NewType("CountableTexts", Sequence[str])

# Each pattern starts only at the start of a word and never backs up, so that its time is linear in the text.
_MAIL_ADDRESS = re.compile(r"(?<![\w.+'%-])[\w.+'%-]++ ?[@＠] ?[\w-]++(?:\.[\w-]++)++")
_CODE = r"[A-Za-z]*+\d[A-Za-z\d]*+"
_CODES_IN_A_ROW = re.compile(rf"(?<![A-Za-z\d]){_CODE}(?:[\W_]{{1,3}}+{_CODE})*+")


def countable(texts: Iterable[str]) -> CountableTexts:
    """The texts to count a model's words in: each of them once, with its long numbers and mail addresses masked.

    Texts that differ only in what is masked, in letter case or in punctuation count as one.
    """
    kept, found = Collector(), set()
    for text in map(masked, texts):
        words = " ".join(re.findall(r"\w+", text.casefold())) or text
        key = hashlib.blake2b(words.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        if key not in found:
            found.add(key)
            kept.append(text)
    return CountableTexts(kept.done())


def masked(text: str) -> str:
    """Replaces mail addresses and long numbers with MASK.

    A long number has five digits or more. They may be in groups, as on a card, or among letters, as in an IBAN.
    """
    if "@" in text or "＠" in text:
        text = _MAIL_ADDRESS.sub(f" {MASK} ", text)
    return _CODES_IN_A_ROW.sub(lambda codes: f" {MASK} " if is_long_number(codes[0]) else codes[0], text)


def is_long_number(text: str) -> bool:
    return sum(map(str.isdigit, text)) >= _FEWEST_DIGITS
