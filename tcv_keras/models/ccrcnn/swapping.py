"""Gives a trained CCRCNN another knowledge base. What it learned of words and concepts follows their names."""

import itertools
import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from tcv_keras.encoders.lexicon import name_rows, within_limit
from tcv_keras.knowledge.packing import owners_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.ccrcnn.own_lists import list_layers
from tcv_keras.models.tuned.model import CosineCCRCNN
from tcv_keras.plan.settings import KnowledgeSettings

_LOG = logging.getLogger(__name__)


def with_knowledge(model: CCRCNN, knowledge: KnowledgeBase, settings: KnowledgeSettings) -> CCRCNN:
    reader, old = model.conceptualizer, model.conceptualizer.knowledge()
    ranks, known = reader.array("word_ranks"), reader.array("known")
    learned = [old.words[word] for word in np.flatnonzero((ranks < ranks.max()) | (known > 0))]
    new = within_limit(knowledge, learned).with_words(learned)
    new_word, new_concept = _places(old.words, new.words), _places(old.concept_names, new.concept_names)
    old_word = _places(new.words, old.words)
    old_word = np.where(old_word > 0, old_word, old_word[new.lemmas])

    new_ranks = np.where(old_word > 0, ranks[old_word], ranks.max())
    words = model.encoder or VectorTable(
        model.word_vectors.array("rows")[old_word], model.word_vectors.array("vectors")
    )
    seen = new_word[model.speller.array("ids")] if model.speller else []
    wanted = {"mends": bool(model.speller), "glosses": isinstance(model, CosineCCRCNN), "votes": bool(model.ngrams)}
    lists = list_layers(new, seen, model.labels, **wanted)
    if model.glossary and model.glossary.is_empty:
        _LOG.warning(
            "Training kept your taxonomy from the encoder, and that stays so. Train again to test the new one."
        )
        lists |= {"glossary": Glossary.of(new.concept_names, ()), "votes": None}
    elif model.glossary and lists["glossary"]:
        former = dict(zip(old.concept_names, model.glossary.wordings(), strict=True))
        lists["glossary"] = _with_known_ancestors(lists["glossary"], new, former)
    swapped = model.replace(
        conceptualizer=Conceptualizer(
            new, *settings.conceptualizing, new_ranks, known[old_word], longest=settings.longest_name
        ),
        word_vectors=words,
        concept_vectors=model.concept_vectors and _concept_table(model, old, new, words),
        ngrams=model.ngrams and model.ngrams.renumbered(new_word, new_concept),
        **lists,
    )
    # The votes come last. If they are new, they keep the weight that training starts them with.
    factors = np.append(model.calibration.factors.numpy(), 1.0)
    swapped.calibration.factors.assign(factors[: swapped.calibration.sources])
    return swapped


def _places(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Each name's id `among` the others, or 0."""
    ids = {name: at for at, name in enumerate(among)}
    return np.array([ids.get(name, 0) for name in names], np.int32)


def _with_known_ancestors(glossary: Glossary, new: KnowledgeBase, former: Mapping[str, str]) -> Glossary:
    """A new concept's gloss ends in its nearest ancestor that the encoder knows: "foldable" is "foldable phone"."""
    known = [former.get(name, "") for name in new.concept_names]
    wordings = glossary.wordings()
    reworded = [wording and (old or wording) for wording, old in zip(wordings, known, strict=True)]
    for start, end in itertools.pairwise(new.concept_starts[1:].tolist()):
        nearest = new.concepts[start]
        if wordings[nearest] and not known[nearest]:
            ancestor = next((known[above] for above in new.concepts[start + 1 : end] if known[above]), None)
            reworded[nearest] = f"{wordings[nearest]} {ancestor}" if ancestor else reworded[nearest]
    return Glossary.saying(reworded)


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
