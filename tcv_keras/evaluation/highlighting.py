"""Finds entities, which come as folded tokens, in the spelling of the raw text."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from tcv_keras.text.tokens import normal_forms

Entity = Mapping[str, Any]


def highlight(text: str, entities: Sequence[Entity]) -> list[tuple[str, Entity | None]]:
    """Cuts the whole text into pieces, each with the entity that it spells or None."""
    characters = list(set(text))
    tokens, *folded = normal_forms([text, *characters])
    widths = dict(zip(characters, map(_width, folded), strict=True))
    origins = [index for index, character in enumerate(text) for _ in range(widths[character])]
    tokens = f" {tokens} "

    pieces: list[tuple[str, Entity | None]] = []
    token_limit, text_limit = len(tokens), len(text)
    for entity in reversed(entities):  # From the end, as the matcher goes.
        found = tokens.rfind(f" {entity['text']} ", 0, token_limit)
        spelt = origins[_width(tokens[:found]) :][: _width(entity["text"])]
        if found < 0 or not spelt:
            continue
        start, end = spelt[0], min(spelt[-1] + 1, text_limit)
        while end < text_limit and unicodedata.combining(text[end]):
            end += 1
        pieces += [(text[end:text_limit], None), (text[start:end], entity)]
        token_limit, text_limit = found + 1, start
    return [piece for piece in [(text[:text_limit], None), *reversed(pieces)] if piece[0]]


def _width(folded: str) -> int:
    """Leaves out spaces and full stops, the only characters whose fate depends on their neighbours."""
    return len(folded) - folded.count(" ") - folded.count(".")
