"""How far training has come, by its steps or by its time budget, and how long it still has to go."""

import logging
import time
from typing import Self

from tqdm import tqdm

from tcv_keras.training import devices

_LOG = logging.getLogger(__name__)
_REPORT_SECONDS = 30  # Between log lines, where there is no terminal for a bar.


class Pace:
    """`done` counts steps. Where the `budget` of seconds since `started` runs out sooner, it follows the clock.

    The learning rate follows `done`, so a run that is short of time still ends on small steps.
    """

    def __init__(self, steps: int, first: int, budget: float, started: float) -> None:
        self.done: float = first
        self.steps, self._first, self._taken = steps, first, first
        self._deadline = started + budget if budget else None
        self._began = self._reported = 0.0
        form = "{l_bar}{bar}| {remaining} left"
        self._bar = tqdm(total=steps, initial=first, desc="Training", bar_format=form, leave=False, disable=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self.is_over and self._taken < self.steps:
            _LOG.info("--time_budget ended training after %d of %d steps.", self._taken, self.steps)

    @property
    def is_over(self) -> bool:
        return self.done >= self.steps

    def advance(self) -> None:
        now = time.monotonic()
        if self._taken == self._first:  # The first step is mostly tracing, which says nothing about the others.
            self._began = self._reported = now
        self._taken += 1
        self.done = self._taken
        if self._deadline is not None:
            share = 1.0 if now >= self._deadline else (now - self._began) / (self._deadline - self._began)
            share = float(devices.join().from_chief(str(share).encode()))  # All workers must take the same steps.
            self.done = max(self.done, self._first + share * (self.steps - self._first))
        self._bar.update(int(self.done) - self._bar.n)
        if self._bar.disable and now - self._reported >= _REPORT_SECONDS and not self.is_over:
            left = (now - self._began) * (self.steps - self.done) / (self.done - self._first)
            _LOG.info("About %s of training is left.", tqdm.format_interval(left))
            self._reported = now
