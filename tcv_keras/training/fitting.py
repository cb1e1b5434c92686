"""The training loop. It is not `Model.fit`, which in Keras 3 fails with several workers."""

import dataclasses
import functools
import hashlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.errors import InputError, option
from tcv_keras.models.base import Tensors, TextModel
from tcv_keras.plan.settings import EarlyStopping, Encoding, Supervised
from tcv_keras.training import devices
from tcv_keras.training.batches import Feed
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.schedule import Pace, build_optimizer, rate_share

_LOG = logging.getLogger(__name__)
_CATCH_UP_RATE, _CATCH_UP_TIME = 0.5, 0.2  # Catching up takes these shares of the learning rate and of a time budget.
_OLD_ROWS_PER_NEW = 2
# An encoder's checkpoint is large, so some epochs go without one, and saving takes only this share of the time.
_SAVING_SHARE, _QUICK_SAVE_SECONDS = 0.01, 0.25

Judge = Callable[[np.ndarray, np.ndarray], Epoch]


@dataclasses.dataclass(frozen=True)
class Objective:
    """What a model is trained for.

    Args:
        logits: Maps a batch's features, and whether it is training, to logits.
        judge: Maps the development targets and logits to metrics, of which the lowest `loss` picks the epoch.
        last_judge: Takes the place of `judge` just before the late rows of a `Feed` join in, or time runs out.
            It is given the targets alone.
        losses: Maps targets and logits to a loss for each row, in place of the task's own.
    """

    logits: Callable[[Tensors, bool], tf.Tensor]
    judge: Judge
    last_judge: Callable[[np.ndarray], Epoch] | None = None
    losses: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None


class Fitting:
    """Fits a model's trainable variables to the rows of `train`. Settings with a `patience` stop early.

    With `catches_up`, a `time_budget` leaves room for `catch_up`.
    """

    def __init__(
        self,
        model: TextModel,
        objective: Objective,
        train: Feed,
        settings: Supervised,
        time_budget: float = 0.0,
        catches_up: bool = False,
    ) -> None:
        self._objective, self._train, self._settings = objective, train, settings
        self._variables, self._signature = model.trainable_variables, train.signature()
        self._step, slots = _training_step(model, objective, settings, self._signature)
        # Dropout's generators are state too: with them a resumed run ends as an unbroken one would.
        generators = [variable for variable in model.variables if "seed_generator" in variable.path]
        self._state = [*self._variables, *slots, *generators]
        self._catch_up_seconds = _CATCH_UP_TIME * time_budget if catches_up else 0.0
        self._fit_seconds = time_budget - self._catch_up_seconds
        self._kept_epochs, self._encoder = 0, model.encoder

    def fit(self, dev: Feed, progress: TrainingProgress) -> list[Epoch]:
        """Trains from the last epoch that `progress` has saved, and leaves the best weights in the model."""
        train, settings = self._train, self._settings
        patience = settings.patience if isinstance(settings, EarlyStopping) else None
        epochs, steps = settings.epochs, train.steps(settings.batch_size)
        history: list[Epoch] = []
        best: list[np.ndarray] = []  # The best epoch's weights are kept only if training can stop early.
        if saved := progress.load("fit"):
            arrays, history = saved
            best = arrays[len(self._state) :]
            _assign(self._state, arrays[: len(self._state)])
            _LOG.info("Resuming after epoch %d.", len(history))

        def has_stalled() -> bool:
            return patience is not None and len(history) - _best_epoch(history, len(dev)) >= patience

        batches, next_save = train.shuffled(settings.batch_size, settings.seed, epochs, first=len(history)), 0.0
        with Pace(steps * epochs, steps * len(history), self._fit_seconds, progress.started) as pace:
            while len(history) < epochs and not has_stalled() and not pace.is_over:
                history.append({"train_loss": self._take_steps(itertools.islice(batches, steps), pace)})
                if len(history) <= train.early_epochs(epochs):
                    history[-1] |= self._judge(dev, is_last=pace.is_over or len(history) == train.early_epochs(epochs))
                if patience is not None and _best_epoch(history, len(dev)) == len(history):
                    best = [variable.numpy() for variable in self._variables]
                if progress.folder and time.monotonic() >= next_save:
                    start = time.monotonic()
                    progress.save("fit", [*(variable.numpy() for variable in self._state), *best], history)
                    spent = time.monotonic() - start
                    next_save = start + spent / _SAVING_SHARE * (spent > _QUICK_SAVE_SECONDS)
                progress.on_epoch(len(history), epochs, history[-1])
        if best:
            _assign(self._variables, best)
        self._round_encoder()
        self._kept_epochs = _best_epoch(history, len(dev)) if best else len(history)
        if devices.join().workers > 1:
            weights = b"".join(variable.numpy().tobytes() for variable in self._variables)
            _LOG.info("Checksum of the weights: %s", hashlib.sha256(weights).hexdigest())
        return history

    def catch_up(self, new: Feed) -> None:
        """After `fit`, learns each `new` row as often as it has the others. Some of those are mixed in again."""
        repeats = min(_OLD_ROWS_PER_NEW * len(new), len(self._train)) * self._kept_epochs
        self.learn_more(new, self._kept_epochs, repeats, _CATCH_UP_RATE)

    def learn_more(self, new: Feed, passes: int, repeats: int, peak_share: float) -> None:
        """After `fit`, takes so many `passes` over the `new` rows, mixed with `repeats` of the former ones."""
        settings, old_count = self._settings, len(self._train)
        new_rows = np.tile(old_count + np.arange(len(new)), passes)
        old_rows = np.resize(np.random.default_rng(settings.seed).permutation(old_count), repeats)
        mixed = (self._train + new).take(np.concatenate([old_rows, new_rows]))
        with Pace(mixed.steps(settings.batch_size), 0, self._catch_up_seconds, time.monotonic()) as pace:
            self._take_steps(mixed.shuffled(settings.batch_size, settings.seed, epochs=1), pace, peak_share)
        self._round_encoder()

    def _round_encoder(self) -> None:
        if self._encoder is not None:
            self._encoder.transformer.round_to_float16()

    def _take_steps(self, batches: Iterable[tuple], pace: Pace, peak_share: float = 1.0) -> float:
        """Returns the mean loss. The learning rate peaks at `peak_share` of the settings' own."""
        total, rows = 0.0, 0
        for batch in batches:
            share = rate_share(pace.done, pace.steps) if self._settings.cosine_decay else 1.0
            total += float(self._step(peak_share * share, *batch))
            rows += len(batch[-1])
            pace.advance()
            if pace.is_over:
                break
        if not math.isfinite(total):
            raise InputError(f"Training diverged. Lower {option('learning_rate')}.")
        return total / rows

    def _judge(self, dev: Feed, is_last: bool) -> Epoch:
        if is_last and self._objective.last_judge:
            metrics = self._objective.last_judge(dev.targets)
        else:
            logits = np.concatenate([self._predict(features) for features, _, _ in dev.in_order(64)])
            metrics = self._objective.judge(dev.targets, logits)
        return {f"dev_{name}": value for name, value in metrics.items()}

    @functools.cached_property
    def _predict(self) -> Callable[[Tensors], tf.Tensor]:
        logits = self._objective.logits
        return tf.function(lambda features: logits(features, False), self._signature[:1], autograph=False)


