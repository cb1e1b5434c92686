"""Trains the two heads that sit on frozen text vectors: documents and relatedness."""

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Feed, array_feed
from tcv_keras.data.splits import Split
from tcv_keras.layers.relatedness import RelatednessHead, rating_distribution
from tcv_keras.models.document_classifier import DocumentClassifier
from tcv_keras.models.inference import OverTexts
from tcv_keras.models.siamese import Siamese
from tcv_keras.models.text_model import TextModel
from tcv_keras.training import classifying
from tcv_keras.training.fitting import Epoch, Journal, Objective, fit
from tcv_keras.training.metrics import relatedness_metrics
from tcv_keras.training.recipes import Recipe

_MOST_HEAD_TEXTS = 300_000  # A linear layer learns nothing from more, and their vectors are held in memory.


def train_document_head(
    backbone: TextModel, split: Split, recipe: Recipe, journal: Journal
) -> tuple[DocumentClassifier, list[Epoch]]:
    labels, multi_label = classifying.label_set(split)
    model = DocumentClassifier(backbone, labels, multi_label, recipe.dropout)
    embed = OverTexts(backbone.conceptualizer, model.features)

    def feed(examples: Examples, class_weights: str) -> Feed:
        examples = examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:_MOST_HEAD_TEXTS]))
        targets = classifying.targets_and_weights(examples, labels, class_weights)
        return array_feed(embed(examples.texts, progress="Embedding"), *targets)

    feeds = feed(split.train, recipe.class_weights), feed(split.dev, "none")
    history = fit(model, classifying.class_objective(model), *feeds, recipe, journal)
    classifying.calibrate(model, split.dev)
    return model, history


def train_relatedness_head(
    backbone: TextModel, split: Split, recipe: Recipe, journal: Journal
) -> tuple[Siamese, list[Epoch]]:
    low, high = (float(bound(np.array(split.train.scores))) for bound in (np.min, np.max))
    head = RelatednessHead(backbone.width, recipe.pair_projection, recipe.pair_hidden, recipe.dropout)
    model = Siamese(backbone, head, (low, high))
    embed = OverTexts(backbone.conceptualizer, backbone.vector)

    def feed(examples: Examples) -> Feed:
        distinct, rows = np.unique(np.array(examples.all_texts, object), return_inverse=True)
        vectors = np.split(embed(distinct.tolist(), progress="Embedding")[rows], 2)
        targets = rating_distribution(1 + 4 * (np.array(examples.scores) - low) / (high - low or 1))
        return array_feed(
            dict(zip(model.text_inputs, vectors, strict=True)), targets, np.ones(len(targets), np.float32)
        )

    def losses(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return keras.losses.kl_divergence(targets, tf.nn.softmax(logits))  # Equation 13.

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        scored = relatedness_metrics(model.score(np.log(targets + 1e-12)).numpy(), model.score(logits).numpy())
        return {"loss": scored["mse"], "pearson": scored["pearson"]}

    return model, fit(
        model, Objective(model.logits, losses, judge), feed(split.train), feed(split.dev), recipe, journal
    )
