from collections.abc import Iterator
from typing import ClassVar

from tcv_keras.data.builders.benchmark import Benchmark, Row
from tcv_keras.data.builders.legacy_text import read_lines


class MovieReviewSentences(Benchmark):
    """Sentences from film reviews, negative or positive, with no official split (Pang and Lee 2005)."""

    TASK = "mr"
    SIZES: ClassVar = {"train": 10_662}
    UNIT = "sentences"
    LABELS = ("negative", "positive")

    def rows(self, split: str) -> Iterator[Row]:
        for label in self.LABELS:
            for line in read_lines(self.files[label]):
                yield {"text": line, "label": label}
