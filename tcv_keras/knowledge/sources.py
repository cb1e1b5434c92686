"""Turns the sources that a user names into a knowledge base, which is compiled once for each distinct content."""

import dataclasses
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from tcv_keras.errors import InputError, option
from tcv_keras.files.cache import cache_dir, cache_lock, content_digest, value_digest
from tcv_keras.files.downloads import find_hearst, find_wordnet
from tcv_keras.knowledge import compiler, naming, notes
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.lists import expand_lists
from tcv_keras.knowledge.ordinary import Dictionary
from tcv_keras.knowledge.store import MANIFEST, KnowledgeBase
from tcv_keras.knowledge.taxonomy import LAYOUTS, Taxonomy, check_flags_used, open_taxonomy
from tcv_keras.knowledge.wordnet import WordNet
from tcv_keras.plan.defaults import NEAREST_WORDNET, PUBLIC_SOURCES, TYPICAL_CONCEPTS
from tcv_keras.tables.text_files import UNSTATED, Dialect

_COMPILER_REVISION = 13  # Raise it when the same sources compile to something else.
_UNCOUNTED_SHARE = 3.0
_MOST_SOURCES = 255  # A source's number is stored in one byte.
_SHOWN_NOTES = 8
_NO_FLAGS = ColumnFlags()
_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Source:
    name: str
    path: Path
    layout: str | None
    columns: ColumnFlags = _NO_FLAGS
    dialect: Dialect = UNSTATED

    @property
    def is_users(self) -> bool:
        """Whether it is a file that the flags for reading and for columns apply to."""
        return self.name != "hearst" and self.path.is_file()


def load_knowledge_base(
    sources: str | Sequence[str],
    data_dir: Path | None = None,
    typical_concepts: int = TYPICAL_CONCEPTS,
    columns: ColumnFlags = _NO_FLAGS,
    dialect: Dialect = UNSTATED,
) -> KnowledgeBase:
    """Opens a knowledge base, and first compiles its sources into the cache if they are not there yet.

    Args:
        sources: "wordnet", "hearst", "none", a taxonomy file or a compiled folder. Several sources, as a list or
            with commas between them, are merged, though a compiled folder must stand alone.
        data_dir: A folder whose `kb` subfolder has WordNet or the Hearst counts, to use in place of a download.
        typical_concepts: The most concepts that an entity keeps.
        columns: Which columns of the taxonomy files hold what. By default their headers decide.
        dialect: The encoding, separator, header and sheet of those files. By default they are worked out.

    >>> knowledge = load_knowledge_base(["wordnet", "examples/products.csv"])
    >>> print(knowledge.entity_count, knowledge.concept_count)
    """
    return KnowledgeBase.open(compiled_folder(sources, data_dir, typical_concepts, columns, dialect))


def build_knowledge_base(
    sources: Sequence[str],
    out: Path,
    data_dir: Path | None = None,
    overwrite: bool = False,
    typical_concepts: int = TYPICAL_CONCEPTS,
    columns: ColumnFlags = _NO_FLAGS,
    dialect: Dialect = UNSTATED,
) -> dict[str, object]:
    """Compiles the sources into `out`, and returns its manifest."""
    if (out / MANIFEST).exists() and not overwrite:
        raise InputError(
            f"{out} already holds a knowledge base. Choose another {option('out')}, or add {option('overwrite', True)}."
        )
    own_files = {MANIFEST, *notes.FILES, *(f"{field.name}.npy" for field in dataclasses.fields(KnowledgeBase))}
    if (
        out.is_file()
        or any(path.name not in own_files for path in out.glob("*"))
        or (any(out.glob("*")) and not (out / MANIFEST).exists())
    ):
        raise InputError(f"{out} holds other files. Choose a new or empty folder for {option('out')}.")
    compiled = compiled_folder(
        sources[0] if len(sources) == 1 else sources, data_dir, typical_concepts, columns, dialect
    )
    KnowledgeBase.open(compiled).save(
        out, source_checksums(compiled), compiled_concepts(compiled), notes.stored_files(compiled)
    )
    return {"path": str(out)} | json.loads((out / MANIFEST).read_bytes())


def source_checksums(folder: Path) -> dict[str, str]:
    return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["sources"]


def source_names(sources: str, folder: Path) -> list[str]:
    """The names of the sources that were compiled into `folder`, in order. `sources` may name that folder itself."""
    names = _names(sources)
    return list(source_checksums(folder)) if [Path(name).expanduser() for name in names] == [folder] else names


def _names(sources: str | Sequence[str]) -> list[str]:
    if isinstance(sources, str):
        sources = [sources] if Path(sources).exists() else sources.split(",")
    return list(dict.fromkeys(name.strip() for name in sources if name.strip().lower() not in ("", "none")))


def compiled_concepts(folder: Path) -> int:
    """The most concepts that an entity of a compiled folder has."""
    return json.loads((folder / MANIFEST).read_bytes()).get("typical_concepts", TYPICAL_CONCEPTS)


