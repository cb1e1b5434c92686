"""Sense choice with the Hearst counts, for entities with two well-attested senses, each put among members of one.

An entity's commoner sense is that of its most typical concept. Its rarer sense is that of its next concept that has
next to no members in common with the first. A choice is right only if it is the very cluster of the concept whose
members stand beside it. Half of the entities, by a hash of their names, are for development. `--part=test` scores
the others.
"""

import random
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import common
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.knowledge.packing import owners_of
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer

_LEAST_COUNT = 20  # Of a well-attested pair of entity and concept.
_MOST_OVERLAP = 0.05  # The cosine between the members of two concepts that are different senses.
_MEMBERS = range(8, 21)  # A concept needs at least the first, and lends at most the last, of its commonest members.
_FRAMES = ("{}, {} and {}", "it was about {} as well as {} and also {}", "{}, {}, {} or {}", "not {} but {}, {}, {}")


class Case(NamedTuple):
    text: str
    entity: str
    cluster: str
    is_rarer: bool


def cases(knowledge: KnowledgeBase, part: str) -> Iterator[Case]:
    owners = owners_of(knowledge.concept_starts)
    counts = np.rint(knowledge.concept_given_entity * knowledge.entity_counts[owners])
    table = sparse.csr_array((counts, (knowledge.concepts, owners)))
    unit = sparse.csr_array(normalize(table.sqrt()))
    attested = sparse.csr_array(table * (table >= _LEAST_COUNT))
    attested.eliminate_zeros()
    is_class = np.diff(attested.indptr) > _MEMBERS[0]
    for entity in np.flatnonzero(np.bincount(owners, counts >= _LEAST_COUNT) > 1):
        name, own = knowledge.entity_name(entity), slice(*knowledge.concept_starts[entity : entity + 2])
        first, *others = knowledge.concepts[own][counts[own] >= _LEAST_COUNT]
        unrelated = (
            concept
            for concept in others
            if is_class[concept]
            and knowledge.clusters[concept] != knowledge.clusters[first]
            and (unit[[first]] * unit[[concept]]).sum() < _MOST_OVERLAP
        )
        if zlib.crc32(name.encode()) % 2 != (part == "test") or not is_class[first]:
            continue
        if (second := next(unrelated, None)) is None:
            continue
        rng = random.Random(name)
        for concept in (first, second):
            row = attested[[concept]]
            members = [at for at in row.indices[np.argsort(-row.data, kind="stable")] if at != entity][: _MEMBERS[-1]]
            for frame in _FRAMES:
                names = [name, *map(knowledge.entity_name, rng.sample(members, frame.count("{}") - 1))]
                text = frame.format(*rng.sample(names, len(names)))
                yield Case(text, name, knowledge.concept_names[knowledge.clusters[concept]], concept == second)


def main() -> None:
    options = common.arguments(__doc__, part="test")
    knowledge = load_knowledge_base("hearst", options.data_dir)
    asked = list(cases(knowledge, options.part))
    is_rarer = np.array([case.is_rarer for case in asked])
    for rule, settings in common.SENSE_RULES.items():
        found = EntityDescriber(Conceptualizer(knowledge, **settings)).describe(case.text for case in asked)
        right = np.array(
            [
                any((each["text"], each["concept"]) == (case.entity, case.cluster) for each in row["entities"])
                for case, row in zip(asked, found, strict=True)
            ]
        )
        entities = len({case.entity for case in asked})
        common.report(rule, entities=entities, commoner=right[~is_rarer].mean(), rarer=right[is_rarer].mean())


if __name__ == "__main__":
    main()
