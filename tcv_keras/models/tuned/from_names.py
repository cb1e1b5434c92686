"""Builds the default classifier, and places its classes without tuning: by their names, and by unlabelled texts."""

import logging
import random

import numpy as np
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.splits import Split
from tcv_keras.encoders.lexicon import build_lexicon
from tcv_keras.errors import option
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.class_scores import NAME_WEIGHT
from tcv_keras.models.ccrcnn.own_lists import class_members, vote_scores
from tcv_keras.models.ccrcnn.training import network_arguments
from tcv_keras.models.task import Classes, classes_of
from tcv_keras.models.tuned.model import CosineCCRCNN
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.tuned import TunedSettings
from tcv_keras.text.privacy import CountableTexts, countable
from tcv_keras.training import building

_LOG = logging.getLogger(__name__)
_FEWEST_TEXTS_A_CLASS = 5  # Fewer unlabelled texts than this say little about where a class lies.
_MOST_TEXTS = 20_000  # More unlabelled texts would move a few hundred class vectors no further.
_ROUNDS = 12


def build(plan: Plan[TunedSettings], texts: CountableTexts, knowledge: KnowledgeBase, task: Classes) -> CosineCCRCNN:
    """An untrained model that knows the words of the training `texts`."""
    encoder = building.encoder(plan.settings, knowledge.rule)
    lexicon = build_lexicon(texts, knowledge, building.vector_source(plan.settings), plan.settings.seed)
    return CosineCCRCNN(word_vectors=encoder, **network_arguments(plan, lexicon, task, encoder.width))


def from_names(plan: Plan[TunedSettings], split: Split, knowledge: KnowledgeBase) -> CosineCCRCNN:
    """A class's vector is the mean of the vectors of its rows, which include its name. Nothing is tuned."""
    task, texts = classes_of(split), unlabelled_texts(split)
    if split.unlabelled and len(texts) < _FEWEST_TEXTS_A_CLASS * len(task.labels):
        _LOG.warning("%s is left out, since it needs %d texts a class.", option("unlabelled"), _FEWEST_TEXTS_A_CLASS)
        texts = []
    model = build(plan, countable([*split.train.texts, *texts]), knowledge, task)
    model = model.replace(word_vectors=building.for_serving(model.word_vectors))
    # The vectors are not centred yet, because the centre is fitted below.
    cosines, encode = model.cosines, BatchRunner(model.conceptualizer, model.vector)

    rows, targets = encode(split.train.texts), task.truth(split.train)
    classes = normalize(targets.T @ rows)
    vectors = encode(texts, progress="Reading") if texts else rows[:0]
    if texts or model.votes:  # What all the classes share says nothing about any of them.
        classes = normalize(classes - classes.mean(axis=0))
    if model.votes:
        terms = class_members(model.conceptualizer.knowledge(), model.votes)
        members = [encode(own) if own else rows[:0] for own in terms]
        mean = np.concatenate([rows, *members]).mean(axis=0)
        centroids = normalize(np.array([(own - mean).sum(axis=0) for own in members]))
        classes = normalize(centroids + NAME_WEIGHT * classes)
    if texts:
        cosines.centre.assign(vectors.mean(axis=0))
        evidence = vote_scores(model, model.votes, texts) if model.votes else 0.0
        classes = refined(classes, cosines.centred(vectors).numpy(), cosines.scale, evidence)
    cosines.class_vectors.assign(classes)
    if task.multi_label:
        cosines.balance(rows, targets)
    return model


def unlabelled_texts(split: Split) -> list[str]:
    """The split's distinct unlabelled texts, or a sample of them."""
    texts = list(dict.fromkeys(text for (text,) in split.unlabelled if text.strip()))
    if len(texts) <= _MOST_TEXTS:
        return texts
    _LOG.info("A sample of %s of the %s unlabelled texts is enough.", f"{_MOST_TEXTS:,}", f"{len(texts):,}")
    return random.Random(0).sample(texts, _MOST_TEXTS)


def refined(classes: np.ndarray, vectors: np.ndarray, scale: float, evidence: np.ndarray | float = 0.0) -> np.ndarray:
    """Runs soft k-means over the texts' `vectors`, with each of the `classes` tied to where it started.

    `evidence` [texts, classes] is added to the logits. A class that draws next to no text stays where it is.
    """
    moved = start = normalize(classes)
    for _ in range(_ROUNDS):
        shares = special.softmax(scale * vectors @ moved.T + evidence, axis=1)
        drawn = shares.sum(axis=0)[:, None]
        moved = normalize(start + drawn / (drawn + 1) * normalize(shares.T @ vectors))
    return moved
