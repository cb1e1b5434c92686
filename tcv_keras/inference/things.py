"""Which things of the user's lists a text names, and where. Python and every export share `find_things`."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tcv_keras.knowledge.packing import unpack_strings
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, select, take
from tcv_keras.layers.matching import Matches
from tcv_keras.text.batching import batches
from tcv_keras.text.byte_tokens import spell
from tcv_keras.text.characters import Characters, where

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def find_things(conceptualizer: Conceptualizer, words: Words, matches: Matches) -> tf.Tensor:
    """Gives a row [things + 1, 4] for each thing: its text, its start and end in characters, and its listing.

    The last row has listing 0 and means nothing. It is there because TFLite fails on empty tensors.
    """
    characters = words.characters or Characters.of_strings(words.raw)
    spelling = spell(characters, conceptualizer.rule)
    firsts, lasts = spelling.spans()
    # Folding deletes an accent that is a character of its own, so a token runs up to the next character that is kept.
    following = tf.gather(tf.pad(spelling.origin, [[0, 1]])[1:], where(spelling.ends))
    listings = take(conceptualizer.tables["listings"], matches.entities)
    places = select(listings > 0)
    text = tf.gather(words.text, places)
    offset = tf.gather(characters.starts, text)
    starts = tf.gather(firsts, places - tf.maximum(tf.gather(matches.lengths, places), 1) + 1)
    ends = tf.gather(tf.maximum(lasts + 1, following), places)
    return tf.stack([text, starts - offset, ends - offset, tf.gather(listings, places)], 1)


class ThingFinder:
    """Gives Python strings their `entities`. `match` finds a batch's entities, as a model may after mending typos."""

    def __init__(self, conceptualizer: Conceptualizer, match: Callable[[Words], Matches]) -> None:
        self._conceptualizer = conceptualizer
        self._find = BatchRunner(conceptualizer, lambda words: find_things(conceptualizer, words, match(words)))

    @functools.cached_property
    def _lines(self) -> list[str]:
        return unpack_strings(self._conceptualizer.array("listing_text"))

    def __call__(self, texts: Sequence[str]) -> list[list[dict[str, Any]]]:
        found: list[list[dict[str, Any]]] = []
        for batch in batches(texts):
            things: list[list[dict[str, Any]]] = [[] for _ in batch]
            # Half a character is read as a space anyway, but as three of them, which would shift the places.
            for at, start, end, line in self._find.batch([_HALF_CHARACTER.sub(" ", text) for text in batch])[
                :-1
            ].tolist():
                place = {"text": batch[at][start:end], "start": start, "end": end}
                things[at].append(place | json.loads(self._lines[line]))
            found += things
        return found
