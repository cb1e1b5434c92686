"""Gives a trained classifier another knowledge base. What it learned of words and concepts follows their names."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tcv_keras.encoders.lexicon import name_rows, within_limit
from tcv_keras.knowledge.packing import owners_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.ancestors import SourceScores, concept_scores
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.stand_ins import StandIns
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.earlier_classifiers import VotingCCRCNN
from tcv_keras.models.own_lists import speller
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.training.ancestors import USUAL_FACTOR
from tcv_keras.training.encoder.from_names import name_reader, text_encoder
from tcv_keras.training.source_scores import Source, SourceFit

Model = TypeVar("Model", bound=CCRCNN | TunedClassifier)


def with_knowledge(model: Model, knowledge: KnowledgeBase, settings: KnowledgeSettings) -> Model:
    reader, old = model.conceptualizer, model.conceptualizer.knowledge()
    ranks, known = reader.array("word_ranks"), reader.array("known")
    learned = [old.words[word] for word in np.flatnonzero((ranks < ranks.max()) | (known > 0))]
    new = within_limit(knowledge, learned).with_words(learned)
    new_word, new_concept = _places(old.words, new.words), _places(old.concept_names, new.concept_names)
    old_word = _places(new.words, old.words)
    old_word = np.where(old_word > 0, old_word, old_word[new.lemmas])
    new_ranks = np.where(old_word > 0, ranks[old_word], ranks.max())

    parts: dict[str, Any] = {
        "conceptualizer": Conceptualizer(
            new, *settings.conceptualizing, new_ranks, known[old_word], longest=settings.longest_name
        ),
        "speller": model.speller and speller(new, new_word[model.speller.real_word_ids()]),
        "ngrams": model.ngrams and model.ngrams.renumbered(new_word, new_concept),
        "ancestors": [
            _source_scores(model, Source(new, number), new_concept) for number in new.sources if model.ancestors
        ],
    }
    if isinstance(model, TunedClassifier) and model.ancestors:
        parts["stand_ins"] = _stand_ins(model, old, new, parts["ancestors"])
    if isinstance(model, CCRCNN):
        vectors = model.word_vectors
        words = model.encoder or VectorTable(vectors.array("rows")[old_word], vectors.array("vectors"))
        parts |= {"word_vectors": words, "concept_vectors": _concept_table(model, old, new, words)}
    if isinstance(model, VotingCCRCNN):
        parts |= model.list_layers(new)
    return model.replace(**parts)


def _source_scores(model: CCRCNN | TunedClassifier, source: Source, new_concept: np.ndarray) -> SourceScores:
    """A concept keeps what it adds to the logits, whichever of the user's lists now has it. A new one has its name.

    A source takes the weight of the former one that shares most of its concepts.
    """
    has_concept = source.isa.sum(axis=0) > 0

    def kept(former: SourceScores) -> dict[int, np.ndarray]:
        concepts, scores = new_concept[former.concepts.units.concept_ids()], former.concepts.array("vectors")
        return dict(zip(concepts[has_concept[concepts]], scores[has_concept[concepts]], strict=True))

    kin = [each for each in model.ancestors if bool(each.source) == bool(source.number) and kept(each)]
    kin.sort(key=lambda each: len(kept(each)))
    factor = kin[-1].factor if kin else USUAL_FACTOR
    learned = {concept: row * each.factor / (factor or 1) for each in kin for concept, row in kept(each).items()}
    read = name_reader(model, text_encoder(model)) if isinstance(model, TunedClassifier) else None
    # A concept that training knew and left without scores stays so.
    former_concepts = model.conceptualizer.knowledge().own_concepts
    named = source.from_names(model.labels, read, known=new_concept[former_concepts].tolist())
    concepts = np.append(named.concepts, np.array(list(learned), int))
    return SourceFit(source, concepts, np.vstack([named.scores, *learned.values()])).layer(factor)


def _stand_ins(
    model: TunedClassifier, old: KnowledgeBase, new: KnowledgeBase, ancestors: Sequence[SourceScores]
) -> StandIns | None:
    """Has the encoder read an added or a moved thing as its concept.

    It would take a new name for a sign that the text has no class, and a moved one for a sign of its old class.
    """
    before, after = _standings(old, model.ancestors), _standings(new, ancestors)
    replaced = set(model.stand_ins.wordings(old) if model.stand_ins else ()) | (after.keys() - before.keys())
    for name in before.keys() & after.keys():
        if before[name][0] != after[name][0] and before[name][1] != after[name][1]:
            replaced.add(name)
    return StandIns.of(new, {name: after[name][0] for name in sorted(replaced & after.keys())})


def _standings(knowledge: KnowledgeBase, ancestors: Sequence[SourceScores]) -> dict[str, tuple[str, int]]:
    """For each thing of the user's lists, its nearest concept and the class that all its concepts favour."""
    concepts, scores = concept_scores(ancestors)
    shape, things = (knowledge.entity_count + 1, knowledge.concept_count + 1), knowledge.own_entities
    isa = sparse.csr_array((knowledge.lists > 0, (owners_of(knowledge.concept_starts), knowledge.concepts)), shape)
    rows = isa[things][:, concepts].astype(np.float32)
    classes = np.concatenate(
        [(rows[at : at + 10_000] @ scores).argmax(axis=1) for at in range(0, len(things), 10_000)] or [[]]
    )
    nearest = (knowledge.concept_names[concept] for concept in knowledge.concepts[knowledge.concept_starts[things]])
    return dict(zip(map(knowledge.entity_name, things), zip(nearest, classes.tolist(), strict=True), strict=True))


def _places(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Each name's id `among` the others, or 0."""
    ids = {name: at for at, name in enumerate(among)}
    return np.array([ids.get(name, 0) for name in names], np.int32)


def _concept_table(model: CCRCNN, old: KnowledgeBase, new: KnowledgeBase, words: object) -> VectorTable:
    """A concept keeps its vector. A new one takes after the known concepts of its members, and after its name."""
    assert model.concept_vectors is not None
    former = _places(new.concept_names, old.concept_names)
    table = model.concept_vectors.array("vectors")
    vectors = table[model.concept_vectors.array("rows")[former]]
    added = 1 + np.flatnonzero(former[1:] == 0)
    if len(added):
        shape = new.entity_count + 1, new.concept_count + 1
        isa = sparse.csr_array((new.concept_given_entity, (owners_of(new.concept_starts), new.concepts)), shape=shape)
        guesses = normalize((isa[:, added].T @ isa) @ vectors)
        if isinstance(words, VectorTable) and words.width == vectors.shape[1]:
            rows = name_rows([new.concept_names[concept] for concept in added], new.words, words.array("rows"))
            guesses = normalize(guesses + normalize(words.array("vectors")[rows].sum(axis=1)))
        vectors[added] = guesses * np.median(np.linalg.norm(table[1:], axis=1))
    return VectorTable(np.arange(len(vectors)), vectors)
