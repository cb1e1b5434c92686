"""The tokenising rule as TensorFlow string ops, and the reserved words that every vocabulary starts with.

Case and accents are folded. A token is a run of letters and digits, or any other single character. Hyphens,
underscores and a full stop directly before a letter or digit only separate, as spaces do. Every step but the
last looks at one character at a time, which is what lets `byte_tokens` follow the rule from a table.

A knowledge base, and so a run, keeps the version of the rule that it was made with. Rule 2 adds these:
- Trade marks, zero-width spaces and en dashes separate too.
- In Japanese, Thai, Lao, Khmer and Burmese, as in Chinese before, each letter with its marks is a token.
- Korean letters do not run on into others, so that a particle leaves a Latin name whole.
"""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf
import tensorflow_text

from tcv_keras.files.streaming import read_ahead
from tcv_keras.text.batching import MOST_TEXT_BYTES, batches, within_limit

END = "<end>"  # END closes every text. No text can spell it, because "<" is a token of its own.
RULE = 2  # New knowledge bases use this version of the rule.
CAPITALS, DOTTED = 1, 2  # These marks record how a word was written, which folding would hide.

UNKNOWN = "<unknown>"
TERMINATORS = (".", "!", "?")
ABBREVIATIONS = (
    *string.ascii_lowercase,
    *["mr", "mrs", "ms", "dr", "prof", "st", "mt", "ft", "jr", "sr", "vs", "inc", "co", "corp", "ltd"],
)

# Every vocabulary starts with these, so that an id alone says what a word does to a sentence.
# Stored knowledge bases and runs rely on the order.
RESERVED_WORDS = (END, UNKNOWN, *TERMINATORS, *ABBREVIATIONS)
END_ID, UNKNOWN_ID, _FULL_STOP_ID = 0, 1, 2
_FIRST_ABBREVIATION_ID = _FULL_STOP_ID + len(TERMINATORS)

# From rule 2, the mark words follow the reserved words. An entity that starts with a mark word is a single word that
# must be written that way, such as "IT" or ".NET".
MARK_WORDS = {CAPITALS: "<capitals>", DOTTED: "<dot>"}
MARK_OFFSET = len(RESERVED_WORDS) - 1  # Adding this to a mark gives the id of its mark word.

