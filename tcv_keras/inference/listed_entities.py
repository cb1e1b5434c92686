"""Which entities of the user's lists a text names, and where."""

import tensorflow as tf

from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words, select, size, take
from tcv_keras.text.byte_tokens import spell
from tcv_keras.text.characters import Characters, sum_by, where


def listed_entities(conceptualizer: Conceptualizer, words: Words) -> tf.Tensor:
    """Gives a row [texts, most, 4] for each entity: its start and end in characters, its listing, and 1 if guessed.

    Rows of zeros pad the table, which always has at least one row for each text. The `words` must come with their
    `reading`.
    """
    characters, matches = words.characters or Characters.of_strings(words.raw), words.reading.matches
    spelling = spell(characters, conceptualizer.rule)
    firsts, lasts = spelling.spans()
    # Folding deletes an accent that is a character of its own, so a token runs up to the next character that is kept.
    following = tf.gather(tf.pad(spelling.origin, [[0, 1]])[1:], where(spelling.ends))
    listings = take(conceptualizer.tables["listings"], matches.entities)
    places = select(listings > 0)
    starts = tf.gather(firsts, places - tf.maximum(tf.gather(matches.lengths, places), 1) + 1)
    ends, text = tf.gather(tf.maximum(lasts + 1, following), places), tf.gather(words.text, places)
    if words.paragraphs is None:
        span = [each - tf.gather(characters.starts, text) for each in (starts, ends)]
    else:
        span, text = list(words.paragraphs.placed(starts, ends)), tf.gather(words.paragraphs.text, text)
    details = tf.gather(listings, places), tf.gather(tf.cast(words.reading.guessed, tf.int32), places)
    rows = tf.stack([*span, *details], 1) * tf.expand_dims(tf.minimum(details[0], 1), 1)

    # The last row stands for the last END, and so has only zeros.
    counts = tf.expand_dims(sum_by(text, tf.ones_like(text), text[-1] + 1), 1)
    numbers = tf.range(tf.reduce_max(counts))
    return tf.gather(rows, tf.where(numbers < counts, tf.cumsum(counts, exclusive=True) + numbers, size(text) - 1))
