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
    counts = SpellChecker().word_frequency.dictionary
    return dict.fromkeys(sorted(counts, key=lambda word: -counts[word]))


@functools.cache
def everyday_words() -> frozenset[str]:
    """The commonest English words, but for those that are also first names."""
    return frozenset(itertools.islice(english_words(), _EVERYDAY_WORDS)) - american_names()[0]


def american_names() -> tuple[set[str], set[str]]:
    """The commonest first names and surnames in the United States."""
    return _names_in("en_US")


@functools.cache
def personal_names() -> frozenset[str]:
    """Tens of thousands of first names and surnames that are common somewhere."""
    locales = pkgutil.iter_modules(importlib.import_module(_PEOPLE).__path__)
    with warnings.catch_warnings(action="ignore"):  # A locale that was renamed says so.
        return frozenset(name for locale in locales for names in _names_in(locale.name) for name in names)


def _names_in(locale: str) -> tuple[set[str], set[str]]:
    people = importlib.import_module(f"{_PEOPLE}.{locale}").Provider(None)
    return set(map(str.lower, people.first_names)), set(map(str.lower, people.last_names))