_UNSPACED = ("Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED_LETTERS = "".join(rf"\p{{{script}}}" for script in _UNSPACED) + r"\x{30fc}\x{3099}\x{309a}"
_UNSPACED_MARK = "|".join([r"[\x{3099}\x{309a}]", *(rf"[^\PM\P{{{script}}}]" for script in _UNSPACED[2:])])
_SET_APART = {
    1: r"[^\pL\pN\pM .]|\p{Han}",
    2: rf"(?:[^\pL\pN\pM .]|[\p{{Han}}{_UNSPACED_LETTERS}])(?:{_UNSPACED_MARK})*|[\x{{1100}}-\x{{11ff}}]+",
}


def as_strings(texts: Sequence[str | bytes]) -> tf.Tensor:
    """A string tensor of each text's first `MOST_TEXT_BYTES`.

    Lone surrogates, which stand for undecodable bytes, become invalid UTF-8 again.
    """
    encoded = [within_limit(text).encode("utf-8", "surrogatepass") if isinstance(text, str) else text for text in texts]
    return tf.constant([text[:MOST_TEXT_BYTES] for text in encoded], tf.string, [len(encoded)])


def whole_characters(text: str) -> str:
    """Half a character is read as a space anyway, but as three of them, which would shift the places in an answer."""
    return re.sub("[\ud800-\udfff]", " ", text)


def fold(texts: tf.Tensor, rule: int = RULE) -> tf.Tensor:
    """Repairs UTF-8, folds case, accents and curly quotes, and turns separators into spaces."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", replacement_char=ord(" "))
    if rule > 1:  # This comes before folding, which would spell ™ as "tm" and delete the zero-width space.
        texts = tf.strings.regex_replace(texts, r"[™℠®©\x{200b}\x{2012}\x{2013}\x{2212}]", " ")
    texts = tensorflow_text.normalize_utf8(tensorflow_text.case_fold_utf8(texts), "NFD")
    texts = tf.strings.regex_replace(texts, r"[\x{300}-\x{36f}]", "")
    texts = tf.strings.regex_replace(texts, r"[‘’‚‛′`ʼ]", "'")
    texts = tf.strings.regex_replace(texts, r"[“”„‟]", '"')
    return tf.strings.regex_replace(texts, r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\x{1680}\x{2010}\x{fffd}_-]", " ")


def separate(folded: tf.Tensor, rule: int = RULE) -> tf.Tensor:
    """Puts spaces between the tokens of folded texts."""
    return _separate_at_dots(tf.strings.regex_replace(folded, _SET_APART[rule], r" \0 "))


def _separate_at_dots(folded: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.regex_replace(folded, r"\.([^ .])", r" \1"), r"\.", " . ")


def tokenize(texts: tf.Tensor, rule: int = RULE) -> tf.RaggedTensor:
    """Maps strings [batch] to tokens [batch, (length)], each row closed by END."""
    return _tokenizer(rule)(texts)


# Tracing the tokeniser's own checks is slow, so every graph shares one trace.
@functools.cache
def _tokenizer(rule: int) -> Callable[[tf.Tensor], tf.RaggedTensor]:
    def split(texts: tf.Tensor) -> tf.RaggedTensor:
        return tensorflow_text.WhitespaceTokenizer().tokenize(separate(fold(texts, rule), rule) + f" {END}")

    return tf.function(split, [tf.TensorSpec([None], tf.string)], autograph=False)


def normal_forms(texts: Sequence[str], rule: int = RULE) -> Iterator[str]:
    """Yields each text as its tokens with one space between them."""
    chunks = map(as_strings, batches(texts, 20_000, 5_000_000))
    for chunk in read_ahead(lambda strings: separate(fold(strings, rule), rule).numpy(), chunks):
        for spaced in chunk:
            yield b" ".join(spaced.split()).decode()


def token_spans(text: str, rule: int = RULE) -> list[tuple[int, int]]:
    """The start and end in `text` of each token that `normal_forms` gives.

    A span includes the combining marks of its last letter. Tokens that one character spells, as "½" does, overlap.
    """
    distinct = list(set(text))
    folded_form = {
        character: form.decode()
        for character, form in zip(distinct, fold(as_strings(distinct), rule).numpy(), strict=True)
    }
    folded = "".join(folded_form[character] for character in text)
    origins = [index for index, character in enumerate(text) for _ in folded_form[character]]
    [spaced] = normal_forms([text], rule)
    spans, place = [], 0
    for token in filter(None, spaced.split(" ")):
        separators = " " if token == "." else " ."
        while folded[place] in separators:
            place += 1
        start, end = origins[place], origins[place + len(token) - 1] + 1
        while end < len(text) and not folded_form[text[end]] and unicodedata.category(text[end]).startswith("M"):
            end += 1
        spans.append((start, end))
        place += len(token)
    return spans


def token_marks(texts: tf.Tensor) -> tf.Tensor:
    """Each token's mark, END included: DOTTED for a word like ".net", CAPITALS for one all in A to Z, or else 0.

    The texts are cut a second time, with a stand-in for each capital and for each dot that starts a word.
    """
    stand_ins = tf.strings.regex_replace(tf.strings.regex_replace(texts, "0", "1"), "[A-Z]", "0")
    spaced = tf.strings.regex_replace(fold(stand_ins), _SET_APART[RULE], r" \0 ")
    spaced = _separate_at_dots(tf.strings.regex_replace(spaced, r"(?:^| )\.([^ .])", r" #\1"))
    found = tensorflow_text.WhitespaceTokenizer().tokenize(spaced + f" {END}").values
    in_capitals = CAPITALS * tf.cast(tf.strings.regex_full_match(found, "0+"), tf.int32)
    return tf.where(tf.strings.regex_full_match(found, "#[0-9a-z].*"), DOTTED, in_capitals)


def rule_of(vocabulary: Sequence[str]) -> int:
    """The tokenising rule that spelt a knowledge base's vocabulary."""
    return 2 if MARK_WORDS[CAPITALS] in vocabulary[len(RESERVED_WORDS) : len(RESERVED_WORDS) + 1] else 1


def sentence_ids(words: tf.Tensor) -> tf.Tensor:
    """Numbers the sentences of word ids [tokens]. A full stop after an initial or a title ends none."""
    previous = tf.pad(words, [[1, 0]])[:-1]
    abbreviated = (previous >= _FIRST_ABBREVIATION_ID) & (previous < len(RESERVED_WORDS))
    terminator = (words >= _FULL_STOP_ID) & (words < _FIRST_ABBREVIATION_ID)
    ends = tf.equal(words, END_ID) | (terminator & ~(abbreviated & tf.equal(words, _FULL_STOP_ID)))
    return tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
