from collections.abc import Iterator
from typing import ClassVar

from tcv_keras.data.builders.benchmark import Benchmark, Row
from tcv_keras.data.builders.legacy_text import read_lines

_LABEL_OF_CODE = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}


class TrecQuestions(Benchmark):
    """Questions in six coarse classes, by the kind of answer they ask for (Li and Roth 2002)."""

    TASK = "trec"
    SIZES: ClassVar = {"train": 5_452, "test": 500}
    UNIT = "questions"
    LABELS = tuple(_LABEL_OF_CODE.values())

    def rows(self, split: str) -> Iterator[Row]:
        for line in read_lines(self.files[split]):
            codes, question = line.split(maxsplit=1)  # COARSE:fine question
            yield {"text": question, "label": _LABEL_OF_CODE[codes.partition(":")[0]]}
