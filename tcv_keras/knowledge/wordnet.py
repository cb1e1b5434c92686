"""WordNet 3.0 as a table of instance, concept and count."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from tcv_keras.errors import InputError
from tcv_keras.text import english

_PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
_PART_OF_SENSE_KEY = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}
_HYPERNYM_WEIGHTS = (1.0, 0.5, 0.25)  # These weigh a parent, a grandparent and a great-grandparent.
_FIELD_WEIGHT = 0.5
# WordNet's lexicographer files, by number: the broad field of every noun and verb.
_NOUN_FIELDS = (
    "act animal artifact attribute body cognition communication event feeling food group location motive object "
    "person phenomenon plant possession process quantity relation shape state substance time"
)
_VERB_FIELDS = (
    "body change cognition communication competition consumption contact creation emotion motion perception "
    "possession society state weather"
)
_FIELDS = dict(enumerate([*_NOUN_FIELDS.split(), *(f"verb of {field}" for field in _VERB_FIELDS.split())], start=4))

SynsetId = tuple[str, str]  # A synset is known by its part of speech and its offset.


@dataclasses.dataclass(frozen=True)
class _Synset:
    lemma: str
    field: str | None
    is_satellite: bool
    pointers: dict[str, list[SynsetId]]


class WordNet:
    """The database files of one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._synsets = dict(self._read_synsets())
            self.senses = dict(self._read_senses())
            self._names = self._name_synsets()  # This fails unless the index and the data have the same synsets.
        except (ValueError, IndexError, KeyError) as error:
            raise InputError(
                f"The WordNet files in {folder} are damaged. Delete them and fetch WordNet 3.0 again."
            ) from error

    def relations(self, nearest: bool = False) -> pl.DataFrame:
        """Every lemma's concepts, weighted by how often each of its senses was seen in tagged text.

        With `nearest` a sense has one concept, so that its levels cannot pass for rival senses.
        """
        by_lemma: dict[str, list[tuple[SynsetId, float]]] = collections.defaultdict(list)
        for (lemma, _), senses in self.senses.items():
            by_lemma[lemma] += senses
        # "loved" is an adjective in its own right, and still mostly the verb.
        for form, lemma, part in self._inflected():
            if form in by_lemma and form != lemma:
                by_lemma[form] += [(synset, count / 2) for synset, count in self.senses[lemma, part]]
        rows = [
            (lemma, concept, count * weight)
            for lemma, senses in by_lemma.items()
            for synset, count in senses
            for concept, weight in self.concepts(synset)[: 1 if nearest else None]
        ]
        return pl.DataFrame(rows, schema=["instance", "concept", "count"], orient="row")

    def inflections(self) -> dict[str, str]:
        """Maps inflected forms to lemmas: the commonest lemma where several could be meant."""
        by_use = sorted(self._inflected(), key=lambda row: sum(count for _, count in self.senses[row[1:]]))
        return {form: lemma for form, lemma, _ in by_use if form.isalpha() and lemma.isalpha()}

    def concepts(self, synset_id: SynsetId) -> list[tuple[str, float]]:
        """The concepts that one sense stands for, the nearest first, with their weights."""
        synset, part = self._synsets[synset_id], synset_id[0]
        if part in "ar":
            # Adjectives have no hypernyms. They hang around a head such as "good" or "bad", or pertain to a
            # noun; an adverb pertains to its adjective.
            if part == "r" and "\\" in synset.pointers:
                return self.concepts(synset.pointers["\\"][0])
            nouns = [target for target in synset.pointers.get("\\", []) if target[0] == "n"]
            if nouns:
                return self.concepts(nouns[0])
            head = synset.pointers["&"][0] if synset.is_satellite else synset_id
            related = self._synsets[head].pointers.get("^", [])
            return [
                (self._names[head], 1.0),
                *((self._names[other], 1 / (1 + len(related))) for other in related),
            ]
        found, level = [], [synset_id]
        for weight in _HYPERNYM_WEIGHTS:
            level = [parent for child in level for parent in self._synsets[child].pointers.get("@", [])]
            found += [(self._names[parent], weight / len(level)) for parent in level]
        found = found or [(self._names[synset_id], 1.0)]
        return [*found, (synset.field, _FIELD_WEIGHT)] if synset.field else found

    def _name_synsets(self) -> dict[SynsetId, str]:
        """Names a synset by its first lemma, with its field added unless it is that lemma's usual sense."""
        usual: dict[str, tuple[float, SynsetId]] = {}
        for (lemma, _), senses in self.senses.items():
            for synset_id, count in senses:
                if self._synsets[synset_id].lemma == lemma:
                    usual[lemma] = max(usual.get(lemma, (0, synset_id)), (count, synset_id))
        return {
            synset_id: synset.lemma
            if usual[synset.lemma][1] == synset_id or synset.field == synset.lemma
            else f"{synset.lemma} ({synset.field or _PARTS_OF_SPEECH[synset_id[0]]})"
            for synset_id, synset in self._synsets.items()
        }

    def _rows(self, name: str) -> Iterator[list[str]]:
        with (self._folder / name).open(encoding="utf-8") as lines:
            yield from (line.partition(" | ")[0].split() for line in lines if line[0] not in " \n")

    def _read_synsets(self) -> Iterator[tuple[SynsetId, _Synset]]:
        for part, name in _PARTS_OF_SPEECH.items():
            for row in self._rows(f"data.{name}"):
                first = 5 + 2 * int(row[3], 16)
                pointers = collections.defaultdict(list)
                for at in range(first, first + 4 * int(row[first - 1]), 4):
                    # Only the first character is kept, so that "@i", an instance's hypernym, counts as "@".
                    pointers[row[at][0]].append((row[at + 2].replace("s", "a"), row[at + 1]))
                lemma = row[4].partition("(")[0].lower()
                yield (part, row[0]), _Synset(lemma, _FIELDS.get(int(row[1])), row[2] == "s", dict(pointers))

    def _read_senses(self) -> Iterator[tuple[tuple[str, str], list[tuple[SynsetId, float]]]]:
        tagged = {}
        for key, rank, count in self._rows("cntlist.rev"):
            lemma, _, rest = key.partition("%")
            tagged[lemma, _PART_OF_SENSE_KEY[rest[0]], int(rank)] = int(count)
        for part, name in _PARTS_OF_SPEECH.items():
            for row in self._rows(f"index.{name}"):
                # 1 / rank keeps WordNet's order among senses that were never tagged.
                yield (
                    (row[0], part),
                    [
                        ((part, offset), tagged.get((row[0], part, rank), 0) + 1 / rank)
                        for rank, offset in enumerate(row[-int(row[2]) :], start=1)
                    ],
                )

    def _inflected(self) -> Iterator[tuple[str, str, str]]:
        """Yields form, lemma and part of speech."""
        for part, name in _PARTS_OF_SPEECH.items():
            for form, *lemmas in self._rows(f"{name}.exc"):
                yield from ((form, lemma, part) for lemma in lemmas if (lemma, part) in self.senses)
        for (lemma, part), senses in self.senses.items():
            if not lemma.isalpha() or len(lemma) < 2 or lemma in english.FUNCTION_WORDS:
                continue
            forms = english.plurals(lemma) if part in "nv" else []
            if part == "v":
                forms += [english.with_suffix(lemma, suffix) for suffix in ("ed", "ing")]
            if part == "a" and len(lemma) <= 6 and senses[0][1] > 1:
                forms += [english.with_suffix(lemma, suffix) for suffix in ("er", "est")]
            yield from ((form, lemma, part) for form in forms)
