"""What a teacher hands its student."""

import dataclasses

import numpy as np

from tcv_keras.data.examples import Examples

_TEACHER_SHARE = 0.5  # Of the target of a row that has a true answer too.


@dataclasses.dataclass(frozen=True)
class TeacherAnswers:
    """The training rows and then further ones, with the teacher's probabilities or score for each."""

    examples: Examples
    answers: np.ndarray
    unlabelled: list[str]  # The further texts that people wrote. The others are altered copies.

    def targets(self, truth: np.ndarray) -> np.ndarray:
        """The answers, moved towards the `truth` of the training rows."""
        mixed = _TEACHER_SHARE * self.answers[: len(truth)] + (1 - _TEACHER_SHARE) * truth
        return np.concatenate([mixed, self.answers[len(truth) :]]).astype(np.float32)
