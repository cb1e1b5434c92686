"""From the value of --kb to a knowledge base, compiled once for each distinct content."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np
import polars as pl
from tqdm import tqdm

from tcv_keras.errors import InputError
from tcv_keras.files.cache import cache_dir, content_digest, value_digest
from tcv_keras.files.dialect import current_dialect
from tcv_keras.files.downloads import find_hearst, find_wordnet
from tcv_keras.knowledge import compiler, naming
from tcv_keras.knowledge.store import MANIFEST, KnowledgeBase
from tcv_keras.knowledge.taxonomy import LAYOUTS, read_taxonomy
from tcv_keras.knowledge.trie import build_trie
from tcv_keras.knowledge.wordnet import WordNet
from tcv_keras.recipes.defaults import TYPICAL_CONCEPTS

_COMPILER_REVISION = 5  # Raise it when the same sources compile to something else.
_UNCOUNTED_SHARE = 3.0


@dataclasses.dataclass(frozen=True)
class _Source:
    name: str
    path: Path
    layout: str | None


def load_knowledge_base(
    sources: str | Sequence[str],
    data_dir: Path | None = None,
    typical_concepts: int = TYPICAL_CONCEPTS,
) -> KnowledgeBase:
    """Opens `wordnet`, `hearst`, `none`, a taxonomy file or a compiled folder; or several, merged."""
    return KnowledgeBase.open(compiled_folder(sources, data_dir, typical_concepts))


def build_knowledge_base(
    sources: Sequence[str],
    out: Path,
    data_dir: Path | None = None,
    overwrite: bool = False,
    typical_concepts: int = TYPICAL_CONCEPTS,
) -> dict[str, object]:
    """Compiles the sources into `out`, and returns its manifest."""
    if (out / MANIFEST).exists() and not overwrite:
        raise InputError(f"{out} already holds a knowledge base. Choose another --out, or add --overwrite.")
    if (
        out.is_file()
        or any(path.suffix != ".npy" and path.name != MANIFEST for path in out.glob("*"))
        or (any(out.glob("*")) and not (out / MANIFEST).exists())
    ):
        raise InputError(f"{out} holds other files. Choose a new or empty folder for --out.")
    compiled = compiled_folder(sources[0] if len(sources) == 1 else sources, data_dir, typical_concepts)
    KnowledgeBase.open(compiled).save(out, source_checksums(compiled), compiled_concepts(compiled))
    return {"path": str(out)} | json.loads((out / MANIFEST).read_bytes())


def source_checksums(folder: Path) -> dict[str, str]:
    return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["sources"]


def compiled_concepts(folder: Path) -> int:
    """The most concepts that an entity of a compiled folder has."""
    return json.loads((folder / MANIFEST).read_bytes()).get("typical_concepts", TYPICAL_CONCEPTS)


def check_compiled_concepts(folder: Path, typical_concepts: int) -> None:
    if compiled_concepts(folder) != typical_concepts:
        raise InputError(f"--typical_concepts applies when compiling. Name the sources of {folder}.")


def compiled_folder(
    sources: str | Sequence[str],
    data_dir: Path | None = None,
    typical_concepts: int = TYPICAL_CONCEPTS,
) -> Path:
    """Returns the folder that holds the sources compiled, which is in the cache unless they name one."""
    if isinstance(sources, str):
        sources = [sources] if Path(sources).exists() else sources.split(",")
    names = list(dict.fromkeys(name.strip() for name in sources if name.strip().lower() not in ("", "none")))
    found = [_locate(name, data_dir) for name in names]
    for source in found:
        if source.path.is_dir() and source.layout != "wordnet":
            if len(found) > 1:
                raise InputError(
                    f"{source.path} is a folder, which cannot be merged. Name the files it was compiled from."
                )
            KnowledgeBase.open(source.path)  # Refuses any other folder, and reads nothing.
            if typical_concepts != TYPICAL_CONCEPTS:  # The default stands for whatever the folder has.
                check_compiled_concepts(source.path, typical_concepts)
            return source.path
    checksums = {source.name: content_digest(source.path) for source in found}
    said = [value for value in vars(current_dialect()).items() if value[1] is not None]  # How files are read.
    contents = [(source.layout, checksums[source.name], *said * (source.layout != "wordnet")) for source in found]
    folder = cache_dir("knowledge") / value_digest([_COMPILER_REVISION, typical_concepts, contents])[:20]
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            _compile(found, typical_concepts).save(folder, checksums, typical_concepts)
    return folder


def shuffled(knowledge: KnowledgeBase, seed: int) -> KnowledgeBase:
    """A control of the same size, in which every entity has the concepts of another."""
    other = np.append(0, 1 + np.random.default_rng(seed).permutation(knowledge.entity_count))
    entity_words = knowledge.entity_words[other]
    return dataclasses.replace(knowledge, entity_words=entity_words, **build_trie(entity_words, len(knowledge.lemmas)))


def _locate(name: str, data_dir: Path | None) -> _Source:
    if name.lower() == "wordnet":
        return _Source("wordnet", find_wordnet(data_dir), "wordnet")
    if name.lower() == "hearst":
        return _Source("hearst", find_hearst(data_dir), "table")
    layout, _, rest = name.partition(":")
    path = Path(rest if layout in LAYOUTS else name).expanduser()
    if not path.exists():
        raise InputError(f"No knowledge base {path}. Give wordnet, hearst, none, a taxonomy file or a compiled folder.")
    if (path / "data.noun").exists():
        return _Source(path.name, path, "wordnet")
    return _Source(str(path), path, layout if layout in LAYOUTS else None)


def _compile(sources: list[_Source], typical_concepts: int) -> KnowledgeBase:
    tables: list[pl.DataFrame] = []
    inflections: dict[str, str] = {}
    with tqdm(
        total=len(sources) + compiler.STAGES,
        desc="Compiling the knowledge base",
        delay=2,
        leave=False,
        disable=None,
    ) as bar:

        def on_stage(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        for source in sources:
            if source.layout == "wordnet":
                wordnet = WordNet(source.path)
                tables.append(naming.normalise(wordnet.relations()))
                inflections = wordnet.inflections()
            else:
                tables.append(naming.normalise(read_taxonomy(source.path, source.layout), source.name))
            if tables[-1].is_empty():
                raise InputError(
                    f"{source.name} has no usable rows. Each needs an instance of up to five words and a concept."
                )
            on_stage(source.name)
        return compiler.compile_relations(_balanced(tables), inflections, typical_concepts, on_stage)


def _balanced(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Lets a list without counts outweigh the counted sources: a user's "Jaguar" is their product first."""
    uncounted = [(table["count"] == 1).all() for table in tables]
    if any(uncounted) and not all(uncounted):
        counted = pl.concat([table for table, plain in zip(tables, uncounted, strict=True) if not plain])
        totals = counted.group_by("instance").agg(total=pl.col("count").sum())
        count = (_UNCOUNTED_SHARE * pl.col("total")).fill_null(1).clip(1)
        for index in np.flatnonzero(uncounted):
            tables[index] = (
                tables[index]
                .join(totals, on="instance", how="left", maintain_order="left")
                .select("instance", "concept", count=count)
            )
    return tables
