"""Nearest texts and concepts, by cosine."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from tcv_keras.inference.predictor import Predictor
from tcv_keras.knowledge.packing import owners_of

_CONCEPTS = 4000
_CONCEPTS_WITH_ENCODER = 400  # Each concept costs a pass through the encoder.
_MEMBERS = 10


def nearest(
    queries: np.ndarray, blocks: Iterable[tuple[Sequence[str], np.ndarray]], count: int, key: str
) -> list[list[dict[str, Any]]]:
    """For each query, the closest of the named vectors in `blocks`. A zero vector is near nothing."""
    queries = normalize(queries)
    found: list[list[tuple[float, str]]] = [[] for _ in queries]
    for names, vectors in blocks:
        for best, cosines in zip(found, queries @ normalize(vectors).T, strict=True):
            leading = [(float(cosines[row]), names[row]) for row in np.argsort(-cosines)[:count] if cosines[row]]
            best[:] = sorted(itertools.chain(best, leading), key=lambda pair: -pair[0])[:count]
    return [[{key: name, "cosine": round(cosine, 4)} for cosine, name in best] for best in found]


def concept_blocks(predictor: Predictor) -> Iterator[tuple[list[str], np.ndarray]]:
    """The largest concepts, each placed among the texts as the list of its most typical members."""
    model = predictor.model
    knowledge = model.conceptualizer.knowledge()
    sizes = np.bincount(knowledge.concepts)
    limit = _CONCEPTS_WITH_ENCODER if model.encoder else _CONCEPTS
    chosen = [concept for concept in np.argsort(-sizes, kind="stable")[:limit] if concept and sizes[concept]]
    members = owners_of(knowledge.concept_starts)[np.lexsort((-knowledge.entity_given_concept, knowledge.concepts))]
    starts = np.cumsum(sizes) - sizes
    lists = [
        " . ".join(map(knowledge.entity_name, members[starts[concept] :][: min(sizes[concept], _MEMBERS)]))
        for concept in chosen
    ]
    if chosen:
        yield [knowledge.concept_names[concept] for concept in chosen], predictor.vectors(lists)
