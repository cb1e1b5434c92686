"""Paths and chains of concepts, and the ancestors that they give a term."""

import collections
import functools
import heapq
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tcv_keras.text import english

STEP = re.compile(r">+(?!=)|[›»→]|::")  # These marks separate the steps of a path.
# An entity keeps at most this many concepts anyway. Without a limit, a tangled list would take quadratic time.
_MOST_ANCESTORS = 100


class Concept(NamedTuple):
    name: str
    key: str  # This is the name spelt as an entity, by which the concept's own row is found.


Path = tuple[Concept, ...]  # The nearest concept comes first.


def path_steps(path: str) -> list[str]:
    """The steps of "Electronics > Phones", the broadest first."""
    return [step.strip() for step in STEP.split(path) if step.strip()]


class Hierarchy:
    """Finds the ancestors of terms. `paths` has the paths that are listed for each term, by the term's key.

    A chain goes on only from the top of a path, so "Phones > Cases" takes nothing from "Cameras > Cases".
    """

    def __init__(self, paths: Mapping[str, Iterable[Path]]) -> None:
        self._paths = paths
        self._term = functools.cache(self._find_term)
        self._above = functools.cache(self._find_above)

    def _find_term(self, key: str) -> str | None:
        """The listed term that a concept is, in the singular or the plural."""
        start, space, last = key.rpartition(" ")
        forms = (start + space + word for word in (last, *english.inflected(last), *english.singulars(last)))
        return next((form for form in forms if form in self._paths), None)

    def _find_above(self, term: str | None) -> dict[Concept, int]:
        """The ancestors of a term, each with its shortest distance."""
        distances: dict[Concept, int] = {}
        pending, visited = [(0, term)] if term else [], set()
        while pending and len(distances) < _MOST_ANCESTORS:
            start, current = heapq.heappop(pending)
            if current in visited:
                continue
            visited.add(current)
            for path in self._paths[current]:
                for distance, concept in enumerate(path, start + 1):
                    distances[concept] = min(distance, distances.get(concept, distance))
                if following := self._term(path[-1].key):
                    heapq.heappush(pending, (start + len(path), following))
        return distances

    def weights(self, term: str, counts: Mapping[Path, float], limit: int) -> dict[str, float]:
        """A term's concepts from the counts of its paths: an ancestor n steps away has 1/n of the count."""
        weights: dict[Concept, float] = collections.defaultdict(float)
        for path, count in counts.items():
            further = [(len(path) + steps, above) for above, steps in self._above(self._term(path[-1].key)).items()]
            for distance, concept in [*enumerate(path, 1), *further]:
                if distance == 1 or self._term(concept.key) != term:
                    weights[concept] = max(weights[concept], count / distance)
        kept = sorted(weights, key=lambda concept: (-weights[concept], concept))
        if len(kept) > limit:
            # The roots are often the user's classes, so ancestors in the middle are dropped before the roots are.
            parents = {path[0] for path in counts}
            tops = [concept for concept in kept if concept not in parents and not self._term(concept.key)]
            if tops := tops[: limit // 2]:
                kept = [concept for concept in kept if concept not in tops][: limit - len(tops)] + tops
        return {concept.name: weights[concept] for concept in kept}

    def cycles(self) -> list[list[str]]:
        """Each group of terms that are their own ancestors."""
        terms = list(self._paths)
        numbers = {term: number for number, term in enumerate(terms)}
        edges = [
            (numbers[term], numbers[parent])
            for term, paths in self._paths.items()
            for path in paths
            if (parent := self._term(path[-1].key)) and (parent != term or path[-1].key == term)
        ]
        if not edges:
            return []
        from scipy import sparse  # SciPy is slow to import, and `--help` imports this module.

        graph = sparse.coo_array(([True] * len(edges), tuple(zip(*edges, strict=True))), (len(terms), len(terms)))
        group = sparse.csgraph.connected_components(graph, connection="strong")[1]
        members = collections.defaultdict(list)
        for child in sorted({child for child, parent in edges if group[child] == group[parent]}):
            members[group[child]].append(terms[child])
        return list(members.values())
