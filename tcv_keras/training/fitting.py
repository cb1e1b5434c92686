"""The training loop. It is not `Model.fit`, which in Keras 3 fails with several workers."""

import dataclasses
import hashlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.data.pipelines import Batches, Tensors
from tcv_keras.errors import InputError
from tcv_keras.plan import Recipe
from tcv_keras.training import devices
from tcv_keras.training.progress import Epoch, TrainingProgress
from tcv_keras.training.schedule import Pace, build_optimizer, rate_share

_LOG = logging.getLogger(__name__)
# Catching up takes these shares of the peak learning rate and of a time budget.
_CATCH_UP_RATE, _CATCH_UP_TIME = 0.5, 0.2
_OLD_PER_NEW = 2.0


@dataclasses.dataclass(frozen=True)
class Objective:
    """`logits` maps features and a training flag to logits; `losses` maps targets and logits to one loss each.

    `judge` maps development targets and logits to metrics, of which the lowest `loss` picks the epoch. With
    `judged_epochs`, it is asked after only that many epochs, and the last epoch is kept. `last_judge`
    then takes its place the last time.
    `pretrained` variables learn at the recipe's `encoder_rate`.
    """

    logits: Callable[[Tensors, bool], tf.Tensor]
    losses: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    judge: Callable[[np.ndarray, np.ndarray], Epoch]
    pretrained: Sequence[keras.Variable] = ()
    judged_epochs: int | None = None
    last_judge: Callable[[np.ndarray, np.ndarray], Epoch] | None = None


class Fitting:
    """Fits a model's trainable variables. `signature` describes a batch, and `recipe` comes from `resolve`.

    With `catches_up`, a time budget leaves room for `catch_up`.
    """

    def __init__(
        self, model: keras.Model, objective: Objective, signature: tuple, recipe: Recipe, catches_up: bool = False
    ) -> None:
        self._objective, self._signature, self._recipe = objective, signature, recipe
        self._variables = model.trainable_variables
        self._step, slots = _training_step(objective, self._variables, recipe, signature)
        # Dropout's generators are state too: with them a resumed run ends as an unbroken one would.
        generators = [variable for variable in model.variables if "seed_generator" in variable.path]
        self._state = [*self._variables, *slots, *generators]
        self._catch_up_seconds = _CATCH_UP_TIME * recipe.time_budget if catches_up else 0.0
        self._kept_epochs = 0

    def fit(self, train: Batches, dev: Batches, progress: TrainingProgress) -> list[Epoch]:
        """Trains until development loss stops falling, and leaves the best weights in the model.

        It resumes from the progress's last epoch.
        """
        objective, recipe = self._objective, self._recipe
        epochs, steps = recipe.epochs, train.steps(recipe.batch_size)
        predict = tf.function(lambda features: objective.logits(features, False), self._signature[:1], autograph=False)
        history: list[Epoch] = []
        best: list[np.ndarray] = []  # It stays empty where the last epoch is kept.
        if saved := progress.load("fit"):
            arrays, history = saved
            best = arrays[len(self._state) :]
            _assign(self._state, arrays[: len(self._state)])
            _LOG.info("Resuming after epoch %d.", len(history))

        def has_stalled() -> bool:
            return not objective.judged_epochs and len(history) - _best_epoch(history, dev) >= recipe.patience

        batches = iter(train.epochs(recipe.batch_size, recipe.seed, first=len(history)))
        budget = recipe.time_budget - self._catch_up_seconds
        with Pace(steps * epochs, steps * len(history), budget, progress.started) as pace:
            while len(history) < epochs and not has_stalled() and not pace.is_over:
                history.append({"train_loss": self._take_steps(itertools.islice(batches, steps), pace)})
                if len(history) <= (objective.judged_epochs or epochs):
                    answers = ((targets, predict(features)) for features, targets, _ in dev.batches(64))
                    is_last = len(history) == objective.judged_epochs
                    judge = objective.last_judge if is_last and objective.last_judge else objective.judge
                    judged = judge(*map(np.concatenate, zip(*answers, strict=True)))
                    history[-1] |= {f"dev_{name}": value for name, value in judged.items()}
                if not objective.judged_epochs and _best_epoch(history, dev) == len(history):
                    best = [variable.numpy() for variable in self._variables]
                if progress.folder:
                    progress.save("fit", [*(variable.numpy() for variable in self._state), *best], history)
                progress.on_epoch(len(history), epochs, history[-1])
        if best:
            _assign(self._variables, best)
        self._kept_epochs = _best_epoch(history, dev) if best else len(history)
        if devices.join().workers > 1:
            weights = b"".join(variable.numpy().tobytes() for variable in self._variables)
            _LOG.info("Checksum of the weights: %s", hashlib.sha256(weights).hexdigest())
        return history

    def catch_up(self, feed: Callable[[np.ndarray], Batches], old_rows: int, all_rows: int) -> None:
        """After `fit`, learns the rows that follow the `old_rows`. `feed` makes batches of the rows with some numbers.

        Each new row comes up as often as an old one has. Old rows are mixed in, so that they are not forgotten.
        """
        recipe, rng = self._recipe, np.random.default_rng(self._recipe.seed)
        new = np.tile(np.arange(old_rows, all_rows), self._kept_epochs)
        old = np.resize(rng.permutation(old_rows), min(int(_OLD_PER_NEW * len(new)), old_rows * self._kept_epochs))
        train = feed(np.concatenate([old, new]))
        steps = train.steps(recipe.batch_size)
        with Pace(steps, 0, self._catch_up_seconds, time.monotonic()) as pace:
            self._take_steps(
                itertools.islice(train.epochs(recipe.batch_size, recipe.seed), steps), pace, _CATCH_UP_RATE
            )

    def _take_steps(self, batches: Iterable[tuple], pace: Pace, peak_share: float = 1.0) -> float:
        """Returns the mean loss. The learning rate peaks at `peak_share` of the recipe's."""
        total, rows = 0.0, 0
        for batch in batches:
            total += float(self._step(peak_share * rate_share(self._recipe, pace.done, pace.steps), *batch))
            rows += len(batch[-1])
            pace.advance()
            if pace.is_over:
                break
        if not math.isfinite(total):
            raise InputError("Training diverged. Lower --learning_rate.")
        return total / rows


