"""Trains the two heads that sit on text vectors: documents and relatedness."""

import functools
import logging
from typing import Any

import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Feed, Tensors, array_feed
from tcv_keras.data.splits import Split, sample
from tcv_keras.encoders.states import cached_states
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.relatedness import RelatednessHead, rating_distribution
from tcv_keras.models.base import TextModel
from tcv_keras.models.metrics import relatedness_metrics
from tcv_keras.models.tcv.heads import DocumentClassifier, Siamese
from tcv_keras.plan import Recipe
from tcv_keras.text.tokens import as_strings
from tcv_keras.training import building, classifying
from tcv_keras.training.classifying import Rows
from tcv_keras.training.fitting import Fitting, Objective
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.outcome import Outcome
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers

_MOST_HEAD_TEXTS = 200_000  # A linear layer learns little from more, and their vectors are held in memory.
_MOST_NGRAM_TEXTS = 50_000


def train_document_head(
    backbone: TextModel, split: Split, recipe: Recipe, progress: TrainingProgress, lessons: TeacherAnswers | None
) -> Outcome:
    labels, multi_label = classifying.label_set(split)
    network = DocumentClassifier(backbone, labels, multi_label, recipe.dropout)
    embed = BatchRunner(backbone.conceptualizer, backbone.vector)

    def feed(own: Rows, vectors: np.ndarray, chosen: Any = slice(None)) -> Feed:
        return array_feed({"vector": vectors[chosen]}, own.targets[chosen], own.weights[chosen])

    def with_linear(examples: Examples) -> DocumentClassifier:
        if not recipe.ngrams:
            return network
        own = classifying.rows_of(sample(examples, _MOST_NGRAM_TEXTS), labels, recipe.class_weights)
        return network.replace(**LinearTrainer(backbone.conceptualizer, multi_label, characters=False).fit(own))

    examples = split.train if lessons else sample(split.train, _MOST_HEAD_TEXTS)  # A teacher answers every row.
    if len(examples) < len(split.train):
        message = "The softmax learns from a stratified %s of the %s texts. The vectors learned from all."
        logging.getLogger(__name__).info(message, f"{len(examples):,}", f"{len(split.train):,}")
    rows = classifying.rows_of(examples, labels, recipe.class_weights, lessons)
    vectors = embed(rows.texts, progress="Embedding")
    dev = feed(classifying.rows_of(split.dev, labels), embed(split.dev.texts, progress="Embedding"))
    fitting = Fitting(network, classifying.class_objective(network), dev.signature, recipe, split.learns_test)
    history = fitting.fit(feed(rows, vectors), dev, progress)
    model = with_linear(split.train)
    answers = classifying.calibrate(model, split.dev, *classifying.dev_scores(model, split.dev))

    def learn_rest() -> DocumentClassifier:
        rest = sample(split.rest(), max(len(split.rest()) * len(examples) // len(split.train), 1))
        everything = rows + classifying.rows_of(rest, labels, recipe.class_weights)
        all_vectors = np.concatenate([vectors, embed(rest.texts, progress="Embedding")])
        fitting.catch_up(functools.partial(feed, everything, all_vectors), len(rows), len(everything))
        shipped = with_linear(split.train.joined(split.rest()))
        shipped.calibration.set_weights(model.calibration.get_weights())
        return shipped

    return Outcome(model, history, learn_rest, answers)


def train_relatedness_head(
    backbone: TextModel, split: Split, recipe: Recipe, progress: TrainingProgress, lessons: TeacherAnswers | None
) -> Outcome:
    low, high = (float(bound(np.array(split.train.scores))) for bound in (np.min, np.max))
    head = RelatednessHead(
        backbone.width, recipe.pair_projection, recipe.pair_hidden, recipe.dropout, backbone.encoder is not None
    )
    model = Siamese(backbone, head, (low, high))
    embed = BatchRunner(backbone.conceptualizer, backbone.vector)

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

    def for_serving() -> Siamese:
        if not backbone.encoder:
            return model
        return model.replace(backbone=backbone.replace(word_vectors=building.for_serving(backbone.encoder)))

    pairs, scores = split.train, np.array(split.train.scores)
    if lessons:
        pairs, scores = lessons.examples, lessons.targets(scores)
    objective = Objective(
        logits, model.task.losses, judge, backbone.encoder.trainable_variables if backbone.encoder else ()
    )
    supply = cached_states(backbone.encoder, [*pairs.all_texts, *split.dev.all_texts])
    dev = feed(split.dev, np.array(split.dev.scores))
    fitting = Fitting(model, objective, dev.signature, recipe, split.learns_test)
    history = fitting.fit(feed(pairs, scores), dev, progress)

    def learn_rest() -> Siamese:
        rest = split.rest()
        cached_states(backbone.encoder, rest.all_texts)
        all_pairs, all_scores = pairs.joined(rest), np.append(scores, np.clip(np.array(rest.scores), low, high))
        fitting.catch_up(lambda chosen: feed(all_pairs.take(chosen), all_scores[chosen]), len(pairs), len(all_pairs))
        return for_serving()

    return Outcome(for_serving(), history, learn_rest)