def check_compiled_concepts(folder: Path, typical_concepts: int) -> None:
    if compiled_concepts(folder) != typical_concepts:
        raise InputError(f"{option('typical_concepts')} applies when compiling. Name the sources of {folder}.")


def compiled_folder(
    sources: str | Sequence[str],
    data_dir: Path | None = None,
    typical_concepts: int = TYPICAL_CONCEPTS,
    columns: ColumnFlags = _NO_FLAGS,
    dialect: Dialect = UNSTATED,
) -> Path:
    """Returns the folder that holds the sources compiled, which is in the cache unless they name one.

    Warns of what was left out, however long ago they were compiled.
    """
    folder, names = _find_or_compile(sources, data_dir, typical_concepts, columns, dialect)
    notes.warn(folder, names)
    return folder


def check_sources(
    sources: str | Sequence[str],
    data_dir: Path | None,
    typical_concepts: int,
    columns: ColumnFlags,
    dialect: Dialect = UNSTATED,
    lists_all: bool = False,
) -> tuple[KnowledgeBase, dict[str, Any]]:
    """Returns the knowledge base, and a report of its size and of what was left out of it.

    Unless it `lists_all`, the report has only the first of the user's own terms and cycles, and counts them all.
    """
    folder, names = _find_or_compile(sources, data_dir, typical_concepts, columns, dialect)
    notes.warn(folder, names)
    knowledge = KnowledgeBase.open(folder)
    sizes = {"entities": knowledge.entity_count, "concepts": knowledge.concept_count}
    found = notes.listed(folder, names)
    if lists_all:
        return knowledge, found | sizes
    for kind, rows in list(found.items()):
        if rows is not None:
            own = [row for row in rows if row["source"] not in PUBLIC_SOURCES]
            found |= {kind: own[:_SHOWN_NOTES], f"{kind}_count": len(own)}
    return knowledge, found | sizes


def _find_or_compile(
    sources: str | Sequence[str], data_dir: Path | None, typical_concepts: int, columns: ColumnFlags, dialect: Dialect
) -> tuple[Path, dict[str, str]]:
    """The compiled folder, and what each source that it records is called now."""
    names = _names(sources)
    if len(names) > _MOST_SOURCES:
        raise InputError(f"{option('kb')} takes at most {_MOST_SOURCES} sources. Join some of the files.")
    found = [_locate(name, data_dir) for name in names]
    if any(columns) and found and not any(source.is_users for source in found):
        _LOG.warning("The options that name a taxonomy's columns do not apply to %s.", " and ".join(names))
    found = [dataclasses.replace(each, columns=columns, dialect=dialect) if each.is_users else each for each in found]
    for source in found:
        if source.path.is_dir() and source.layout != "wordnet":
            if len(found) > 1:
                raise InputError(
                    f"{source.path} is a folder, which cannot be merged. Name the files it was compiled from."
                )
            KnowledgeBase.open(source.path)  # This refuses a folder that is no knowledge base, and reads no arrays.
            if typical_concepts != TYPICAL_CONCEPTS:  # The default stands for whatever the folder has.
                check_compiled_concepts(source.path, typical_concepts)
            return source.path, {}
    checksums = {source.name: content_digest(source.path) for source in found}
    stated = [(name, value) for name, value in vars(dialect).items() if value is not None]
    contents: list[tuple[object, ...]] = [
        (source.layout, checksums[source.name], *((*stated, columns) if source.is_users else ())) for source in found
    ]
    # This source has the same files as wordnet, so only its name tells them apart.
    contents += [(source.name,) for source in found if source.name == NEAREST_WORDNET]
    folder = cache_dir("knowledge") / value_digest([_COMPILER_REVISION, typical_concepts, contents])[:20]
    with cache_lock(folder):
        if not folder.exists():
            if not os.access(folder.parent, os.W_OK):
                raise InputError(
                    f"{folder.parent} is read-only, and does not have {' and '.join(names) or 'none'} compiled. "
                    "Set TCV_CACHE to a folder that you can write to."
                )
            noted = notes.Notes()
            knowledge = _compile(found, typical_concepts, noted)
            quiet = {source.name for source in found if source.layout == "wordnet"}
            knowledge.save(folder, checksums, typical_concepts, noted.files(quiet))
    return folder, dict(zip(source_checksums(folder), checksums, strict=False))


def shuffled(knowledge: KnowledgeBase, seed: int) -> KnowledgeBase:
    """A control of the same size, in which every entity has the concepts of another."""
    other = np.append(0, 1 + np.random.default_rng(seed).permutation(knowledge.entity_count))
    moved = np.argsort(other).astype(np.int32)
    spellings = knowledge.spellings._replace(spelling_entities=moved[knowledge.spelling_entities])
    return dataclasses.replace(
        knowledge.with_names(knowledge.entity_words[other], spellings),
        listings=knowledge.listings[other],
        if_supported=moved[knowledge.if_supported[other]],
    )


