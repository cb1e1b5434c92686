"""From the strings of a taxonomy to numbered words, entities and concepts."""

import logging
from collections.abc import Mapping

import numpy as np
import polars as pl

from tcv_keras.knowledge.trie import MAX_ENTITY_WORDS
from tcv_keras.text import english
from tcv_keras.text.sentences import RESERVED_WORDS
from tcv_keras.text.tokens import normal_forms

_CHUNK = 500_000
_LOG = logging.getLogger(__name__)


def normalise(table: pl.DataFrame, source: str | None = None) -> pl.DataFrame:
    """Spells instances as the tokeniser would, and drops those that no text could match.

    With a `source`, says what was dropped from it.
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
    table = table.with_columns(instance=instance, concept=concept)
    empty_word = "(" + "|".join(sorted(english.FUNCTION_WORDS)) + r"|[[:punct:]])"
    reasons = {
        f"have more than {MAX_ENTITY_WORDS} words": instance.str.count_matches(" ", literal=True) >= MAX_ENTITY_WORDS,
        "are only function words or punctuation": instance.str.contains(f"^({empty_word}( {empty_word})*)?$"),
    }
    for reason, rows in reasons.items():
        if source and rows.any():
            example = instance.filter(rows)[0]
            _LOG.info("%s: left out %d rows whose instances %s, such as %r.", source, rows.sum(), reason, example)
    too_long, meaningless = reasons.values()
    return table.filter(~too_long & ~meaningless & (table["concept"] != ""))


def number(names: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Returns an id from 1 for each name, in alphabetical order, and the names by id, with "" at 0."""
    ids = names.rank("dense").cast(pl.Int32).to_numpy()
    rows = np.zeros(ids.max(initial=0), np.int64)
    rows[ids - 1] = np.arange(len(ids))
    return ids, pl.concat([pl.Series(names.name, [""]), names.gather(rows)])


def spell(entities: pl.Series, inflections: Mapping[str, str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Returns the vocabulary, each word's lemma, and each entity's word ids with the last word first."""
    split = entities.str.split(" ")
    columns = [split.list.get(-1 - level, null_on_oob=True) for level in range(MAX_ENTITY_WORDS)]
    del split
    last_words = columns[0].unique().sort().to_list()
    lemma_of = {
        form: word
        for word in last_words
        if len(word) > 1 and word[-1].isalpha() and word.isascii()
        for form in english.plurals(word)
    }
    known = set(last_words)
    lemma_of |= {form: lemma for form, lemma in inflections.items() if lemma in known}
    lemma_of = {form: lemma for form, lemma in lemma_of.items() if english.FUNCTION_WORDS.isdisjoint((form, lemma))}
    forms = pl.Series(list(lemma_of), dtype=pl.String)
    used = pl.concat([forms, *(column.drop_nulls().unique() for column in columns)]).unique().sort()
    words = pl.concat([pl.Series(RESERVED_WORDS), used.filter(~used.is_in(["", *RESERVED_WORDS]))])

    def ids(column: pl.Series) -> np.ndarray:
        return column.replace_strict(words, np.arange(len(words)), default=0, return_dtype=pl.Int32).to_numpy()

    lemmas = np.zeros(len(words), np.int32)
    lemmas[ids(forms)] = ids(pl.Series(list(lemma_of.values()), dtype=pl.String))
    return words.to_list(), lemmas, np.stack([ids(column) for column in columns], axis=1)
