"""A corpus conceptualized once, into sharded TFRecords that training streams."""

import concurrent.futures
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tcv_keras.files.writing import staged
from tcv_keras.text.batching import batches
from tcv_keras.training.linear import Chunk

SHARD_TEXTS, SHARD_CHARACTERS = 25_000, 50_000_000  # A shard is held in memory while it trains.


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Each record is a `tf.train.Example` of one chunk, with `words` and `senses` as little-endian int32."""

    shards: tuple[Path, ...]

    def chunks(self) -> Iterator[Chunk]:
        for shard in self.shards:
            yield from read_shard(shard)


def shard_rows(texts: Sequence[str]) -> list[np.ndarray]:
    """The numbers of each shard's texts. They come from all over the corpus, which may be sorted."""
    count = min(math.ceil(max(len(texts) / SHARD_TEXTS, sum(map(len, texts)) / SHARD_CHARACTERS)), len(texts))
    return [np.random.default_rng(index).permutation(np.arange(index, len(texts), count)) for index in range(count)]


def write_corpus(
    texts: Sequence[str], conceptualize: Callable[[list[str]], Chunk], folder: Path, workers: int = 1
) -> Corpus:
    """Writes the shards that `folder` lacks."""
    by_shard = shard_rows(texts)
    shards = tuple(folder / f"corpus-{index:05}-of-{len(by_shard):05}.tfrecord" for index in range(len(by_shard)))
    with (
        tqdm(total=len(texts), desc="Conceptualizing", unit="text", delay=2, leave=False, disable=None) as bar,
        concurrent.futures.ThreadPoolExecutor(workers) as pool,
    ):
        for shard, rows in zip(shards, by_shard, strict=True):
            if shard.exists():
                bar.update(len(rows))
                continue
            groups = list(batches(texts[row] for row in rows))
            with staged(shard) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
                for batch, chunk in zip(groups, pool.map(conceptualize, groups), strict=True):
                    writer.write(encode_chunk(chunk))
                    bar.update(len(batch))
    return Corpus(shards)


def encode_chunk(chunk: Chunk) -> bytes:
    example = tf.train.Example()
    for name, ids in zip(("words", "senses"), chunk, strict=True):
        example.features.feature[name].bytes_list.value.append(ids.astype("<i4").tobytes())
    return example.SerializeToString()


def read_shard(shard: Path) -> Iterator[Chunk]:
    for record in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        words, senses = (np.frombuffer(features[name].bytes_list.value[0], "<i4") for name in ("words", "senses"))
        yield words, senses
