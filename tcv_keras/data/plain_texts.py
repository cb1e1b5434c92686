"""Turns the mail and HTML among a classifier's training texts into the plain text that it reads when it answers."""

import dataclasses

from tcv_keras.data.examples import Examples
from tcv_keras.files.streaming import Collector
from tcv_keras.text.markup import plain_text


def with_plain_texts(examples: Examples) -> tuple[Examples, int]:
    """Returns the examples, and the number of texts that changed."""
    texts, changed = Collector(), 0
    for text in examples.texts:
        texts.append(plain := plain_text(text))
        changed += plain != text
    return (dataclasses.replace(examples, texts=texts.done()) if changed else examples), changed
