"""Turns the lists that people keep into isA counts with all ancestors, and finds other spellings of their terms."""

import collections
import itertools
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from tcv_keras.knowledge import naming
from tcv_keras.knowledge.hierarchy import Concept, Hierarchy, Path, path_steps
from tcv_keras.knowledge.notes import LOSSES, Notes
from tcv_keras.knowledge.ordinary import Dictionary, everyday_singulars, share_a_word, title_starts
from tcv_keras.knowledge.spellings import other_spellings
from tcv_keras.knowledge.taxonomy import NO_CONCEPT, Taxonomy
from tcv_keras.plan.defaults import LONGEST_NAME
from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.text.tokens import CAPITALS, DOTTED, MARK_WORDS, normal_forms

_SHORTEST_NUMBER = 4  # A code of fewer digits would be found in every price and date.
_SHORTEST_FREE_CODE = 6  # A shorter code, respelt, could be a size or a part of a date.
_SHORTEST_FREE_NUMBER = 7  # From this many digits, a number is a code even without the marks between its groups.
_SCHEMA = {"instance": pl.String, "concept": pl.String, "count": pl.Float64}

Weights = dict[str, dict[str, float]]  # Weights are held by term, and then by concept.
Paths = Mapping[str, Mapping[tuple[str, tuple[str, ...]], float]]  # Each source has the count of each term and path.


class Listed(NamedTuple):
    """What the lists add to a knowledge base besides their counts. Entities are given by their normalised names."""

    spellings: pl.DataFrame  # The columns are spelling and instance.
    things: Mapping[str, list[dict[str, Any]]]  # Each entity has the things that it may name, as the list wrote them.
    if_supported: Mapping[str, str]  # Each of these ordinary words stands for that entity if its text supports this.


def expand_lists(
    lists: Mapping[str, Taxonomy], dictionary: Dictionary, limit: int, notes: Notes
) -> tuple[dict[str, pl.DataFrame], Listed]:
    """Returns each list's normalised counts, and all else that the lists say.

    The lists are read together, so that a file of products can go on in a file of categories. `limit` is the
    number of concepts that an entity will keep.
    """
    listed = {source: _listed_paths(taxonomy) for source, taxonomy in lists.items()}
    names = {name for rows in listed.values() for term, steps in rows for name in (term, *steps)}
    keys = _keys(names.union(*(taxonomy.set_aside["term"] for taxonomy in lists.values())))
    weights = _with_ancestors(listed, keys, limit, notes)
    # A removed term is no longer found in texts, but stays a concept of the terms below it.
    removed = set(_keys(name for taxonomy in lists.values() for name in taxonomy.removed).values())
    for own, key in itertools.product(weights.values(), removed):
        own.pop(key, None)
    placed = {keys[name] for name in names}
    for source, taxonomy in lists.items():
        # A root has no concept, and is not lost for that.
        lost = [row for row in taxonomy.set_aside.iter_rows() if row[1] != NO_CONCEPT or keys[row[0]] not in placed]
        terms = taxonomy.rows["instance"].unique(maintain_order=True)
        lost += [(term, reason) for term in terms if (reason := _fault(keys[term]))]
        notes.leave_out(source, pl.DataFrame(lost, LOSSES, orient="row"))

    entities = {key for terms in weights.values() for key in terms if not _fault(key)}
    things = _things(lists, listed, keys, weights)
    terms_written = {term: keys[term] for rows in listed.values() for term, _ in rows if keys[term] not in removed}
    aliases, derived = _claims(lists, terms_written, entities, notes)
    starts = {start: {title} for start, title in title_starts(entities, aliases.keys(), dictionary).items()}
    known = dictionary.concepts(derived | aliases)
    ordinary = {word: {word} for word in everyday_singulars(derived, entities)} if dictionary.is_empty else known
    if_supported = _ordinary_words({word: derived[word] for word in derived.keys() - aliases.keys()}, things, ordinary)
    claims = starts | {word: owners for word, owners in derived.items() if word not in if_supported} | aliases
    taken = entities | known.keys()
    spellings, named = [], {key: [things[key]] for key in entities}
    for spelling, owners in claims.items():
        if len(owners) == 1 and owners <= entities and spelling not in taken:
            spellings.append((spelling, *owners))
            continue
        # A spelling with several meanings is an entity of its own, whose sense the context will choose.
        named[spelling] = [things[key] for key in dict.fromkeys([spelling, *sorted(owners)]) if key in things]
        for terms_of_list in weights.values():
            meanings = [terms_of_list[key] for key in {spelling, *owners} if key in terms_of_list]
            by_weight = sorted((pair for meaning in meanings for pair in meaning.items()), key=lambda pair: pair[1])
            if by_weight:
                terms_of_list[spelling] = dict(by_weight)
    for word in if_supported.keys() - known.keys():  # Matching can only weigh a word that is an entity.
        for terms_of_list in weights.values():
            terms_of_list[word] = terms_of_list.get(if_supported[word], {})
    tables = {source: _table(terms_of_list) for source, terms_of_list in weights.items()}
    return tables, Listed(pl.DataFrame(sorted(spellings), naming.SPELLINGS, orient="row"), named, if_supported)


