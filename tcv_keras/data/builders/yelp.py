import csv
from collections.abc import Iterator
from typing import ClassVar

from tcv_keras.data.builders.benchmark import Benchmark, Row

_LABEL_OF_CODE = {stars: stars for stars in "12345"}


class YelpStars(Benchmark):
    """Reviews of businesses with one to five stars: Yelp Review Full (Zhang, Zhao and LeCun 2015)."""

    TASK = "yelp"
    SIZES: ClassVar = {"train": 650_000, "test": 50_000}
    UNIT = "reviews"
    LABELS = tuple(_LABEL_OF_CODE.values())

    def rows(self, split: str) -> Iterator[Row]:
        with self.files[split].open(encoding="utf-8-sig", newline="") as stream:
            for code, review in filter(None, csv.reader(stream)):
                text = review.replace("\\n", "\n").replace('\\"', '"')
                yield {"text": text, "label": _LABEL_OF_CODE[code]}
