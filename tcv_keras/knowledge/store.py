"""The compiled knowledge base, in memory and on disk."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.files import migrations
from tcv_keras.files.writing import staged, write_json
from tcv_keras.knowledge.packing import narrowed, owners_of, pack_strings, renumbering, starts_of, unpack_strings
from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS, Spellings, build_trie
from tcv_keras.plan.defaults import TYPICAL_CONCEPTS
from tcv_keras.text.tokens import CAPITALS, DOTTED, MARK_OFFSET, MARK_WORDS, RESERVED_WORDS

FORMAT_VERSION = migrations.KNOWLEDGE_VERSION
MANIFEST = "knowledge_base.json"


@dataclasses.dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """A taxonomy as integer tables. Entity 0 and concept 0 mean none, and a cluster has its central concept's id.

    Each `*_starts` array cuts the arrays after it into one list for each owner, with the strongest entry first.
    """

    word_text: np.ndarray
    lemmas: np.ndarray  # [words] the word that this one inflects, or 0.
    entity_words: np.ndarray  # [entities, 5] the last word first.
    trie_roots: np.ndarray
    trie_keys: np.ndarray
    trie_buckets: np.ndarray
    trie_children: np.ndarray
    concept_text: np.ndarray
    stop_concept_text: np.ndarray
    clusters: np.ndarray  # [concepts] the central concept of each one's cluster.
    entity_counts: np.ndarray  # [entities] n(e).
    entropies: np.ndarray  # [entities] equation 1, in thousandths of a bit.

    concept_starts: np.ndarray  # This group lists each entity's typical concepts.
    concepts: np.ndarray
    concept_given_entity: np.ndarray
    entity_given_concept: np.ndarray
    lists: np.ndarray  # Where a list of the user's gave the concept, this is its place among the sources, from 1.

    listings: np.ndarray  # [entities] the line of `listing_text` for a thing of the user's lists, or else 0.
    listing_text: np.ndarray  # Each line is JSON, with a thing's name, codes and concepts, and any alternatives.
    if_supported: np.ndarray  # [entities] the listed entity that an ordinary word is if its text supports that, or 0.

    sense_starts: np.ndarray  # This group lists each entity's clusters.
    senses: np.ndarray
    sense_priors: np.ndarray  # P(cluster | entity), in parts of SCALE.

    similar_starts: np.ndarray  # This group lists, for each cluster n, the clusters m that it supports.
    similar: np.ndarray
    similarities: np.ndarray  # CS(m, n) of equation 3, in parts of SCALE.

    # The next four arrays are those of `Spellings`.
    spelling_starts: np.ndarray
    spelling_words: np.ndarray
    spelling_entities: np.ndarray
    spelling_is_name: np.ndarray
    token_rule: np.ndarray  # Its one element is the version of the tokenising rule.

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "KnowledgeBase":
        """Builds one from arrays of any format. A model stores no version, so the arrays that are present tell it."""
        version = 3 if "lists" in arrays else 2 if "token_rule" in arrays else 1
        current = migrations.upgraded(dict(arrays), version, migrations.KNOWLEDGE_STEPS)
        return cls(**{field.name: current[field.name] for field in dataclasses.fields(cls)})

    @functools.cached_property
    def words(self) -> list[str]:
        return unpack_strings(self.word_text)

    @functools.cached_property
    def concept_names(self) -> list[str]:
        return unpack_strings(self.concept_text)

    @functools.cached_property
    def listing_lines(self) -> list[str]:
        return unpack_strings(self.listing_text)

    @property
    def entity_count(self) -> int:
        return len(self.entropies) - 1

    @property
    def concept_count(self) -> int:
        return len(self.similar_starts) - 2

    @functools.cached_property
    def own_entities(self) -> np.ndarray:
        """The ids of the entities that the user's own lists have."""
        return np.unique(owners_of(self.concept_starts)[self.lists > 0])

    @functools.cached_property
    def own_concepts(self) -> np.ndarray:
        """The ids of the concepts that the user's own lists have."""
        return np.unique(self.concepts[self.lists > 0])

    @property
    def sources(self) -> list[int]:
        """The numbers in `lists` that occur. All the public knowledge bases together are number 0."""
        return np.unique(self.lists[1:]).tolist()

    @property
    def rule(self) -> int:
        """The version of the tokenising rule that spelt these words, and that must read the texts."""
        return int(self.token_rule[0])

    @property
    def spellings(self) -> Spellings:
        return Spellings(*(getattr(self, name) for name in Spellings._fields))

    @functools.cached_property
    def _name_spellings(self) -> dict[int, int]:
        return dict(zip(self.spellings.named.tolist(), np.flatnonzero(self.spelling_is_name).tolist(), strict=True))

    @property
    def longest_name(self) -> int:
        return max(MAX_ENTITY_WORDS, int(np.diff(self.spelling_starts).max()))

    def marked_words(self, mark: int) -> np.ndarray:
        """The words that are an entity when they are written with this mark, in order."""
        if self.rule == 1:
            return np.zeros(0, np.int32)
        named = self.entity_words[self.entity_words[:, 1] == MARK_OFFSET + mark, 0]
        return np.union1d(named, self.spelling_words[np.flatnonzero(self.spelling_words == MARK_OFFSET + mark) - 1])

    @property
    def has_marks(self) -> bool:
        return any(len(self.marked_words(mark)) for mark in MARK_WORDS)

    def entity_name(self, entity: int) -> str:
        spelling = self._name_spellings.get(int(entity))
        ids = self.entity_words[entity] if spelling is None else self.spellings.words_of(spelling)
        words = [self.words[word] for word in ids[::-1] if word]
        if words[:1] == [MARK_WORDS[CAPITALS]]:
            return words[1].upper()
        return f".{words[1]}" if words[:1] == [MARK_WORDS[DOTTED]] else " ".join(words)

    def with_names(self, entity_words: np.ndarray, spellings: Spellings) -> "KnowledgeBase":
        """Returns a copy in which the same entities have these names and spellings."""
        trie = build_trie(entity_words, len(self.lemmas), spellings)
        return dataclasses.replace(self, entity_words=entity_words, **trie, **spellings._asdict())

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_words(self, words: Iterable[str]) -> "KnowledgeBase":
        """Adds words that are part of no entity to the vocabulary. Existing ids stay."""
        vocabulary = list(dict.fromkeys([*self.words, *words]))
        added = (0, len(vocabulary) - len(self.words))
        return dataclasses.replace(
            self,
            word_text=pack_strings(vocabulary),
            lemmas=np.pad(self.lemmas, added),
            trie_roots=np.pad(self.trie_roots, added),
        )

    def subset(
        self, words: np.ndarray, entities: np.ndarray | None = None, most_concepts: int | None = None
    ) -> tuple["KnowledgeBase", np.ndarray]:
        """Keeps the marked words, the marked entities spelt with them, and those entities' concepts.

        `words` must mark the reserved words. `most_concepts` keeps only that many concepts and their clusters'
        central ones, and drops the entities left with none. Also returns the marks of the concepts kept.
        """
        spelt = self.spellings.spelt_with(words)
        keeps_name = words[self.entity_words].all(axis=1)
        keeps_name[self.spellings.named] = spelt[self.spelling_is_name > 0]
        kept = keeps_name.copy()
        kept[self.spelling_entities[spelt]] = True
        kept &= True if entities is None else entities
        kept[0] = True
        concept_owners, sense_owners = owners_of(self.concept_starts), owners_of(self.sense_starts)
        allowed = self._commonest_concepts(kept[concept_owners], most_concepts)
        concept_rows = kept[concept_owners] & allowed[self.concepts]
        kept = np.bincount(concept_owners[concept_rows], minlength=len(kept)) > 0
        sense_rows = kept[sense_owners] & allowed[self.senses]
        concepts = np.zeros(self.concept_count + 1, bool)
        concepts[self.concepts[concept_rows]] = concepts[self.senses[sense_rows]] = True
        similar_owners = owners_of(self.similar_starts)
        similar_rows = concepts[similar_owners] & concepts[self.similar]
        new_word, new_entity, new_concept = renumbering(words), renumbering(kept), renumbering(concepts)
        entity_words = new_word[self.entity_words[kept]]
        rows = np.flatnonzero(spelt & kept[self.spelling_entities])[1:]
        owners, is_name = self.spelling_entities[rows], self.spelling_is_name[rows] > 0
        further = [new_word[self.spellings.words_of(row)] for row in rows]
        # An entity that has lost its name goes by the first spelling that is left.
        for first in np.unique(owners, return_index=True)[1]:
            if not keeps_name[owners[first]]:
                is_name[first] = True
                entity_words[new_entity[owners[first]]] = np.pad(further[first], (0, MAX_ENTITY_WORDS))[
                    :MAX_ENTITY_WORDS
                ]
        spellings = Spellings.of(further, new_entity[owners], is_name)
        lines, listings = np.unique(self.listings[kept], return_inverse=True)
        subset = KnowledgeBase(
            word_text=pack_strings(self.words[word] for word in np.flatnonzero(words)),
            lemmas=new_word[self.lemmas[words]],
            entity_words=entity_words,
            **build_trie(entity_words, int(words.sum()), spellings),
            **spellings._asdict(),
            token_rule=self.token_rule,
            concept_text=pack_strings(self.concept_names[concept] for concept in np.flatnonzero(concepts)),
            stop_concept_text=self.stop_concept_text,
            clusters=narrowed(new_concept[self.clusters[concepts]]),
            entity_counts=self.entity_counts[kept],
            entropies=self.entropies[kept],
            concept_starts=starts_of(new_entity[concept_owners[concept_rows]], len(entity_words)),
            concepts=narrowed(new_concept[self.concepts[concept_rows]]),
            concept_given_entity=self.concept_given_entity[concept_rows],
            entity_given_concept=self.entity_given_concept[concept_rows],
            lists=self.lists[concept_rows],
            listings=narrowed(listings),
            listing_text=pack_strings(self.listing_lines[line] for line in lines),
            if_supported=narrowed(new_entity[self.if_supported[kept]]),
            sense_starts=starts_of(new_entity[sense_owners[sense_rows]], len(entity_words)),
            senses=narrowed(new_concept[self.senses[sense_rows]]),
            sense_priors=self.sense_priors[sense_rows],
            similar_starts=starts_of(new_concept[similar_owners[similar_rows]], int(concepts.sum())),
            similar=narrowed(new_concept[self.similar[similar_rows]]),
            similarities=self.similarities[similar_rows],
        )
        return subset, concepts

    def _commonest_concepts(self, rows: np.ndarray, limit: int | None) -> np.ndarray:
        """Marks the `limit` concepts with the highest sum of n(e, c) over the marked rows, and their central ones.

        The user's own concepts are marked besides.
        """
        marks = np.full(self.concept_count + 1, limit is None)
        if limit is not None:
            counts = self.concept_given_entity[rows] * self.entity_counts[owners_of(self.concept_starts)[rows]]
            commonest = np.argsort(-np.bincount(self.concepts[rows], counts), kind="stable")[:limit]
            commonest = np.union1d(commonest, self.own_concepts)
            marks[commonest] = marks[self.clusters[commonest]] = marks[0] = True
        return marks

    def reserved_words(self) -> np.ndarray:
        """Returns a mask over the vocabulary that is true for the words that every subset keeps."""
        marks = len(MARK_WORDS) if self.rule > 1 else 0
        return np.arange(len(self.lemmas)) < len(RESERVED_WORDS) + marks

    def listed_words(self) -> np.ndarray:
        """Returns a mask over the vocabulary that is true for each word by which a text may name a listed thing."""
        is_listed = np.zeros(len(self.lemmas), bool)
        is_listed[self.entity_words[self.own_entities]] = is_listed[self.entity_words[self.if_supported > 0]] = True
        is_listed[self.spelling_words], is_listed[0] = True, False
        return is_listed | is_listed[self.lemmas]

    def rivals_of(self, words: np.ndarray) -> np.ndarray:
        """Marks the entities that hide one of the marked words from a list, as "team spirit" hides `Teams`."""
        is_ordinary = np.zeros(len(self.lemmas), bool)
        is_ordinary[self.entity_words[self.if_supported > 0, 0]] = True
        return (words & (is_ordinary | is_ordinary[self.lemmas]) & (np.arange(len(words)) > 0))[self.entity_words].any(
            1
        )

    def save(
        self,
        folder: Path,
        sources: dict[str, str] | None = None,
        typical_concepts: int = TYPICAL_CONCEPTS,
        notes: Mapping[str, bytes] | None = None,
    ) -> None:
        """Writes a folder of .npy files. `sources` maps the names of the inputs to their checksums.

        `notes` are further files, by name.
        """
        with staged(folder) as draft:
            draft.mkdir()
            for name, array in self.arrays().items():
                np.save(draft / f"{name}.npy", array)
            for name, content in (notes or {}).items():
                (draft / name).write_bytes(content)
            sizes = {
                "entities": self.entity_count,
                "concepts": self.concept_count,
                "typical_concepts": typical_concepts,
            }
            write_json(draft / MANIFEST, {"format_version": FORMAT_VERSION, **sizes, "sources": sources or {}})

    @classmethod
    def open(cls, folder: Path) -> "KnowledgeBase":
        """Maps a saved knowledge base into memory, reading nothing until it is used."""
        if not (folder / MANIFEST).exists():
            raise InputError(
                f"{folder} is not a compiled knowledge base: it has no {MANIFEST}. "
                "Give the taxonomy files themselves, or the folder that `tcv kb build` wrote."
            )
        try:
            version = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["format_version"]
            if version <= FORMAT_VERSION:
                arrays = {file.stem: np.load(file, mmap_mode="r") for file in folder.glob("*.npy")}
                arrays = migrations.upgraded(arrays, version, migrations.KNOWLEDGE_STEPS)
                return cls(**{field.name: arrays[field.name] for field in dataclasses.fields(cls)})
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise InputError(
                f"{folder} is not a whole compiled knowledge base. Delete it and compile its sources again."
            ) from error
        raise InputError(f"{folder} was compiled by a newer tcv_keras. Upgrade to open it.")
