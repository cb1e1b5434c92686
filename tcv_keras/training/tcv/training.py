"""Trains Text Concept Vector, and on top of it the classifier or the relatedness head that the data calls for."""

import functools
import itertools
import logging
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split, sample
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.relatedness import RelatednessHead, rating_distribution
from tcv_keras.models.base import Tensors, TextModel
from tcv_keras.models.reading import Reading
from tcv_keras.models.tcv_heads import DocumentClassifier, Siamese
from tcv_keras.plan.defaults import UNITS
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.tcv import DocumentSettings, PairSettings, TextVectorSettings
from tcv_keras.scoring.metrics import relatedness_metrics
from tcv_keras.scoring.task import classes_of
from tcv_keras.text.privacy import masked_unique_texts
from tcv_keras.text.tokens import as_strings
from tcv_keras.training.batches import Feed, Row, stack_rows
from tcv_keras.training.classifying import Labelled, calibrate, dev_scores, judge_classes
from tcv_keras.training.distilling import TeacherAnswers
from tcv_keras.training.encoded_rows import RowEncoder
from tcv_keras.training.fitting import Fitting, Objective
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.progress import Epoch, Outcome, TrainingProgress
from tcv_keras.training.tcv.text_vectors import train_text_vectors

_LOG = logging.getLogger(__name__)
_MOST_HEAD_TEXTS = 200_000  # A linear layer learns little from more, and their vectors are held in memory.
_MOST_NGRAM_TEXTS = 50_000


def train(
    plan: Plan[TextVectorSettings],
    split: Split,
    knowledge: KnowledgeBase,
    progress: TrainingProgress,
    taught: TeacherAnswers | None = None,
) -> Outcome:
    settings = plan.settings
    texts = masked_unique_texts(itertools.chain(split.train.all_texts, taught.unlabelled if taught else ()))
    backbone = train_text_vectors(plan, texts, knowledge, progress)
    # Seeding again lets the head start alike, whether or not the vectors were resumed.
    keras.utils.set_random_seed(settings.seed)
    if isinstance(settings, PairSettings):
        return train_relatedness(backbone, settings, split, progress, taught)
    if isinstance(settings, DocumentSettings):
        return train_classifier(backbone, settings, split, progress, taught)
    return Outcome(backbone)


