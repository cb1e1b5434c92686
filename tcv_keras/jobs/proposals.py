"""Writes the sheet of proposed changes to a user's list."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.answering.meanings import untuned_engine
from tcv_keras.data.piles import Pile
from tcv_keras.errors import InputError, option
from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.inference.groups import most_typical_first
from tcv_keras.inference.proposals import Proposer
from tcv_keras.knowledge import changes
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.scoring.metrics import indicator
from tcv_keras.tables.sheets import Choices, write_sheet

_FEWEST_TEXTS, _MOST_ROWS, _MOST_CONCEPTS = 50, 100, 1000
_READ_CHARACTERS, _SHOWN_CHARACTERS = 2000, 200


def write_proposals(
    knowledge: KnowledgeBase, pile: Pile, loaded: LoadedRun | None, out: Path, encoder_name: str | None
) -> dict[str, Any]:
    """A new name's concept is a class of the run, or else of the pile's labels, or else a concept of the list."""
    if len(pile.texts) < _FEWEST_TEXTS:
        raise InputError(
            f"{pile.name} has {len(pile.texts)} texts, too few to propose from. Give at least {_FEWEST_TEXTS}."
        )
    concepts, probabilities = _concepts(knowledge, pile, loaded)
    if not concepts:
        raise InputError(
            f"A new name needs a concept. Give {option('kb')} a list of your own, or give {option('run')}."
        )
    described = EntityDescriber.of(knowledge).describe(text[:_READ_CHARACTERS] for text in pile.texts)
    listed = [[entity for entity in row["entities"] if "name" in entity] for row in described]
    encoder = untuned_engine(encoder_name, pile.texts)
    proposer = Proposer(pile.texts, encoder, encoder.vectors(pile.texts), listed, concepts, probabilities)
    best = sorted([*proposer.additions(), *proposer.removals()], key=lambda each: -each.worth)[:_MOST_ROWS]
    rows = [
        [
            None,
            changes.ADD if each.is_addition else changes.REMOVE,
            each.name,
            each.concept,
            pile.in_file(len(each.rows)),
            pile.texts[most_typical_first(proposer.vectors, np.array(each.rows))[0]][:_SHOWN_CHARACTERS],
        ]
        for each in best
    ]
    write_sheet(out, changes.COLUMNS, rows, choices=Choices(changes.COLUMNS.index("category"), concepts))
    counts = collections.Counter(each.is_addition for each in best)
    return {"sheet": str(out), "to_add": counts[True], "to_remove": counts[False]}


def _concepts(knowledge: KnowledgeBase, pile: Pile, loaded: LoadedRun | None) -> tuple[list[str], np.ndarray | None]:
    if loaded:
        return list(loaded.classes("can propose concepts").labels), loaded.answerer().probabilities(pile.written)
    labels = [row or () for row in pile.labels]
    if 2 * sum(map(bool, labels)) > len(labels):
        names = sorted({label for row in labels for label in row})
        return names, indicator(labels, names)
    nearest = collections.Counter(knowledge.concepts[knowledge.concept_starts[knowledge.own_entities]].tolist())
    return [knowledge.concept_names[concept] for concept, _ in nearest.most_common(_MOST_CONCEPTS)], None
