"""Splits the names of columns and classes into words, in any script."""

import re
import unicodedata

# These patterns match a name's shape, in which each character stands as its kind. `_kind` lists the kinds.
_WORD = re.compile(r"a[am]*|0+")
# A dash is a sign at the end of a word or before a number, as in "A-" and "-1", but not in "e-mail" or "1-5".
_WORD_OR_SIGN = re.compile(rf"{_WORD.pattern}|\+m*|(?<=[a0])-(?![-a0])|(?<![-am0])-(?=0)|-$")


def name_words(name: str) -> list[str]:
    """Splits "Product name", "product_name" and "productName" alike."""
    plain, shape = _with_shape(name)
    return [plain[match.start() : match.end()] for match in _WORD.finditer(shape)]


def words_and_signs(name: str) -> list[str]:
    """Splits a name into its words and the signs that tell "C++" from "C#" and "A+" from "A-"."""
    plain, shape = _with_shape(name)
    return [plain[match.start() : match.end()] for match in _WORD_OR_SIGN.finditer(shape)]


def readable_name(name: str) -> str:
    """The `words_and_signs` as a text, in which a sign stays attached to its word."""
    plain, shape = _with_shape(name)
    text, last_end, was_sign = "", 0, False
    for match in _WORD_OR_SIGN.finditer(shape):
        is_sign = match[0][0] in "+-"
        is_attached = match.start() == last_end and (is_sign or was_sign)
        text += ("" if is_attached else " ") + plain[match.start() : match.end()]
        last_end, was_sign = match.end(), is_sign
    return text.strip()


def _with_shape(name: str) -> tuple[str, str]:
    plain = unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold().strip())
    return plain, "".join(map(_kind, plain))


def _kind(character: str) -> str:
    """Gives "0" for a digit, "a" for a letter, "m" for a mark on a letter, "+" for a symbol, and "-" for a dash."""
    category = unicodedata.category(character)
    if character.isalnum():
        return "0" if character.isdecimal() else "a"
    if category.startswith("M") or character in "\u200c\u200d":  # Persian and Indic words hold these joiners.
        return "m"
    if category in ("Sm", "Sc", "So") or character in "#%*":
        return "+"
    return "-" if category == "Pd" else " "
