"""The other ways in which texts write a listed term."""

import re
from collections.abc import Callable, Iterable

from tcv_keras.text import english

_BRACKETS = re.compile(r"\s*[(\[（]([^()\[\]（）]*)[)\]）]")
_HYPHEN = "[-‐‑‒–−]"
_LETTER = "[A-Za-zÀ-ɏͰ-ԯ]"  # These are the letters of the scripts that have both spaces and capitals.
_OWNER = re.compile(r"\b[A-Z][a-zà-ɏ]+(?= [A-Za-z]+$)")
_SINGULAR_ACRONYM = re.compile(r"\b[A-Z]{1,3}S$")  # "AIDS" and "iOS" are no plurals, though "CABLES" is.


def other_spellings(term: str) -> set[str]:
    """Returns the term as every combination of the rewritings spells it. The tokeniser handles case and accents."""
    written = " ".join(re.sub("[™®©℠_]", " ", term).replace("’", "'").split())
    found = {written}
    for rewrite in _REWRITINGS:
        found |= {other for spelling in found for other in rewrite(spelling)}
    return found - {written}


def _without_brackets(term: str) -> Iterable[str]:
    """Rewrites "Python (language)" as Python, and "Internet of Things (IoT)" as IoT too."""
    bare = _BRACKETS.sub("", term).strip()
    if bare == term:
        return []
    words = re.findall(r"\w+", bare.lower())
    initials = {"".join(word[0] for word in words if word not in skipped) for skipped in ((), english.FUNCTION_WORDS)}
    return [bare, *(inside for inside in _BRACKETS.findall(term) if len(inside) > 1 and inside.lower() in initials)]


def _uninverted(term: str) -> Iterable[str]:
    """Puts an index entry such as "Death, Sudden, Cardiac" into each order that it may stand for."""
    head, *rest = term.split(", ")
    if not rest or re.match(r"(?i)(and|or|inc|ltd|llc|jr|sr)\b", rest[-1]):
        return [" ".join([head, *rest])]
    return map(" ".join, [[*reversed(rest), head], [*rest, head], [head, *rest]])


def _possessives(term: str) -> Iterable[str]:
    if re.search(r"\w'[sS]\b|s'(?!\w)", term):
        return [re.sub(r"'[sS]\b|(?<=s)'(?!\w)", "", term), term.replace("'", "")]
    if "," in term or not (owner := _OWNER.search(term)):
        return []
    endings = ["'s", "'"] if owner[0].endswith("s") else ["'s"]
    if term.lower().endswith(("disease", "syndrome")):  # People write "Parkinsons disease" with no apostrophe.
        endings.append("s")
    return [term[: owner.end()] + ending + term[owner.end() :] for ending in endings]


def _with_and(term: str) -> Iterable[str]:
    return [term.replace(" & ", " and "), re.sub(r"(?i) and ", " & ", term)]


def _without_stops(term: str) -> Iterable[str]:
    """Writes "Staph. aureus" without its full stop, and "U.S.A." and "Node.js" as one word."""
    spaced = re.sub(r"(?<=\w)[.!?:]+ ", " ", term)
    return [spaced, re.sub(rf"(?<={_LETTER})\.(?={_LETTER})", "", spaced)]


def _joined_or_split(term: str) -> Iterable[str]:
    """Joins and splits a term, so that "XR-200", "XR 200" and "XR200" match alike, as do "Wi-Fi" and "WiFi"."""
    joined = re.sub(rf"(?<=\w){_HYPHEN}(?=\w)", "", term)
    return [
        joined,
        re.sub(rf"(?<={_LETTER}) (?=\d)", "", joined),
        re.sub(rf"(?<={_LETTER})(?=\d)|(?<=[a-z])(?=[A-Z][a-z])", " ", term),
        re.sub(rf"(?<={_LETTER})(?=\d)|(?<=\d)(?={_LETTER}{{2}})", " ", term),
    ]


def _singulars(term: str) -> Iterable[str]:
    last = re.search(r"\b[A-Za-z]{3,}$", term)
    if not last or _SINGULAR_ACRONYM.search(term) or re.search("[a-z][A-Z]+$", term):
        return []
    is_acronym = last[0][:-1].isupper()  # "TVs" is the plural of an acronym.
    forms = english.singulars(last[0].lower())
    return [term[: last.start()] + form for form in forms if len(form) > 2 or is_acronym]


_REWRITINGS: tuple[Callable[[str], Iterable[str]], ...] = (
    _without_brackets,
    _uninverted,
    _possessives,
    _with_and,
    _without_stops,
    _joined_or_split,
    _singulars,
)
