"""Groups texts by their vectors, and names each group by what sets it apart."""

import collections
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from tcv_keras.text.english import FUNCTION_WORDS

_NEIGHBOURS, _ROUNDS, _BLOCK_ROWS = 8, 2, 500
_READ_CHARACTERS, _MOST_COVERED = 2000, 5000
_LEAST_SHARE = 0.1  # A term can tell of a group only if this share of its texts have it.
_SHOWN_TERMS, _NAME_TERMS = 5, 3
_NEGATIONS = {"no", "not"}

Entities = Sequence[tuple[str, str]]  # These are a text's entities, each with its concept.


def smoothed(vectors: np.ndarray) -> np.ndarray:
    """Moves each vector to the mean of its nearest ones. A group then follows a subject, and less a wording."""
    centred = normalize(vectors - vectors.mean(axis=0))
    count = max(min(_NEIGHBOURS, len(vectors) // 20), 1)
    blocks = (centred[at : at + _BLOCK_ROWS] @ centred.T for at in range(0, len(centred), _BLOCK_ROWS))
    nearest = np.concatenate([np.argpartition(block, -count)[:, -count:].copy() for block in blocks])
    for _ in range(_ROUNDS):
        centred = normalize(sum(centred[column] for column in nearest.T))
    return centred


def grouped(points: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each of at most `count` groups, by k-means."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Equal points leave groups empty.
        numbers = KMeans(min(count, len(points)), n_init=1, random_state=0).fit_predict(points)
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]


def most_typical_first(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-vectors[rows] @ vectors[rows].mean(axis=0), kind="stable")]


def covering(vectors: np.ndarray, points: np.ndarray, taken: Sequence[int], count: int) -> list[int]:
    """So many more rows, each the one that brings the most texts nearer to a chosen row than any that is `taken`.

    This is the greedy answer to facility location. `points` are the `smoothed` vectors.
    """
    others = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(vectors)), taken))
    rows = np.append(taken, others[: max(_MOST_COVERED, count)]).astype(int)
    between = normalize(normalize(vectors - vectors.mean(axis=0))[rows] + points[rows])
    nearness = np.maximum(between @ between.T, 0) ** 3  # A text stands only for those that are very like it.
    best, chosen = nearness[: len(taken)].max(axis=0, initial=0), list[int]()
    # A gain can only fall, so the greatest needs working out again only until it stays the greatest.
    gains = np.append(np.full(len(taken), -1.0), nearness[len(taken) :].sum(axis=1))
    while len(chosen) < count:
        at = int(gains.argmax())
        gains[at] = np.maximum(nearness[at] - best, 0).sum()
        if gains.argmax() == at:
            chosen.append(int(rows[at]))
            best, gains[at] = np.maximum(best, nearness[at]), -1
    return chosen


def coherence(vectors: np.ndarray) -> float:
    """The mean product of two different ones of the vectors."""
    count = len(vectors)
    return float((np.square(vectors.sum(axis=0)).sum() - np.square(vectors).sum()) / max(count * (count - 1), 1))


def familiarities(vectors: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each vector, the share of the `known` ones whose nearest neighbour among them is further off than its own."""
    among_themselves = np.sort((known @ known.T - 2 * np.eye(len(known), dtype=np.float32)).max(axis=1))
    blocks = (vectors[at : at + _BLOCK_ROWS] @ known.T for at in range(0, len(vectors), _BLOCK_ROWS))
    return np.searchsorted(among_themselves, np.concatenate([block.max(axis=1) for block in blocks])) / len(known)


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+(?:['’-]\w+)*", text[:_READ_CHARACTERS])


def clauses_of(text: str) -> list[list[str]]:
    """The words of each stretch between two marks of punctuation."""
    return list(map(words_of, re.split(r"[.,;:!?()\n]| - ", text[:_READ_CHARACTERS])))


def phrases_of(text: str) -> set[str]:
    """A text's words and pairs of words in small letters, without numbers and function words but for "not working"."""
    found: set[str] = set()
    for words in clauses_of(text.casefold()):
        counts = [
            re.split("['’]", word)[0] not in FUNCTION_WORDS
            and word[0].isalpha()
            and "n't" not in word.replace("’", "'")
            for word in words
        ]
        for at in (at for at, is_counted in enumerate(counts) if is_counted):
            found.add(words[at])
            if at and (counts[at - 1] or words[at - 1] in _NEGATIONS):
                found.add(f"{words[at - 1]} {words[at]}")
    return found


class Namer:
    """Finds the concepts, entities and phrases that are far commoner in a group than among all the `texts`."""

    def __init__(self, texts: Sequence[str], entities: Sequence[Entities]) -> None:
        self._entities = entities
        self._terms = [
            {("phrases", phrase) for phrase in phrases_of(text)}
            | {term for name, concept in own for term in (("entities", name), ("concepts", concept))}
            for text, own in zip(texts, entities, strict=True)
        ]
        self._counts = collections.Counter(term for own in self._terms for term in own)

    def describe(self, rows: Sequence[int]) -> dict[str, Any]:
        """The group's `name`, and its most telling `concepts`, `entities` and `phrases`."""
        counts = collections.Counter(term for row in rows for term in self._terms[row])
        least, usual = min(max(_LEAST_SHARE * len(rows), 2), len(rows)), len(rows) / len(self._terms)
        # The 1 lets a group that holds all the texts be named by its commonest terms.
        scores = {
            term: count * np.log1p(count / self._counts[term] / usual)
            for term, count in counts.items()
            if count >= least
        }
        # Of a word and a phrase that always go together, the phrase says more.
        telling = sorted(scores, key=lambda term: (-scores[term] * (1.25 if " " in term[1] else 1), term))
        members = collections.defaultdict(set)
        for name, concept in (entity for row in rows for entity in self._entities[row]):
            members[concept].add(name)

        def is_general(concept: str) -> bool:
            """A concept says more than its entities only if no single word explains it. Those of verbs say nothing."""
            by_stem = collections.Counter[str]()
            for name in members[concept]:
                by_stem[name.casefold()[:4]] += counts["entities", name]
            return counts["concepts", concept] >= 1.5 * max(by_stem.values()) and "verb of " not in concept

        telling = [term for term in telling if term[0] != "concepts" or is_general(term[1])]
        shown = {
            kind: _unlike((name for own, name in telling if own == kind), _SHOWN_TERMS)
            for kind in ("concepts", "entities", "phrases")
        }
        return {"name": ", ".join(_unlike((name for _, name in telling), _NAME_TERMS)) or "various"} | shown


def _unlike(terms: Iterable[str], most: int) -> list[str]:
    """The first terms that each add a word to those before them. Words that start alike count as one."""
    chosen: list[str] = []
    used: set[str] = set()
    for term in terms:
        if (
            len(chosen) < most
            and not (stems := {word.removesuffix("s")[:5] for word in term.casefold().split()}) & used
        ):
            chosen.append(term)
            used |= stems - _NEGATIONS
    return chosen
