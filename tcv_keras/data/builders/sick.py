from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from tcv_keras.data.builders.benchmark import Benchmark, Row
from tcv_keras.data.builders.legacy_text import read_lines
from tcv_keras.data.examples import Examples


class SickRelatedness(Benchmark):
    """Sentence pairs scored from 1 to 5, in the split of SemEval 2014 (Marelli et al. 2014)."""

    TASK = "sick"
    SIZES: ClassVar = {"train": 4_500, "dev": 500, "test": 4_927}
    UNIT = "pairs"

    def rows(self, split: str) -> Iterator[Row]:
        for line in read_lines(self.files[split])[1:]:
            _, text_a, text_b, score, *_ = line.split("\t")
            yield {"text_a": text_a.strip(), "text_b": text_b.strip(), "score": float(score)}

    def row_features(self) -> dict[str, Any]:
        return {"text_a": tfds.features.Text(), "text_b": tfds.features.Text(), "score": np.float32}

    def to_examples(self, columns: Mapping[str, list[Any]]) -> Examples:
        scores = [round(score, 5) for score in columns["score"]]  # 3.3 comes out of 32 bits as 3.29999995.
        return Examples(columns["text_a"], texts_b=columns["text_b"], scores=scores)