def train_classifier(
    backbone: TextModel,
    settings: DocumentSettings,
    split: Split,
    progress: TrainingProgress,
    taught: TeacherAnswers | None = None,
) -> Outcome:
    """Fits the softmax, adds the linear model, and calibrates the two."""
    task = classes_of(split)
    network = DocumentClassifier(backbone, task.labels, task.multi_label, settings.dropout)
    embed = BatchRunner(backbone.conceptualizer, backbone.vector)

    def feed(rows: Labelled) -> Feed:
        return Feed(
            [{"vector": vector} for vector in embed(rows.texts, progress="Embedding")], rows.targets, rows.weights
        )

    def with_linear(examples: Examples) -> DocumentClassifier:
        if not settings.ngrams:
            return network
        rows = Labelled.of(sample(examples, _MOST_NGRAM_TEXTS), task, settings.class_weights)
        linear = LinearTrainer(backbone.conceptualizer, task.multi_label, characters=False, kinds=UNITS)
        return network.replace(**linear.fit(rows))

    examples = split.train if taught else sample(split.train, _MOST_HEAD_TEXTS)  # A teacher has answered every row.
    if len(examples) < len(split.train):
        message = "The softmax learns from a stratified %s of the %s texts. The vectors learned from all."
        _LOG.info(message, f"{len(examples):,}", f"{len(split.train):,}")
    objective = Objective(network.logits, functools.partial(judge_classes, task))
    fitting = Fitting(network, objective, feed(Labelled.of(examples, task, settings.class_weights, taught)), settings)
    history = fitting.fit(feed(Labelled.of(split.dev, task)), progress)
    model = with_linear(split.train)
    answers = calibrate(model, split.dev, *dev_scores(model, split.dev))

    def learn_rest() -> DocumentClassifier:
        rest = split.rest()
        sampled = sample(rest, max(len(rest) * len(examples) // len(split.train), 1))
        fitting.catch_up(feed(Labelled.of(sampled, task, settings.class_weights)))
        shipped = with_linear(split.train.joined(rest))
        shipped.calibration.set_weights(model.calibration.get_weights())
        return shipped

    return Outcome(model, history, learn_rest, answers)


def train_relatedness(
    backbone: TextModel,
    settings: PairSettings,
    split: Split,
    progress: TrainingProgress,
    taught: TeacherAnswers | None = None,
) -> Outcome:
    """Fits the head of equations 10 to 13, and with it any encoder that is tuned."""
    scores, encoder = np.array(split.train.scores), backbone.encoder
    head = RelatednessHead(
        backbone.width, settings.pair_projection, settings.pair_hidden, settings.dropout, encoder is not None
    )
    model = Siamese(backbone, head, (float(scores.min()), float(scores.max())))
    pairs = _PairRows(model)

    def judge(targets: np.ndarray, logits: np.ndarray) -> Epoch:
        scored = relatedness_metrics(model.score(np.log(targets + 1e-12)).numpy(), model.score(logits).numpy())
        return {"loss": scored["mse"], "pearson": scored["pearson"]}

    def learn_rest() -> Siamese:
        fitting.catch_up(pairs.feed(split.rest()))
        return model

    feed = pairs.feed(taught.examples, taught.targets(scores)) if taught else pairs.feed(split.train)
    fitting = Fitting(model, Objective(pairs.logits, judge), feed, settings)
    history = fitting.fit(pairs.feed(split.dev), progress)
    return Outcome(model, history, learn_rest)


class _PairRows:
    """Feeds pairs to a `Siamese`. Without an encoder, training cannot change a text's vector, so a row holds that."""

    def __init__(self, model: Siamese) -> None:
        self._model, reader = model, model.conceptualizer
        self._embed = BatchRunner(reader, model.backbone.vector)
        self._encoder = model.encoder and RowEncoder(reader, functools.partial(Reading, reader), model.encoder, True)

    def feed(self, examples: Examples, scores: np.ndarray | None = None) -> Feed:
        texts = list(dict.fromkeys(examples.all_texts))
        by_text = dict(zip(texts, self._text_rows(texts), strict=True))
        rows = [{"text_a": by_text[a], "text_b": by_text[b]} for a, b in zip(*examples.text_columns, strict=True)]
        low, high = self._model.score_range
        shares = (np.clip(np.array(examples.scores if scores is None else scores), low, high) - low) / (high - low or 1)
        return Feed(rows, rating_distribution(1 + 4 * shares), np.ones(len(rows), np.float32), self._stack)

    def logits(self, features: Tensors, training: bool) -> tf.Tensor:
        sides = (self._read_side(features[name]) for name in self._model.text_inputs)
        return self._model.logits(self._model.pair_features(*sides), training)

    def _text_rows(self, texts: list[str]) -> list[Row]:
        if not self._encoder:
            return [{"vector": vector} for vector in self._embed(texts, progress="Embedding")]
        return [row | {"text": text} for row, text in zip(self._encoder.rows(texts), texts, strict=True)]

    def _stack(self, rows: Sequence[Row]) -> Row:
        sides = {name: [row[name] for row in rows] for name in self._model.text_inputs}
        if not self._encoder:
            return {name: stack_rows(own) for name, own in sides.items()}
        texts = {name: as_strings([row["text"] for row in own]).numpy() for name, own in sides.items()}
        return {name: self._encoder.stack(own) | {"text": texts[name]} for name, own in sides.items()}

    def _read_side(self, features: Tensors) -> tuple[tf.Tensor, ...]:
        if not self._encoder:
            return (features["vector"],)
        words = self._model.conceptualizer.read(features["text"])
        return self._model.vector_and_states(words._replace(states=self._encoder.states(features)))
