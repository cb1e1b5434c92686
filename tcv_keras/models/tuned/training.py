"""Trains the default classifier, a `CosineCCRCNN`, on one split.

With ten examples a class, no row can be spared for good. The development rows are held out for the first half of
training, scored there for the calibration and the metrics, and then learned like the others.
"""

import dataclasses
import logging

import numpy as np
import tensorflow as tf
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.classes import name_text
from tcv_keras.data.examples import Examples
from tcv_keras.data.pipelines import Tensors
from tcv_keras.data.splits import Split
from tcv_keras.encoders.encoder import Encoder
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.ccrcnn.own_lists import vote_scores
from tcv_keras.models.ccrcnn.training import build_ccrcnn, with_words_of
from tcv_keras.models.tuned.list_check import with_earned_lists
from tcv_keras.models.tuned.model import CosineCCRCNN
from tcv_keras.models.tuned.negations import negated_phrases
from tcv_keras.plan import Recipe
from tcv_keras.training import building, classifying
from tcv_keras.training.classifying import fit_factors
from tcv_keras.training.encoded_rows import Row, RowEncoder, RowFeed
from tcv_keras.training.fitting import Fitting
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.outcome import Outcome
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.teacher_answers import TeacherAnswers
from tcv_keras.training.unlabelled import refined, unlabelled_texts

_LOG = logging.getLogger(__name__)
_LINEAR_FACTOR = 0.1  # Beside an encoder the linear model seldom helps, so it must earn a larger weight.
_FOREIGN_LINEAR_SCALE = 4.0  # The multilingual encoder is weaker, and gains much from the words and characters.
_CENTROID_ROWS, _CENTROID_ROWS_A_CLASS = 200, 10


def train_cosine_ccrcnn(
    split: Split,
    knowledge: KnowledgeBase,
    recipe: Recipe,
    progress: TrainingProgress,
    encoder: Encoder,
    lessons: TeacherAnswers | None,
) -> Outcome:
    labels, multi_label = classifying.label_set(split)
    early = classifying.rows_of(split.train, labels, recipe.class_weights, lessons)
    dev_rows = classifying.rows_of(split.dev, labels, recipe.class_weights)
    # A data set's own development part stays out, since its owner may score on it.
    learns_dev = split.dev_is_cut and recipe.epochs > 1
    learned = early + dev_rows if learns_dev else early

    model = build_ccrcnn(CosineCCRCNN, learned.counted, knowledge, recipe, encoder, labels, multi_label)
    model = with_earned_lists(model, early.texts, early.targets)
    row_encoder = RowEncoder(model, encoder, keep_states=recipe.epochs > 1)
    encoded_early, encoded_dev = row_encoder.rows(early.texts), row_encoder.rows(dev_rows.texts)
    _start_classes(model, row_encoder, encoded_early, early.targets)
    unlabelled = row_encoder.rows(unlabelled_texts(recipe.unlabelled, split)) if lessons is None else []
    phrases = classifying.rows_of(negated_phrases(labels, len(early) if recipe.is_english else 0), labels)
    tuned_on = phrases + learned
    encoded = (row_encoder.rows(phrases.texts) + encoded_early + encoded_dev)[: len(tuned_on)]
    train = RowFeed(row_encoder, encoded, tuned_on.targets, tuned_on.weights, recipe.epochs, len(learned) - len(early))
    dev = RowFeed(row_encoder, encoded_dev, dev_rows.targets, dev_rows.weights)

    plain = classifying.class_objective(model)
    dev_logits, is_refined = progress.load("held_out") or ([], False)

    def logits(features: Tensors, training: bool) -> tf.Tensor:
        return model.logits(features | {"states": row_encoder.states(features)}, training)

    def judge(truth: np.ndarray, found: np.ndarray) -> Epoch:
        dev_logits[:] = [found]
        progress.save("held_out", dev_logits, is_refined)
        return plain.judge(truth, found)

    def judge_unlabelled(truth: np.ndarray, found: np.ndarray) -> Epoch:
        nonlocal is_refined
        cosines = model.cosines
        shift = _refined_classes(model, row_encoder, unlabelled) - normalize(cosines.class_vectors.numpy())
        moved = found + cosines.scale * cosines.centred(row_encoder.vectors(encoded_dev)).numpy() @ shift.T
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
    fitting = Fitting(model, objective, dev.signature, recipe, split.learns_test)
    history = fitting.fit(train, dev, progress)

    def for_serving() -> CosineCCRCNN:
        if is_refined:
            model.cosines.class_vectors.assign(_refined_classes(model, row_encoder, unlabelled))
        return model.replace(word_vectors=building.for_serving(encoder))

    scored, scores = for_serving(), dev_logits
    if recipe.ngrams:
        linear = LinearTrainer(model.conceptualizer, multi_label, recipe.typos, beside_encoder=True)
        parts = linear.fit(early)
        scores.append(linear.scores(split.dev.texts))
        scored = scored.replace(**linear.fit(learned) if learns_dev else parts)
    if scored.votes:
        scores.append(vote_scores(scored, scored.votes, split.dev.texts))
    answers, linear_accuracy = _calibrate(scored, split.dev, np.stack(scores), recipe.is_english)

    def learn_rest() -> CosineCCRCNN:
        rest = classifying.rows_of(split.rest(learns_dev), labels, recipe.class_weights)
        if not rest:
            return scored
        rows, all_encoded = tuned_on + rest, encoded + row_encoder.rows(rest.texts)

        def feed(chosen: np.ndarray) -> RowFeed:
            return RowFeed(row_encoder, [all_encoded[at] for at in chosen], rows.targets[chosen], rows.weights[chosen])

        fitting.catch_up(feed, len(tuned_on), len(rows))
        everything = learned + rest
        shipped = with_words_of(for_serving(), everything.counted)
        if recipe.ngrams:
            linear = LinearTrainer(shipped.conceptualizer, multi_label, recipe.typos, beside_encoder=True)
            shipped = shipped.replace(**linear.fit(everything), linear_factor=scored.linear_factor)
        shipped.calibration.set_weights(scored.calibration.get_weights())
        return shipped

    return Outcome(scored, history, learn_rest, answers, learns_dev, linear_accuracy)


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


def _calibrate(
    model: CosineCCRCNN, dev: Examples, scores: np.ndarray, is_english: bool
) -> tuple[dict[str, np.ndarray], float | None]:
    """Takes the development rows' scores [sources, texts, classes], as they were before the rows were learned.

    Returns the calibrated answers to those rows, and the accuracy of the linear model alone.
    """
    expected, scales = np.ones((2, len(scores)))
    linear_accuracy = None
    if model.ngrams is not None:
        # Scaling the scores, unlike expecting a large factor, lets a few texts still overrule it.
        expected[1], scales[1] = (_LINEAR_FACTOR, 1) if is_english else (1, _FOREIGN_LINEAR_SCALE)
        truth = model.task.truth(dev)
        model.linear_factor = float(fit_factors(truth, scores[1:2], model.multi_label)[0][0])
        linear_accuracy = model.task.metrics(truth, special.expit(scores[1]))["accuracy"]
    informed = np.array([bool(text.strip()) for text in dev.texts])
    return classifying.calibrate(model, dev, scores, informed, expected, scales), linear_accuracy
