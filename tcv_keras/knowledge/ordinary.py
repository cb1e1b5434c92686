"""Tells a list's names from ordinary words, by the knowledge base's other sources or else by a list of words."""

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Set

import polars as pl

from tcv_keras.text import english, word_lists

_LONG_TITLE = 3  # A title of at least this many tokens is also found by its start.
_STARTS = 3  # Each title gets its shortest start that is its own, and the next longer ones, up to this many in all.
_LONGEST_ENDING = 4  # "Shipping" is "ship" with four more letters.


class Dictionary:
    """The entities of the mined sources, such as WordNet. `inflections` maps inflected words to their plain forms."""

    def __init__(self, tables: Iterable[pl.DataFrame], inflections: Mapping[str, str]) -> None:
        self._tables, self._inflections = list(tables), inflections

    @property
    def is_empty(self) -> bool:
        return not self._tables

    def concepts(self, spellings: Iterable[str]) -> dict[str, set[str]]:
        """The concepts of each of these spellings that is an entity."""
        wanted, found = pl.Series(list(spellings), dtype=pl.String).implode(), collections.defaultdict(set)
        for table in self._tables:
            for instance, concept in table.filter(pl.col("instance").is_in(wanted))["instance", "concept"].iter_rows():
                found[instance].add(concept)
        return dict(found)

    def unusual(self, words: Iterable[str]) -> set[str]:
        """The words that no entity has in any form. Without a source, they are those that English lacks."""
        stems = {
            word: {word[: len(word) - cut] + end for cut in range(_LONGEST_ENDING + 1) for end in ("", "e", "y")}
            for word in set(words) - english.FUNCTION_WORDS
            if len(word) > 2 and re.search("[a-z]{2}", word) and word not in self._inflections
        }
        if stems and self.is_empty:
            return stems.keys() - word_lists.english_words().keys()
        wanted = pl.Series(list(set().union(*stems.values())), dtype=pl.String).implode()
        known: set[str] = set()
        for table in self._tables if stems else ():
            parts = table["instance"].unique().str.split(" ").explode()
            known.update(parts.filter(parts.is_in(wanted)))
        return {
            word
            for word, possible in stems.items()
            if not any(word in (stem, *english.inflected(stem)) for stem in possible & known)
        }


def title_starts(titles: Set[str], aliases: Set[str], dictionary: Dictionary) -> dict[str, str]:
    """Maps the starts by which long titles are found to those titles.

    No other title or alias starts so, and a start has a word that the dictionary lacks. "Vellix 300" will do, but
    "wireless laser" and "San Diego" will not.
    """
    ordered = sorted(name.split() for name in titles | aliases)
    starts = {}
    for before, words, after in zip([[], *ordered], ordered, [*ordered[1:], []], strict=False):
        if len(words) >= _LONG_TITLE and (title := " ".join(words)) in titles:
            shared = max(_shared_length(words, before), _shared_length(words, after))
            for length in range(shared + 1, min(shared + 1 + _STARTS, len(words))):
                if words[length - 1].isalnum() and words[length - 1] not in english.FUNCTION_WORDS:
                    starts[" ".join(words[:length])] = title
    used = [word for title in set(starts.values()) for word in title.split() if word.isalpha()]
    unusual = dictionary.unusual({*used, *(word for start in starts for word in start.split())})
    if dictionary.is_empty and 2 * sum(word in unusual for word in used) > len(used):
        return {}  # The list is in another language, whose every word would look like a name.
    return {start: title for start, title in starts.items() if not unusual.isdisjoint(start.split())}


def everyday_singulars(derived: Collection[str], terms: Collection[str]) -> set[str]:
    """Those of a lone list's derived spellings that texts often use for something else, such as "team" for `Teams`.

    A list that mostly has plurals names kinds of things in that way, so its singulars mean what they say.
    """
    plurals = sum(bool(english.singulars(term.rpartition(" ")[2])) for term in terms)
    words = {word for word in derived if word.isalpha()}
    return words & word_lists.everyday_words() if words and plurals <= 1 + len(terms) / 2 else set()


def _shared_length(words: list[str], others: list[str]) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, words, others))))


def share_a_word(concepts: Collection[str], others: Collection[str]) -> bool:
    """Says whether two sets of concepts seem to be of one kind, as "fruits and nuts" and "edible fruit" are."""

    def forms(names: Collection[str]) -> set[str]:
        words = {word for name in names for word in re.findall(r"\w+", name)} - english.FUNCTION_WORDS
        return words.union(*map(english.singulars, words))

    return not forms(concepts).isdisjoint(forms(others))
