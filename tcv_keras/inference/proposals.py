"""Proposes changes to a user's list from a pile of texts: names to add, and terms that match by mistake."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.inference.engine import Engine
from tcv_keras.inference.groups import clauses_of, coherence, phrases_of, words_of
from tcv_keras.tables.labels import NO_CLASS
from tcv_keras.text.english import singulars
from tcv_keras.text.word_lists import english_words, personal_names

_FEWEST_TEXTS, _FEWEST_MATCHES, _MOST_CANDIDATES = 3, 10, 3000
# A word is a name of a class if it means something like the class's name, and its texts tend to have that class.
_LEAST_LIKENESS, _USUAL_LIKENESS, _LEAST_AGREEMENT = 0.44, 0.3, 0.35
# A term matches by mistake if its texts are unlike its concept, and also unlike each other or very unlike the concept.
_UNLIKE, _VERY_UNLIKE, _LEAST_COHERENCE, _TELLING_AGREEMENT = 0.25, 0.08, 0.2, 0.6
_SHARPNESS = 30.0

Listed = Sequence[Mapping[str, Any]]  # These are the `entities` of a text's answer.


class Proposal(NamedTuple):
    """`rows` are the texts that have the `name`. A higher `worth` goes first."""

    is_addition: bool
    name: str
    concept: str
    rows: list[int]
    worth: float
    is_matched: bool = True  # This is false for a name that the list does not have under any concept.


@dataclasses.dataclass(frozen=True)
class Proposer:
    """Knows a pile of texts, and what the list makes of them.

    Args:
        encoder, vectors: An untuned encoder, and its vectors of the `texts`.
        listed: What each text names of the list.
        concepts: What a new name can be: the classes, or else the list's concepts.
        probabilities: Each text's [texts, concepts], if a run or the labels tell them.
    """

    texts: Sequence[str]
    encoder: Engine
    vectors: np.ndarray
    listed: Sequence[Listed]
    concepts: Sequence[str]
    probabilities: np.ndarray | None

    def additions(self) -> list[Proposal]:
        """Frequent names that the list lacks, or does not yet put under their likely concept."""
        rows_of: dict[str, list[int]] = collections.defaultdict(list)
        for row, text in enumerate(self.texts):
            for phrase in phrases_of(text):
                rows_of[phrase].append(row)
        frequent = (
            name
            for name, rows in rows_of.items()
            if len(rows) >= _FEWEST_TEXTS and name.split()[0] not in ("no", "not")
        )
        if not (
            self.concepts
            and (names := sorted(frequent, key=lambda name: (-len(rows_of[name]), name))[:_MOST_CANDIDATES])
        ):
            return []
        centred, concepts = self.vectors - self.vectors.mean(axis=0), self._meanings(self.concepts)
        contexts = normalize(np.array([centred[rows_of[name]].mean(axis=0) for name in names]))
        likeness = (self._meanings(names) + contexts) @ concepts.T / 2
        shares = (
            special.softmax(_SHARPNESS * self.vectors @ concepts.T, axis=1)
            if self.probabilities is None
            else self.probabilities
        )
        # A catch-all class agrees with any word, so a word must do better than the class does among all the texts.
        least_agreement = shares.mean(axis=0) + _LEAST_AGREEMENT * (1 - shares.mean(axis=0))
        is_concept, found = np.array(self.concepts) != NO_CLASS, []
        for name, alike in zip(names, likeness, strict=True):
            rows, agreement = rows_of[name], shares[rows_of[name]].mean(axis=0)
            best = int((alike + 0.3 * agreement - 9 * ~is_concept).argmax())
            written, is_proper = self._as_written(name, rows)
            if self._is_listed(name, rows, None if is_proper else self.concepts[best]):
                continue
            if is_proper or (alike[best] >= _LEAST_LIKENESS and agreement[best] >= least_agreement[best]):
                worth = len(rows) * agreement[best] * (max(alike[best], _LEAST_LIKENESS) - _USUAL_LIKENESS)
                found.append(
                    Proposal(True, written, self.concepts[best], rows, float(worth), self._is_listed(name, rows, None))
                )
        return _without_variants(found)

    def removals(self) -> list[Proposal]:
        """Listed terms that are ordinary words, and whose texts are mostly about something else than their concept."""
        rows_of: dict[tuple[str, str], set[int]] = collections.defaultdict(set)
        for row, entities in enumerate(self.listed):
            for entity in (
                each for each in entities if each["concepts"] and each["name"].casefold() in english_words()
            ):
                rows_of[entity["name"], entity["concepts"][0]].add(row)
        frequent = {term: sorted(rows) for term, rows in rows_of.items() if len(rows) >= _FEWEST_MATCHES}
        centred, found = self.vectors - self.vectors.mean(axis=0), []
        meanings = self._meanings([concept for _, concept in frequent])
        for ((name, concept), rows), meaning in zip(frequent.items(), meanings, strict=True):
            likeness, is_scattered = (self.vectors[rows] @ meaning).mean(), coherence(centred[rows]) < _LEAST_COHERENCE
            tells_class = (
                self.probabilities is not None and self.probabilities[rows].mean(axis=0).max() >= _TELLING_AGREEMENT
            )
            is_mistaken = likeness < (_UNLIKE if is_scattered else _VERY_UNLIKE)
            if is_mistaken and not tells_class and not self._as_written(name.casefold(), rows)[1]:
                found.append(Proposal(False, name, concept, rows, 0.02 * len(rows)))
        return found

    def _meanings(self, names: Sequence[str]) -> np.ndarray:
        return self.encoder.vectors([name.replace("_", " ") for name in names])

    def _as_written(self, name: str, rows: Sequence[int]) -> tuple[str, bool]:
        """The name's usual spelling, and whether it is a proper one: no English word, or mostly in capitals."""
        clauses = (words for row in rows[:200] for words in clauses_of(self.texts[row]))
        inner = [word for words in clauses for word in words[1:] if word.casefold() == name]
        written = max(sorted(set(inner)), key=inner.count, default=name)
        has_capital = len(inner) >= _FEWEST_TEXTS and sum(not word.islower() for word in inner) > 0.8 * len(inner)
        is_word = all(part in english_words() for part in name.replace("’", "'").replace("-", " ").split())
        is_proper = " " not in name and len(name) > 3 and name not in personal_names() and has_capital
        return written, is_proper and (not is_word or not written.isupper())

    def _is_listed(self, name: str, rows: Sequence[int], concept: str | None) -> bool:
        """Whether the list mostly covers the name already, and gives it this `concept` if that is a class."""

        def covers(entity: Mapping[str, Any]) -> bool:
            is_placed = (
                concept is None
                or self.probabilities is None
                or concept.casefold() in map(str.casefold, entity["concepts"])
            )
            is_proper = (
                entity["name"].casefold() not in english_words()
                and " " not in entity["name"]
                and not entity["name"].endswith("s")
            )
            return bool(set(name.split()) & set(words_of(entity["text"].casefold()))) and (is_placed or is_proper)

        return 2 * sum(any(map(covers, self.listed[row])) for row in rows) > len(rows)


def _without_variants(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Leaves out a name whose texts mostly have a better one of its concept, as "table lamp" has "lamp"."""
    kept: list[Proposal] = []
    covered: dict[str, set[int]] = collections.defaultdict(set)
    names: set[str] = set()
    for each in sorted(proposals, key=lambda each: -each.worth):
        forms = {each.name.casefold(), *singulars(each.name.casefold())}
        if 2 * len(covered[each.concept].intersection(each.rows)) <= len(each.rows) and not forms & names:
            kept.append(each)
            covered[each.concept].update(each.rows)
            names |= forms
    return kept
