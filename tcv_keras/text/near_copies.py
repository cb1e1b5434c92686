"""Finds the texts that are one wording with other numbers, dates, addresses or names filled in.

Near copies have equal keys. A measure of likeness would also join "turn it on" to "turn it off", chain such pairs into
large groups, and join all the short messages that end in one long disclaimer.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_FEWEST_LETTERS = 8  # In a shorter wording, such as "Error 404", the number is the message.
_FEWEST_WORDS_AROUND_NAMES = 15  # In a shorter text, a capitalised word is often the product that it is about.

_MONTHS = "january|february|april|june|july|august|september|october|november|december"
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_DATE_WORDS = "jan|feb|mar|march|apr|may|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|sat|sun"
# Each pattern starts only at the start of a word and never backs up, so that its time is linear in the text.
_ADDRESS = re.compile(r"(?:https?://|\bwww\.)[!-~]++|(?<![a-z\d.+_-])[a-z\d.+_-]*+@[a-z\d._-]++")
_REPLY_PREFIX = re.compile(r"\A(?:\s*+(?:re|fwd?|aw|wg):)++")
_DIGIT = re.compile(r"\d")
_DAY_OR_MONTH = re.compile(rf"\b(?:{_MONTHS}|{_WEEKDAYS})\b")
_DATE = re.compile(
    rf"\b(?:{_MONTHS}|{_WEEKDAYS}|(?:{_DATE_WORDS})(?=[.,]? (?:\d|(?:{_DATE_WORDS})\b))"
    rf"|\d\d?(?:st|nd|rd|th)?[ -](?:of )?(?:{_MONTHS}|{_DATE_WORDS}|[ap]\.?m)"
    r"|\d\d?\.? (?:de )?[^\W\d]++\.? (?:de )?(?:19|20)\d\d)\b"
)
_CODE = re.compile(r"(?<![a-z\d])(?:[a-z]{1,6}+[-_]){0,2}+[a-z]*+\d[a-z\d]*+(?:[-_][a-z\d]++)*+")
_NAME = r"[A-ZÀ-ÖØ-Þ][a-zß-öø-ÿ]++"
_CAPITALISED = re.compile(rf"\b{_NAME}")
_ANNOUNCED_NAME = re.compile(
    r"(\b(?i:hi|hello|dear|thanks|thank you|regards|cheers|sincerely|i am|i'm|my name is)|\bBest|(?m:^Name:|^--))"
    r"[,!.]?\s++"
    rf"{_NAME}(?:[ .-]{{1,2}}{_NAME}){{0,2}}(?=[,.!:\n]|\Z)"
    r"|\b((?i:ticket|order|booking|ref|reference|code|case))(?: ?[:#]++ ?| (?=[A-Z]{0,4}[^\WAEIOUY]{4}))[A-Z]{5,8}\b"
)


class _Letters(dict[int, int | None]):
    """A table for `str.translate` that keeps letters with their accents, digits and emoji."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        return self.setdefault(code, code if category[0] in "LMN" or category == "So" else None)


_LETTERS = _Letters()


def copy_groups(texts: Iterable[str]) -> np.ndarray:
    """A group number for each text, which near copies share. It is the index of the group's first text.

    Adding texts at the end therefore changes no earlier number.
    """
    wordings, templates = copy_keys(texts).T
    return first_of_equals(templates[first_of_equals(wordings)])


def copy_keys(texts: Iterable[str]) -> np.ndarray:
    """Two 64-bit hashes [texts, 2] of each text: of its wording, and of its wording without names.

    A near copy shares at least one. Run folders store them, so a change here hides older runs' near copies.
    """

    def keys(text: str) -> tuple[int, int]:
        wording, rest = _hash(_wording(text)), _without_names(text)
        return wording, wording if rest == text else _hash(_wording(rest))

    return np.fromiter(map(keys, texts), np.dtype((np.int64, 2)))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest(), signed=True)


def first_of_equals(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the first that equals it."""
    _, first, equals = np.unique(keys, return_index=True, return_inverse=True)
    return first[equals]


def _wording(text: str) -> str:
    """A text's letters in lower case, without those of its addresses, dates and codes."""
    whole = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    rest = _REPLY_PREFIX.sub("", whole)
    if "@" in rest or "://" in rest or "www." in rest:
        rest = _ADDRESS.sub(" ", rest)
    rest = _CODE.sub(" ", _DATE.sub(" ", rest)) if _DIGIT.search(rest) else _DAY_OR_MONTH.sub(" ", rest)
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
