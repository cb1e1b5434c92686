"""Trains the two heads that sit on text vectors: documents and relatedness."""

import logging

import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Feed, Tensors, array_feed
from tcv_keras.data.splits import Split, sample
from tcv_keras.layers.relatedness import RelatednessHead, rating_distribution
from tcv_keras.models.document_classifier import DocumentClassifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.metrics import relatedness_metrics
from tcv_keras.models.siamese import Siamese
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.text.tokens import as_strings
from tcv_keras.training import building, classifying
from tcv_keras.training.fitting import Objective, fit
from tcv_keras.training.ngrams import LinearTrainer
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.vectors.states import cached_states

_MOST_HEAD_TEXTS = 200_000  # A linear layer learns little from more, and their vectors are held in memory.
_MOST_NGRAM_TEXTS = 50_000


def train_document_head(
    backbone: TextModel, split: Split, recipe: Recipe, journal: TrainingProgress, lessons: TeacherAnswers | None
) -> tuple[DocumentClassifier, list[Epoch]]:
    labels, multi_label = classifying.label_set(split)
    model = DocumentClassifier(backbone, labels, multi_label, recipe.dropout)
    embed = OverTexts(backbone.conceptualizer, model.features)

    def feed(examples: Examples, targets: np.ndarray, weights: np.ndarray) -> Feed:
        return array_feed(embed(examples.texts, progress="Embedding"), targets, weights)

    rows = split.train if lessons else sample(split.train, _MOST_HEAD_TEXTS)  # A teacher answers every row.
    if len(rows) < len(split.train):
        message = "The softmax learns from a stratified %s of the %s texts. The vectors learned from all."
        logging.getLogger(__name__).info(message, f"{len(rows):,}", f"{len(split.train):,}")
    dev_rows = sample(split.dev, _MOST_HEAD_TEXTS)
    train = feed(*classifying.training_rows(rows, labels, recipe.class_weights, lessons))
    dev = feed(dev_rows, *classifying.targets_and_weights(dev_rows, labels))
    history = fit(model, classifying.class_objective(model), train, dev, recipe, journal)
    if recipe.ngrams:
        own = sample(split.train, _MOST_NGRAM_TEXTS)
        linear = LinearTrainer(backbone.conceptualizer, multi_label, characters=False)
        model = model.replace(
            **linear.fit(own.texts, *classifying.targets_and_weights(own, labels, recipe.class_weights))
        )
    classifying.calibrate(model, split.dev)
    return model, history


def train_relatedness_head(
    backbone: TextModel, split: Split, recipe: Recipe, journal: TrainingProgress, lessons: TeacherAnswers | None
) -> tuple[Siamese, list[Epoch]]:
    low, high = (float(bound(np.array(split.train.scores))) for bound in (np.min, np.max))
    head = RelatednessHead(
        backbone.width, recipe.pair_projection, recipe.pair_hidden, recipe.dropout, backbone.encoder is not None
    )
    model = Siamese(backbone, head, (low, high))
    embed = OverTexts(backbone.conceptualizer, backbone.vector)

    def feed(examples: Examples, scores: np.ndarray) -> Feed:
        """Vectors that training cannot change are computed once."""
        distinct, rows = np.unique(np.array(examples.all_texts, object), return_inverse=True)
        texts = distinct.tolist()
        inputs = as_strings(texts).numpy() if backbone.encoder else embed(texts, progress="Embedding")
        targets = rating_distribution(1 + 4 * (scores - low) / (high - low or 1))
        features = dict(zip(model.text_inputs, np.split(inputs[rows], 2), strict=True))
        return array_feed(features, targets, np.ones(len(targets), np.float32))

    def logits(features: Tensors, training: bool) -> tf.Tensor:
        if backbone.encoder:
            words = backbone.conceptualizer.read(tf.concat(list(features.values()), 0))
            halves = (tf.split(part, 2) for part in supply.to_function(model.vector_and_states)(words))
            features = model.pair_features(*zip(*halves, strict=True))
        return model.logits(features, training)

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        scored = relatedness_metrics(model.score(np.log(targets + 1e-12)).numpy(), model.score(logits).numpy())
        return {"loss": scored["mse"], "pearson": scored["pearson"]}

    scores = np.array(split.train.scores)
    train = feed(lessons.examples, lessons.targets(scores)) if lessons else feed(split.train, scores)
    objective = Objective(
        logits, model.task.losses, judge, backbone.encoder.trainable_variables if backbone.encoder else ()
    )
    texts = [*(lessons.examples if lessons else split.train).all_texts, *split.dev.all_texts]
    with cached_states(backbone.encoder, texts) as supply:
        history = fit(model, objective, train, feed(split.dev, np.array(split.dev.scores)), recipe, journal)
    if backbone.encoder:
        model = model.replace(backbone=backbone.replace(word_vectors=building.for_serving(backbone.encoder)))
    return model, history
