"""Turns the strings of a taxonomy into numbered words, entities and concepts."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tcv_keras.knowledge.packing import pack_strings
from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS, Spellings, build_trie
from tcv_keras.text import english
from tcv_keras.text.tokens import MARK_WORDS, RESERVED_WORDS, RULE, normal_forms

SPELLINGS = {"spelling": pl.String, "instance": pl.String}
_CHUNK = 500_000

# These are Korean particles. Some follow a noun that ends in a consonant, some a vowel, and some any noun.
_AFTER_CONSONANT = "은 이 을 과 과는 과의 으로 으로는 으로도 으로부터 이나 이랑 이라는 이에요 이다 이고 이야"
_AFTER_VOWEL = "는 가 를 와 와는 와의 나 랑 라는 예요 다 고 야"
_AFTER_ANY = (
    "의 에 에는 에도 에서 에서는 에서도 에게 한테 도 만 로 로는 로도 로부터 부터 까지 "
    "보다 처럼 마다 밖에 하고 입니다 인데 인가요 들 들은 들이 들을"
)
_VOWELS, _FINAL_CONSONANTS = range(0x1161, 0x1176), range(0x11A8, 0x11C3)


def concept_name(written: str) -> str:
    """Spells one concept in the way that `sift` spells a whole column of them."""
    return " ".join(written.lower().replace("_", " ").split())


def sift(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Spells a mined source's instances as the tokeniser would, and drops those that no text could match.

    Returns the rows that are kept, and the term and reason of each row that is left out.
    """
    instance = table["instance"].str.replace_all("_", " ", literal=True)
    # Lower-case ASCII words are their own normal form, and are most of a large taxonomy.
    irregular = instance.filter(~instance.str.contains(r"^[a-z0-9]+( [a-z0-9]+)*$")).unique()
    spelt = [
        pl.Series(list(normal_forms(irregular[at : at + _CHUNK].to_list())), dtype=pl.String)
        for at in range(0, len(irregular), _CHUNK)
    ]
    if spelt:
        instance = instance.replace(irregular, pl.concat(spelt).str.strip_chars(" .!?"))
    concept = pl.col("concept").str.to_lowercase().str.replace_all(r"[\s_]+", " ").str.strip_chars()
    empty_word = "(" + "|".join(sorted(english.FUNCTION_WORDS)) + r"|[[:punct:]])"
    reasons = {
        f"has more than {MAX_ENTITY_WORDS} tokens": instance.str.count_matches(" ", literal=True) >= MAX_ENTITY_WORDS,
        "is only function words or punctuation": instance.str.contains(f"^({empty_word}( {empty_word})*)?$"),
    }
    terms = table.select(term="instance")
    left_out = pl.concat(terms.filter(rows).with_columns(reason=pl.lit(reason)) for reason, rows in reasons.items())
    del terms
    table = table.with_columns(instance=instance, concept=concept)
    too_long, meaningless = reasons.values()
    return table.filter(~too_long & ~meaningless & (table["concept"] != "")), left_out


def number(names: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Returns an id from 1 for each name, in alphabetical order, and the names by id, with "" at 0."""
    ids = names.rank("dense").cast(pl.Int32).to_numpy()
    rows = np.zeros(ids.max(initial=0), np.int64)
    rows[ids - 1] = np.arange(len(ids))
    return ids, pl.concat([pl.Series(names.name, [""]), names.gather(rows)])


def spell(
    entities: pl.Series, inflections: Mapping[str, str], others: Sequence[str] = ()
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Returns the vocabulary, each word's lemma, and the ids of each entity's last five words, the last first.

    The words of the `others`, which are further spellings, join the vocabulary.
    """
    split = pl.concat([entities, pl.Series(others, dtype=pl.String)]).str.split(" ")
    columns = [split.list.get(-1 - level, null_on_oob=True) for level in range(MAX_ENTITY_WORDS)]
    earlier = pl.Series([word for name in others for word in name.split()[:-MAX_ENTITY_WORDS]], dtype=pl.String)
    del split
    last_words = columns[0].unique().sort().to_list()
    lemma_of = {
        form: word
        for word in last_words
        for form in (english.inflected(word) if word.isascii() else with_particles(word))
    }
    known = set(last_words)
    lemma_of |= {form: lemma for form, lemma in inflections.items() if lemma in known}
    lemma_of = {form: lemma for form, lemma in lemma_of.items() if english.FUNCTION_WORDS.isdisjoint((form, lemma))}
    forms = pl.Series(list(lemma_of), dtype=pl.String)
    used = pl.concat([forms, earlier, *(column.drop_nulls().unique() for column in columns)]).unique().sort()
    reserved = [*RESERVED_WORDS, *MARK_WORDS.values()]
    words = pl.concat([pl.Series(reserved), used.filter(~used.is_in(["", *reserved]))])

    def ids(column: pl.Series) -> np.ndarray:
        return column.replace_strict(words, np.arange(len(words)), default=0, return_dtype=pl.Int32).to_numpy()

    lemmas = np.zeros(len(words), np.int32)
    lemmas[ids(forms)] = ids(pl.Series(list(lemma_of.values()), dtype=pl.String))
    return words.to_list(), lemmas, np.stack([ids(column.head(len(entities))) for column in columns], axis=1)


def dictionary(entities: pl.Series, spellings: pl.DataFrame, inflections: Mapping[str, str]) -> dict[str, np.ndarray]:
    """The arrays that say how entities are written. `spellings` has spelling and instance."""
    numbered = pl.DataFrame({"instance": entities}).with_row_index("entity")
    long_names = numbered.filter(pl.col("instance").str.count_matches(" ", literal=True) >= MAX_ENTITY_WORDS)
    further = spellings.join(numbered, on="instance", maintain_order="left")
    written = [*long_names["instance"], *further["spelling"]]
    words, lemmas, entity_words = spell(entities, inflections, written)
    needed = {word for name in written for word in name.split(" ")}
    ids = {word: index for index, word in enumerate(words) if word in needed}
    numbers = Spellings.of(
        [np.array([ids[word] for word in reversed(name.split(" "))]) for name in written],
        [*long_names["entity"], *further["entity"]],
        np.arange(len(written)) < len(long_names),
    )
    return {
        "word_text": pack_strings(words),
        "lemmas": lemmas,
        "entity_words": entity_words,
        **numbers._asdict(),
        **build_trie(entity_words, len(words), numbers),
        "token_rule": np.array([RULE], np.int32),
    }


def with_particles(word: str) -> list[str]:
    """Returns a Korean word with each particle, in decomposed letters. A word in another script has no such forms."""
    last = ord(word[-1]) if word else 0
    if last not in _VOWELS and last not in _FINAL_CONSONANTS:
        return []
    particles = f"{_AFTER_VOWEL if last in _VOWELS else _AFTER_CONSONANT} {_AFTER_ANY}"
    return [word + particle for particle in unicodedata.normalize("NFD", particles).split()]