def _things(
    lists: Mapping[str, Taxonomy], listed: Paths, keys: Mapping[str, str], weights: Mapping[str, Weights]
) -> dict[str, dict[str, Any]]:
    """Each term's name, codes and concepts as the lists first wrote them, with the nearest concept first."""
    things: dict[str, dict[str, Any]] = {}
    written: dict[str, str] = {}
    for term, steps in itertools.chain(*listed.values()):
        things.setdefault(keys[term], {"name": term, "codes": [], "concepts": []})
        for step in steps:
            written.setdefault(naming.concept_name(step), step)
    for term, code in dict.fromkeys(pair for taxonomy in lists.values() for pair in taxonomy.codes):
        if keys.get(term) in things:
            things[keys[term]]["codes"].append(code)
    for key, concepts in (pair for terms in weights.values() for pair in terms.items()):
        nearest_first = [written[name] for name in sorted(concepts, key=concepts.__getitem__, reverse=True)]
        things[key]["concepts"] = list(dict.fromkeys(things[key]["concepts"] + nearest_first))
    return things


def _ordinary_words(
    derived: Mapping[str, set[str]], things: Mapping[str, dict[str, Any]], known: Mapping[str, set[str]]
) -> dict[str, str]:
    """Finds the derived words that usually mean something else than their term, as "window" does for `Windows`.

    A term means what its word does if it is in small letters, is a concept itself, or has concepts like the word's.
    """
    kinds = {concept.casefold() for thing in things.values() for concept in thing["concepts"]}

    def is_a_name(thing: dict[str, Any], word: str) -> bool:
        concepts = [concept.casefold() for concept in thing["concepts"]]
        return not (thing["name"].islower() or thing["name"].casefold() in kinds or share_a_word(concepts, known[word]))

    return {
        word: min(owners)
        for word, owners in derived.items()
        if word in known and " " not in word and all(is_a_name(things[key], word) for key in owners)
    }


def _listed_paths(taxonomy: Taxonomy) -> dict[tuple[str, tuple[str, ...]], float]:
    """The count of each term with each of its paths, the nearest step first. A path's steps are terms as well."""
    counts: dict[tuple[str, tuple[str, ...]], float] = collections.defaultdict(float)
    for term, cell, count in taxonomy.rows.iter_rows():
        for path in cell.split("|"):
            steps = path_steps(path)[::-1] or [cell]
            ends_in_term = len(steps) > 1 and steps[0].casefold() == term.casefold()
            counts[term, tuple(steps[1:] if ends_in_term else steps)] += count
    for path in dict.fromkeys(steps for _, steps in counts):
        for depth in range(1, len(path)):
            counts.setdefault((path[depth - 1], path[depth:]), 1.0)
    return counts


def _with_ancestors(listed: Paths, keys: Mapping[str, str], limit: int, notes: Notes) -> dict[str, Weights]:
    counts: dict[str, dict[str, dict[Path, float]]] = {source: {} for source in listed}
    paths: dict[str, list[Path]] = {}
    written: dict[str, tuple[str, str]] = {}
    for source, rows in listed.items():
        for (term, steps), count in rows.items():
            path = tuple(Concept(naming.concept_name(step), keys[step]) for step in steps)
            own = counts[source].setdefault(keys[term], {})
            own[path] = own.get(path, 0) + count
            paths.setdefault(keys[term], []).append(path)
            written.setdefault(keys[term], (source, term))
    hierarchy = Hierarchy(paths)
    for cycle in (each for each in hierarchy.cycles() if each[1:]):  # "kettle" may well be of the concept "Kettle".
        notes.add_cycle(written[cycle[0]][0], [written[key][1] for key in cycle])
    return {
        source: {term: hierarchy.weights(term, own, limit) for term, own in terms.items()}
        for source, terms in counts.items()
    }


