"""A TensorFlow Datasets builder for each benchmark."""

import csv
import dataclasses
import html
import itertools
import json
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from tcv_keras.data.builder import Benchmark, Row
from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.user_files import Columns, read_dataset
from tcv_keras.files import catalogue, downloads

# NLTK converted MR as Latin-1, which turned Windows-1252's dashes and quotes into control characters,
# and it blanked 0x85. Reading the original the same way, then repairing both, treats the copies alike.
_REPAIRS = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)} | {0x85: " "}

_TREC_LABELS = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}

_AG_LABELS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
# Most entities in the source have a space for their ampersand: "US #39;s", "AT amp;T".
_ENTITY = re.compile(r"(?:^|[ &])(#\d+|amp|apos|gt|lt|nbsp|quot);")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|cite)>", re.IGNORECASE)

_REVIEW_PATH = re.compile(r"/(?P<label>neg|pos)/(?P<id>\d+)_\d+\.txt$")
_LABEL_OF_FOLDER = {"neg": "negative", "pos": "positive"}

_YELP_STARS = {stars: stars for stars in "12345"}

# Ohsumed's folders C01 to C23 are these branches of MeSH, in this order.
_DISEASES = (
    "Bacterial Infections and Mycoses",
    "Virus Diseases",
    "Parasitic Diseases",
    "Neoplasms",
    "Musculoskeletal Diseases",
    "Digestive System Diseases",
    "Stomatognathic Diseases",
    "Respiratory Tract Diseases",
    "Otorhinolaryngologic Diseases",
    "Nervous System Diseases",
    "Eye Diseases",
    "Male Urogenital Diseases",
    "Female Urogenital Diseases and Pregnancy Complications",
    "Cardiovascular Diseases",
    "Hemic and Lymphatic Diseases",
    "Congenital, Hereditary, and Neonatal Diseases and Abnormalities",
    "Skin and Connective Tissue Diseases",
    "Nutritional and Metabolic Diseases",
    "Endocrine System Diseases",
    "Immune System Diseases",
    "Disorders of Environmental Origin",
    "Animal Diseases",
    "Pathological Conditions, Signs and Symptoms",
)


def read_lines(path: Path) -> list[str]:
    """Returns the lines that are not blank, stripped."""
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    lines = (line.strip() for line in text.translate(_REPAIRS).split("\n"))
    return [line for line in lines if line]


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


class TrecQuestions(Benchmark):
    """Questions in six coarse classes, by the kind of answer they ask for (Li and Roth 2002)."""

    TASK = "trec"
    SIZES: ClassVar = {"train": 5_452, "test": 500}
    UNIT = "questions"
    LABELS = tuple(_TREC_LABELS.values())

    def rows(self, split: str) -> Iterator[Row]:
        for line in read_lines(self.files[split]):
            codes, question = line.split(maxsplit=1)  # A line reads "COARSE:fine question".
            yield {"text": question, "label": _TREC_LABELS[codes.partition(":")[0]]}


class AgNewsTitles(Benchmark):
    """News titles on four topics, without their descriptions (Gulli; Zhang, Zhao and LeCun 2015)."""

    TASK = "ag"
    SIZES: ClassVar = {"train": 120_000, "test": 7_600}
    UNIT = "titles"
    LABELS = tuple(_AG_LABELS.values())

    def rows(self, split: str) -> Iterator[Row]:
        with self.files[split].open(encoding="utf-8-sig", newline="") as stream:
            for code, title, *_ in filter(None, csv.reader(stream)):
                yield {"text": repair_title(title), "label": _AG_LABELS[code]}


def repair_title(title: str) -> str:
    """Undoes the source's broken entities, markup and backslashes."""
    title = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]};"), title)
    title = _TAG.sub("", title).replace("\\$", "$").replace("\\", " ")
    return " ".join(title.split())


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


class ImdbPolarity(Benchmark):
    """Whole film reviews, negative or positive (Maas et al. 2011)."""

    TASK = "imdb"
    SIZES: ClassVar = {"train": 25_000, "test": 25_000}
    UNIT = "reviews"
    LABELS = tuple(_LABEL_OF_FOLDER.values())

    def rows(self, split: str) -> Iterator[Row]:
        # The files are sorted, because the order of an archive's members depends on who packed it.
        reviews = sorted(
            (match["label"], int(match["id"]), content)
            for name, content in _files(self.files["reviews"], split)
            if (match := _REVIEW_PATH.search(name))
        )
        for folder, _, content in reviews:
            yield {"text": content.decode().replace("<br />", "\n"), "label": _LABEL_OF_FOLDER[folder]}


