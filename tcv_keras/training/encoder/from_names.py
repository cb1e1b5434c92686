"""Builds the default classifier, and places its classes without tuning: by their names, and by unlabelled texts."""

import dataclasses
import logging
import random
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.splits import Split
from tcv_keras.encoders.lexicon import build_lexicon
from tcv_keras.errors import option
from tcv_keras.knowledge.packing import owners_of
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.class_scores import NAME_WEIGHT
from tcv_keras.layers.paragraph_pooling import ParagraphPooling
from tcv_keras.models.own_lists import named_classes, speller
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.settings import is_english
from tcv_keras.plan.tuned import TunedSettings
from tcv_keras.scoring.task import Classes, classes_of
from tcv_keras.text.tokens import UNKNOWN_ID
from tcv_keras.training import building
from tcv_keras.training.ancestors import AncestorTrainer
from tcv_keras.training.classifying import Labelled
from tcv_keras.training.source_scores import NameReader

_LOG = logging.getLogger(__name__)
_FEWEST_TEXTS_A_CLASS = 5  # Fewer unlabelled texts than this say little about where a class lies.
_MOST_TEXTS = 20_000  # More unlabelled texts would move a few hundred class vectors no further.
_ROUNDS = 12
_MOST_MEMBERS = 200


def build(plan: Plan[TunedSettings], rows: Labelled, knowledge: KnowledgeBase, task: Classes) -> TunedClassifier:
    """An untrained model that knows the words of the training `rows`."""
    encoder = building.encoder(plan.settings, knowledge.rule)
    lexicon = build_lexicon(rows.counted, knowledge, building.vector_source(plan.settings), plan.settings.seed)
    # A multilingual encoder has few of a language's words as whole pieces, and understands the others too.
    lexicon.known[UNKNOWN_ID] = not (in_english := is_english(plan.settings.language))
    mending = speller(lexicon.knowledge, lexicon.seen, in_english) if plan.settings.typos else None
    conceptualizer = building.conceptualizer(lexicon, plan.knowledge)
    pooling = ParagraphPooling.for_encoder(encoder.max_length, rows.written)
    return TunedClassifier(conceptualizer, encoder, task.labels, task.multi_label, mending, pooling=pooling)


def name_reader(model: TunedClassifier, vectors_of: Callable[[list[str]], np.ndarray]) -> NameReader:
    """Answers the names of concepts as if they were texts. `vectors_of` gives the encoder's vectors, not centred."""

    def read(names: list[str]) -> np.ndarray:
        logits = model.cosines(vectors_of(names)).numpy()
        return special.expit(logits) if model.multi_label else special.softmax(logits, axis=1)

    return read


def text_encoder(model: TunedClassifier) -> BatchRunner:
    """Maps texts to the encoder's vectors, not centred."""
    return BatchRunner(
        model.conceptualizer, lambda words: model.reading(words).vector(model.word_vectors), has_encoder=True
    )


def from_names(plan: Plan[TunedSettings], split: Split, knowledge: KnowledgeBase) -> TunedClassifier:
    """A class's vector is the mean of the vectors of its rows, which include its name. Nothing is tuned."""
    task, texts = classes_of(split), unlabelled_texts(split)
    if split.unlabelled and len(texts) < _FEWEST_TEXTS_A_CLASS * len(task.labels):
        _LOG.warning("%s is left out, since it needs %d texts a class.", option("unlabelled"), _FEWEST_TEXTS_A_CLASS)
        texts = []
    written = [*split.train.texts, *texts]
    model = build(plan, dataclasses.replace(Labelled.of(split.train, task), written=written), knowledge, task)
    cosines, encode, knowledge = model.cosines, text_encoder(model), model.conceptualizer.knowledge()

    rows, targets = normalize(encode(split.train.texts)), task.truth(split.train)
    classes = normalize(targets.T @ rows)
    terms = _class_members(knowledge, task.labels)
    if texts or any(terms):  # What all the classes share says nothing about any of them.
        classes = normalize(classes - classes.mean(axis=0))
    if any(terms):
        members = [normalize(encode(own)) if own else rows[:0] for own in terms]
        mean = np.concatenate([rows, *members]).mean(axis=0)
        centroids = normalize(np.array([(own - mean).sum(axis=0) for own in members]))
        classes = normalize(centroids + NAME_WEIGHT * classes)
    vectors = normalize(encode(texts, progress="Reading")) if texts else None
    if vectors is not None:
        cosines.centre.assign(vectors.mean(axis=0))
    cosines.class_vectors.assign(classes)
    if task.multi_label:
        cosines.balance(rows, targets)
    ancestors = AncestorTrainer(model, name_reader(model, encode)) if knowledge.concept_count else None
    if vectors is not None:
        evidence = ancestors.scores(texts) if ancestors else 0.0
        cosines.class_vectors.assign(refined(classes, cosines.centred(vectors).numpy(), cosines.scale, evidence))
        if task.multi_label:
            cosines.balance(rows, targets)
    return model.replace(**ancestors.fit(None)) if ancestors else model


def _class_members(knowledge: KnowledgeBase, labels: Sequence[str]) -> list[list[str]]:
    """For each class, a sample of the terms below the concept that is named like it."""
    rng, owners = np.random.default_rng(0), owners_of(knowledge.concept_starts)
    classes = named_classes(knowledge, labels)[knowledge.concepts]
    members = (np.unique(owners[classes == number]) for number in range(1, len(labels) + 1))
    return [list(map(knowledge.entity_name, rng.permutation(own)[:_MOST_MEMBERS])) for own in members]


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
