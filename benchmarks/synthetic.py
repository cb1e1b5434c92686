"""Writes synthetic inputs of the TCV paper's size.

taxonomy: a Probase-format file. Instances and concepts follow Zipf's law, an instance's concepts mostly come
from one or two topics, and the commonest names are WordNet's, so that real text finds them.
reviews: a CSV of IMDB's training sentences, drawn at random within a label, in reviews of log-normal length.
texts: the same without the labels.
"""

import csv
import re
from pathlib import Path

import common
import numpy as np
import polars as pl

from tcv_keras.data.tasks import load_task
from tcv_keras.knowledge.sources import load_knowledge_base

_PROBASE = {"rows": 33_000_000, "instances": 12_500_000, "concepts": 5_400_000}
_TOPICS = 2000
_RNG = np.random.default_rng(0)


def zipf(limit: int, size: int, offset: float) -> np.ndarray:
    """Ranks below `limit`, with chances in proportion to 1 / (rank + offset)."""
    return (offset * (1 + limit / offset) ** _RNG.random(size) - offset).astype(np.int64).clip(0, limit - 1)


def names(real: pl.Series, words: pl.Series, count: int) -> pl.Series:
    """Distinct names: the real ones, and then phrases of one to four words."""
    drawn = int(1.5 * count)
    lengths = pl.Series(_RNG.choice([1, 2, 3, 4], drawn, p=[0.05, 0.45, 0.35, 0.15]))
    parts = [pl.when(lengths > place).then(words.gather(zipf(len(words), drawn, 30))) for place in range(4)]
    phrases = pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()
    return pl.concat([real, phrases.rename(real.name)]).unique(maintain_order=True).head(count)


def taxonomy(path: Path, share: float, data_dir: Path | None) -> None:
    rows, instances, concepts = (int(share * size) for size in _PROBASE.values())
    wordnet = load_knowledge_base("wordnet", data_dir)
    real = pl.Series([wordnet.entity_name(entity) for entity in np.argsort(-wordnet.entity_counts)[:-1]])
    invented = _RNG.integers(ord("a"), ord("z") + 1, (int(share * 2e6), 7), np.uint8).view("S7").ravel().astype(str)
    words = pl.concat([real.filter(real.str.contains("^[a-z]{3,}$")), pl.Series(invented)])
    # Each name occurs once, and the remaining rows go to the common ones.
    drawn = int(1.15 * rows)
    instance = np.concatenate([np.arange(instances), zipf(instances, drawn - instances, 300)])
    topic = (instance * 7919 + (_RNG.random(drawn) < 0.25) * 13) % _TOPICS
    on_topic = zipf(concepts // _TOPICS, drawn, 1) * _TOPICS + topic
    concept = np.where(_RNG.random(drawn) < 0.6, on_topic, zipf(concepts, drawn, 10))
    concept[instances : instances + concepts] = np.arange(concepts)
    table = pl.DataFrame({"concept": concept, "instance": instance}).unique(maintain_order=True).head(rows)
    table = table.with_columns(count=_RNG.zipf(2.0, len(table)).clip(1, 40_000)).sort("count", descending=True)
    common.report("taxonomy", rows=len(table), **table.select(pl.all().exclude("count").n_unique()).row(0, named=True))
    table.with_columns(
        concept=names(real.head(20_000), words, concepts).gather(table["concept"]),
        instance=names(real, words, instances).gather(table["instance"]),
    ).write_csv(path, separator="\t", include_header=False, quote_style="never")


def reviews(path: Path, count: int, words: int, labelled: bool, data_dir: Path | None) -> None:
    train = load_task("imdb", data_dir).train
    sentences: dict[str, list[str]] = {}
    for text, (label,) in zip(train.texts, train.labels or (), strict=True):
        sentences.setdefault(label, []).extend(re.split(r"(?<=[.!?])\s+", text))
    mean_words = np.mean([len(sentence.split()) for pool in sentences.values() for sentence in pool])
    lengths = _RNG.lognormal(np.log(words / mean_words) - 0.7**2 / 2, 0.7, count).round().clip(1).astype(int)
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["text", *["label"] * labelled])
        for label, length in zip(_RNG.choice(list(sentences), count), lengths, strict=True):
            pool = sentences[label]
            writer.writerow([" ".join(pool[row] for row in _RNG.integers(len(pool), size=length)), *[label] * labelled])


if __name__ == "__main__":
    options = common.arguments(__doc__, kind="taxonomy", out="synthetic.txt", percent=100, count=1_400_000, words=150)
    if options.kind == "taxonomy":
        taxonomy(Path(options.out), options.percent / 100, options.data_dir)
    else:
        reviews(Path(options.out), options.count, options.words, options.kind == "reviews", options.data_dir)
