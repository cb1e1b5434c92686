"""What sets one knowledge base apart from another."""

import itertools
from typing import Any

from tcv_keras.knowledge.store import KnowledgeBase

_SHOWN = 10


def changes(old: KnowledgeBase, new: KnowledgeBase) -> dict[str, Any]:
    """The `count` and the first `names` of the entities added, moved and removed, and of the new concepts."""
    before, after = _concepts_by_entity(old), _concepts_by_entity(new)
    found = {
        "added": after.keys() - before.keys(),
        "moved": {name for name in after.keys() & before.keys() if after[name] != before[name]},
        "removed": before.keys() - after.keys(),
        "new_concepts": set(new.concept_names) - set(old.concept_names),
    }
    return {kind: {"count": len(names), "names": sorted(names)[:_SHOWN]} for kind, names in found.items()}


def _concepts_by_entity(knowledge: KnowledgeBase) -> dict[str, frozenset[str]]:
    names = [knowledge.concept_names[concept] for concept in knowledge.concepts.tolist()]
    spans = itertools.pairwise(knowledge.concept_starts[1:].tolist())
    return {knowledge.entity_name(entity): frozenset(names[start:end]) for entity, (start, end) in enumerate(spans, 1)}