def _locate(name: str, data_dir: Path | None) -> _Source:
    if name.lower() in ("wordnet", NEAREST_WORDNET):
        return _Source(name.lower(), find_wordnet(data_dir), "wordnet")
    if name.lower() == "hearst":
        return _Source("hearst", find_hearst(data_dir), "table")
    layout, _, rest = name.partition(":")
    if layout.lower() in LAYOUTS and not rest.strip() and not Path(name).exists():
        file = "Probase is no longer offered for download. Give the path of a kept copy"
        cause = file if layout.lower() == "probase" else f"{layout} is a layout. Give the path of the file"
        raise InputError(f"{cause}, as in {option('kb', f'{layout.lower()}:PATH')}.")
    path = Path(rest if layout in LAYOUTS and rest else name).expanduser()
    if not path.exists():
        raise InputError(f"No knowledge base {path}. Give wordnet, hearst, none, a taxonomy file or a compiled folder.")
    if (path / "data.noun").exists():
        return _Source(path.name, path, "wordnet")
    return _Source(str(path), path, layout if layout in LAYOUTS and rest else None)


def _compile(sources: list[_Source], typical_concepts: int, noted: notes.Notes) -> KnowledgeBase:
    stages = len(sources) + compiler.STAGES
    with tqdm(total=stages, desc="Compiling the knowledge base", delay=2, leave=False, disable=None) as bar:

        def on_stage(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        def on_too_general(terms: pl.Series) -> None:
            reason = pl.lit("has only concepts that are too general to say anything")
            mined_sources = " and ".join(source.name for source in sources if source.name not in lists)
            noted.leave_out(mined_sources, pl.DataFrame({"term": terms}).with_columns(reason=reason))

        tables, lists, own_names, inflections = _read(sources, noted, on_stage)
        uncounted = {name for name, table in tables.items() if (table["count"] == 1).all()}
        uncounted |= {name for name, taxonomy in lists.items() if (taxonomy.rows["count"] == 1).all()}
        expanded, listed = expand_lists(lists, Dictionary(tables.values(), inflections), typical_concepts, noted)
        listed_concepts = {concept for table in expanded.values() for concept in table["concept"].unique()}
        tables |= {name: table for name, table in expanded.items() if len(table) or not lists[name].removed}
        if empty := next((name for name, table in tables.items() if table.is_empty()), None):
            raise InputError(f"{empty} has no usable rows: {noted.first_loss(empty)}. Check its terms and columns.")
        balanced = _balanced(tables, uncounted)
        own = {
            number: tables[each.name]
            for number, each in enumerate(sources, 1)
            if each.name in tables.keys() & own_names
        }
        tables.clear()
        return compiler.compile_relations(
            balanced, inflections, typical_concepts, on_stage, listed, listed_concepts, on_too_general, own
        )


def _read(
    sources: list[_Source], noted: notes.Notes, on_read: Callable[[str], None]
) -> tuple[dict[str, pl.DataFrame], dict[str, Taxonomy], list[str], dict[str, str]]:
    """The mined sources' normalised rows, the lists as written, the user's own sources, and WordNet's inflections."""
    tables, lists, own_names, inflections, flags_used = {}, {}, [], {}, set()
    files = [source for source in sources if source.is_users]
    for source in sources:
        if source.layout == "wordnet":
            wordnet = WordNet(source.path)
            taxonomy = Taxonomy(wordnet.relations(source.name == NEAREST_WORDNET))
            inflections = wordnet.inflections()
        else:
            with noted.reading(source.name):
                taxonomy = open_taxonomy(source.path, source.layout, source.columns, len(files) == 1, source.dialect)
        flags_used |= taxonomy.flags_used
        for doubt in taxonomy.doubts:
            noted.add_doubt(source.name, doubt)
        if taxonomy.is_own and source in files:
            own_names.append(source.name)
        if taxonomy.is_list and source in files:
            lists[source.name] = taxonomy
        else:
            tables[source.name], left_out = naming.sift(taxonomy.rows)
            noted.leave_out(source.name, pl.concat([taxonomy.set_aside, left_out]))
        on_read(source.name)
    if files:
        check_flags_used(files[0].columns, flags_used, f"no taxonomy file of {option('kb')} has such a column")
    return tables, lists, own_names, inflections


def _balanced(tables: dict[str, pl.DataFrame], uncounted: set[str]) -> list[pl.DataFrame]:
    """Lets a list without counts outweigh the counted sources: a user's "Jaguar" is their product first."""
    counted = [table for name, table in tables.items() if name not in uncounted]
    if not counted or not uncounted:
        return list(tables.values())
    totals = pl.concat(counted).group_by("instance").agg(total=pl.col("count").sum())
    count = pl.col("count") * (_UNCOUNTED_SHARE * pl.col("total")).fill_null(1).clip(1)
    return [
        table.join(totals, on="instance", how="left", maintain_order="left").select("instance", "concept", count=count)
        if name in uncounted
        else table
        for name, table in tables.items()
    ]
