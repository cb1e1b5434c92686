import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from tcv_keras.data.builders.benchmark import Benchmark, Row

_REVIEW_PATH = re.compile(r"/(?P<label>neg|pos)/(?P<id>\d+)_\d+\.txt$")
_LABEL_OF_FOLDER = {"neg": "negative", "pos": "positive"}


class ImdbPolarity(Benchmark):
    """Whole film reviews, negative or positive (Maas et al. 2011)."""

    TASK = "imdb"
    SIZES: ClassVar = {"train": 25_000, "test": 25_000}
    UNIT = "reviews"
    LABELS = tuple(_LABEL_OF_FOLDER.values())

    def rows(self, split: str) -> Iterator[Row]:
        # Sorted, because the order of an archive's members depends on who packed it.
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