def _training_step(
    model: TextModel, objective: Objective, settings: Supervised, signature: tuple
) -> tuple[Callable[..., tf.Tensor], list[keras.Variable]]:
    """A function from a share of the learning rate and a batch to its total loss, and the optimizers' variables."""
    strategy, losses = devices.join().strategy, objective.losses or model.task.losses
    pretrained = set(map(id, model.encoder.trainable_variables if model.encoder else ()))
    encoder_rate = settings.encoder_rate if isinstance(settings, Encoding) else 0.0
    groups = [
        (build_optimizer(settings.optimizer, group), rate, group)
        for rate, is_pretrained in ((settings.learning_rate, False), (encoder_rate, True))
        if (group := [each for each in model.trainable_variables if (id(each) in pretrained) == is_pretrained])
    ]

    def replica_step(*batch: Any) -> tuple[tf.Tensor, list]:
        features, targets, weights = _own_rows(*batch) if strategy.num_replicas_in_sync > 1 else batch
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(losses(targets, objective.logits(features, True)) * weights)
            loss = total / settings.batch_size
        return total, tape.gradient(loss, [group for *_, group in groups])

    @tf.function(input_signature=[tf.TensorSpec([]), *signature], autograph=False)
    def step(share: tf.Tensor, *batch: Any) -> tf.Tensor:
        total, gradients = strategy.run(replica_step, batch)
        if strategy.num_replicas_in_sync > 1:
            total, gradients = tf.nest.map_structure(
                lambda part: strategy.reduce("SUM", part, None), (total, gradients)
            )
        for (optimizer, rate, group), own in zip(groups, gradients, strict=True):
            optimizer.learning_rate.assign(rate * share)
            optimizer.apply(own, group)
        return total

    return step, [slot for optimizer, *_ in groups for slot in optimizer.variables]


def _own_rows(features: Tensors, targets: tf.Tensor, weights: tf.Tensor) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """This replica's share of a batch. Where the rows run out it repeats one with no weight, so it is never empty."""
    context, count = tf.distribute.get_replica_context(), tf.size(weights)
    replicas = context.num_replicas_in_sync
    rows = tf.range(0, count, replicas) + context.replica_id_in_sync_group
    # The features may be those of paragraphs, each of which names its row as its `text`.
    owners = features.get("text", tf.range(count))
    places = tf.gather(tf.RaggedTensor.from_value_rowids(tf.range(tf.size(owners)), owners, count), rows % count)
    own = tf.nest.map_structure(lambda values: tf.gather(values, places.values), features)
    own |= {"text": places.value_rowids()} if "text" in features else {}
    return own, tf.gather(targets, rows % count), tf.gather(weights, rows % count) * tf.cast(rows < count, tf.float32)


def _best_epoch(history: list[Epoch], dev_rows: int) -> int:
    """The last epoch whose loss is within about half a standard error of the lowest, counting from 1.

    On a few dozen development texts, the lowest itself is mostly luck.
    """
    losses = np.array([epoch["dev_loss"] for epoch in history])
    good_enough = losses.min(initial=np.inf) * (1 + dev_rows**-0.5)
    return int(np.flatnonzero(losses <= good_enough).max(initial=-1)) + 1


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
