"""Trains the default classifier, a `TunedClassifier`.

With ten examples a class, no row can be spared for good. The development rows are held out for the first half of
training, scored there for the calibration and the metrics, and then learned like the others.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special
from sklearn.preprocessing import normalize

from tcv_keras.data.classes import name_text
from tcv_keras.data.splits import Split
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import Tensors
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.plan.planner import Plan
from tcv_keras.plan.settings import is_english
from tcv_keras.plan.tuned import CHARACTER_BUDGET, TunedSettings
from tcv_keras.scoring.task import classes_of
from tcv_keras.training import building
from tcv_keras.training.ancestors import AncestorTrainer, folded_rows
from tcv_keras.training.batches import Feed
from tcv_keras.training.classifying import Labelled, answers_of, as_sure_as, calibrate, fit_factors, judge_classes
from tcv_keras.training.distilling import TeacherAnswers
from tcv_keras.training.encoder.from_names import build, from_names, name_reader, refined, unlabelled_texts
from tcv_keras.training.encoder.negations import negated_phrases
from tcv_keras.training.encoder.negatives import TextMaker, losses_with_none, none_logit
from tcv_keras.training.encoder.paragraph_rows import ParagraphRows
from tcv_keras.training.encoder.traffic import fitted_to_traffic
from tcv_keras.training.fitting import Fitting, Objective
from tcv_keras.training.linear import LinearTrainer
from tcv_keras.training.progress import Epoch, Outcome, TrainingProgress

_LOG = logging.getLogger(__name__)
_FOREIGN_LINEAR_SCALE = 4.0  # The multilingual encoder is weaker, and gains much from the words and characters.
_LEAST_NGRAM_EVIDENCE = 5.0  # The development rows' summed log loss must fall by this much.
_TAUGHT_PASSES, _TAUGHT_RATE = 2, 2.0
_SHARPNESS = 2.0  # A teacher's probabilities are raised to this power, since its doubts teach less than its choices.
_FEWEST_UNTAUGHT_ROWS, _UNTAUGHT_ROWS = 20, 200
_NEGATIVES_A_ROW, _NEGATIVE_WEIGHT, _MOST_NEGATIVES = 0.25, 2.0, 2000
_CENTROID_ROWS, _CENTROID_ROWS_A_CLASS = 200, 10


def train(
    plan: Plan[TunedSettings],
    split: Split,
    knowledge: KnowledgeBase,
    progress: TrainingProgress,
    taught: TeacherAnswers | None = None,
) -> Outcome:
    if not split.dev:
        model = from_names(plan, split, knowledge)
        return _with_traffic(Outcome(model), model, split)
    tuning = _Tuning(plan, split, knowledge, progress)
    tuning.start_classes()
    history = tuning.tune()
    answers, linear_accuracy = tuning.add_linear_and_calibrate()
    if taught:
        tuning.learn_from(taught)
    without = tuning.without_sources if knowledge.concept_count else None
    outcome = Outcome(tuning.scored, history, tuning.learn_rest, answers, tuning.learns_dev, linear_accuracy, without)
    return _with_traffic(outcome, tuning.scored, split)


def _with_traffic(outcome: Outcome, model: TunedClassifier, split: Split) -> Outcome:
    if not split.test_is_checked or model.multi_label:
        return outcome
    corrected, answers = fitted_to_traffic(model, Labelled.of(split.test, model.task))
    return dataclasses.replace(outcome, model=corrected, test_answers=answers)


def _needs_ngrams(truth: np.ndarray, scores: np.ndarray, multi_label: bool) -> bool:
    """Whether the second source of scores helps the development rows enough to put its word pairs into an export."""
    without, blended = (fit_factors(truth, each, multi_label)[1] for each in (np.delete(scores, 1, 0), scores))
    return (without - blended) * len(truth) > _LEAST_NGRAM_EVIDENCE


class _Tuning:
    """The phases of `train`, and what they share. `scored` is the model once it is calibrated."""

    scored: TunedClassifier
    _is_refined: bool
    _ancestors: AncestorTrainer | None = None

    def __init__(
        self,
        plan: Plan[TunedSettings],
        split: Split,
        knowledge: KnowledgeBase,
        progress: TrainingProgress,
    ) -> None:
        self._settings = settings = plan.settings
        self._split, self._progress, self._task = split, progress, classes_of(split)
        self._early = Labelled.of(split.train, self._task, settings.class_weights)
        dev = Labelled.of(split.dev, self._task, settings.class_weights)
        # A data set's own development part stays out, since its owner may score on it.
        self.learns_dev = split.dev_is_cut and settings.epochs > 1
        self._learned = self._early + dev if self.learns_dev else self._early

        self._model = model = build(plan, self._learned, knowledge, self._task)
        self._encoder = ParagraphRows(model, keep_states=settings.epochs > 1)
        self._early_feed, self._dev_feed = self._feed(self._early), self._feed(dev)
        self._unlabelled = [] if settings.teacher else self._encoder.rows(unlabelled_texts(split))
        # A resumed run may be past the epochs in which the development rows are judged.
        self._dev_logits, self._is_refined = progress.load("held_out") or ([], False)

    def start_classes(self) -> None:
        """Puts each class near its name and its examples, of which a few are enough."""
        targets = self._early.targets
        order = np.random.default_rng(0).permutation(len(targets))
        is_member = targets[order] >= np.minimum(targets[order].max(axis=1, keepdims=True), 0.5)
        wanted = max(_CENTROID_ROWS // targets.shape[1], _CENTROID_ROWS_A_CLASS)
        chosen = order[(is_member & (is_member.cumsum(axis=0) <= wanted)).any(axis=1)]
        names = self._encoder.rows(list(map(name_text, self._task.labels)))
        # The knowledge base will be weighed against these vectors, which tuning has not yet fitted to the labels.
        folded = folded_rows(len(self._learned))[: None if self._model.conceptualizer.concept_count else 0]
        self._folded, wanted_rows = self._learned, np.union1d(chosen, folded)
        rows = (self._early_feed + self._dev_feed).take(wanted_rows).rows
        vectors, named = np.split(self._encoder.vectors([*rows, *names]), [len(rows)])
        self._untuned = vectors[np.searchsorted(wanted_rows, folded)]
        examples = vectors[np.searchsorted(wanted_rows, chosen)]
        self._model.cosines.start_from(examples, targets[chosen], named, self._task.multi_label)
        self._usual_logit = np.quantile(self._model.cosines(examples).numpy().max(axis=1), 0.25)

    def tune(self) -> list[Epoch]:
        settings, in_english = self._settings, is_english(self._settings.language)
        phrases = negated_phrases(self._task.labels, len(self._early) * in_english)
        vocabulary = Checkpoint(settings.encoder).whole_words()
        maker = TextMaker(self._early.texts, self._early.targets, vocabulary, in_english, settings.seed)
        feed = self._feed(Labelled.of(phrases, self._task)) + self._greeted_feed(maker)
        if self.learns_dev:
            feed = dataclasses.replace(feed + self._dev_feed, late=len(self._dev_feed))
        objective = Objective(self._logits, self._judge, self._judge_as_shipped)
        if not self._task.multi_label:  # With several labels, each row already teaches most of them what is not theirs.
            count = math.ceil(_NEGATIVES_A_ROW * settings.batch_size)
            total = min(count * feed.steps(settings.batch_size) * settings.epochs, _MOST_NEGATIVES)
            feed = dataclasses.replace(feed, extra=self._negatives(maker, total), extra_count=count)
            objective = dataclasses.replace(objective, losses=functools.partial(losses_with_none, self._task))
        goes_on = self._split.learns_test or bool(settings.teacher)
        self._fitting = Fitting(self._model, objective, feed, settings, settings.time_budget, goes_on)
        history = self._fitting.fit(self._dev_feed, self._progress)
        if len(history) <= feed.early_epochs(settings.epochs):  # Time ran out before the development rows joined in.
            self.learns_dev, self._learned = False, self._early
        return history

    def add_linear_and_calibrate(self) -> tuple[dict[str, np.ndarray], float | None]:
        """Returns the answers that the development rows got while held out, and the linear models' accuracy."""
        model, dev, parts = self._with_final_classes(), self._split.dev, dict[str, Any]()
        scores = [*self._dev_logits]
        trainers: list[LinearTrainer | AncestorTrainer] = [self._linear(model)] if self._settings.ngrams else []
        if model.conceptualizer.concept_count:
            reader = name_reader(model, lambda names: self._encoder.vectors(self._encoder.rows(names)))
            self._ancestors = AncestorTrainer(model, reader)
            self._ancestors.cross_validate(self._folded, self._untuned)
            trainers.append(self._ancestors)
        for trainer in trainers:
            parts |= trainer.fit(self._early)
            scores.append(trainer.scores(dev.texts))
            parts |= trainer.fit(self._learned) if self.learns_dev else {}
        linear_accuracy, scales = None, [1.0] * len(scores)
        if self._settings.ngrams:
            truth, linear = self._task.truth(dev), np.stack(scores[1:])
            parts["lighter_factors"] = factors = fit_factors(truth, linear, model.multi_label)[0].tolist()
            linear_accuracy = self._task.metrics(truth, special.expit(np.tensordot(factors, linear, 1)))["accuracy"]
            if not is_english(self._settings.language):
                # Scaling the scores, unlike expecting a large factor, lets a few texts still overrule them.
                scales[1] = _FOREIGN_LINEAR_SCALE
            elif not _needs_ngrams(truth, np.stack(scores), model.multi_label):
                parts["blends_ngrams"] = False
                del scores[1], scales[1]
        self.scored, informed = model.replace(**parts), np.array([bool(text.strip()) for text in dev.texts])
        stacked = np.stack(scores).astype(np.float32)
        calibrate(self.scored, dev, stacked, informed, scales)
        self.scored = self.scored.replace(none_logit=none_logit(self.scored.pooling_logits(stacked).numpy()))
        return answers_of(self.scored, stacked, informed), linear_accuracy

    def learn_from(self, taught: TeacherAnswers) -> None:
        """Learns a teacher's answers to the texts without labels. The development rows were answered before this."""
        texts, answers = taught.examples.texts[len(self._early) :], taught.answers[len(self._early) :]
        if not texts:
            return
        sharp = answers**_SHARPNESS
        targets = sharp / (sharp + (1 - answers) ** _SHARPNESS) if self._task.multi_label else normalize(sharp, "l1")
        lessons = self._feed(Labelled(texts, targets, np.ones(len(texts), np.float32), ()))
        # A few texts are not taught, to show how sure the model is of new ones.
        untaught = min(max(len(texts) // 10, _FEWEST_UNTAUGHT_ROWS), _UNTAUGHT_ROWS, len(texts) // 2)
        unseen, chosen = np.split(np.random.default_rng(0).permutation(len(texts)), [untaught])
        model, sample = self.scored, lessons.take(unseen).rows
        before = [model.cosines(self._encoder.vectors(sample)).numpy()] if sample else []
        passes = min(_TAUGHT_PASSES, max(int(CHARACTER_BUDGET / sum(map(len, texts))), 1))
        self._fitting.learn_more(
            lessons.take(chosen), passes, passes * min(len(self._learned), len(chosen)), _TAUGHT_RATE
        )
        model.cosines.set_weights(self._model.cosines.get_weights())
        if before:  # The thresholds rest on the answers from before, so the lessons must not make the model any surer.
            factors, after = model.calibration.factors.numpy(), model.cosines(self._encoder.vectors(sample)).numpy()
            model.calibration.factors.assign(
                [as_sure_as(factors[0] * before[0], after, model.multi_label), *factors[1:]]
            )

    def without_sources(self, texts: Sequence[str]) -> dict[int, np.ndarray]:
        assert self._ancestors is not None
        factor = self.scored.calibration.factors.numpy()[-1]
        return {number: factor * change for number, change in self._ancestors.changes_without(texts).items()}

    def learn_rest(self) -> TunedClassifier:
        rest = Labelled.of(self._split.rest(self.learns_dev), self._task, self._settings.class_weights)
        if not rest:
            return self.scored
        self._fitting.catch_up(self._feed(rest))
        everything = self._learned + rest
        model = building.with_words_of(self._with_final_classes(), everything.counted)
        parts = self._linear(model).fit(everything) if self._settings.ngrams else {}
        parts |= self._ancestors.fit(everything) if self._ancestors else {}
        calibrated = {name: getattr(self.scored, name) for name in ("lighter_factors", "blends_ngrams", "none_logit")}
        model = model.replace(**parts, **calibrated)
        model.calibration.set_weights(self.scored.calibration.get_weights())
        return model

    def _feed(self, rows: Labelled) -> Feed:
        return Feed(self._encoder.rows(rows.texts), rows.targets, rows.weights, self._encoder.stack)

    def _greeted_feed(self, maker: TextMaker) -> Feed:
        """The early rows, some of them with a greeting."""
        greeted = {at: new for at, text in enumerate(self._early.texts) if (new := maker.greeted(text)) != text}
        rows = dict(zip(greeted, self._encoder.rows(list(greeted.values())), strict=True))
        return dataclasses.replace(
            self._early_feed, rows=[rows.get(at, row) for at, row in enumerate(self._early_feed.rows)]
        )

    def _negatives(self, maker: TextMaker, count: int) -> Feed:
        # A chatbot may have a class for greetings or thanks, which then fits them as well as it fits its own examples.
        logits = self._model.cosines(self._encoder.vectors(self._encoder.rows(maker.pleasantries()))).numpy()
        texts = maker.negatives(count, logits.max(axis=1) > self._usual_logit)
        targets = np.zeros((count, len(self._task.labels)), np.float32)
        return self._feed(Labelled(texts, targets, np.full(count, _NEGATIVE_WEIGHT, np.float32), ()))

    def _logits(self, features: Tensors, training: bool) -> tf.Tensor:
        return self._encoder.logits(features)

    def _linear(self, model: TunedClassifier) -> LinearTrainer:
        return LinearTrainer(model.conceptualizer, model.multi_label, self._settings.typos, beside_encoder=True)

    def _with_final_classes(self) -> TunedClassifier:
        if self._is_refined:
            self._model.cosines.class_vectors.assign(self._refined_classes())
        return self._model

    def _judge(self, truth: np.ndarray, logits: np.ndarray) -> Epoch:
        self._dev_logits = [logits]
        self._progress.save("held_out", self._dev_logits, self._is_refined)
        return judge_classes(self._task, truth, logits)

    def _judge_as_shipped(self, truth: np.ndarray) -> Epoch:
        """These answers set the calibration and the thresholds, so they come from the weights of the file."""
        logits = self._encoder.rounded_logits(self._dev_feed.rows)
        return (self._judge_unlabelled if self._unlabelled else self._judge)(truth, logits)

    def _judge_unlabelled(self, truth: np.ndarray, logits: np.ndarray) -> Epoch:
        """Tries moving the classes towards the unlabelled texts, and keeps that if the development rows gain."""
        cosines = self._model.cosines
        shift = self._refined_classes() - normalize(cosines.class_vectors.numpy())
        moved = logits + cosines.scale * cosines.centred(self._encoder.vectors(self._dev_feed.rows)).numpy() @ shift.T
        before, after = (judge_classes(self._task, truth, each) for each in (logits, moved))
        self._is_refined = bool(after["loss"] < before["loss"] and after["accuracy"] >= before["accuracy"])
        _LOG.info(
            "The unlabelled texts take the development loss from %.3f to %.3f and accuracy from %.3f to %.3f, so %s.",
            *(each[name] for name in ("loss", "accuracy") for each in (before, after)),
            "they are kept" if self._is_refined else "they are left out",
        )
        return self._judge(truth, moved if self._is_refined else logits)

    def _refined_classes(self) -> np.ndarray:
        cosines = self._model.cosines
        vectors = cosines.centred(self._encoder.vectors(self._unlabelled)).numpy()
        return refined(cosines.class_vectors.numpy(), vectors, cosines.scale)
