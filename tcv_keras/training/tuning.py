"""Trains the default classifier, a `CosineCCRCNN`, on one split.

With ten examples a class, no row can be spared for good. The development rows are held out for the first half of
training, scored there for the calibration and the metrics, and then learned like the others.
"""

import dataclasses
import json
import logging
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.classes import name_text
from tcv_keras.data.negations import negated_phrases
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.splits import Split
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.encoder import Encoder
from tcv_keras.models.cosine_ccrcnn import CosineCCRCNN
from tcv_keras.models.metrics import top_answers
from tcv_keras.recipes import Recipe
from tcv_keras.training import building, classifying
from tcv_keras.training.calibrating import fit_factors
from tcv_keras.training.ccrcnn import build_ccrcnn
from tcv_keras.training.earning import with_earned_lists
from tcv_keras.training.encoded_rows import Row, RowEncoder, RowFeed
from tcv_keras.training.fitting import fit
from tcv_keras.training.ngrams import LinearTrainer
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.training.unlabelled import refined, unlabelled_texts
from tcv_keras.training.voting import vote_scores

_LOG = logging.getLogger(__name__)
_MOST_KEPT_ANSWERS = 2000  # Of the development rows, for choosing a threshold later.
_LINEAR_FACTOR = 0.1  # Beside an encoder the linear model seldom helps, so it must earn a larger weight.
_FOREIGN_LINEAR_SCALE = 4.0  # The multilingual encoder is weaker, and gains much from the words and characters.
_CENTROID_ROWS, _CENTROID_ROWS_A_CLASS = 200, 10


def train_cosine_ccrcnn(
    split: Split,
    knowledge: KnowledgeBase,
    recipe: Recipe,
    journal: TrainingProgress,
    encoder: Encoder,
    lessons: TeacherAnswers | None,
) -> tuple[CosineCCRCNN, list[Epoch]]:
    labels, multi_label = classifying.label_set(split)
    early, targets, weights = classifying.training_rows(split.train, labels, recipe.class_weights, lessons)
    dev_targets, dev_weights = classifying.targets_and_weights(split.dev, labels, recipe.class_weights)
    texts = [*early.texts, *split.dev.texts]
    targets, weights = np.concatenate([targets, dev_targets]), np.concatenate([weights, dev_weights])
    held = slice(len(early), None)
    # A data set's own development part stays out, since its owner may score on it.
    learned = slice(len(texts) if split.dev_is_cut and recipe.epochs > 1 else len(early))

    model = build_ccrcnn(CosineCCRCNN, texts[learned], knowledge, recipe, encoder, labels, multi_label)
    model = with_earned_lists(model, early.texts, targets[: len(early)])
    row_encoder = RowEncoder(model, encoder, keep_states=recipe.epochs > 1)
    rows = row_encoder.rows(texts)
    _start_classes(model, row_encoder, rows, targets[: len(early)])
    unlabelled = row_encoder.rows(unlabelled_texts(recipe.unlabelled, split)) if lessons is None else []
    late = learned.stop - len(early)
    phrases = negated_phrases(labels, len(early) * recipe.is_english)
    phrase_targets, phrase_weights = classifying.targets_and_weights(phrases, labels)
    train = RowFeed(
        row_encoder,
        row_encoder.rows(phrases.texts) + rows[learned],
        np.concatenate([phrase_targets, targets[learned]]),
        np.concatenate([phrase_weights, weights[learned]]),
        recipe.epochs,
        late,
    )
    dev = RowFeed(row_encoder, rows[held], dev_targets, dev_weights)

    plain = classifying.class_objective(model)
    dev_logits, is_refined = journal.load("held_out") or ([], False)

    def logits(features: Tensors, training: bool) -> tf.Tensor:
        return model.logits(features | {"states": row_encoder.states(features)}, training)

    def judge(truth: np.ndarray, found: np.ndarray) -> Epoch:
        dev_logits[:] = [found]
        journal.save("held_out", dev_logits, is_refined)
        return plain.judge(truth, found)

    def judge_unlabelled(truth: np.ndarray, found: np.ndarray) -> Epoch:
        nonlocal is_refined
        cosines = model.cosines
        shift = _refined_classes(model, row_encoder, unlabelled) - normalize(cosines.class_vectors.numpy())
        moved = found + cosines.scale * cosines.centred(row_encoder.vectors(rows[held])).numpy() @ shift.T
        before, after = plain.judge(truth, found), plain.judge(truth, moved)
        is_refined = bool(after["loss"] < before["loss"] and after["accuracy"] >= before["accuracy"])
        _LOG.info(
            "The unlabelled texts take the development loss from %.3f to %.3f and accuracy from %.3f to %.3f, so %s.",
            *(each[name] for name in ("loss", "accuracy") for each in (before, after)),
            "they are kept" if is_refined else "they are left out",
        )
        return judge(truth, moved if is_refined else found)

    objective = dataclasses.replace(
        plain,
        logits=logits,
        judge=judge,
        judged_epochs=train.early_epochs,
        last_judge=judge_unlabelled if unlabelled else None,
    )
    history = fit(model, objective, train, dev, recipe, journal)
    if is_refined:
        model.cosines.class_vectors.assign(_refined_classes(model, row_encoder, unlabelled))

    scores, parts = dev_logits, {"word_vectors": building.for_serving(encoder)}
    if recipe.ngrams:
        linear = LinearTrainer(model.conceptualizer, multi_label, recipe.typos, beside_encoder=True)
        parts |= linear.fit(early.texts, targets[: len(early)], weights[: len(early)])
        scores.append(linear.scores(split.dev.texts))
        if late:
            parts |= linear.fit(texts, targets, weights)
    model = model.replace(**parts)
    if model.votes:
        scores.append(vote_scores(model, model.votes, split.dev.texts))
    _calibrate(model, np.stack(scores), dev_targets, recipe.is_english)
    return model, history


