"""Makes the default classifier from its classes' names, where there are too few examples to tune it on."""

import logging

import numpy as np
from sklearn.preprocessing import normalize

from tcv_keras.data.splits import Split
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.class_scores import NAME_WEIGHT
from tcv_keras.models.ccrcnn import own_lists
from tcv_keras.models.ccrcnn.training import build_ccrcnn
from tcv_keras.models.tuned.model import CosineCCRCNN
from tcv_keras.plan import Recipe
from tcv_keras.text.privacy import countable
from tcv_keras.training import building, classifying
from tcv_keras.training.unlabelled import refined, unlabelled_texts

_LOG = logging.getLogger(__name__)
_LEAST_TEXTS_A_CLASS = 5  # Of unlabelled ones. Fewer say little about where the classes lie.


def train_prototypes(split: Split, knowledge: KnowledgeBase, recipe: Recipe, encoder: Encoder) -> CosineCCRCNN:
    """A class's vector is the mean of its rows', which include its name. Nothing is tuned."""
    _LOG.info("There are too few examples to tune on, so texts are compared with the classes' names and examples.")
    labels, multi_label = classifying.label_set(split)
    targets = classifying.rows_of(split.train, labels).targets
    texts = unlabelled_texts(recipe.unlabelled, split)
    if recipe.unlabelled and len(texts) < _LEAST_TEXTS_A_CLASS * len(labels):
        _LOG.warning("--unlabelled is left out, since it needs %d texts a class to help.", _LEAST_TEXTS_A_CLASS)
        texts = []
    encoder = building.for_serving(encoder)
    counted = countable([*split.train.texts, *texts])
    model = build_ccrcnn(CosineCCRCNN, counted, knowledge, recipe, encoder, labels, multi_label)
    cosines, encode = model.cosines, BatchRunner(model.conceptualizer, model.vector)  # Its centre is still zero.

    rows = encode(split.train.texts)
    classes = normalize(targets.T @ rows)
    vectors = encode(texts, progress="Reading") if texts else rows[:0]
    if texts or model.votes:  # What all the classes share says nothing about any.
        classes = normalize(classes - classes.mean(axis=0))
    if model.votes:
        terms = own_lists.class_members(model.conceptualizer.knowledge(), model.votes)
        members = [encode(own) if own else rows[:0] for own in terms]
        mean = np.concatenate([rows, *members]).mean(axis=0)
        centroids = normalize(np.array([(own - mean).sum(axis=0) for own in members]))
        classes = normalize(centroids + NAME_WEIGHT * classes)
    if texts:
        cosines.centre.assign(vectors.mean(axis=0))
        evidence = own_lists.vote_scores(model, model.votes, texts) if model.votes else 0.0
        classes = refined(classes, cosines.centred(vectors).numpy(), cosines.scale, evidence)
    cosines.class_vectors.assign(classes)
    if multi_label:
        cosines.balance(rows, targets)
    return model
