"""Public lists of English words and of people's names, which come with two libraries and need no download."""

import functools
import importlib
import itertools
import pkgutil
import warnings

from spellchecker import SpellChecker

_EVERYDAY_WORDS = 5000
_PEOPLE = "faker.providers.person"


@functools.cache
def english_words() -> dict[str, None]:
    """About 160,000 words in small letters, the commonest first. Inflections and well-known names are among them."""
    return dict.fromkeys(word for word, _ in SpellChecker().word_frequency.dictionary.most_common())


@functools.cache
def everyday_words() -> frozenset[str]:
    """The commonest English words, but for those that are also first names."""
    return frozenset(itertools.islice(english_words(), _EVERYDAY_WORDS)) - personal_names("first_names", "en_US")


@functools.cache
def personal_names(kind: str, locale: str = "") -> frozenset[str]:
    """The common `first_names` or `last_names` of one locale, or of all, in small letters."""
    if not locale:
        locales = pkgutil.iter_modules(importlib.import_module(_PEOPLE).__path__)
        with warnings.catch_warnings(action="ignore"):  # A locale that was renamed says so.
            return frozenset().union(*(personal_names(kind, each.name) for each in locales))
    return frozenset(
        name.lower() for name in getattr(importlib.import_module(f"{_PEOPLE}.{locale}").Provider(None), kind)
    )
