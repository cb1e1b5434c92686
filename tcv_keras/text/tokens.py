"""The tokenising rule, as TensorFlow string ops.

Case and accents are folded. A token is a run of letters and digits, or any other single character. Hyphens,
underscores and a full stop directly before a letter or digit only separate, as spaces do. Every step but the
last looks at one character at a time, which is what lets `byte_tokens` follow the rule from a table.
"""

from collections.abc import Iterator, Sequence

import tensorflow as tf
import tensorflow_text

from tcv_keras.files.read_ahead import read_ahead
from tcv_keras.text.batching import batches

END = "<end>"  # Closes every text. No text can spell it, because "<" is a token of its own.
RULE = 2
CAPITALS, DOTTED = 1, 2  # Marks of how a word was written, which folding would hide.


def fold(texts: tf.Tensor) -> tf.Tensor:
    """Repairs UTF-8, folds case, accents and curly quotes, and turns separators into spaces."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", replacement_char=ord(" "))
    texts = tensorflow_text.normalize_utf8(tensorflow_text.case_fold_utf8(texts), "NFD")
    texts = tf.strings.regex_replace(texts, r"[\x{300}-\x{36f}]", "")
    texts = tf.strings.regex_replace(texts, r"[‘’‚‛′`ʼ]", "'")
    texts = tf.strings.regex_replace(texts, r"[“”„‟]", '"')
    return tf.strings.regex_replace(texts, r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\x{1680}\x{2010}\x{fffd}_-]", " ")


def separate(folded: tf.Tensor) -> tf.Tensor:
    """Puts spaces between the tokens of folded texts."""
    folded = tf.strings.regex_replace(folded, r"[^\pL\pN\pM .]|\p{Han}", r" \0 ")
    folded = tf.strings.regex_replace(folded, r"\.([^ .])", r" \1")
    return tf.strings.regex_replace(folded, r"\.", " . ")


# Tracing the tokeniser's own checks is slow, so every graph shares one trace.
@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
    """Maps strings [batch] to tokens [batch, (length)], each row closed by END."""
    return tensorflow_text.WhitespaceTokenizer().tokenize(separate(fold(texts)) + f" {END}")


def normal_forms(texts: Sequence[str]) -> Iterator[str]:
    """Yields each text as its tokens with one space between them."""
    chunks = map(as_strings, batches(texts, 20_000, 5_000_000))
    for chunk in read_ahead(lambda strings: separate(fold(strings)).numpy(), chunks):
        for spaced in chunk:
            yield b" ".join(spaced.split()).decode()


def as_strings(texts: Sequence[str | bytes]) -> tf.Tensor:
    """A string tensor. Lone surrogates, which stand for undecodable bytes, become invalid UTF-8 again."""
    encoded = [text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text for text in texts]
    return tf.constant(encoded, tf.string, [len(encoded)])