def _files(source: Path, split: str) -> Iterator[tuple[str, bytes]]:
    """Yields the name and content of a split's files, from the archive or from an unpacked copy."""
    if source.is_dir():
        yield from ((path.as_posix(), path.read_bytes()) for path in source.glob(f"{split}/*/*.txt"))
        return
    with tarfile.open(source) as archive:
        for member in archive:
            if f"/{split}/" in member.name and (stream := archive.extractfile(member)):
                yield member.name, stream.read()


class YelpStars(Benchmark):
    """Reviews of businesses with one to five stars: Yelp Review Full (Zhang, Zhao and LeCun 2015)."""

    TASK = "yelp"
    SIZES: ClassVar = {"train": 650_000, "test": 50_000}
    UNIT = "reviews"
    LABELS = tuple(_YELP_STARS.values())

    def rows(self, split: str) -> Iterator[Row]:
        with self.files[split].open(encoding="utf-8-sig", newline="") as stream:
            for code, review in filter(None, csv.reader(stream)):
                text = review.replace("\\n", "\n").replace('\\"', '"')
                yield {"text": text, "label": _YELP_STARS[code]}


class _NamedClasses(Benchmark):
    """A benchmark whose files name its classes. Besides its original form, it reads tables of text and label."""

    def texts_and_labels(self, split: str) -> Iterator[Sequence[str]]:
        with self.files[split].open(encoding="utf-8-sig", newline="") as stream:
            yield from itertools.islice(filter(None, csv.reader(stream)), 1, None)

    def rows(self, split: str) -> Iterator[Row]:
        # Sorting lets a seed draw the same texts from every copy, in whatever order that has them.
        for label, text in sorted((label, " ".join(text.split())) for text, label in self.texts_and_labels(split)):
            yield {"text": text, "label": label}

    def row_features(self) -> dict[str, Any]:
        return {"text": tfds.features.Text(), "label": tfds.features.Text()}

    def to_examples(self, columns: Mapping[str, list[Any]]) -> Examples:
        return Examples(columns["text"], [(label,) for label in columns["label"]])


class BankMessages(_NamedClasses):
    """Customers' messages to a bank, in 77 classes: Banking77 (Casanueva et al. 2020)."""

    TASK = "banking77"
    SIZES: ClassVar = {"train": 10_003, "test": 3_080}
    UNIT = "messages"


class AssistantRequests(_NamedClasses):
    """Requests to an assistant in 150 classes, without those of no class: CLINC150 (Larson et al. 2019)."""

    TASK = "clinc150"
    SIZES: ClassVar = {"train": 15_000, "dev": 3_000, "test": 4_500}
    UNIT = "requests"

    def texts_and_labels(self, split: str) -> Iterator[Sequence[str]]:
        if self.files[split].suffix == ".csv":
            return super().texts_and_labels(split)
        return iter(json.loads(self.files[split].read_bytes())["val" if split == "dev" else split])


class MedicalTitles(_NamedClasses):
    """Titles of papers on 23 kinds of disease: Ohsumed (Hersh et al. 1994), as split by Yao et al. (2019)."""

    TASK = "ohsumed"
    SIZES: ClassVar = {"train": 3_357, "test": 4_043}
    UNIT = "titles"

    def texts_and_labels(self, split: str) -> Iterator[Sequence[str]]:
        if self.files[split].is_file():
            return super().texts_and_labels(split)
        papers = self.files[split].glob("C[0-9][0-9]/[0-9]*")
        return ((read_lines(paper)[0], _DISEASES[int(paper.parent.name[1:]) - 1]) for paper in papers)


def load_yelp_stand_in(data_dir: Path | None) -> Dataset | None:
    """Reads the largest .csv or .train.ss file in `<data_dir>/yelp/`, unless the benchmark itself is there."""
    if data_dir is None or downloads.find_in_data_dir(catalogue.YELP, data_dir):
        return None
    folder = data_dir / catalogue.YELP.folder
    sources = sorted([*folder.glob("*.train.ss"), *folder.glob("*.csv")])
    if not sources:
        return None
    source = max(sources, key=lambda path: path.stat().st_size)
    is_export = source.suffix == ".csv"
    dataset = read_dataset(str(source), None, Columns(text="text", label="stars") if is_export else Columns())
    papers_set = None if is_export else re.match(r"yelp-201[345]", source.name)
    note = (
        f"These reviews come from {source.name}, which is not the Yelp Review Full benchmark, "
        "so figures are not comparable with those published for it."
    )
    name = papers_set[0] if papers_set else "yelp-sample"
    return dataclasses.replace(dataset, name=name, notes=(note, *dataset.notes), grows=is_export)
