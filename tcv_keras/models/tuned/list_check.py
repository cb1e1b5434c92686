"""Tests a user's taxonomy on the training texts, before the encoder is told what it says."""

import logging
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import sparse

from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.glossary import Glossary
from tcv_keras.layers.indexing import Words, take
from tcv_keras.models.tuned.model import CosineCCRCNN
from tcv_keras.text.batching import batches

_LOG = logging.getLogger(__name__)
_TRUST = 0.3  # Under a useful taxonomy, this share of a text's class follows from the entity's kind.
_ODDS_AGAINST = 100  # A few texts cannot reach these odds, so with them a taxonomy is taken at its word.
_MOST_TEXTS = 5000


def evidence(texts: np.ndarray, entities: np.ndarray, concepts: np.ndarray, targets: np.ndarray) -> float:
    """The log of the odds that entities of one concept go with the same classes, against their being unrelated.

    Each mention has a text, an entity, and its concepts [mentions, depth], the nearest first. It is foretold from
    the other entities alone: any concept, however wrong, foretells the class of a name that was seen before.
    """
    shares = targets / np.maximum(targets.sum(axis=1, keepdims=True), 1e-9)
    mentioned, mentions = shares[texts], np.arange(len(texts))

    def totals(owners: np.ndarray) -> sparse.csr_array:
        members = sparse.csr_array((np.ones(owners.size), (owners.ravel(), np.repeat(mentions, owners.shape[1]))))
        return members @ sparse.csr_array(mentioned)

    others = np.bincount(concepts.ravel())[concepts] - np.bincount(entities)[entities, None]
    others *= concepts > 0
    nearest = mentions, (others > 0).argmax(axis=1)
    kin = totals(concepts)[concepts[nearest]] - totals(entities[:, None])[entities]
    agreement = (kin * mentioned).sum(axis=1) / np.maximum(others[nearest], 1)
    ratios = agreement / np.maximum(mentioned @ mentioned.mean(axis=0), 1e-9)
    return float(np.log(1 - _TRUST + _TRUST * ratios[(others[nearest] > 0) & mentioned.any(axis=1)]).sum())


def with_checked_lists(model: CosineCCRCNN, texts: Sequence[str], targets: np.ndarray) -> CosineCCRCNN:
    """The untrained model, less its glosses and votes if the texts speak against them."""
    glossary, conceptualizer = model.glossary, model.conceptualizer
    if glossary is None:
        return model

    def mentions(words: Words) -> tuple[tf.Tensor, ...]:
        entities = conceptualizer.match(words).entities
        concepts = conceptualizer.typical_concepts(entities)
        is_listed = take(glossary.tables["glosses"], concepts[:, 0]) > 0
        return tuple(tf.boolean_mask(part, is_listed) for part in (words.text, entities, concepts))

    stride, read, found, first = 1 + len(texts) // _MOST_TEXTS, BatchRunner(conceptualizer, mentions), [], 0
    for batch in batches(texts[::stride]):
        text, entities, concepts = read.batch(batch)
        found.append(np.column_stack([first + text, entities, concepts]))
        first += len(batch)
    rows = np.unique(np.concatenate(found), axis=0)
    if not len(rows) or evidence(rows[:, 0], rows[:, 1], rows[:, 2:], targets[::stride]) > -np.log(_ODDS_AGAINST):
        return model
    _LOG.warning(
        "In these texts, your taxonomy's concepts say nothing about the classes, so the encoder is not told them."
    )
    return model.replace(glossary=Glossary.of(conceptualizer.knowledge().concept_names, ()), votes=None)
