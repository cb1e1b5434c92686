"""The lines of texts, and the sure signs in them of a quoted message or of raw markup, in TFLite's builtin ops."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tcv_keras.text.characters import Characters, among, between, max_by, sum_by, where
from tcv_keras.text.markup import OPENING_TAGS

_LINE_BREAKS = "\n\u2028\u2029"
_SPACES = "\u00a0\u202f\u3000"
_COLONS = ":："
_LONGEST_FIELD_NAME = 32

# These start a line. Capitals beyond A to Z are matched as they stand here.
_SENDER_NAMES = ("from", "von", "de", "van", "da", "od", "fra", "från", "kimden", "От", "差出人", "发件人")
_SENDER_FIELDS = ("*from:", *(name + colon for name in _SENDER_NAMES for colon in (":", " :", "：")))
_REPLY_MARKERS = ("##-", "-----original message")
# These start a word in a line such as "Ann wrote:".
_WRITING_VERBS = ("wrote", "schrieb", "écrit", "escribió", "scritto", "schreef", "escreveu", "skrev", "napisał")
_BREAK_TAGS = ("<br>", "<br/>", "<br />", "</div>", "</p>")


class Lines:
    """Each attribute has one element for each line, unless its comment says otherwise."""

    def __init__(self, characters: Characters) -> None:
        points, closes = characters
        self.is_break = among(points, _LINE_BREAKS) | closes  # [characters]
        self.line = tf.cumsum(_count(self.is_break), exclusive=True)  # [characters]
        self._breaks, self._count = where(self.is_break), self.line[-1] + 1
        self.text = tf.gather(characters.text, self._breaks)
        self._text_starts = tf.pad(where(tf.gather(closes, self._breaks)) + 1, [[1, 0]])
        self._is_space = (points <= ord(" ")) | among(points, _SPACES) | self.is_break
        folded = points + (ord("a") - ord("A")) * _count(between(points, "A", "Z"))
        self._folded, self._places = tf.where(self._is_space, ord(" "), folded), tf.range(tf.size(points))

        # A line's content runs from `first` to `last`, without the spaces around it and the ">" of a quote.
        is_angle = tf.equal(points, ord(">"))
        first = tf.where(self._is_space | is_angle, tf.gather(self._breaks, self.line), self._places)
        self.first = -max_by(self.line, -first, self._count)
        self.has_content = self.first < self._breaks
        self.last = tf.maximum(max_by(self.line, self._places * _count(~self._is_space), self._count), self.first)
        self.first_point, self.last_point = tf.gather(points, self.first), tf.gather(points, self.last)
        column = self._places - tf.gather(self.first, self.line)
        self._has_prefix = self._any(is_angle & (column < 0))
        is_spaced = tf.pad(_count(self._is_space), [[0, 1]])[1:] > 0
        ends_name = (tf.equal(points, ord(":")) & is_spaced) | tf.equal(points, ord("："))
        self.is_field = self._any(ends_name & (column < _LONGEST_FIELD_NAME))  # It reads like "Name: Ann".

    def following(self, marks: tf.Tensor, distance: int = 1) -> tf.Tensor:
        """The mark of the line that stands `distance` further down in the same text, or False."""
        shifted = tf.pad(_count(marks) * (self.text + 1), [[0, distance]])[distance:]
        return tf.equal(shifted, self.text + 1)

    def counts_so_far(self, marks: tf.Tensor) -> tf.Tensor:
        """How many lines of its text are marked, up to and including each line."""
        before = tf.cumsum(_count(marks), exclusive=True)
        return before + _count(marks) - tf.gather(tf.gather(before, self._text_starts[:-1]), self.text)

    def counts_by_text(self, values: tf.Tensor) -> tf.Tensor:
        """Each text's sum [texts] of its lines' marks or numbers."""
        return sum_by(self.text, _count(values), self.text[-1] + 1)

    def ends_of_runs(self, marks: tf.Tensor) -> tf.Tensor:
        """Marks each line with content, unless the next one with content is in its text and has its mark."""
        kinds, before = 1 + 2 * self.text + _count(marks), tf.cumsum(_count(self.has_content))
        in_order = sum_by(before, kinds * _count(self.has_content), self._count + 2)
        return self.has_content & tf.not_equal(tf.gather(in_order, before + 1), kinds)

    def quoted(self) -> tf.Tensor:
        """Marks the lines of an earlier message: those with ">" before them, and all that follow its introduction."""
        is_digit = between(self._folded, "0", "9")
        is_time = tf.equal(self._folded, ord(":")) & _shifted(is_digit, 1) & _shifted(is_digit, -1)
        ends_in_colon = among(self.last_point, _COLONS)
        words = ~_shifted(~self._is_space, -1) & tf.gather(ends_in_colon, self.line)
        says_who = self._any(is_time | tf.equal(self._folded, ord("@"))) | (self._found(_WRITING_VERBS, words) > 0)
        is_attribution = ends_in_colon & says_who
        # Where the quote has its own marks, the sender may well go on writing below it.
        is_marked = self.following(self._has_prefix) | self.following(self._has_prefix, 2)
        # The fields that open a text are its own headers.
        is_header = self._starts_with(_SENDER_FIELDS) & (self.counts_so_far(~self.is_field) > 0)
        is_header &= self.following(self.is_field) | self.following(self.is_field, 2)
        opens = ((is_attribution & ~is_marked) | is_header | self._starts_with(_REPLY_MARKERS)) & ~self._has_prefix
        return self._has_prefix | is_attribution | (self.counts_so_far(opens) > 0)

    def is_markup(self) -> tf.Tensor:
        """Marks the texts [texts] that are HTML or MIME. `markup.plain_text` would have turned each into text."""
        order = self.counts_so_far(self.has_content) * _count(self.has_content)
        is_last = tf.equal(order, tf.gather(self.counts_by_text(self.has_content), self.text)) & self.has_content
        opens = tf.equal(order, 1) & self._starts_with([f"<{name}{end}" for name in OPENING_TAGS for end in " >"])
        is_tag = tf.equal(self._folded, ord("<"))
        last_tag = max_by(self.line, self._places * _count(is_tag), self._count)
        closes = is_last & tf.equal(self.last_point, ord(">")) & self._stands_at(("</", "<br"), last_tag)
        closes &= ~self._stands_at(("</style>",), last_tag)
        # A text that only talks about these tags has a space before them.
        joined = is_tag & _shifted(~self._is_space, -1)
        breaks, line_breaks = (
            self.counts_by_text(self._found(tags, joined)) for tags in (_BREAK_TAGS, _BREAK_TAGS[:3])
        )
        is_html = (self.counts_by_text(closes) > 0) & ((self.counts_by_text(opens) > 0) | (breaks > 1))
        is_html |= line_breaks > 1

        in_headers = self.counts_so_far(~self.has_content) < 1
        version, sender, content = (
            self.counts_by_text(in_headers & self._starts_with(names)) > 0
            for names in (("mime-version:",), ("from:",), ("content-type:", "message-id:"))
        )
        has_headers = self.counts_by_text(tf.equal(order, 1) & (self.is_field | self._starts_with(("from ",)))) > 0
        return is_html | (has_headers & (version | (sender & content)))

    def _any(self, marks: tf.Tensor) -> tf.Tensor:
        return sum_by(self.line, _count(marks), self._count) > 0

    def _starts_with(self, phrases: Sequence[str]) -> tf.Tensor:
        return self._stands_at(phrases, self.first)

    def _found(self, phrases: Sequence[str], candidates: tf.Tensor) -> tf.Tensor:
        """How often one of the phrases starts at the marked characters of each line."""
        places = where(candidates | self.is_break)  # The breaks keep the selection from being empty.
        return sum_by(tf.gather(self.line, places), _count(self._stands_at(phrases, places)), self._count)

    def _stands_at(self, phrases: Sequence[str], places: tf.Tensor) -> tf.Tensor:
        width = max(map(len, phrases))
        wanted = np.array([list(map(ord, phrase.ljust(width, "\0"))) for phrase in phrases], np.int32)
        ends = tf.expand_dims(tf.gather(self._breaks, tf.gather(self.line, places)), 1)
        found = tf.gather(self._folded, tf.minimum(tf.expand_dims(places, 1) + tf.range(width), ends))
        misses = _count(tf.not_equal(tf.expand_dims(found, 1), wanted)) * np.minimum(wanted, 1)
        return tf.reduce_min(tf.reduce_sum(misses, 2), 1) < 1


def _count(marks: tf.Tensor) -> tf.Tensor:
    return tf.cast(marks, tf.int32)


def _shifted(marks: tf.Tensor, step: int) -> tf.Tensor:
    """The mark of each character's next neighbour, or with a `step` of -1 of the one before it."""
    padded = tf.pad(_count(marks), [[1, 1]])
    return (padded[2:] if step > 0 else padded[:-2]) > 0
