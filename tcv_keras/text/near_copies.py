"""Finds the texts that are one wording with other numbers, dates, addresses or names filled in.

Near copies have equal keys. A measure of likeness would also join "turn it on" to "turn it off", chain such pairs into
large groups, and join all the short messages that end in one long disclaimer.
"""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

_FEWEST_LETTERS = 8  # In a shorter wording, such as "Error 404", the number is the message.
_FEWEST_WORDS_AROUND_NAMES = 15  # In a shorter text, a capitalised word is often the product that it is about.

_MONTHS = "january|february|april|june|july|august|september|october|november|december"
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_DATE_WORDS = "jan|feb|mar|march|apr|may|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|sat|sun"
# Each pattern starts only at the start of a word and never backs up, so that its time is linear in the text.
_ADDRESS = re.compile(r"(?:https?://|\bwww\.)[!-~]++|(?<![a-z\d.+_-])[a-z\d.+_-]*+@[a-z\d._-]++")
_REPLY_PREFIX = re.compile(r"\A(?:\s*+(?:re|fwd?|aw|wg):)++")
_DATE = re.compile(
    rf"\b(?:{_MONTHS}|{_WEEKDAYS}|(?:{_DATE_WORDS})(?=[.,]? (?:\d|(?:{_DATE_WORDS})\b))"
    rf"|\d\d?(?:st|nd|rd|th)?[ -](?:of )?(?:{_MONTHS}|{_DATE_WORDS}|[ap]\.?m)"
    r"|\d\d?\.? (?:de )?[^\W\d]++\.? (?:de )?(?:19|20)\d\d)\b"
)
_CODE = re.compile(r"(?<![a-z\d])(?:[a-z]{1,6}+[-_]){0,2}+[a-z]*+\d[a-z\d]*+(?:[-_][a-z\d]++)*+")
_NAME = r"[A-ZÀ-ÖØ-Þ][a-zß-öø-ÿ]++"
_CAPITALISED = re.compile(rf"\b{_NAME}")
_ANNOUNCED_NAME = re.compile(
    rf"\b((?i:hi|hello|dear|thanks|thank you|regards|cheers|sincerely|i am|i'm|my name is))[,!.]?\s++"
    rf"{_NAME}(?:[ .-]{{1,2}}{_NAME}){{0,2}}(?=[,.!:\n]|\Z)"
    r"|\b((?i:ticket|order|booking|ref|reference|code|case))(?: ?[:#]++ ?| (?=[A-Z]{0,4}[^\WAEIOUY]{4}))[A-Z]{5,8}\b"
)


class _Letters(dict[int, int | None]):
    """A table for `str.translate` that keeps letters with their accents, digits and emoji."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        return self.setdefault(code, code if category[0] in "LMN" or category == "So" else None)


_LETTERS = _Letters()


def copy_groups(texts: Sequence[str]) -> np.ndarray:
    """A group number for each text, which near copies share. It is the index of the group's first text.

    Adding texts at the end therefore changes no earlier number.
    """
    by_wording = _first_with_key(texts, _wording)
    firsts, group = np.unique(by_wording, return_inverse=True)
    by_template = _first_with_key((texts[row] for row in firsts), lambda text: _wording(_without_names(text)))
    return firsts[by_template][group]


def _first_with_key(texts: Iterable[str], key: Callable[[str], str]) -> np.ndarray:
    """For each text, the index of the first one with its key. Only eight bytes of each key are held."""
    digests = (hashlib.blake2b(key(text).encode("utf-8", "surrogatepass"), digest_size=8).digest() for text in texts)
    _, first, equals = np.unique(np.fromiter(digests, "S8"), return_index=True, return_inverse=True)
    return first[equals]


def _wording(text: str) -> str:
    """A text's letters in lower case, without those of its addresses, dates and codes."""
    whole = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    rest = whole
    for pattern in (_REPLY_PREFIX, _ADDRESS, _DATE, _CODE):
        rest = pattern.sub(" ", rest)
    letters = rest.translate(_LETTERS)
    # Counting bytes gives a Chinese character the weight of three letters.
    return letters if len(letters.encode()) >= _FEWEST_LETTERS else whole.translate(_LETTERS) or whole


def _without_names(text: str) -> str:
    """Drops every capitalised word of a long text, and from a short one the names that a word like "Dear" announces."""
    rest, names = _CAPITALISED.subn(" ", text)
    words = text.count(" ") + text.count("\n") + 1
    if words - names >= max(_FEWEST_WORDS_AROUND_NAMES, 2 * names):
        return rest
    return _ANNOUNCED_NAME.sub(r"\1\2 ", text) if words > 3 else text
