"""Detects the language of the training texts, since the defaults for English do badly on others."""

import functools
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

ENGLISH = "en"
_MOST_TEXTS, _MOST_CHARACTERS = 300, 300
_LEAST_FOREIGN_SHARE = 1 / 3
_DOUBTFUL, _RULED_OUT = 0.1, 0.001  # These are probabilities that a text is English.


def find_language(texts: Sequence[str]) -> str:
    """The code of the language. It is English unless at least a third of the texts are clearly not.

    A short title or a name is easily taken for another language, so the doubtful texts are judged again as one.
    """
    sampled = [text[:_MOST_CHARACTERS].lower() for text in texts[:: 1 + len(texts) // _MOST_TEXTS]]
    worded = [text for text in sampled if any(map(str.isalpha, text))]
    doubtful = [text for text in worded if _probabilities(text)[ENGLISH] < _DOUBTFUL]
    if len(doubtful) <= _LEAST_FOREIGN_SHARE * len(worded):
        return ENGLISH
    together = _probabilities(" ".join(doubtful))
    return max(together, key=together.__getitem__) if together[ENGLISH] < _RULED_OUT else ENGLISH


def _probabilities(text: str) -> dict[str, float]:
    return dict(_identifier().rank(text.encode("utf-8", "replace").decode()))


@functools.cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
