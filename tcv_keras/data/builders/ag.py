import csv
import html
import re
from collections.abc import Iterator
from typing import ClassVar

from tcv_keras.data.builders.benchmark import Benchmark, Row

_LABEL_OF_CODE = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
# Most entities in the source have a space for their ampersand: "US #39;s", "AT amp;T".
_ENTITY = re.compile(r"(?:^|[ &])(#\d+|amp|apos|gt|lt|nbsp|quot);")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|cite)>", re.IGNORECASE)


class AgNewsTitles(Benchmark):
    """News titles on four topics, without their descriptions (Gulli; Zhang, Zhao and LeCun 2015)."""

    TASK = "ag"
    SIZES: ClassVar = {"train": 120_000, "test": 7_600}
    UNIT = "titles"
    LABELS = tuple(_LABEL_OF_CODE.values())

    def rows(self, split: str) -> Iterator[Row]:
        with self.files[split].open(encoding="utf-8-sig", newline="") as stream:
            for code, title, *_ in filter(None, csv.reader(stream)):
                yield {"text": repair_title(title), "label": _LABEL_OF_CODE[code]}


def repair_title(title: str) -> str:
    """Undoes the source's broken entities, markup and backslashes."""
    title = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), title)
    title = _TAG.sub("", title).replace("\\$", "$").replace("\\", " ")
    return " ".join(title.split())
