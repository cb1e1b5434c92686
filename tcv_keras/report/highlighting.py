"""Which entities of a wrongly answered text the report marks, and where they stand in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tcv_keras.inference.explaining import log_odds
from tcv_keras.inference.predictor import Predictor
from tcv_keras.layers.batch_runner import HIDE_NOTHING
from tcv_keras.text.tokens import normal_forms, token_spans

_LEAST_EFFECT, _MOST_ENTITIES = 0.3, 3
_TRIED_CHARACTERS = 3000  # Each entity takes one more reading of its text, and all those have this many characters.

Entity = Mapping[str, Any]


def telling_entities(
    predictor: Predictor, texts: Sequence[str], entities: Sequence[Sequence[Entity]]
) -> list[list[Entity]]:
    """For each text, the few of its `entities` whose concepts moved the answer most."""
    tried = [_tried(*each) for each in zip(texts, entities, strict=True)]
    asked = [(text, at) for text, own in zip(texts, tried, strict=True) for at in _hidden_tokens(own)]
    outputs = iter(predictor.outputs([text for text, _ in asked], hidden=[at for _, at in asked]) if asked else ())
    return [_most_telling(own, np.array([next(outputs) for _ in _hidden_tokens(own)])) if own else [] for own in tried]


def _tried(text: str, entities: Sequence[Entity]) -> list[tuple[Entity, range]]:
    """In a long text, the user's own entities are tried first."""
    located = sorted(_located(text, entities), key=lambda each: not is_listed(each[0]))
    return located[: max(_TRIED_CHARACTERS // (len(text) + 1), _MOST_ENTITIES)]


def _hidden_tokens(located: Sequence[tuple[Entity, range]]) -> list[int]:
    return [HIDE_NOTHING, *(tokens[-1] for _, tokens in located)] if located else []


def _most_telling(located: Sequence[tuple[Entity, range]], outputs: np.ndarray) -> list[Entity]:
    odds = log_odds(outputs[:, outputs[0].argmax()])
    effects = abs(odds[1:] - odds[0])
    kept = [located[at] for at in np.argsort(-effects, kind="stable")[:_MOST_ENTITIES] if effects[at] >= _LEAST_EFFECT]
    return [{**entity, "first_token": tokens[0]} for entity, tokens in sorted(kept, key=lambda each: each[1][0])]


def is_listed(entity: Entity) -> bool:
    return "start" in entity


def highlight(text: str, entities: Sequence[Entity]) -> list[tuple[str, Entity | None]]:
    """Cuts the whole text into pieces, each with the entity that it spells or None."""
    spans, limit = token_spans(text), len(text)
    pieces: list[tuple[str, Entity | None]] = []
    for entity, tokens in _located(text, entities):
        start, end = spans[tokens[0]][0], min(spans[tokens[-1]][1], limit)
        pieces += [(text[end:limit], None), (text[start:end], entity)]
        limit = start
    return [piece for piece in [(text[:limit], None), *reversed(pieces)] if piece[0]]


def _located(text: str, entities: Sequence[Entity]) -> Iterator[tuple[Entity, range]]:
    """Each entity with the numbers of its tokens, from the end of the text, where the matcher also starts."""
    tokens = next(normal_forms([text])).split()
    limit = len(tokens)
    for entity in reversed(entities):
        # A listed entity comes as it was written, and any other entity as folded tokens.
        own = (next(normal_forms([entity["text"]])) if is_listed(entity) else entity["text"]).split()
        starts = [entity["first_token"]] if "first_token" in entity else range(limit - len(own), -1, -1)
        if (first := next((at for at in starts if tokens[at : at + len(own)] == own), None)) is not None:
            yield entity, range(first, first + len(own))
            limit = first
