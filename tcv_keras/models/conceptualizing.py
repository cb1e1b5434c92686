"""Shows what the conceptualizer finds, in plain Python values."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from tcv_keras.knowledge.arrays import SCALE
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.matching import match_entities
from tcv_keras.models.entities import find_entities
from tcv_keras.models.inference import OverTexts
from tcv_keras.text.batching import batches
from tcv_keras.text.sentences import TERMINATORS


class EntityDescriber:
    def __init__(self, conceptualizer: Conceptualizer) -> None:
        self._knowledge = conceptualizer.knowledge()
        self._find = OverTexts(conceptualizer, lambda words: find_entities(conceptualizer, words))

    def describe(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each text with its entities: their words, chosen concept, entropy, and the senses that they could have."""
        knowledge = self._knowledge
        for batch in batches(texts):
            rows: list[dict[str, Any]] = [{"text": text, "entities": []} for text in batch]
            found = self._find.batch(batch)
            # A long text names an entity many times over, and its senses are described once.
            candidates = functools.cache(functools.partial(_senses, knowledge))
            for text, entity, words, sense in zip(*map(found.get, ("in", "id", "words", "sense")), strict=True):
                rows[text]["entities"].append(
                    {
                        "text": words.decode(),
                        "concept": knowledge.concept_names[sense],
                        "entropy": int(knowledge.entropies[entity]) / 1000,
                        "candidates": list(candidates(entity)),
                    }
                )
            yield from rows


def describe_term(knowledge: KnowledgeBase, term: str) -> dict[str, Any] | None:
    """The concepts of a term that is one entity as a whole, or else None."""
    conceptualizer = Conceptualizer(knowledge)
    words = conceptualizer.read([term])
    # Eagerly, since tracing takes far longer than matching one term.
    settings = conceptualizer.bucket_width, conceptualizer.longest, conceptualizer.rule
    matches = match_entities(words.ids, conceptualizer.tables, *settings, words.marks)
    # A name is stored without the full stop of "Acme Corp." or the mark of "Yahoo!".
    inside = [place for place, word in enumerate(words.ids.numpy()[:-1]) if knowledge.words[word] not in TERMINATORS]
    if not inside or matches.lengths[inside[-1]] != inside[-1] - inside[0] + 1:
        return None
    entity = int(matches.entities[inside[-1]])
    return {
        "entity": knowledge.entity_name(entity),
        "entropy": int(knowledge.entropies[entity]) / 1000,
        "concepts": [
            {
                "concept": knowledge.concept_names[knowledge.concepts[row]],
                "concept_given_entity": float(f"{knowledge.concept_given_entity[row]:.4g}"),
                "entity_given_concept": float(f"{knowledge.entity_given_concept[row]:.4g}"),
            }
            for row in range(*knowledge.concept_starts[entity : entity + 2])
        ],
        "senses": _senses(knowledge, entity),
    }


def _senses(knowledge: KnowledgeBase, entity: int) -> list[dict[str, Any]]:
    return [
        {
            "concept": knowledge.concept_names[knowledge.senses[row]],
            "probability": int(knowledge.sense_priors[row]) / SCALE,
        }
        for row in range(*knowledge.sense_starts[entity : entity + 2])
    ]