def _training_step(
    objective: Objective, variables: list[keras.Variable], recipe: Recipe, signature: tuple
) -> tuple[Callable[..., tf.Tensor], list[keras.Variable]]:
    """A function from a share of the learning rate and a batch to its total loss, and the optimizers' variables."""
    strategy, pretrained = devices.join().strategy, set(map(id, objective.pretrained))
    groups = [
        (build_optimizer(recipe.optimizer, group), rate, group)
        for rate, slow in ((recipe.learning_rate, False), (recipe.encoder_rate, True))
        if (group := [variable for variable in variables if (id(variable) in pretrained) == slow])
    ]

    def replica_step(*batch: Any) -> tuple[tf.Tensor, list]:
        features, targets, weights = _own_rows(*batch) if strategy.num_replicas_in_sync > 1 else batch
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(objective.losses(targets, objective.logits(features, True)) * weights)
            loss = total / recipe.batch_size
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
    """This replica's share of a batch. Where the rows run out it repeats one, with no weight, so is never empty."""
    context, count = tf.distribute.get_replica_context(), tf.size(weights)
    replicas = context.num_replicas_in_sync
    rows = tf.range(0, count, replicas) + context.replica_id_in_sync_group
    features, targets, weights = tf.nest.map_structure(
        lambda values: tf.gather(values, rows % count), (features, targets, weights)
    )
    return features, targets, weights * tf.cast(rows < count, tf.float32)


def _best_epoch(history: list[Epoch], dev: Batches) -> int:
    """The last epoch whose loss is within about half a standard error of the lowest, counting from 1.

    On a few dozen development texts, the lowest itself is mostly luck.
    """
    losses = np.array([epoch["dev_loss"] for epoch in history])
    good_enough = losses.min(initial=np.inf) * (1 + len(dev.lengths) ** -0.5)
    return int(np.flatnonzero(losses <= good_enough).max(initial=-1)) + 1


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