def _start_classes(model: CosineCCRCNN, row_encoder: RowEncoder, rows: list[Row], targets: np.ndarray) -> None:
    """`targets` are those of the first rows, of which a few of each class are enough."""
    order = np.random.default_rng(0).permutation(len(targets))
    is_member = targets[order] >= np.minimum(targets[order].max(axis=1, keepdims=True), 0.5)
    wanted = max(_CENTROID_ROWS // targets.shape[1], _CENTROID_ROWS_A_CLASS)
    chosen = order[(is_member & (is_member.cumsum(axis=0) <= wanted)).any(axis=1)]
    names = row_encoder.rows(list(map(name_text, model.labels)))
    vectors = row_encoder.vectors([*(rows[at] for at in chosen), *names])
    model.cosines.start_from(vectors[: len(chosen)], targets[chosen], vectors[len(chosen) :], model.multi_label)


def _refined_classes(model: CosineCCRCNN, row_encoder: RowEncoder, unlabelled: list[Row]) -> np.ndarray:
    cosines = model.cosines
    return refined(
        cosines.class_vectors.numpy(), cosines.centred(row_encoder.vectors(unlabelled)).numpy(), cosines.scale
    )


def _calibrate(model: CosineCCRCNN, scores: np.ndarray, truth: np.ndarray, is_english: bool) -> None:
    """From the development rows' scores [sources, texts, classes], as they were before the rows were learned."""

    def measure(own: np.ndarray, expected: Sequence[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors = fit_factors(truth, own, model.multi_label, expected)[0]
        logits = np.tensordot(factors, own, 1)
        return factors, logits, special.expit(logits) if model.multi_label else special.softmax(logits, axis=1)

    has_linear = model.ngrams is not None
    expected, scales = np.ones((2, len(scores)))
    if has_linear:  # Scaling the scores, unlike expecting a large factor, lets a few texts still overrule it.
        expected[1], scales[1] = (_LINEAR_FACTOR, 1) if is_english else (1, _FOREIGN_LINEAR_SCALE)
    factors, logits, probabilities = measure(scores * scales[:, None, None], list(expected))
    model.calibration.factors.assign(factors * scales)
    answers = np.array([*top_answers(truth, probabilities), logits.max(axis=1)], float)
    held_out: dict = {
        "metrics": model.task.metrics(truth, probabilities),
        "answers": answers[:, :: 1 + len(truth) // _MOST_KEPT_ANSWERS].round(5).tolist(),
    }
    if has_linear:
        (factor,), _, probabilities = measure(scores[1:2], [1.0])
        accuracy = model.task.metrics(truth, probabilities)["accuracy"]
        held_out |= {"lighter_factor": float(factor), "lighter_accuracy": accuracy}
    model.held_out_json = json.dumps(held_out)