def _claims(
    lists: Mapping[str, Taxonomy], terms: Mapping[str, str], entities: set[str], notes: Notes
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Maps each listed alias, and each spelling that is derived from a name, to the entities that it may mean."""
    aliases = [(source, *pair) for source, taxonomy in lists.items() for pair in taxonomy.aliases if pair[0] in terms]
    codes = {code for taxonomy in lists.values() for _, code in taxonomy.codes}
    variants = {name: other_spellings(name) for name in {*terms, *(alias for *_, alias in aliases)}}
    for name, spellings in variants.items():
        if name in codes or not re.search("[a-z ]", name):
            spellings |= _code_spellings(name)
    keys = _keys(itertools.chain(variants, *variants.values()))
    listed, derived, lost = collections.defaultdict(set), collections.defaultdict(set), collections.defaultdict(list)
    for source, term, alias in aliases:
        is_number = alias.isdigit() and len(alias) < _SHORTEST_NUMBER
        if reason := f"is a code of under {_SHORTEST_NUMBER} digits" if is_number else _fault(keys[alias]):
            lost[source].append((alias, reason))
        elif keys[alias] != terms[term]:
            listed[keys[alias]].add(terms[term])
    for source, rows in lost.items():
        notes.leave_out(source, pl.DataFrame(rows, LOSSES, orient="row"))
    for term, name in [*zip(terms, terms, strict=True), *((term, alias) for _, term, alias in aliases)]:
        for key in {keys[variant] for variant in variants[name]}:
            if key not in entities and not _fault(key) and _stands_out(key):
                derived[key].add(terms[term])
    return listed, derived


def _code_spellings(code: str) -> set[str]:
    """People drop the marks between a code's groups, or write others: "QX-215-C" is also "QX215-C" and "qx215c"."""
    groups = re.split(r"([A-Za-z]+|[0-9]+)", code)[1:-1]
    parts, marks = groups[::2], groups[1::2]
    is_code = re.fullmatch(r"[\w./ #:-]{,40}", code, re.ASCII) and any(map(str.isdigit, parts))
    if not is_code or len("".join(parts)) < _SHORTEST_FREE_CODE:
        return set()
    # All combinations would be too many for a long code, so at most one mark differs from a regular way to write it.
    choices = [
        [*regular[:at], mark, *regular[at + 1 :], ""]
        for regular in (marks, [""] * len(marks), [" "] * len(marks))
        for at in range(len(marks))
        for mark in ("", " ")
    ]
    return {"".join(itertools.chain(*zip(parts, choice, strict=True))) for choice in choices}


def _keys(names: Iterable[str]) -> dict[str, str]:
    """Spells names as the tokeniser would. A lone word that needs its capitals or its dot gets a mark before it."""
    distinct = list(set(names))
    keys = {}
    for name, form in zip(distinct, normal_forms(distinct), strict=True):
        key = form.strip(" .!?")
        if " " not in key and re.match(r"\.[A-Za-z0-9]", name):
            key = f"{MARK_WORDS[DOTTED]} {key}"
        elif key in FUNCTION_WORDS and re.fullmatch(r"\W*[A-Z]{2,}\W*", name):
            key = f"{MARK_WORDS[CAPITALS]} {key}"
        keys[name] = key
    return keys


def _fault(key: str) -> str | None:
    """Returns the reason why no text could match this spelling, or None if one could."""
    if key in FUNCTION_WORDS:
        return "is a function word, and not an acronym in capitals"
    if not key.strip(string.punctuation + " "):
        return "is only punctuation"
    return f"has more than {LONGEST_NAME} tokens" if key.count(" ") >= LONGEST_NAME else None


def _stands_out(key: str) -> bool:
    """Whether a derived spelling is safe: "S20" must not be found in "it's 20", nor "12-34" in "1234"."""
    words = key.split()
    return (
        "&" in words
        or sum(map(str.isdigit, key)) >= _SHORTEST_FREE_NUMBER
        or not all(word in FUNCTION_WORDS or word.isdigit() or word in string.punctuation for word in words)
    )


def _table(weights: Weights) -> pl.DataFrame:
    rows = [(key, *pair) for key, concepts in weights.items() if not _fault(key) for pair in concepts.items()]
    return pl.DataFrame(rows, _SCHEMA, orient="row").filter(pl.col("concept") != "")
